"""File formats, read into rows of cells."""
