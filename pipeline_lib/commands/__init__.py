"""What each command does. A command returns its `--json` value and its text for people."""

from typing import Any

Output = tuple[Any, str]
