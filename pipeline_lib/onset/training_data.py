"""A cohort and its features, as examples to fit on."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.interfaces.training_data import TrainingData
from pipeline_lib.onset.baselines import fit_baselines, with_existing_scores
from pipeline_lib.onset.cohorts import stages
from pipeline_lib.onset.cohorts.attrition import attrition_tables
from pipeline_lib.onset.cohorts.groups import PREVALENT
from pipeline_lib.onset.cohorts.implied_codes import implied_codes
from pipeline_lib.onset.cohorts.training_tables import FURTHER
from pipeline_lib.onset.features.auxiliary import auxiliary_labels, choose_tasks
from pipeline_lib.onset.features.descriptions import describe
from pipeline_lib.onset.features.examples import (
    KEYS,
    joined,
    read_features,
    read_people,
    read_rows,
    to_examples,
    with_prefix,
)
from pipeline_lib.onset.features.fitting import fit_vocabulary
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.samples import is_typical
from pipeline_lib.onset.features.table_names import NEXT_CODES
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.models.base import new_learner
from pipeline_lib.onset.non_cases import training_chances
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.readers.values import to_mask
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Table, Tables
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.training.examples import FOLDS, Examples, Folds, make_folds
from pipeline_lib.training.label_sets import NO_LABEL
from pipeline_lib.training.learner import Learner

log = logging.getLogger(__name__)
# Fewer validation cases than this cannot pin a calibration slope down to within a tenth.
ENOUGH_CASES = 400
MORE_UNKNOWN = 0.1
SEEN = ["train", "validation"]


@dataclass(frozen=True)
class OnsetTrainingData(TrainingData[Histories]):
    study: OnsetStudy
    tables: Tables
    encoder_folder: AnyPath

    def fit_encoder(self) -> Vocabulary:
        study, tables = self.study, self.tables
        people = _followed(tables["cohort"], ["train"])
        people = people.filter(is_typical(people))
        rows = read_features(tables, people)
        vocabulary = fit_vocabulary(people, rows, study)
        if not vocabulary.tokens:
            raise InputError(f"Too few patients to train on.\n{attrition_tables(tables)}")
        if len(vocabulary.tokens) == vocabulary.demographics:
            log.warning("warning: no code reaches `features.min_count`, so none is used")
        if NEXT_CODES in tables:
            inputs = vocabulary.encode(people, rows)
            next_codes = read_rows(tables[NEXT_CODES], people)
            vocabulary = replace(vocabulary, tasks=choose_tasks(vocabulary, inputs, next_codes))
        named = vocabulary.tokens + [one.code for one in vocabulary.tests]
        return replace(
            vocabulary,
            descriptions=describe(named, tables["events"], study),
            units=tables["cohort"].summary["units"],
            implied_codes=implied_codes(study, tables["events"]),
        )

    def fit_baselines(self) -> None:
        deployed, scores = stages.deployed(self.tables), self.study.existing_scores
        people = with_existing_scores(_followed(deployed["cohort"], SEEN), deployed, scores)
        fit_baselines(people, scores, self.encoder_folder)

    @cached_property
    def encoder(self) -> Vocabulary:
        return Vocabulary.load(self.encoder_folder)

    def new_learner(self, settings: ModelSettings) -> Learner[Histories]:
        return new_learner(settings, self.encoder)

    def groups(self, rows: pa.Table) -> pa.Array:
        return rows["patient_id"].combine_chunks()

    @cached_property
    def folds(self) -> Folds[Histories]:
        fitting = calibrating = self._examples(self.tables)
        if stages.deployed_prefix(self.tables):
            calibrating = self._examples(stages.deployed(self.tables))
        cases = min(one.labels[one.in_split("validation")].sum() for one in (fitting, calibrating))
        if further := with_prefix(self.tables, FURTHER):
            fitting = self._with_further_rows(fitting, further)
        count = self.study.split.folds or (FOLDS if cases < ENOUGH_CASES else 1)
        folds = make_folds(fitting, calibrating, count, self.study.seed)
        if not folds.trainable:
            raise InputError(
                "Training needs both cases and non-cases, and this cohort has too few of one. "
                "Check `outcome` and its `confirm`; `cohortline check` counts the "
                f"outcome's matches.\n{attrition_tables(self.tables)}"
            )
        folds.fitting.inputs.keep_flat()
        return replace(folds, chances=training_chances(folds, self.study.max_non_cases))

    def _examples(self, tables: Tables, people: pa.Table | None = None) -> Examples[Histories]:
        people = _followed(tables["cohort"], SEEN) if people is None else people
        examples = to_examples(self.encoder, people, tables)
        if NEXT_CODES not in tables:
            return examples
        onsets = auxiliary_labels(
            self.encoder, examples.inputs, read_rows(tables[NEXT_CODES], people)
        )
        # The last task is to have or get the outcome.
        auxiliary = np.column_stack([onsets, examples.labels.astype(np.int8)])
        return replace(examples, auxiliary=auxiliary)

    def _with_further_rows(
        self, latest: Examples[Histories], tables: Tables
    ) -> Examples[Histories]:
        """Not of a date whose codes the vocabulary lacks, as before a change of code system."""
        people = _followed(tables["cohort"], SEEN)
        further, days = self._examples(tables, people), people["index_date"].to_numpy()
        is_prevalent = to_mask(pc.equal(people["group"], PREVALENT))
        limit = latest.inputs.unknown_shares.mean() + MORE_UNKNOWN
        unknown = further.inputs.unknown_shares
        earlier = np.unique(days[~is_prevalent])
        usable = [day for day in earlier if unknown[days == day].mean() <= limit]
        further = replace(further, labels=np.where(is_prevalent, NO_LABEL, further.labels))
        return joined(latest, further.where(is_prevalent | np.isin(days, usable)))

    def encode(self, tables: Tables) -> tuple[pa.Table, Histories]:
        people = tables["cohort"].read().sort_by([(key, "ascending") for key in KEYS])
        return people, self.encoder.encode(people, read_features(tables, people))


def _followed(cohort: Table, splits: list[str]) -> pa.Table:
    return read_people(cohort, splits).filter(pc.field("weight") > 0)
