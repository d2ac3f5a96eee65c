"""The accuracy of the onset defaults, on real patients and on simulated ones."""
