"""Clinical notes, turned into records of one text each."""
