"""What the workflow needs from a kind of study. `onset` and `notes` each implement these."""
