"""The tables that every format of coded records is turned into."""
