"""The onset models."""
