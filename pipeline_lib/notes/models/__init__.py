"""The notes models."""
