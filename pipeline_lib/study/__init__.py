"""The study file: its settings, their defaults and their checks."""
