"""Whatever is missing from the trials and however a coach cuts the segments, the answer is whole."""

import warnings
from dataclasses import replace

import numpy as np
import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from app.http.messages import render
from assessment.advice.schemas import Debrief
from assessment.segments import compare
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import LAYOUT as PHASES
from sports.catalogue import onto_preset
from sports.racing.spec import RACING
from sports.spec import DomainSpec
from tests.assessment.advice import oval
from tests.assessment.advice.test_estimated import CLASS, QUARTERS, SQUAD, TRACING, swings, tracings

LAPS = oval.outing(1, laps=4, early={2: 30}) + oval.outing(2, day=1, laps=4)
TRACES = tracings(1, 2, 20) + [replace(t, recorded_at=LAPS[-1].recorded_at) for t in tracings(2, 3, 20)]
SPORTS = [
    (RACING, oval.LAYOUT, LAPS, oval.EXPERTS),
    (
        DomainSpec(**onto_preset("racing", {"performance": {"better": "higher"}})),
        oval.LAYOUT,
        LAPS,
        oval.EXPERTS,
    ),
    (BASEBALL, PHASES, swings(1, arm=0.6) + swings(1, day=1), SQUAD[::2]),
    (TRACING, QUARTERS, TRACES, CLASS[::2]),
    (DomainSpec(**TRACING.model_dump() | {"performance": {}}), QUARTERS, TRACES, CLASS[:3]),
]


def damaged(rng, trials, share, always):
    """With gaps, dead sensors and lost channels."""
    found = []
    for trial in trials:
        aligned, size = {}, len(next(iter(trial.aligned.values())))
        start = rng.integers(size)
        gap = (np.arange(size) >= start) & (np.arange(size) < start + size // 6) & (rng.random() < share)
        for name, values in trial.aligned.items():
            vital = name in ("time", "speed", "torso_speed", "offset")
            if vital or rng.random() > share / 2:
                dead = name != "time" and not vital and rng.random() < share / 2
                aligned[name] = np.where(gap | always(size), np.nan, 0 if dead else values)
        found.append(replace(trial, aligned=aligned))
    return found


@settings(max_examples=40)
@given(st.sampled_from(range(len(SPORTS))), st.integers(0, 2**16), st.sampled_from([0, 0.3, 1]))
def test_the_answer_is_whole(sport, seed, share):
    (spec, layout, history, cohort), rng = SPORTS[sport], np.random.default_rng(seed)
    first, last, blind = layout.axis.values[0], layout.axis.values[-1], rng.integers(2)
    if count := rng.choice([0, 0, 1, 2, 60]):
        starts = [first, *np.sort(rng.uniform(first, last, count - 1))]
        layout = layout.with_segments([(f"S{n}", start) for n, start in enumerate(starts)])

    def always(size):
        return blind & (np.arange(size) < size // 20) == 1

    kept = np.sort(rng.choice(len(history), rng.integers(1, len(history) + 1), replace=False))
    history = damaged(rng, [history[n] for n in kept], share, always)
    cohort = [damaged(rng, own[: rng.integers(1, 9)], share, always) for own in cohort if rng.random() < 0.7]
    with warnings.catch_warnings(action="error"):
        answer = oval.ask(history, cohort, rng.choice([None, "best"]), spec=spec, layout=layout)
        comparison = compare(spec, layout, history[0], cohort[0] if cohort else history)

    sent = orjson.loads(render(answer))
    Debrief.model_validate(sent)
    assert "nan" not in render(answer).decode().replace("_", " ").lower().split()
    assert len(answer.focus) <= 3
    assert all(item.loss.low <= item.loss.value <= item.loss.high for item in answer.focus)
    for item in (item for item in answer.focus if item.step):
        limit = spec.facts[item.step.fact].step if item.step.fact in spec.facts else np.inf
        assert 0 < abs(item.step.change) <= limit
        assert 0 <= item.step.gain.low <= item.step.gain.value <= item.loss.value
    assert {item.example_trial for item in answer.focus} <= {t.trial_id for t in answer.outing if t.used}
    assert all(fact["own"] is not None for each in sent["segments"] for fact in each["facts"].values())
    if comparison.running_gap:
        assert np.isclose(sum(each.gap for each in comparison.segments), comparison.gap)
