"""Tables in PostgreSQL, DuckDB and SQLite, found by path and read like files."""
