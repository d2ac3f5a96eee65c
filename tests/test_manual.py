"""The manual says what the product does."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline_lib.notes.models import registry as notes
from pipeline_lib.onset.models import registry as onset
from pipeline_lib.terminology import headings
from tests.helpers import ROOT
from tests.manual import assert_shows, read_page

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_walk_through_gives_the_output_that_it_shows(tmp_path):
    page = read_page("walkthrough.md")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", page.script],
        cwd=tmp_path,
        env=os.environ | path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert_shows(page, done.stdout)


@pytest.mark.parametrize(("name", "settings"), [*onset.MODELS.items(), *notes.MODELS.items()])
def test_each_models_settings_are_listed(name, settings):
    text = (ROOT / "docs/models.md").read_text("utf-8")
    words = set(re.findall(r"`(\w+)[`:]", text))
    assert {name, *settings.model_fields} - {"model"} <= words


def test_each_heading_is_listed():
    text = (ROOT / "docs/notes.md").read_text("utf-8")
    lists = [words for words in vars(headings).values() if isinstance(words, list)]
    assert len(lists) > 4 and [word for words in lists for word in words if word not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w/.]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
