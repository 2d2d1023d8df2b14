"""Laps of a circuit with eight like corners, each followed by a flat-out kink. They are quick to make."""

from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from assessment.advice.debrief import debrief
from assessment.advice.diagnosis import Diagnosis
from assessment.records import TrialRecord
from assessment.reference import Others, select_trials
from sports.layout import Axis, Layout, Segment
from sports.racing.spec import RACING

CORNERS, LENGTH = 8, 600
AXIS = np.arange(0, CORNERS * LENGTH + 1, 12.0)
APEXES = 250 + LENGTH * np.arange(CORNERS)
LAYOUT = Layout(
    axis=Axis(name="distance", unit="m", values=AXIS.tolist()),
    segments=[
        Segment(name=f"{kind}{n}", start=LENGTH * n + start, end=LENGTH * n + end)
        for n in range(CORNERS)
        for kind, start, end in (("T", 0, 336), ("kink", 336, LENGTH))
    ],
)
START = datetime(2026, 3, 1, 9, tzinfo=UTC)
_ids = count(1)


def lap(rng, pace=1.0, early=0, slow=0, late=0):
    """Metres of early braking, m/s off the apex and metres of late throttle: for all, or by corner."""
    early, slow, late = (
        np.array([fault.get(n, 0) for n in range(CORNERS)]) if isinstance(fault, dict) else fault
        for fault in (early, slow, late)
    )
    apex = pace * (20 - slow + rng.normal(0, 0.25, CORNERS))
    stopped = APEXES - 20 - early + rng.normal(0, 3, CORNERS)
    away = APEXES + 10 + late + rng.normal(0, 3, CORNERS)
    at = AXIS[:, None] + AXIS[-1] * np.array([-1, 0, 1])[:, None, None]
    before, after = np.maximum(stopped - at, 0), np.maximum(at - away, 0)
    squared = apex**2 + pace**2 * (18 * before + 1900 * -np.expm1(-after / 350) + 1e4 * (after > LENGTH))
    speed = np.sqrt(squared.min((0, 2)))
    gaining = np.gradient(speed**2 / 2, AXIS)
    return {
        "time": np.r_[0, np.cumsum(24 / (speed[1:] + speed[:-1]))],
        "speed": speed,
        "brake": np.clip(-10 * gaining, 0, 100),
        "throttle": np.clip(gaining * speed * 2.5, 0, 100),
    }


def record(aligned, day=0, minute=0, metrics=None, conditions=None):
    metrics = {"duration": float(aligned["time"][-1])} if metrics is None else metrics
    return TrialRecord(
        next(_ids), 0, START + timedelta(days=day, minutes=minute), aligned, metrics, conditions or {}
    )


def outing(seed, day=0, laps=8, conditions=None, **driving):
    rng = np.random.default_rng([seed, day])
    return [record(lap(rng, **driving), day, 3 * n, conditions=conditions) for n in range(laps)]


EXPERTS = [outing(1000), outing(1001)]


def review(history, cohort=EXPERTS, against=None, spec=RACING, layout=LAYOUT, ranking=()):
    """`ranking` is the subskills in the order of a model's recommendations."""
    selection = select_trials(spec, history, Others(dict(enumerate(cohort, 1))), against)
    return Diagnosis(spec, layout, selection, {name: 1 / rank for rank, name in enumerate(ranking, 1)})


def ask(history, *arguments, elsewhere=None, given=None, **options):
    now = review(history, *arguments, **options)
    earlier = history[: len(history) - len(now.selection.outing)]
    return debrief(
        history, now, review(earlier, *arguments, **options) if earlier else None, elsewhere, given
    )


def named(answer):
    return [(item.segment, item.cause) for item in answer.focus]
