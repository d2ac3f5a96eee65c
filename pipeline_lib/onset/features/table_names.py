"""The names of the tables beside a cohort, and the prefixes of tokens that are no codes."""

from collections.abc import Mapping

import pyarrow as pa

COUNTS, SETTINGS, HISTORY, VALUES, COLUMNS = "counts", "settings", "history", "values", "columns"
INPUTS = (COUNTS, SETTINGS, HISTORY, VALUES, COLUMNS)
NEXT_CODES, EXISTING_SCORES = "next_codes", "existing_scores"
SETTING, COLUMN = "setting:", "COLUMN:"

# Some people's rows of the `INPUTS`, each with `row`: its person's position. Only `counts` is sure
# to be there.
FeatureRows = Mapping[str, pa.Table]
