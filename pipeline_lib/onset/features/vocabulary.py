"""From a cohort and its tables to model inputs. Training and scoring both come through here."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pipeline_lib.evaluation.drift import Profile, shares
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.onset.features.families import membership
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.measurements import STATISTICS, Measurement, Summaries, summarise
from pipeline_lib.onset.features.profile import LACKS, profile_of
from pipeline_lib.onset.features.table_names import (
    COLUMN,
    COLUMNS,
    COUNTS,
    HISTORY,
    SETTING,
    SETTINGS,
    VALUES,
    FeatureRows,
)
from pipeline_lib.runtime.storage import AnyPath, read_json, write_json
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import normalise_code, normalise_system

AGE_BIN_YEARS = 5
_RESULTS = pa.schema(
    {"row": "int32", "code": "str", "unit": "str", "days_before": "int32", "value": "double"}
)


def age_token(age: int) -> str:
    low = age - age % AGE_BIN_YEARS
    return f"age:{low}-{low + AGE_BIN_YEARS - 1}"


def scaled_age(ages: np.ndarray | int) -> np.ndarray | float:
    return (ages - 55) / 10


def demographic_tokens(people: pa.Table) -> dict[str, pa.Array]:
    ages = people["age"].to_numpy()
    tokens = {
        name: pc.binary_join_element_wise(name, people[name].cast("str").fill_null("unknown"), ":")
        for name in ("sex", "race")
    }
    by_age = pa.array(map(age_token, range(ages.max(initial=0) + 1)))
    return tokens | {"age": by_age.take(ages)}


def results_in(rows: FeatureRows) -> pa.Table:
    parts = [rows[name].select(_RESULTS.names) for name in (VALUES, COLUMNS) if name in rows]
    return pa.concat_tables(part.cast(_RESULTS) for part in parts or [_RESULTS.empty_table()])


@dataclass(frozen=True)
class Vocabulary(Encoder[Histories]):
    """The defaults are those of a model of format 1."""

    tokens: list[str]  # the demographics, then the codes, then the care settings
    slices: int
    descriptions: dict[str, str]
    prevalences: list[float]  # the share of training patients who have each token
    classes: list[str] = field(default_factory=lambda: ["no onset", "onset"])
    # By a criterion's place in the study: the unit of its values if it names none, and the codes
    # that it picked by way of a concept, which raw records do not have.
    units: dict[str, str] = field(default_factory=dict)
    implied_codes: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    has_age: bool = True
    typical_age: int | None = None  # what an explanation compares an age with
    has_history: bool = False
    lookback_days: int | None = None  # as far back as training saw
    measurements: list[Measurement] = field(default_factory=list)
    families: list[str] = field(default_factory=list)
    age_steps: list[int] = field(default_factory=list)  # so that a linear model can bend with age
    tasks: list[str] = field(default_factory=list)  # the token or family of each auxiliary task

    def name(self, token: int) -> str:
        return f"{self.tokens[token]} {self.descriptions.get(self.tokens[token], '')}".strip()

    @property
    def demographics(self) -> int:
        """How many tokens, from the first, are no codes."""
        return sum(token.startswith(("sex:", "race:", "age:")) for token in self.tokens)

    @property
    def is_setting(self) -> np.ndarray:
        return np.array([token.startswith(SETTING) for token in self.tokens], bool)

    @property
    def tests(self) -> list[Measurement]:
        return [one for one in self.measurements if not one.code.startswith(COLUMN)]

    @property
    def tables(self) -> list[str]:
        """Those of the `INPUTS` that the model reads."""
        reads = {
            COUNTS: True,
            SETTINGS: self.is_setting.any(),
            HISTORY: self.has_history,
            VALUES: self.tests,
            COLUMNS: len(self.tests) < len(self.measurements),
        }
        return [name for name in reads if reads[name]]

    @property
    def history_columns(self) -> slice:
        """Of `Histories.static`: one for each token after the demographics."""
        codes = len(self.tokens) - self.demographics if self.has_history else 0
        return slice(int(self.has_age), self.has_age + codes)

    @property
    def static_names(self) -> list[str]:
        earlier = self.tokens[self.demographics :] if self.has_history else []
        tests = [f"{one.code} {one.unit}".strip() for one in self.measurements]
        return [
            *(["age"] if self.has_age else []),
            *(f"{token} (earlier)" for token in earlier),
            *(f"{test} ({statistic})" for test in tests for statistic in STATISTICS),
        ]

    @property
    def feature_names(self) -> list[str]:
        volumes = [f"volume of slice {at}" for at in range(self.slices)]
        steps = [f"age over {age}" for age in self.age_steps]
        recent = [f"{token} (recent)" for token in self.tokens]
        return [*self.tokens, *recent, *volumes, *self.static_names, *self.families, *steps]

    def respelt(self) -> dict[str, str]:
        """Tokens that ingest now spells another way, by that spelling. Only format 1 has any."""
        found = {}
        for token in self.tokens[self.demographics :]:
            is_address = token.startswith(("HTTP", "URN:"))
            stated, _, code = token.rpartition(":") if is_address else token.partition(":")
            system = normalise_system(stated)
            found[f"{system}:{normalise_code(system, code)}"] = token
        return {now: found[now] for now in sorted(found.keys() - set(self.tokens))}

    def matrix(self, inputs: Histories) -> sparse.csr_matrix:
        return inputs.flat

    @property
    def slice_shape(self) -> tuple[int, int]:
        return self.slices, len(self.tokens) + len(self.static_names)

    def slice_matrix(self, inputs: Histories) -> sparse.csr_array:
        is_last = sparse.csr_array(np.eye(self.slices, dtype=np.float32)[:, -1:])
        static = sparse.kron(inputs.static, is_last, "csr")
        return sparse.hstack([inputs.bags.log1p(), static], "csr", np.float32)

    def _numbers(self, tokens: pa.Array | pa.ChunkedArray) -> np.ndarray:
        return pc.index_in(tokens, pa.array(self.tokens, pa.string())).fill_null(-1).to_numpy()

    def numbered(self, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The person and the token of each row whose code is in the vocabulary."""
        tokens = self._numbers(rows["code"])
        return rows["row"].to_numpy()[tokens >= 0], tokens[tokens >= 0]

    def encode(self, people: pa.Table, rows: FeatureRows) -> Histories:
        size, ages = len(people), people["age"].to_numpy()
        bags, unknown = self._bags(rows[COUNTS], size)
        known = bags.sum(axis=1).reshape(size, self.slices).sum(axis=1)
        if SETTINGS in rows:
            bags += self._bags(rows[SETTINGS], size)[0]
        summaries = self.summaries(rows, size)
        static = [
            sparse.csr_array(np.reshape(scaled_age(ages), (size, 1))[:, : int(self.has_age)]),
            self._earlier(rows, size),
            summaries.matrix(size, len(self.measurements)),
        ]
        return Histories(
            bags + self._demographics(people),
            self.slices,
            sparse.hstack(static, "csr", np.float32),
            unknown / (unknown + known).clip(1),
            summaries.unknown,
            self._derived,
        )

    def summaries(self, rows: FeatureRows, people: int) -> Summaries:
        if VALUES in rows:
            rows = {**rows, VALUES: self._in_lookback(rows[VALUES])}
        return summarise(self.measurements, results_in(rows), people)

    def _in_lookback(self, rows: pa.Table) -> pa.Table:
        return rows.filter(pc.field("days_before") <= (self.lookback_days or 0))

    def _bags(self, counts: pa.Table, people: int) -> tuple[sparse.csr_array, np.ndarray]:
        """Also each person's count of codes outside the vocabulary."""
        person, count = counts["row"].to_numpy(), counts["count"].to_numpy().astype(np.float32)
        bag, code = person * self.slices + counts["slice"].to_numpy(), self._numbers(counts["code"])
        kept, shape = code >= 0, (people * self.slices, len(self.tokens))
        bags = sparse.csr_array((count[kept], (bag[kept], code[kept])), shape)
        bags.sort_indices()  # so that sums never depend on the order in which rows arrived
        return bags, np.bincount(person[~kept], count[~kept], people)

    def _demographics(self, people: pa.Table) -> sparse.csr_array:
        traits = np.column_stack(list(map(self._numbers, demographic_tokens(people).values())))
        traits = traits.repeat(self.slices, axis=0)
        kept = traits >= 0
        ends = np.append(0, kept.sum(axis=1).cumsum()).astype(np.int32)
        parts = np.ones(ends[-1], np.float32), traits[kept], ends
        return sparse.csr_array(parts, (len(traits), len(self.tokens)))

    def _earlier(self, rows: FeatureRows, people: int) -> sparse.csr_array:
        shape = people, self.history_columns.stop - self.history_columns.start
        if not self.has_history or HISTORY not in rows:
            return sparse.csr_array(shape, dtype=np.float32)
        person, token = self.numbered(self._in_lookback(rows[HISTORY]))
        ones = np.ones(len(person), np.float32)
        earlier = sparse.csr_array((ones, (person, token - self.demographics)), shape)
        earlier.sort_indices()
        return earlier

    def ever_coded(self, inputs: Histories) -> sparse.csr_array:
        """A column for each token, which is 1 if it is in the window or came before."""
        earlier = inputs.static[:, self.history_columns]
        parts = earlier.data, earlier.indices + self.demographics, earlier.indptr
        return (inputs.totals() + sparse.csr_array(parts, (len(inputs), len(self.tokens)))).sign()

    def _derived(self, inputs: Histories) -> sparse.csr_array:
        """How many codes of each family a patient has ever had, and a smooth step at some ages."""
        families = (self.ever_coded(inputs) @ self._membership).log1p().sorted_indices()
        ages = inputs.static[:, :1].toarray() if self.age_steps else np.zeros((len(inputs), 1))
        steps = np.tanh(ages - scaled_age(np.array(self.age_steps)))
        return sparse.hstack([families, sparse.csr_array(steps)], "csr", np.float32)

    @cached_property
    def _membership(self) -> sparse.csr_array:
        return membership(self.tokens, self.families)

    def measured(self, inputs: Histories) -> sparse.csr_array:
        """A column for each measurement."""
        return inputs.static[:, self.history_columns.stop :: len(STATISTICS)]

    def scores(
        self, labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
    ) -> RiskScores:
        return RiskScores(labels, probabilities, weights)

    def profile(self, inputs: Histories, probabilities: np.ndarray) -> Profile:
        return profile_of(self, inputs, probabilities)

    def unknown_shares(self, profile: Profile) -> dict[str, float]:
        return {LACKS[kind]: bins[-1] for kind, bins in shares(profile).items() if kind in LACKS}

    def save(self, folder: AnyPath) -> None:
        write_json(folder / "vocabulary.json", asdict(self))

    @classmethod
    def load(cls, folder: AnyPath) -> "Vocabulary":
        fields = read_json(folder / "vocabulary.json")
        measurements = [Measurement(**one) for one in fields.pop("measurements", [])]
        stored = cls(**fields, measurements=measurements)
        # Format 1 describes a category by one code in it, which a patient need not have.
        borrowed = [token for token, text in stored.descriptions.items() if text[:5] == "e.g. "]
        titles = {token: icd.describe(*token.split(":", 1)) or "" for token in borrowed}
        return replace(stored, descriptions=stored.descriptions | titles)
