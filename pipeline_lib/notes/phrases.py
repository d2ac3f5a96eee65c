"""The phrases behind a diagnosis: those whose removal lowers its odds most. Any model will do."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.evaluation.metrics import MIN_EFFECT, log_odds
from pipeline_lib.notes.predictor import NotesPredictor

# Each phrase costs a prediction on the whole text, so a long text gets longer phrases.
WORDS, MAX_PHRASES = 3, 300
WORDS_IN_A_CALL = 500_000


@dataclass(frozen=True)
class Phrases:
    words: list[str]  # each with the space that follows it, if any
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
        return [self.text_of(span) for span, _ in self.strongest(count)]

    def text_of(self, span: slice) -> str:
        return "".join(self.words[span]).strip()


def phrases_behind(predictor: NotesPredictor, records: pa.Table) -> Iterator[Phrases]:
    """For each `text` and its `tokens`. Many records share a call, since a call costs much."""
    sizes = pc.list_value_length(records["tokens"]).to_numpy().astype(np.int64)
    calls = (sizes * sizes.clip(max=MAX_PHRASES)).cumsum() // WORDS_IN_A_CALL
    rows = zip(calls, records["text"].to_pylist(), records["tokens"].to_pylist(), strict=True)
    for _, some in groupby(rows, key=itemgetter(0)):
        written, spans, texts, tokens = zip(*(_variants(*row[1:]) for row in some), strict=True)
        inputs = predictor.encoder.encode(pa.array(chain(*texts)), pa.array(chain(*tokens)))
        ends = np.cumsum([len(own) for own in texts])
        for at, found in enumerate(np.split(predictor.probabilities(inputs), ends[:-1])):
            odds = log_odds(found[:, found[0].argmax()])
            yield Phrases(written[at], found[0], spans[at], odds[0] - odds[1:])


def _variants(text: str, words: list[str]) -> tuple[list[str], list[slice], list[str], list]:
    """The words as written, their phrases, and the text and tokens: whole, then without each."""
    written, start = [], 0
    for word in words:
        end = start + len(word) + text.startswith(" ", start + len(word))
        written.append(text[start:end])
        start = end
    step = 1 + len(words) // MAX_PHRASES
    spans = []
    for start in range(0, len(words), step):
        stop = start
        # A phrase ends at punctuation, and at a space, which may be the end of a section.
        while stop < min(start + WORDS * step, len(words)) and any(map(str.isalnum, words[stop])):
            stop += 1
            if written[stop - 1].endswith(" "):
                break
        spans += [slice(start, stop)] * (stop > start)
    gaps = [slice(0, 0), *spans]
    texts = [
        "".join([*written[: gap.start], " " * (gap.stop > 0), *written[gap.stop :]]) for gap in gaps
    ]
    tokens = [words[: gap.start] + words[gap.stop :] for gap in gaps]
    return written, spans, texts, tokens
