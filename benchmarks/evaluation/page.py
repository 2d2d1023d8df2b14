"""Puts tables into the docs, each between the markers that name it."""

import re
from collections.abc import Mapping
from pathlib import Path

PAGES = [Path(__file__).parents[2] / "docs" / name for name in ("evaluation.md", "comparison.md")]
MARKED = re.compile(r"(<!-- table: (.+?) -->\n)(.*?)\n?(<!-- end -->)", re.DOTALL)


def rewrite(tables: Mapping[str, str]) -> None:
    for page in PAGES:
        text = page.read_text()
        page.write_text(MARKED.sub(lambda old: f"{old[1]}{tables.get(old[2], old[3])}\n{old[4]}", text))
