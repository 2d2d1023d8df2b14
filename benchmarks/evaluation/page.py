"""Puts tables into docs/evaluation.md, each between the markers that name it."""

import re
from collections.abc import Mapping
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "evaluation.md"
MARKED = re.compile(r"(<!-- table: (.+?) -->\n)(.*?)\n?(<!-- end -->)", re.DOTALL)


def rewrite(tables: Mapping[str, str]) -> None:
    PAGE.write_text(
        MARKED.sub(lambda old: f"{old[1]}{tables.get(old[2], old[3])}\n{old[4]}", PAGE.read_text())
    )
