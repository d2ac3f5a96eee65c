"""Runs the commands of a page of the manual, as a reader would."""

import re
import shlex
from dataclasses import dataclass

from tests.helpers import ROOT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Page:
    script: str
    shown: list  # the lines of its output


def read_page(name, replacements=()):
    """A YAML block is the file that its first line names."""
    text = (ROOT / "docs" / name).read_text("utf-8")
    for old, new in dict(replacements).items():
        text = text.replace(old, new)
    steps, shown = ["set -e"], []
    for language, block in BLOCK.findall(text):
        if language == "yaml":
            steps.append(f"printf %s {shlex.quote(block)} > {block.splitlines()[0][2:]}")
        elif language == "sh":
            steps.append(block)
        else:
            shown += [line for line in block.splitlines() if line.strip() not in ("", "...")]
    return Page("\n".join(steps), shown)


def assert_shows(page, output):
    """Figures vary with the processor, and paths with the folder."""

    def shape(line):
        line = re.sub(r"(file://)?/\S*/(?=workspace/|list)|\.\.\./|[0-9a-f]{20,}", "", line)
        return " ".join(re.sub(r"[-+]?\d[\d,.]*|lightgbm|logistic", "0", line).split())

    printed = set(map(shape, output.splitlines()))
    assert [line for line in page.shown if shape(line) not in printed] == []
