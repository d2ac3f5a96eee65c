"""What the numbers of an encoded text stand for."""

PADDING, UNKNOWN, FIRST_WORD = range(3)
