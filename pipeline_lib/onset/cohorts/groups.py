"""What a member of a cohort may be."""

CASE = "cases"
NON_CASE = "non-cases followed to the end"
UNCONFIRMED = "non-cases with an unconfirmed outcome code"
DIED = "non-cases who died"
NOT_SEEN = "non-cases who were not seen again"
LOST = "lost to follow-up"
CONTROL = "controls"
ELIGIBLE = "eligible"
PREVALENT = "prevalent"  # among the further rows that only training reads
