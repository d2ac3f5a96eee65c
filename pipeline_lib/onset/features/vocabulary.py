"""From a cohort and its counts to model inputs. Training and scoring both come through here."""

from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pipeline_lib.evaluation.drift import Profile, shares
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.privacy import MIN_PATIENTS, SMALL_COUNT
from pipeline_lib.runtime.storage import AnyPath, read_json, write_json
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import normalise_code, normalise_system

AGE_BIN_YEARS = 5
RISK_BINS = [0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]


def demographic_tokens(people: pa.Table) -> list[pa.Array]:
    bins = people["age"].to_numpy() // AGE_BIN_YEARS
    lows = range(0, (bins.max(initial=0) + 1) * AGE_BIN_YEARS, AGE_BIN_YEARS)
    ages = pa.array([f"{low}-{low + AGE_BIN_YEARS - 1}" for low in lows]).take(bins)
    columns = {"sex": people["sex"], "race": people["race"], "age": pa.chunked_array([ages])}
    return [
        pc.binary_join_element_wise(name, values.cast("str").fill_null("unknown"), ":")
        for name, values in columns.items()
    ]


def _common_codes(people: pa.Table, counts: pa.Table, slices: int, min_count: int) -> list[str]:
    """Those that reach `min_count`, among so many patients that none can be a name."""
    counts = counts.unify_dictionaries()
    totals = counts.group_by("code").aggregate([("count", "sum"), ("count", "count")])
    common = totals.filter(pc.field("count_sum") >= min_count)
    # Counting patients is slow, and needless for a code with more rows than too few could have.
    patients = pc.dictionary_encode(people["patient_id"].combine_chunks()).indices
    most_each = slices * int(np.bincount(patients).max(initial=0))
    rare = common.filter(pc.field("count_count") <= (MIN_PATIENTS - 1) * most_each)["code"]
    uses = counts.filter(pc.field("code").isin(rare.to_pylist())) if len(rare) else counts[:0]
    holders = uses.append_column("patient", patients.take(uses["row"])).group_by("code")
    distinct = holders.aggregate([("patient", "count_distinct")])
    too_few = distinct.filter(pc.field("patient_count_distinct") < MIN_PATIENTS)["code"]
    return sorted(set(common["code"].to_pylist()) - set(too_few.to_pylist()))


@dataclass(frozen=True)
class Vocabulary(Encoder[Histories]):
    SCORES = RiskScores

    tokens: list[str]
    slices: int
    descriptions: dict[str, str]
    prevalences: list[float]  # the share of training patients who have each token
    classes: list[str] = field(default_factory=lambda: ["no onset", "onset"])
    # By a criterion's place in the study: the unit of its values if it names none, and the codes
    # that it picked by way of a concept, which raw records do not have.
    units: dict[str, str] = field(default_factory=dict)
    implied_codes: dict[str, list[tuple[str, str]]] = field(default_factory=dict)

    def name(self, token: int) -> str:
        return f"{self.tokens[token]} {self.descriptions.get(self.tokens[token], '')}".strip()

    @property
    def demographics(self) -> int:
        """How many tokens, from the first, are no codes."""
        return sum(token.startswith(("sex:", "race:", "age:")) for token in self.tokens)

    def respelt(self) -> dict[str, str]:
        """Tokens that ingest now spells another way, by that spelling. Only format 1 has any."""
        found = {}
        for token in self.tokens[self.demographics :]:
            is_address = token.startswith(("HTTP", "URN:"))
            stated, _, code = token.rpartition(":") if is_address else token.partition(":")
            system = normalise_system(stated)
            found[f"{system}:{normalise_code(system, code)}"] = token
        return {now: found[now] for now in sorted(found.keys() - set(self.tokens))}

    @property
    def feature_names(self) -> list[str]:
        volumes = [f"volume of slice {at}" for at in range(self.slices)]
        return [*self.tokens, *(f"{token} (recent)" for token in self.tokens), *volumes, "age"]

    def matrix(self, inputs: Histories) -> sparse.csr_matrix:
        return inputs.flat

    @property
    def slice_shape(self) -> tuple[int, int]:
        return self.slices, len(self.tokens)

    def slice_matrix(self, inputs: Histories) -> sparse.csr_array:
        return inputs.bags

    @classmethod
    def fit(cls, people: pa.Table, counts: pa.Table, slices: int, min_count: int) -> "Vocabulary":
        tokens = []
        for column in demographic_tokens(people):
            values, sizes = pc.value_counts(column).flatten()
            tokens += sorted(values.filter(pc.greater(sizes, SMALL_COUNT)).to_pylist())
        tokens += _common_codes(people, counts, slices, min_count)
        fitted = cls(tokens, slices, {}, [])
        holders = np.bincount(fitted.encode(people, counts).totals().indices, minlength=len(tokens))
        common_in = np.where(holders > SMALL_COUNT, holders / max(len(people), 1), 0)
        return replace(fitted, prevalences=common_in.round(4).tolist())

    def encode(self, people: pa.Table, counts: pa.Table) -> Histories:
        """`counts` names each patient by `row`, their position in `people`."""
        known = pa.array(self.tokens, pa.string())

        def numbers(tokens: pa.ChunkedArray) -> np.ndarray:
            return pc.index_in(tokens, known).fill_null(-1).to_numpy()

        size, shape = len(people), (len(people) * self.slices, len(self.tokens))
        patient, count = counts["row"].to_numpy(), counts["count"].to_numpy().astype(np.float32)
        bag, code = patient * self.slices + counts["slice"].to_numpy(), numbers(counts["code"])
        kept = code >= 0
        unknown = np.bincount(patient[~kept], count[~kept], size)
        codes = sparse.csr_array((count[kept], (bag[kept], code[kept])), shape)
        codes.sort_indices()  # so that sums never depend on the order in which rows arrived
        unknown_shares = unknown / (
            unknown + codes.sum(axis=1).reshape(size, self.slices).sum(axis=1)
        ).clip(1)
        del patient, count, bag, code

        traits = np.column_stack(list(map(numbers, demographic_tokens(people))))
        traits = traits.repeat(self.slices, axis=0)
        kept = traits >= 0
        ends = np.append(0, kept.sum(axis=1).cumsum()).astype(codes.indptr.dtype)
        bags = codes + sparse.csr_array((np.ones(ends[-1], np.float32), traits[kept], ends), shape)
        return Histories(bags, self.slices, people["age"].to_numpy(), unknown_shares)

    def profile(self, inputs: Histories, probabilities: np.ndarray) -> Profile:
        counts, kinds = (
            inputs.bags.sum(axis=0),
            np.array([t.partition(":")[0] for t in self.tokens]),
        )
        codes, unknown = counts[self.demographics :], inputs.unknown_shares.sum()
        # A last bin takes the patients, or the part of them, that the vocabulary has no token for.
        profile = {
            "codes": np.append(codes / max(codes.sum(), 1) * (len(inputs) - unknown), unknown)
        }
        for kind in ("sex", "race", "age"):
            known = counts[kinds == kind] / self.slices
            profile[kind] = np.append(known, len(inputs) - known.sum())
        return profile | {"scores": np.histogram(probabilities[:, 1], RISK_BINS)[0]}

    def unknown_share(self, profile: Profile) -> float:
        return shares(profile)["codes"][-1]

    def save(self, folder: AnyPath) -> None:
        write_json(folder / "vocabulary.json", asdict(self))

    @classmethod
    def load(cls, folder: AnyPath) -> "Vocabulary":
        stored = cls(**read_json(folder / "vocabulary.json"))
        # Format 1 describes a category by one code in it, which a patient need not have.
        borrowed = [token for token, text in stored.descriptions.items() if text[:5] == "e.g. "]
        titles = {token: icd.describe(*token.split(":", 1)) or "" for token in borrowed}
        return replace(stored, descriptions=stored.descriptions | titles)
