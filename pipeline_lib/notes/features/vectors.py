"""The vocabulary of a corpus, and its word2vec vectors."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from gensim.models import Word2Vec

from pipeline_lib.notes.features.labels import patients_of
from pipeline_lib.notes.features.lexicon import Lexicon
from pipeline_lib.notes.features.readings import CHARACTERS, MARKED_WORDS, WORDS, Notes
from pipeline_lib.notes.features.starting_vectors import Start
from pipeline_lib.notes.models.networks import CnnSettings
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.privacy import MIN_PATIENTS, SMALL_COUNT

# Passes over a corpus are chosen so that about this many tokens are read.
# Skip-gram makes more of each, and takes longer over it.
TOKEN_BUDGETS = {"cbow": 15_000_000, "skip_gram": 6_000_000}
EPOCHS = {"cbow": (2, 30), "skip_gram": (1, 30)}


class _Sentences:
    """Can be read once for each epoch, without holding every token as a Python object."""

    def __init__(self, tokens: pa.Array) -> None:
        self.tokens = tokens

    def __iter__(self) -> Iterator[list[str]]:
        for start in range(0, len(self.tokens), 10_000):
            yield from self.tokens.slice(start, 10_000).to_pylist()


def _frequent(tokens: pa.Array, patients: pa.Array, min_count: int) -> pa.Table:
    speakers = pc.dictionary_encode(patients).indices.take(pc.list_parent_indices(tokens))
    uses = pa.table({"token": tokens.flatten(), "patient": speakers})
    totals = uses.group_by("token").aggregate([("patient", "count"), ("patient", "count_distinct")])
    totals = totals.rename_columns({"patient_count": "count", "patient_count_distinct": "patients"})
    enough = (pc.field("count") >= min_count) & (pc.field("patients") >= MIN_PATIENTS)
    return totals.filter(enough).sort_by([("patients", "descending"), ("token", "ascending")])


def _word2vec(
    study: NotesStudy, start: Start | None, reading: str, tokens: pa.Array, frequent: pa.Table
) -> np.ndarray:
    settings = study.vectors
    method = settings.method or ("cbow" if reading in (WORDS, CHARACTERS) else "skip_gram")
    size = start.vectors.shape[1] if start else settings.size
    if not len(frequent):
        return np.zeros((0, size), np.float32)
    # One worker, because several race with each other and give other vectors on every run.
    model = Word2Vec(
        vector_size=size,
        window=settings.window,
        min_count=1,
        sg=method == "skip_gram",
        seed=study.seed,
        workers=1,
    )
    # As text, since gensim takes an integer key for a position.
    words = frequent["token"].cast(pa.string()).to_pylist()
    model.build_vocab_from_freq(dict(zip(words, frequent["count"].to_pylist(), strict=True)))
    if start:
        found, vectors = start.of(frequent["token"].to_pylist())
        model.wv.vectors[[model.wv.key_to_index[words[at]] for at in found]] = vectors
    if settings.epochs == 0:
        return model.wv[words]
    affordable = TOKEN_BUDGETS[method] // len(tokens.flatten())
    epochs = settings.epochs or int(np.clip(affordable, *EPOCHS[method]))
    sentences = _Sentences(tokens.cast(pa.list_(pa.string())))
    model.train(sentences, total_examples=len(tokens), epochs=epochs)
    return model.wv[words]


def fit_lexicon(
    study: NotesStudy, train: pa.Table, classes: list[str], terms: list[str], codes: dict[str, str]
) -> Lexicon:
    """`train` includes the unlabelled records."""
    # Shuffled, since word2vec learns least from what it reads last.
    train = train.take(np.random.default_rng(study.seed).permutation(len(train)))
    patients = patients_of(train).combine_chunks()
    networks = [model for model in study.models.values() if isinstance(model, CnnSettings)]
    embedded = sorted({reading for model in networks for reading in model.readings})
    notes = Notes.of(train)
    readings = {
        reading: notes.read(reading) for reading in sorted({WORDS, MARKED_WORDS, *embedded})
    }
    frequent = {
        reading: _frequent(tokens, patients, study.vectors.min_count)
        for reading, tokens in readings.items()
    }
    file = study.vectors.file if embedded else None
    start = Start.read(file, frequent[WORDS]["token"].to_pylist()) if file else None
    with ThreadPoolExecutor() as pool:
        jobs = {
            reading: pool.submit(_word2vec, study, start, reading, tokens, frequent[reading])
            for reading, tokens in readings.items()
            if reading in embedded
        }
    return Lexicon(
        classes,
        terms,
        {reading: table["token"].to_pylist() for reading, table in frequent.items()},
        int((frequent[WORDS]["patients"].to_numpy() > SMALL_COUNT).sum()),
        {reading: job.result() for reading, job in jobs.items()},
        study.labels.several,
        codes,
        notes.are_about_denials,
    )
