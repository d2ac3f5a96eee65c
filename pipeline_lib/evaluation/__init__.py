"""Metrics, shared by both kinds of study."""
