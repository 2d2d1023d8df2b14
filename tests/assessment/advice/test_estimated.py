"""Sports in which no clock says what a segment cost."""

from dataclasses import replace

import numpy as np
import pytest

from assessment.segments import compare
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import LAYOUT as PHASES
from sports.layout import Axis, Layout, Segment
from sports.spec import DomainSpec
from tests.assessment.advice.oval import ask, named, record, review

TRACING = DomainSpec(
    axis="time",
    channels={"offset": {"unit": "mm"}},
    metrics={
        "error": {"better": "lower", "unit": "mm", "channel": "offset", "statistic": "mean_abs"},
        "rating": {"better": "higher"},
    },
    subskills={"accuracy": {"metrics": ["error"], "drills": ["Trace it at half speed."]}},
    performance={"metric": "rating", "better": "higher"},
)
SHARES = np.linspace(0, 1, 81)
QUARTERS = Layout(
    axis=Axis(name="time", unit="s", values=SHARES.tolist()),
    segments=[Segment(name=f"Q{n}", start=n / 4, end=(n + 1) / 4) for n in range(4)],
)


def tracings(seed, error, seconds, rated=True, wild=0.0):
    """The raters like a small error, and an unhurried hand."""
    rng, trials = np.random.default_rng(seed), []
    for minute in range(5):
        offset = rng.normal(0, error * (1 + wild * ((SHARES > 0.5) & (SHARES < 0.75))))
        taken = seconds * rng.lognormal(0, 0.05)
        rating = {"rating": 5 - np.abs(offset).mean() + taken / 10 + rng.normal(0, 0.2)} if rated else {}
        trials.append(
            record({"time": taken * SHARES, "offset": offset}, 0, minute, {"duration": taken} | rating)
        )
    return trials


CLASS = [tracings(n, 1 + n % 5 / 2, 10 + 5 * (n // 5)) for n in range(25)]


def debriefed(history, cohort=CLASS):
    return ask(history, cohort, spec=TRACING, layout=QUARTERS, ranking=["accuracy"])


def test_an_unrated_person_is_told_where_the_raters_would_mark_them_down():
    answer = debriefed(tracings(99, 1, 40, rated=False, wild=3))
    assert (answer.against, answer.best, answer.ideal, answer.measure.additive) == (
        "expert",
        None,
        None,
        False,
    )
    [first] = answer.focus
    assert (first.segment, first.cause, first.subskill) == ("Q2", "error", "accuracy")
    assert (first.drill, first.loss.low > 0) == ("Trace it at half speed.", True)


@pytest.mark.parametrize(("rating", "said"), [(0.6, "0.6"), (4, "4"), (100, "100"), (3.052, "3.05")])
def test_a_rating_is_written_as_it_was_given(rating, said):
    [trial, *_] = tracings(98, 1, 60)
    answer = debriefed([replace(trial, metrics=trial.metrics | {"rating": rating})])
    assert answer.summary.startswith(f"1 trial, with a rating of {said}. ")


def test_a_loss_in_a_trial_of_under_a_second_is_not_rounded_to_nothing():
    timed = DomainSpec(**TRACING.model_dump() | {"performance": {"metric": "duration"}})

    def jabs(seed, late):
        rng = np.random.default_rng(seed)
        steps = rng.normal(0.005, 1e-5, (5, 81)) + late / 10 * ((SHARES > 0.3) & (SHARES < 0.43))
        return [record({"time": np.cumsum(row), "offset": SHARES}, 0, n) for n, row in enumerate(steps)]

    answer = ask(jabs(0, 0.004), [jabs(1, 0)], spec=timed, layout=QUARTERS)
    assert "Q1, which costs 0.004 s" in answer.summary


def test_taking_longer_is_no_fault_where_the_raters_like_it():
    assert debriefed(tracings(98, 1, 60, rated=False)).focus == []
    hurried = debriefed(tracings(98, 1, 8, rated=False))
    assert "longer" in hurried.focus[0].advice


def test_with_no_rating_anywhere_there_are_facts_and_no_claims():
    answer = debriefed(tracings(97, 1, 20, rated=False, wild=3), [tracings(1, 1, 20, rated=False)])
    assert (answer.against, answer.focus, answer.segments[0].loss) == ("best", [], None)
    assert answer.segments[2].facts["error"].own > 2 * answer.segments[0].facts["error"].own
    assert "rating" in answer.notes[0]


def test_ratings_that_follow_nothing_price_nothing():
    rng = np.random.default_rng(0)
    cohort = [tracings(n, 1 + n % 5 / 2, 20) for n in range(20)]
    for trial in (trial for own in cohort for trial in own):
        trial.metrics["rating"] = rng.normal()
    assert debriefed(tracings(96, 3, 20, rated=False), cohort).focus == []


TIMES = np.array(PHASES.axis.values)


def swings(seed, hips=1.0, shoulders=1.0, arm=1.0, day=0, stopping=0.05, conditions=None):
    rng, trials = np.random.default_rng([seed, day]), []
    for minute in range(8):
        sizes = np.array([hips, shoulders, arm]) * rng.lognormal(0, 0.03, 3)
        peaks = [500 * sizes[0], 700 * sizes[1], 900 * sizes[2], 8 * sizes.mean()]
        moments = np.array([-0.03, 0, 0.03, 0.06]) + rng.normal(0, 0.008, 4)
        aligned = {
            f"{link}_speed": peak * np.exp(-0.5 * ((TIMES - at) / np.where(at < TIMES, fall, 0.05)) ** 2)
            for link, peak, at, fall in zip(
                ("pelvis", "torso", "arm", "hand"), peaks, moments, (stopping, 0.05, 0.05, 0.05), strict=True
            )
        }
        trials.append(record(aligned, day, minute, {"hand_speed": aligned["hand_speed"].max()}, conditions))
    return trials


SQUAD = [swings(n, *np.random.default_rng(n).lognormal(0, 0.06, 3) * (0.8 + n / 50)) for n in range(20)]


def swung(history):
    return ask(history, SQUAD, spec=BASEBALL, layout=PHASES)


@pytest.mark.parametrize(
    ("weak", "expected"),
    [("hips", ("hip turn", "pelvis_peak_speed")), ("arm", ("contact", "arm_peak_speed"))],
)
def test_two_hitters_who_trail_everywhere_get_the_advice_that_is_their_own(weak, expected):
    assert named(swung(swings(50, **{"hips": 0.9, "shoulders": 0.9, "arm": 0.9} | {weak: 0.65}))) == [
        expected
    ]


def test_hips_that_never_stop_get_their_cue_and_their_drill():
    answer = swung(swings(51, stopping=0.1))
    [item] = (item for item in (*answer.focus, *answer.patterns) if item.cause == "pelvis_stop")
    assert "belt buckle" in item.drill
    assert BASEBALL.facts["pelvis_stop"].cue in answer.summary


def test_a_slow_arm_is_followed_back_to_the_hips_and_the_numbers_go_in_why():
    answer = swung(swings(50, hips=0.7, shoulders=0.72, arm=0.68))
    assert named(answer) == [("hip turn", "pelvis_peak_speed")]
    [item] = answer.focus
    assert (item.advice, item.step) == (BASEBALL.facts["pelvis_peak_speed"].cue, None)
    assert "deg/s faster" in item.why
    assert not [strength for strength in answer.strengths if "hips" in strength.text]


def test_the_best_hitter_is_praised_and_not_told_to_slow_down():
    history = swings(52, 1.5, 1.5, 1.5, stopping=0.1)
    answer = swung(history)
    assert answer.focus == answer.patterns == []
    assert "faster than the expert" in answer.strengths[0].text
    for segment in (*answer.segments, *compare(BASEBALL, PHASES, history[0], SQUAD[-1]).segments):
        assert all(phrase.startswith("the ") for phrase in segment.differences)


def test_a_swing_s_cure_is_seen_unless_the_conditions_changed_too():
    before = swings(53, arm=0.7)
    assert swung(before + swings(53, day=1)).follow_up[0].changed
    assert not swung(before + swings(53, arm=0.7, day=1)).follow_up[0].changed
    assert not swung(before + swings(53, day=1, conditions={"pitch_speed": 0})).follow_up[0].changed


def test_there_is_one_usual_hand_speed():
    history = swings(54)
    answer, comparison = swung(history), compare(BASEBALL, PHASES, swings(55)[0], history)
    usual = [
        answer.segments[3].facts["hand_peak_speed"].own,
        comparison.metrics["hand_speed"][1],
        comparison.segments[3].facts["hand_peak_speed"].reference,
        max(comparison.reference["hand_speed"]),
    ]
    assert usual == pytest.approx([answer.usual] * 4, abs=1e-3)


def test_a_habit_of_a_slow_arm_is_followed_back_to_the_hips_too():
    now = review(swings(50, hips=0.85, shoulders=0.95, arm=0.8), SQUAD, spec=BASEBALL, layout=PHASES)
    now.chosen = []  # as when no phase's loss is clear, so that only habits are named
    causes = [pattern.cause for pattern in now.patterns({})]
    assert "pelvis_peak_speed" in causes
    assert "arm_peak_speed" not in causes


def test_a_fact_that_is_good_everywhere_is_praised_once():
    assert len(debriefed(tracings(94, 0.2, 30, rated=False)).strengths) == 1


def test_a_better_rated_trial_that_happens_to_be_quicker_is_no_reason_to_hurry():
    comparison = compare(TRACING, QUARTERS, tracings(93, 6, 30)[0], tracings(92, 1, 15))
    first, second = comparison.segments[0].differences
    assert first.startswith("the reference keeps error")
    assert second.startswith("the reference takes")
