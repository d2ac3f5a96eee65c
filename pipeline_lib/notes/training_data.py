"""A corpus, as examples to fit on."""

from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.interfaces.training_data import TrainingData
from pipeline_lib.notes.corpus import stages
from pipeline_lib.notes.features.examples import (
    SEEN,
    down_sampled,
    groups_of,
    read_corpus,
    read_records,
    to_examples,
)
from pipeline_lib.notes.features.labels import (
    LabelReader,
    by_code,
    choose_classes,
    codes_of_names,
    label_counts,
    with_only,
)
from pipeline_lib.notes.features.lexicon import Documents, Lexicon
from pipeline_lib.notes.features.readings import Notes
from pipeline_lib.notes.models.base import new_learner
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.privacy import MIN_PATIENTS
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.study.models import ENSEMBLE, ModelSettings
from pipeline_lib.study.notes import NotesPopulation
from pipeline_lib.training.examples import FOLDS, Folds, make_folds
from pipeline_lib.training.learner import Learner

# Below this, the validation split has too few of the rarer labels to tell models apart, and the
# corpus is small enough for five fits.
ENOUGH_RECORDS = 5000


@dataclass(frozen=True)
class NotesTrainingData(TrainingData[Documents]):
    study: NotesStudy
    tables: Tables
    encoder_folder: AnyPath

    def fit_encoder(self) -> Lexicon:
        from pipeline_lib.notes.features.vectors import fit_lexicon

        labels, codes = self.study.labels, {}
        if labels.several:
            columns = ["label", "patient", "text"]
            codes = codes_of_names(read_records(self.tables["corpus"], columns, ["train"]))
            labels = by_code(labels, codes)
        reader = LabelReader(labels.several, self._population.label_map, codes)
        train = read_corpus(self.tables, ["train"], reader)
        listed = {*(labels.only or []), *(labels.exclude or [])}
        if absent := sorted(listed - label_counts(train).keys()):
            raise InputError(f"`labels` names {', '.join(absent)}, which no training record has.")
        if len(classes := choose_classes(train, labels)) < 2:
            raise self._too_few()
        terms = sorted(self.tables["dictionary"].read()["term"].to_pylist())
        return fit_lexicon(self.study, train, classes, terms, codes)

    @property
    def _population(self) -> NotesPopulation:
        return self.study.populations[self.study.development]

    @cached_property
    def encoder(self) -> Lexicon:
        return Lexicon.load(self.encoder_folder)

    def new_learner(self, settings: ModelSettings) -> Learner[Documents]:
        return new_learner(settings, self.encoder)

    def groups(self, rows: pa.Table) -> pa.Array:
        return groups_of(rows)

    @cached_property
    def folds(self) -> Folds[Documents]:
        encoder = self.encoder
        corpus = read_corpus(self.tables, SEEN, encoder.label_reader(self._population))
        labelled = corpus.filter(pc.field("label").is_valid())
        examples, _ = to_examples(encoder, with_only(labelled, encoder.classes, encoder.several))
        if self.study.labels.max_each:
            examples = down_sampled(examples, self.study.labels.max_each, self.study.seed)
        few = examples.in_split("validation").sum() < ENOUGH_RECORDS
        split = self.study.split
        costly = [one.IS_COSTLY for name, one in self.study.models.items() if name != ENSEMBLE]
        count = split.folds or (FOLDS if few and not (all(costly) and split.validation) else 1)
        folds = make_folds(examples, examples, count, self.study.seed)
        folds = replace(folds, is_sparing=any(costly) and not split.folds)
        if not folds.trainable:
            raise self._too_few()
        return folds

    def _too_few(self) -> InputError:
        column = self._population.label
        return InputError(
            f"Training needs at least two labels, each of {MIN_PATIENTS} patients or more. Check "
            f"the column '{column}'.\n{stages.describe_corpus(self.tables)}"
        )

    def encode(self, tables: Tables) -> tuple[pa.Table, Documents]:
        corpus = read_records(tables["corpus"]).sort_by("id")
        return corpus, self.encoder.encode(Notes.of(corpus))
