"""Advice for drivers who are over the limit, and one answer that agrees with itself."""

import numpy as np
import pytest

from assessment.comparison import compare
from benchmarks.evaluation.cohorts import Reader, rows
from sports.racing.spec import RACING
from tests.assessment.advice.oval import APEXES, AXIS, EXPERTS, LAYOUT, ask, lap, named, outing, record

TURNING = np.exp(-0.5 * ((AXIS[:, None] - APEXES) / 50) ** 2).sum(1)


def deep(seed, share=1.0, channels=("time", "speed", "brake", "throttle")):
    """Eight laps, of which a share brake 15 m too late for T3 and are slowest after its apex."""
    rng = np.random.default_rng(seed)
    over = {"early": {3: -25}, "slow": {3: 3}, "late": {3: 25}}
    laps = [lap(rng, **over if n < 8 * share else {}) for n in range(8)]
    return [record({name: each[name] for name in channels}, minute=3 * n) for n, each in enumerate(laps)]


def steered(trials, slides=0):
    """With a steering trace. The first `slides` laps have opposite lock on the way out of T3."""
    for number, trial in enumerate(trials):
        caught = (np.abs(AXIS - APEXES[3] - 36) < 10) & (number < slides)
        steering = np.where(caught, -70, 90 * TURNING)
        yield record(trial.aligned | {"steering": steering, "lateral_accel": 12 * TURNING}, minute=3 * number)


def orders(answer, segment):
    [said] = (each.differences for each in answer.segments if each.name == segment)
    return [phrase for phrase in said if not phrase.startswith(("the ", "your "))]


@pytest.mark.parametrize("share", [1, 0.4])
@pytest.mark.parametrize("channels", [("time", "speed"), ("time", "speed", "brake", "throttle")])
def test_someone_who_goes_in_too_deep_is_told_to_brake_earlier(share, channels):
    history = deep(1, share, channels)
    answer = ask(history)
    first = answer.focus[0]
    assert (first.segment, first.cause, first.step.fact) == ("T3", "overshoot", "brake_point")
    assert -10 <= first.step.change < 0
    assert first.example_trial in [trial.id for trial in history[: int(8 * share) + 1]]
    assert orders(answer, "T3") == []
    assert orders(compare(RACING, LAYOUT, history[0], EXPERTS[0]), "T3") == []


@pytest.mark.parametrize("slides", [1, 8])
def test_a_slide_comes_before_any_advice_to_carry_more_speed(slides):
    cohort = [list(steered(each)) for each in EXPERTS]
    history = list(steered(outing(2, slow={3: 2}), slides))
    answer = ask(history, cohort)
    first = answer.focus[0]
    assert (first.segment, first.cause, first.example_trial in [t.id for t in history[:slides]]) == (
        "T3",
        "slide",
        True,
    )
    assert f"on {slides} of 8 laps" in first.why
    assert orders(answer, "T3") == []
    assert named(ask(list(steered(outing(2, slow={3: 2}))), cohort))[0] == ("T3", "minimum_speed")


def test_a_low_apex_speed_is_advised_through_the_input_that_differs():
    advice = ask(outing(3, slow={3: 3})).focus[0].advice
    assert advice.startswith("Brake ")
    assert advice.endswith(" m later, to carry 3 km/h more at the apex.")


def test_the_example_is_a_lap_that_has_the_fault():
    history = [each for n in range(8) for each in outing(n, laps=1, early={3: 30 * (n % 4 > 0)})]
    first = ask(history).focus[0]
    assert (first.fact, first.reference_trial) == ("brake_point", None)
    assert first.example_trial not in [trial.id for trial in history[::4]]


def test_the_focus_supports_the_priority_and_each_subskill_is_the_person_s_own():
    history = outing(4, slow={1: 3, 2: 3, 3: 3}, early={6: 12})
    assert "brake_point" not in [item.cause for item in ask(history).focus]
    answer = ask(history, ranking=["perceptual_ability", "gaze_control", "vehicle_handling"])
    assert answer.priority == "perceptual_ability"
    assert "perceptual_ability" in [item.subskill for item in answer.focus]
    for first, second in (("gaze_control", "vehicle_handling"), ("vehicle_handling", "gaze_control")):
        assert ask(history, ranking=[first, second]).focus[0].subskill == first


def test_a_priority_that_no_corner_shows_is_said_to_be_so():
    answer = ask(outing(5, early={3: 20}), ranking=["physical_ability", "perceptual_ability"])
    assert "most to gain in physical ability, though no one corner shows it" in answer.summary


@pytest.mark.parametrize("seed", range(4))
def test_the_words_agree_with_the_table(seed):
    answer = ask(outing(seed, early=20, slow={2: 2, 4: 2, 5: 2}))
    table = {segment.name: segment for segment in answer.segments}
    drills = [item.drill for item in (*answer.focus, *answer.patterns) if item.drill]
    assert len(drills) == len(set(drills))
    assert answer.patterns
    assert all(name in pattern.text for pattern in answer.patterns for name in pattern.segments)
    for strength in answer.strengths:
        assert not (table[strength.segment].clear and table[strength.segment].loss.value > 0)
        if "most consistent" in strength.text:
            assert table[strength.segment].spread == min(each.spread for each in table.values())


def test_at_barber_nobody_s_first_braking_is_compared_with_another_s_second(real_data):
    folder, reader = real_data / "laps/gr-cup", Reader(RACING)
    files = [
        (row["participant"], (folder / row["file"]).read_bytes())
        for row in rows(folder / "index.csv")
        if row["context"] == "barber"
    ]
    layout, drivers = reader.survey(body for _, body in files[:8]), {}
    for name, body in files:
        drivers.setdefault(name, []).extend(
            record(t.aligned, metrics=t.metrics) for t in reader.trials(body, layout)
        )
    gaps = [
        abs(fact.own - fact.reference)
        for own in drivers.values()
        if own
        for segment in ask(
            own, [each for each in drivers.values() if each and each is not own], layout=layout
        ).segments
        if (fact := segment.facts.get("brake_point")) and fact.reference
    ]
    assert len(gaps) > 60
    assert max(gaps) < 60
