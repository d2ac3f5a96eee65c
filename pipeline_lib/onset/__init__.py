"""Onset studies: cohorts, quarterly counts and the models that read them."""
