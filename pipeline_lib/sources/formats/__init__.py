"""An adapter for each format of coded records."""
