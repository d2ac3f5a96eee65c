"""Reads the fields that `build` reads, and prints the number of events: bare_read.py FORM FOLDER"""

import sys

RESOURCE = """{
  "resourceType": "varchar", "id": "varchar", "birthDate": "date", "deceasedDateTime": "date",
  "subject": {"reference": "varchar"}, "recordedDate": "date",
  "code": {"coding": [{"system": "varchar", "code": "varchar"}]}
}"""
form, folder = sys.argv[1:]

if form == "workbooks":
    from python_calamine import CalamineWorkbook

    for table in ("patients", "events"):
        book, rows = CalamineWorkbook.from_path(f"{folder}/{table}.xlsx"), 0
        for title in book.sheet_names:
            rows += len(book.get_sheet_by_name(title, load_merged_cells=False).to_python()) - 1
    print(rows)
    sys.exit()

import duckdb  # noqa: E402

if form == "lines":
    for table in ("patients", "events"):
        rows = len(duckdb.sql(f"FROM '{folder}/{table}.jsonl'").to_arrow_table())
else:
    found = {
        "bulk": f"json_transform(json, '{RESOURCE}') FROM read_ndjson_objects('{folder}/*')",
        "bundles": f"""unnest(json_transform(json, '{{"entry": [{{"resource": {RESOURCE}}}]}}')
            .entry).resource FROM read_json_objects('{folder}/*')""",
    }
    kinds = duckdb.sql(f"SELECT {found[form]}").to_arrow_table()[0].combine_chunks().field(0)
    rows = kinds.to_pylist().count("Condition")
print(rows)
