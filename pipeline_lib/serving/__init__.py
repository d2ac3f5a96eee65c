"""A trained model, and the ways in which it is applied."""
