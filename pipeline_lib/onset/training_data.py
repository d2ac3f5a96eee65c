"""A cohort and its counts, as examples to fit on."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.interfaces.training_data import TrainingData
from pipeline_lib.onset.cohorts import stages
from pipeline_lib.onset.cohorts.attrition import attrition_tables
from pipeline_lib.onset.cohorts.implied_codes import implied_codes
from pipeline_lib.onset.features.descriptions import describe
from pipeline_lib.onset.features.examples import KEYS, read_counts, read_people, to_examples
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.models.base import new_learner
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.training.examples import FOLDS, Folds, make_folds
from pipeline_lib.training.learner import Learner

log = logging.getLogger(__name__)
# Fewer validation cases than this cannot pin a calibration slope down to within a tenth.
ENOUGH_CASES = 400


@dataclass(frozen=True)
class OnsetTrainingData(TrainingData[Histories]):
    study: OnsetStudy
    tables: Tables
    encoder_folder: AnyPath

    def fit_encoder(self) -> Vocabulary:
        people = read_people(self.tables["cohort"], ["train"])
        counts = read_counts(self.tables["counts"], people)
        vocabulary = Vocabulary.fit(
            people, counts, self.study.windows.slices, self.study.features.min_count
        )
        if not vocabulary.tokens:
            raise InputError(f"Too few patients to train on.\n{attrition_tables(self.tables)}")
        if len(vocabulary.tokens) == vocabulary.demographics:
            log.warning("warning: no code reaches `features.min_count`; only demographics are used")
        users_own = self.study.features.descriptions
        return replace(
            vocabulary,
            descriptions=describe(vocabulary.tokens, users_own),
            units=self.tables["cohort"].summary["units"],
            implied_codes=implied_codes(self.study, self.tables["events"]),
        )

    @cached_property
    def encoder(self) -> Vocabulary:
        return Vocabulary.load(self.encoder_folder)

    def new_learner(self, settings: ModelSettings) -> Learner[Histories]:
        return new_learner(settings, self.encoder)

    def groups(self, rows: pa.Table) -> pa.Array:
        return rows["patient_id"].combine_chunks()

    @cached_property
    def folds(self) -> Folds[Histories]:
        deployed = stages.deployed_prefix(self.tables)
        seen = {
            prefix: to_examples(
                self.encoder,
                read_people(self.tables[prefix + "cohort"], ["train", "validation"]),
                self.tables[prefix + "counts"],
            )
            for prefix in {"", deployed}
        }
        cases = min(each.labels[each.in_split("validation")].sum() for each in seen.values())
        count = self.study.split.folds or (FOLDS if cases < ENOUGH_CASES else 1)
        folds = make_folds(seen[""], seen[deployed], count, self.study.seed)
        if not folds.trainable:
            raise InputError(
                "Training needs both cases and non-cases, and this cohort has too few of one. "
                "Check `outcome` and its `confirm`; `cohortline check` counts the "
                f"outcome's matches.\n{attrition_tables(self.tables)}"
            )
        return folds

    def encode(self, tables: Tables) -> tuple[pa.Table, Histories]:
        people = tables["cohort"].read().sort_by([(key, "ascending") for key in KEYS])
        return people, self.encoder.encode(people, read_counts(tables["counts"], people))
