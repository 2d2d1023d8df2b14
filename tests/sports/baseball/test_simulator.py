from dataclasses import replace

import numpy as np
import pytest

from sports.baseball.simulator import SwingSimulator
from sports.baseball.spec import BASEBALL
from tests.sports.captures import read

SIMULATOR = SwingSimulator()
PEOPLE = SIMULATOR.people(16, seed=0)


def swing(person, context="tee", seed=0):
    (trial,) = read(SIMULATOR.trial(person, context, seed)).trials
    assert trial.skipped is None
    return trial


def test_the_simulator_is_frozen():
    """Published figures rest on these people. Changing them means measuring everything again."""
    names = ("hand_speed", "bat_speed", "pelvis_peak_speed", "torso_peak_speed")
    trials = [swing(person, context) for person in PEOPLE for context in SIMULATOR.contexts]
    means = [np.mean([trial.metrics[name] for trial in trials]) for name in names]
    assert means == pytest.approx([6.747, 28.62, 516.2, 621.4], rel=1e-3)
    assert {trial.tags["side"] for trial in trials} == {"left", "right"}


def test_the_same_arguments_give_the_same_swing():
    assert SIMULATOR.people(3, seed=0) == PEOPLE[:3]
    first, again, other = (SIMULATOR.trial(PEOPLE[0], "tee", seed) for seed in (1, 1, 2))
    assert first == again != other


def test_subskills_go_together():
    correlation = np.corrcoef(
        [list(person.skills.values()) for person in SIMULATOR.people(2000, 1)], rowvar=False
    )
    assert correlation[np.triu_indices(3, 1)] == pytest.approx([0.4] * 3, abs=0.06)


@pytest.mark.parametrize("subskill", BASEBALL.subskills)
def test_a_subskill_moves_its_own_metrics_most_and_speeds_the_hands(subskill):
    before = [swing(person).metrics for person in PEOPLE]
    after = [swing(replace(p, skills=p.skills | {subskill: p.skills[subskill] + 1})).metrics for p in PEOPLE]

    def effect(metric):
        old, new = (np.array([each[metric] for each in metrics]) for metrics in (before, after))
        return np.mean(new - old) / old.std()

    effects = {name: np.mean([effect(m) for m in part.metrics]) for name, part in BASEBALL.subskills.items()}
    assert effects.pop(subskill) > 3 * max(map(abs, effects.values()))
    assert effect("hand_speed") > 0.1


@pytest.mark.parametrize("level", [-3, 3])
def test_the_weakest_and_the_strongest_still_swing(level):
    for person in PEOPLE[:6]:
        extreme = replace(person, skills=dict.fromkeys(person.skills, level))
        assert 3 < swing(extreme, "machine-pitch").metrics["hand_speed"] < 13


def mean_of(metric, faults=(), conditions=None):
    bodies = (SIMULATOR.trial(replace(p, faults=faults), "tee", 0, conditions) for p in PEOPLE[:4])
    return np.mean([read(body).trials[0].metrics[metric] for body in bodies])


def test_each_fault_shows_in_its_own_metric_and_slows_the_hands():
    shown_by = ("torso_lag", "pelvis_pause", "thigh_pause", "hand_lag")
    for fault, metric in zip(SIMULATOR.faults("tee"), shown_by, strict=True):
        assert mean_of(metric, (fault,)) < 0.9 * mean_of(metric)
        assert mean_of("hand_speed", (fault,)) < 0.98 * mean_of("hand_speed")


def test_a_faster_pitch_hurries_the_swing():
    assert mean_of("hand_speed", conditions={"pitch_speed": 40}) < 0.95 * mean_of("hand_speed")
