"""The ingest stage: validates a source's rows, counts them and publishes a table."""
