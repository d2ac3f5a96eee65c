"""The gate's verdict in a report. The report is written first, and has places kept for it."""

import re
from collections.abc import Mapping
from typing import Any

from pipeline_lib.report.html import render

# Users' text is escaped, and so cannot hold such a comment.
_PLACE = re.compile(r"<!--(?P<name>verdict|checks|version)-->.*?<!--/(?P=name)-->", re.DOTALL)


def with_verdict(page: str, version: int, decision: Mapping[str, Any] | None, is_own: bool) -> str:
    """Without `is_own`, the version was trained and judged at another site."""

    def filled(place: re.Match[str]) -> str:
        if place["name"] == "version":  # for good, whereas a version may be judged again
            return str(version)
        facts = {"version": version, "decision": decision, "is_own": is_own}
        text = render("report/templates/verdict.html", place=place["name"], **facts).strip()
        return f"<!--{place['name']}-->{text}<!--/{place['name']}-->"

    return _PLACE.sub(filled, page)
