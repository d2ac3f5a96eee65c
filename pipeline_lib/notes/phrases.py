"""The phrases behind a diagnosis: those whose removal lowers its odds most. Any model will do."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.evaluation.metrics import MIN_EFFECT, log_odds
from pipeline_lib.notes.corpus.contexts import DENIED, FAMILY, OWN
from pipeline_lib.notes.features.readings import Notes, offsets_of
from pipeline_lib.notes.predictor import NotesPredictor

# Each phrase costs a prediction on the whole text, so a long text gets longer phrases.
WORDS, MAX_PHRASES = 3, 300
WORDS_IN_A_CALL = 500_000
FAMILY_HISTORY = "家族史:"


@dataclass(frozen=True)
class Phrases:
    words: list[str]  # each with the space that follows it, if any
    contexts: list[str]  # of each word
    probabilities: np.ndarray
    spans: list[slice]
    effects: np.ndarray  # of each span, on the log odds of the most likely label

    def strongest(self, count: int, sign: int = 1) -> list[tuple[slice, float]]:
        """Of those that clearly speak for the label, or with a `sign` of -1 against it."""
        chosen: list[tuple[slice, float]] = []
        for at in np.argsort(-sign * self.effects, kind="stable"):
            span = self.spans[at]
            apart = all(span.stop <= other.start or other.stop <= span.start for other, _ in chosen)
            if apart and sign * self.effects[at] >= MIN_EFFECT and len(chosen) < count:
                chosen.append((span, float(self.effects[at])))
        return chosen

    def top(self, count: int) -> list[str]:
        """A phrase that stands twice in the text is one reason."""
        texts = (self.text_of(span) for span, _ in self.strongest(2 * count))
        return list(dict.fromkeys(texts))[:count]

    def text_of(self, span: slice) -> str:
        text = "".join(self.words[span]).strip()
        is_anothers = self.contexts[span.start] == FAMILY and "家族" not in text
        return FAMILY_HISTORY * is_anothers + text


def top_phrases(predictor: NotesPredictor, records: pa.Table, count: int) -> pa.Array:
    """Of each record, as one text. They are taken in order of length, which saves padding."""
    order = pc.sort_indices(pc.utf8_length(records["text"]))
    found = ["; ".join(one.top(count)) for one in phrases_behind(predictor, records.take(order))]
    return pa.array(found, pa.string()).take(pc.sort_indices(order))


def phrases_behind(predictor: NotesPredictor, records: pa.Table) -> Iterator[Phrases]:
    """For each record of a corpus. Many records share a call, since a call costs much."""
    sizes = pc.list_value_length(records["tokens"]).to_numpy().astype(np.int64)
    calls = (sizes * sizes.clip(max=MAX_PHRASES)).cumsum() // WORDS_IN_A_CALL
    whole = Notes.of(records)
    marks = pa.ListArray.from_arrays(offsets_of(whole.tokens), whole.word_contexts())
    columns = [*whole, marks.cast(pa.list_(pa.string()))]
    rows = zip(calls, *(column.to_pylist() for column in columns), strict=True)
    for _, some in groupby(rows, key=itemgetter(0)):
        notes = [_Note(*row[1:]) for row in some]
        variants = chain.from_iterable(note.variants() for note in notes)
        inputs = predictor.encoder.encode(Notes(*map(pa.array, zip(*variants, strict=True))))
        ends = np.cumsum([1 + len(note.spans) for note in notes])
        each = np.split(predictor.probabilities(inputs), ends[:-1])
        for note, found in zip(notes, each, strict=True):
            odds = log_odds(found[:, found[0].argmax()])
            yield Phrases(note.words, note.word_contexts, found[0], note.spans, odds[0] - odds[1:])


class _Note:
    def __init__(
        self, text: str, tokens: list[str], contexts: str, word_contexts: list[str]
    ) -> None:
        self.text, self.tokens, self.contexts = text, tokens, contexts
        self.starts = list(accumulate(tokens, self._start_of_next, initial=0))
        self.words = [text[start:end] for start, end in pairwise(self.starts)]
        self.word_contexts = word_contexts
        self.spans = list(self._spans())

    def _start_of_next(self, start: int, token: str) -> int:
        return start + len(token) + self.text.startswith(" ", start + len(token))

    def _spans(self) -> Iterator[slice]:
        """A denial is one phrase, with its cue. No other phrase reaches into it."""
        step, first = 1 + len(self.tokens) // MAX_PHRASES, 0
        for last, context in enumerate(self.word_contexts):
            end = last + 1
            is_parted = (
                self.words[last].endswith(" ") and self.contexts[self.starts[end] - 1] == OWN
            )
            if is_parted or self.word_contexts[end : end + 1] != [context]:
                if context == DENIED:
                    yield slice(first, end)
                else:
                    yield from self._phrases(first, end, step)
                first = end

    def _phrases(self, first: int, end: int, step: int) -> Iterator[slice]:
        for start in range(first, end, step):
            stop, limit = start, min(start + WORDS * step, end)
            while stop < limit and any(map(str.isalnum, self.tokens[stop])):
                stop += 1
            if stop > start:
                yield slice(start, stop)

    def variants(self) -> Iterator[tuple[str, list[str], str]]:
        """The text, tokens and contexts: whole, and then without each phrase."""
        yield self.text, self.tokens, self.contexts
        for gap in self.spans:
            start, end = self.starts[gap.start], self.starts[gap.stop]
            yield (
                f"{self.text[:start]} {self.text[end:]}",
                self.tokens[: gap.start] + self.tokens[gap.stop :],
                self.contexts[:start] + OWN + self.contexts[end:],
            )
