"""Fitting and calibration, shared by both kinds of study."""
