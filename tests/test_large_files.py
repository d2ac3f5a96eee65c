"""Files that several workers share."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pipeline_lib.errors import InputError
from pipeline_lib.readers import csv_blocks
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.formats import open_reader
from pipeline_lib.runtime import digests
from pipeline_lib.runtime.workers import in_turn
from pipeline_lib.sources.ingest import ordering
from tests.helpers import Project, rows

CELLS = [
    "",
    "a",
    "汉",
    "5'11\"",
    'a""b',
    '""',
    '"a"',
    '"a,b"',
    '"a\nb"',
    '"\r\n\n"',
    '"a""\n"""',
    '"a"b"',
]
QUOTED = 'a,"b\nc",d\n'
LINES = st.tuples(
    st.lists(st.sampled_from(CELLS), max_size=4).map(",".join),
    st.sampled_from(["\n", "\r\n", "\n", "\r"]),
).map("".join)


def use_blocks_of(size, monkeypatch):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", size)
    monkeypatch.setattr(csv_blocks, "PART_BYTES", size)


def numbered_rows(reader):
    found = [batch for part in range(reader.parts) for batch in reader.read(part)]
    return sorted(
        (int(number), batch.problem, *cells)
        for batch in found
        for number, *cells in zip(
            batch.numbers, *(batch[n].to_pylist() for n in "xyz"), strict=True
        )
    )


@settings(max_examples=300)
@given(st.lists(LINES, min_size=8, max_size=30), st.integers(3, 40), st.booleans())
@example([QUOTED] * 20, 7, True)
def test_parts_hold_the_rows_of_the_whole_under_their_numbers(tmp_path_factory, lines, size, ends):
    file = tmp_path_factory.getbasetemp() / "divided.csv"
    text = "x,y,z\n" + "".join(lines)
    file.write_bytes((text if ends else text.rstrip()).encode())
    reader = open_reader(file, ColumnSpec({name: name for name in "xyz"}), "utf-8")
    whole = numbered_rows(reader)
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_blocks_of(size, monkeypatch)
        reader.divide(in_turn(reader.scans()))
    assert numbered_rows(reader) == whole
    assert reader.parts > 1 or lines != [QUOTED] * 20


def test_a_divided_export_gives_the_same_cohort_and_names_the_same_row(export, monkeypatch):
    export.write("events/all.csv", export.everything + "p01,someday,I10\n")
    whole = export.build()
    use_blocks_of(200, monkeypatch)
    divided = Project(export.project.folder / "divided")
    parts = divided.json("build", export.file)[export.study["name"]]["site"]
    assert len(list(divided.workspace.glob("tables/events/*/*/data/*"))) > 3
    assert all(rows(whole[name]) == rows(parts[name]) for name in ("events", "cohort"))
    [dropped] = divided.workspace.glob("tables/events/*/*/dropped")
    assert rows(dropped, "row") == [(export.everything.count("\n") + 1,)]


def test_a_part_whose_dates_are_ambiguous_learns_their_order_from_another(export, monkeypatch):
    header = export.everything.partition("\n")[0]
    days = ["01/02/2017"] * 100 + ["13/02/2017"]
    export.write("events/more.csv", "\n".join([header, *(f"p01,{day},Z99" for day in days)]))
    use_blocks_of(200, monkeypatch)
    found = {day for day, code in rows(export.build()["events"], "date", "code") if code == "Z99"}
    assert found == {"2017-02-01", "2017-02-13"}


def test_a_quotation_mark_that_never_closes_is_refused_in_any_part(tmp_path, monkeypatch):
    (file := tmp_path / "open.csv").write_text(
        "x,y,z\n" + "a,b,c\n" * 50 + 'a,b,"c\n' + "a,b,c\n" * 50
    )
    use_blocks_of(50, monkeypatch)
    reader = open_reader(file, ColumnSpec({name: name for name in "xyz"}), "utf-8")
    reader.divide(in_turn(reader.scans()))
    assert reader.parts > 3
    with pytest.raises(InputError, match="row 52: a quotation mark opens"):
        numbered_rows(reader)


@pytest.mark.parametrize("place", [0, 9, 10, 29])
def test_an_edit_in_any_block_changes_the_digest(tmp_path, monkeypatch, place):
    monkeypatch.setattr(digests, "BLOCK_BYTES", 10)
    (file := tmp_path / "file").write_bytes(content := bytearray(30))
    before, content[place] = digests.digest(file), 1
    file.write_bytes(content)
    assert digests.digest(file) != before


def test_parts_whose_dates_differ_in_order_are_refused(export, monkeypatch):
    first, second = "p01,25/03/2016,I10\n", "p01,03/25/2016,I10\n"
    iso = export.everything.partition("\n")[2]
    export.write("events/all.csv", export.everything + first + iso + second)
    use_blocks_of(200, monkeypatch)
    assert "all.csv: its dates come in both orders" in export.refusal()


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_events_are_stored_whole_in_groups_of_few_patients(monkeypatch, seed):
    for name, size in {"SORTED_ROWS": 1000, "GROUP_ROWS": 100, "FEW_TEXTS": 5}.items():
        monkeypatch.setattr(ordering, name, size)
    rng, written = np.random.default_rng(seed), []

    def batch(ids):
        notes = pa.array(
            rng.integers(50, size=len(ids)).astype(str), mask=rng.random(len(ids)) < 0.5
        )
        texts = {"patient_id": pa.array(ids), "description": notes}
        return pa.table({name: own.dictionary_encode() for name, own in texts.items()})

    shuffled = [batch(rng.integers(500, size=250).astype(str)) for _ in range(5)]
    in_order = batch(np.sort(rng.integers(500, size=300).astype(str)))
    with ordering.in_patient_order(written.append) as write:
        for table in [in_order, *shuffled]:
            write(table)

    def rows_of(tables):
        return Counter(tuple(row.values()) for table in tables for row in table.to_pylist())

    assert rows_of(written) == rows_of([in_order, *shuffled])
    assert written[0] is in_order and list(map(len, written[1:])) == [100] * 10 + [125] * 2
    ids = [own for group in written[1:11] for own in group["patient_id"].to_pylist()]
    assert ids == sorted(ids)
    assert max(len(group["patient_id"].chunk(0).dictionary) for group in written[1:11]) <= 100
