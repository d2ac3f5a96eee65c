"""The benchmark's question as tuned DuckDB SQL: python duckdb_sql.py DATA OUT OUTCOME

Patterns and categories are worked out once for each code, and distinct days are counted as bits.
"""

import sys

import duckdb

data, out, outcome = sys.argv[1:]
duckdb.sql(f"""
SET preserve_insertion_order = false;
CREATE VIEW events AS FROM '{data}/events/*.parquet';
CREATE TABLE codes AS
  SELECT system, code, system || ':' || split_part(code, '.', 1) AS token,
    regexp_matches(system || ':' || replace(code, '.', ''), '{outcome}') AS is_outcome
  FROM (SELECT DISTINCT system, code FROM events);
CREATE TABLE cohort AS
  WITH onsets AS (
    SELECT patient_id, min(date) AS onset FROM events
    WHERE code IN (SELECT code FROM codes WHERE is_outcome)
      AND (system, code) IN (SELECT (system, code) FROM codes WHERE is_outcome)
    GROUP BY patient_id
  ), activity AS (
    SELECT patient_id FROM events WHERE date >= '2015-04-01' AND date < '2017-04-01'
    GROUP BY patient_id
    HAVING bit_count(bitstring_agg(date - DATE '2015-04-01', 0, 731)) >= 5
      AND max(date) >= '2016-04-01'
  )
  SELECT patient_id, coalesce(onset < '2018-07-01', false)::int AS label, birth_date, sex, race
  FROM '{data}/patients/*.parquet' JOIN activity USING (patient_id)
    LEFT JOIN onsets USING (patient_id)
  WHERE birth_date > '1936-04-01' AND birth_date <= '1987-04-01'
    AND (death_date IS NULL OR death_date >= '2017-04-01')
    AND (onset IS NULL OR onset >= '2017-07-01');
COPY cohort TO '{out}/cohort' (FORMAT parquet);
COPY (
  SELECT patient_id, (datediff('month', DATE '2016-04-01', date) // 3)::int AS slice, token AS code,
    bit_count(bit_or(1::hugeint << ((date - DATE '2016-04-01') % 100)))::int AS count
  FROM events SEMI JOIN cohort USING (patient_id) JOIN codes USING (system, code)
  WHERE date >= '2016-04-01' AND date < '2017-04-01'
  GROUP BY ALL
) TO '{out}/counts' (FORMAT parquet)
""")
