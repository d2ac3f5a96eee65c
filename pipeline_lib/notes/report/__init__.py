"""The pages of a notes study."""
