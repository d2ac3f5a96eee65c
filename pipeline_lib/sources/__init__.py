"""Users' files, read into the tables that the data stages share."""
