"""Which of a population's codes are the outcome, and whether that can be trusted."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.values import count_rows
from pipeline_lib.sources.ingest.cleaning import CleanedSource
from pipeline_lib.sources.ingest.row_counts import FEW_ROWS
from pipeline_lib.sources.tables.codings import lost_zeros, with_zeros
from pipeline_lib.sources.tables.events import CODES, CONCEPTS, STANDARD, SUSPECTED, UNDATED, UNREAD
from pipeline_lib.sources.validation import DAMAGED, DAMAGED_CAUSE
from pipeline_lib.study.onset import Outcome
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import CONCEPT_IDS, DIAGNOSES, SHAPES, is_code, normalise_code
from pipeline_lib.terminology.patterns import CodeSet

Row = Mapping[str, Any]
# The share of the diagnoses from which an outcome must list a system.
MUST_BE_LISTED = {"ICD9CM": 0.05, "ICD10CM": 0.05, "SNOMED": 0.25}
# OMOP and FHIR use SNOMED for procedures too, and beside an ICD code for the same diagnosis.
IN_STANDARD_FORMATS = MUST_BE_LISTED | {"SNOMED": 0.75}
MIN_CONFIRMED = 0.1


def codings_of(row: Row) -> list[tuple[str, str]]:
    """An event's system and code, and those of its OMOP concepts."""
    pairs = [(row["system"], row["code"]), tuple(map(row.get, STANDARD))]
    pairs += [(CONCEPT_IDS, row.get(name)) for name in CONCEPTS]
    return [(system, code) for system, code in pairs if system and code]


def matched_by(codes: CodeSet, row: Row) -> set[tuple[str, str]]:
    """The system and the pattern of each match. A suspected diagnosis is no outcome."""
    pairs = [] if row.get(SUSPECTED) else codings_of(row)
    return {(system, pattern) for system, code in pairs for pattern in codes.matching(system, code)}


def unconfirmed(outcome: Outcome, onsets: int, confirmed: int) -> str | None:
    if confirmed >= MIN_CONFIRMED * onsets:
        return None
    return (
        "Nearly every onset goes unconfirmed: the outcome is seldom coded on "
        f"{outcome.confirm.encounters} days within {outcome.confirm.within_months} months. "
        "If these records code a disease once, as a problem list does, set "
        "`confirm: {encounters: 1}`."
    )


@dataclass(frozen=True)
class OutcomeReview:
    outcome: Outcome
    events: CleanedSource

    @cached_property
    def patterns(self) -> CodeSet:
        return CodeSet(self.outcome.codes)

    @cached_property
    def codes(self) -> pa.Table:
        """Each distinct coding of the population, with its number of `rows`."""
        parts = self.events.outputs[CODES].to_table()
        keys = [name for name in parts.column_names if name != "rows"]
        return parts.group_by(keys).aggregate([("rows", "sum")]).rename_columns([*keys, "rows"])

    @cached_property
    def _rows(self) -> list[Row]:
        return self.codes.to_pylist()

    @cached_property
    def _matches(self) -> list[set[tuple[str, str]]]:
        return [matched_by(self.patterns, row) for row in self._rows]

    @cached_property
    def _unmatched(self) -> list[Row]:
        rows = zip(self._rows, self._matches, strict=True)
        return [row for row, matches in rows if not matches and not row.get(SUSPECTED)]

    @cached_property
    def matched(self) -> pa.Table:
        return self.codes.filter(pa.array(map(bool, self._matches), pa.bool_()))

    def undated(self) -> pa.Table:
        """The outcome's rows without a day: `earliest` and `latest` bound it, or are null."""
        rows, kept = self.events.outputs[UNDATED].to_table(), ["patient_id", "earliest", "latest"]
        distinct = count_rows(rows.drop_columns(kept)).to_pylist()
        codes = [row["code"] for row in distinct if matched_by(self.patterns, row)]
        # In OMOP and FHIR, one code may be the outcome in one row and not in another.
        likely = rows.filter(pc.field("code").isin(pa.array(codes, pa.string())))
        matches = [bool(matched_by(self.patterns, row)) for row in likely.to_pylist()]
        return likely.filter(pa.array(matches, pa.bool_())).select(kept)

    def events_by_pattern(self) -> dict[str, dict[str, int]]:
        found = {system: dict.fromkeys(listed, 0) for system, listed in self.outcome.codes.items()}
        for row, matches in zip(self._rows, self._matches, strict=True):
            for system, pattern in matches:
                found[system][pattern] += row["rows"]
        return found

    def require_none_lost(self) -> None:
        """Refuses records in which an outcome code is damaged, or lies in a row that is dropped."""
        texts = (
            self.events.outputs[UNREAD].to_table().group_by(["system", "text"], use_threads=False)
        )
        for row in texts.aggregate([(n, "first") for n in ("file", "row", "reason")]).to_pylist():
            if code := self._mentioned(row["system"], row["text"]):
                raise InputError(
                    f"{row['file_first']}, row {row['row_first']} holds the outcome's code {code}, "
                    f"but is unusable: {row['reason_first']}. Dropping it could hide an onset, so "
                    "mend the row, or leave it out with a `select`."
                )
        for file, system, code in self.events.summary["suspect_codes"]:
            restored = with_zeros(system, code)
            if not self._picks(system, code) and any(self._picks(system, c) for c in restored):
                raise InputError(f"{file}: {lost_zeros(system, code)}")
        for system, code in sorted({pair for row in self._unmatched for pair in codings_of(row)}):
            if system not in self.outcome.codes or is_code(system, code):
                continue
            if whole := self._rounded_to(system, code):
                raise InputError(f"In the concept table, {code} may be {whole}. It {DAMAGED_CAUSE}")
            if part := self._mentioned(system, code):
                raise InputError(
                    f"The {system} code '{code}' holds the outcome's code {part} and other text. "
                    "Mend the column, or take the code out of it with a `select`."
                )

    def _picks(self, system: str, code: str) -> bool:
        return bool(self.patterns.matching(system, code))

    def _mentioned(self, system: str | None, text: str) -> str | None:
        """An outcome code within a text. Of an unknown system, it may be of any."""
        if system and (whole := self._rounded_to(system, text)):
            return whole
        systems = [system] if system else list(self.outcome.codes)
        for word in re.findall(r"[\dA-Za-z.-]+", text):
            for part in filter(None, {word, *([] if word[:4].isdigit() else word.split("-"))}):
                codes = ((one, normalise_code(one, part)) for one in systems)
                if any(is_code(*code) and self._picks(*code) for code in codes):
                    return part
        return None

    def _rounded_to(self, system: str, rounded: str) -> str | None:
        if not re.match(DAMAGED, rounded := rounded.upper()):
            return None
        digits = len(re.sub(r"\D", "", rounded.partition("E")[0])) - 1
        numbers = filter(str.isdecimal, self.outcome.codes.get(system, []))
        return next(
            (n for n in numbers if f"{int(n):.{digits}E}" == rounded.replace(",", ".")), None
        )

    def omissions(self) -> Iterator[str]:
        """Signs that the outcome lacks codes that these records use for the disease."""
        yield from self._unlisted_systems()
        for row in self._unmatched:
            system, code = row["system"], row["code"]
            listed = self.outcome.codes.get(system, []) if system.startswith("ICD") else []
            above = [code[:end] for end in range(2, len(code)) if code[:end] in listed]
            if above and system in SHAPES and icd.is_listed(system, code):
                yield (
                    f"The outcome's {above[0]} is one code, and the records hold {code} below it. "
                    f"Write {above[0]}* to take in all such codes."
                )
                return

    def _unlisted_systems(self) -> Iterator[str]:
        diagnoses = [row for row in self._rows if row["system"] in DIAGNOSES]
        unlisted: dict[str, Counter[str]] = {system: Counter() for system in MUST_BE_LISTED}
        for row in diagnoses:
            if not any(system in self.outcome.codes for system, _ in codings_of(row)):
                unlisted.get(row["system"], Counter())[row["code"]] += row["rows"]
        total = sum(row["rows"] for row in diagnoses)
        is_standard = {SUSPECTED, *CONCEPTS}.intersection(self.codes.column_names)
        shares = IN_STANDARD_FORMATS if is_standard else MUST_BE_LISTED
        for system, codes in unlisted.items():
            many = codes.total() > max(FEW_ROWS, shares[system] * total)
            same = sorted(codes.keys() & self._equivalents(system)) if codes else []
            if many or same:
                yield (
                    f"{codes.total() / total:.0%} of the diagnoses are in {system}"
                    + (f", {same[0]} among them," if same else ",")
                    + " and the outcome has no code in that system, so their onsets would be "
                    f"missed. List its codes, or write `{system}: []` if there are none."
                )

    def _equivalents(self, system: str) -> set[str]:
        """The outcome's codes in one ICD revision, as CMS maps them from the other."""
        pairs = ((new, old) for new, olds in icd.icd10_to_icd9().items() for old in olds)
        if system == "ICD9CM":
            return {old for new, old in pairs if self._picks("ICD10CM", new)}
        return {new for new, old in pairs if system == "ICD10CM" and self._picks("ICD9CM", old)}
