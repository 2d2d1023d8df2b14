"""Real drivers' percentiles against their pace elsewhere. Tuning on it would spoil it, so it is opt-in."""

from pathlib import Path

from assessment.evaluation.measures import STOPWATCH, agreement
from assessment.evaluation.results import Agreement, MethodName
from benchmarks.evaluation.cohorts import REAL, rows
from benchmarks.evaluation.runs import load

RANKED = ("gr-cup", "barber-gps")


def ranking(cache: Path, data: Path, name: str, method: MethodName) -> Agreement | None:
    gaps = rows(data / REAL[name][1] / "ranking.csv")
    ratings = {row["participant"]: -float(row["pace_gap_percent"]) for row in gaps}
    runs, stopwatch = load(cache, name, method), load(cache, name, STOPWATCH)
    return agreement([r.overall for r in runs], stopwatch[0].overall, ratings) if runs and stopwatch else None
