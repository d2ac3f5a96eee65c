"""Chooses between the kinds of study, so that the workflow is written once for both."""
