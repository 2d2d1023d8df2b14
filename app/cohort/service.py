"""Builds the tables of participants and of trials, and lays their rows flat for CSV."""

from collections.abc import Iterable, Mapping
from typing import Any

from app.http.spreadsheet import to_csv
from sports.spec import DURATION, DomainSpec

Row = Mapping[str, Any]
Paths = dict[str, tuple[str, ...]]  # by heading, the keys that lead to its value in a row

_ENDS = {"": "value", "_low": "low", "_high": "high"}


def person_columns(spec: DomainSpec) -> Paths:
    paths: Paths = {name: (name,) for name in ("participant", "model", "group", "trials")}
    paths |= {f"percentile{suffix}": ("percentile", end) for suffix, end in _ENDS.items()}
    paths |= {f"position{suffix}": ("percentile", f"position{suffix}") for suffix in _ENDS}
    paths |= {name: (name,) for name in ("cohort_rank", "unusual")}
    for name in spec.subskills:
        for suffix, end in _ENDS.items():
            _add(paths, name + suffix, "subskills", name, "score", end)
        _add(paths, f"{name}_evidence", "subskills", name, "evidence")
    for suffix in _ENDS:  # under headings that tell a spreadsheet's reader which figures the page shows
        _add(paths, f"percentile_on_page{suffix}", "percentile", f"position{suffix}")
    _add(paths, "stale", "stale")
    return paths


def trial_columns(spec: DomainSpec) -> Paths:
    paths: Paths = {"trial": ("id",)}
    paths |= {name: (name,) for name in ("participant", "context", "recorded_at", "counts")}
    for name in dict.fromkeys(
        [DURATION, *(name for name, metric in spec.metrics.items() if not metric.drill)]
    ):
        _add(paths, name, "metrics", name)
    for name in spec.conditions:
        _add(paths, name, "conditions", name)
    return paths


def _add(paths: Paths, heading: str, *path: str) -> None:
    """A spec's name may be taken already. No name has a dot, so the longer heading is free."""
    paths[".".join(path) if heading in paths else heading] = path


def flat(paths: Paths, rows: Iterable[Row]) -> bytes:
    return to_csv(list(paths), ([_follow(row, path) for path in paths.values()] for row in rows))


def _follow(value: Any, path: tuple[str, ...]) -> object:
    for key in path:
        value = (value or {}).get(key)
    return value
