"""Simulated lifts and throws, whose true repetitions, events and pace are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sports import InputError
from sports.declared.sport import Declared
from sports.layout import ContextSettings
from sports.spec import DomainSpec
from sports.trial import ReadOptions, measure
from tests.sports.formats.outing import table

RATE = 100


def spec(**fields):
    base = {"axis": "time", "channels": {"knee": {"unit": "deg"}, "bar": {"unit": "m/s"}}}
    return DomainSpec.model_validate(base | {"subskills": {"depth": {}}} | fields)


def read(channels, domain, layout=None):
    return Declared().read(table(channels).encode(), domain, ContextSettings(), layout, ReadOptions())


def common_layout(trials, domain):
    return Declared().survey([read(t, domain).sketch for t in trials], domain, ContextSettings(), None)


def squats(seconds, rest=0.0, noise=0.0):
    """The knee goes from 170 to 80 degrees and back, once in each of `seconds`."""
    still = np.full(round(rest * RATE), 170.0)
    bends = [125 + 45 * np.cos(np.linspace(0, 2 * np.pi, round(s * RATE), endpoint=False)) for s in seconds]
    knee = np.concatenate([still, *(part for bend in bends for part in (bend, still)), [170]])
    knee += np.random.default_rng(0).normal(0, noise, len(knee))
    return {"time": np.arange(len(knee)) / RATE, "knee": knee}


SQUATS = spec(repetitions={"channel": "knee", "at": "min"})


@settings(max_examples=25)
@given(st.lists(st.floats(1, 4), min_size=1, max_size=8), st.sampled_from([0, 3, 20]), st.floats(0, 1))
def test_each_repetition_is_a_trial_whatever_the_rests_and_noise(seconds, rest, noise):
    trials = read(squats(seconds, rest, noise), SQUATS).trials
    assert [trial.skipped for trial in trials] == [None] * len(seconds)
    middles = np.cumsum(np.add(seconds, rest)) - np.divide(seconds, 2)
    assert [t.offset + t.metrics["duration"] / 2 for t in trials] == pytest.approx(middles, abs=0.2)
    assert [trial.metrics["duration"] for trial in trials] == pytest.approx(seconds, rel=0.1)


def test_repetitions_that_the_recording_cuts_off_or_loses_are_skipped_with_the_reason():
    whole = squats([2] * 6)
    whole["knee"][540:670] = np.nan
    trials = read({name: values[70:-80] for name, values in whole.items()}, SQUATS).trials
    reasons = [trial.skipped or "" for trial in trials]
    assert ("starts partway" in reasons[0], "gap in knee" in reasons[2], "ends partway" in reasons[-1]) == (
        (True,) * 3
    )
    assert [t.metrics["duration"] for t in trials if not t.skipped] == pytest.approx([2, 2], abs=0.03)


def test_one_stray_sample_is_no_repetition():
    channels = squats([2, 2], rest=2)
    channels["knee"][500] = -900
    assert len(read(channels, SQUATS).trials) == 2


def test_a_recording_with_no_repetition_is_refused():
    domain = spec(repetitions={"channel": "knee", "at": "min", "prominence": 100})
    with pytest.raises(InputError, match="knee never falls and rises"):
        read(squats([2]), domain)


def test_a_table_s_metric_columns_go_to_the_nearest_repetition():
    metrics = {"load": {"better": "higher"}, "mark": {"better": "higher"}}
    channels = squats([2, 2, 2], rest=1)
    load, mark = np.full((2, len(channels["time"])), np.nan)
    load[0], mark[[310, 800]] = 60, [3, 5]
    domain = spec(repetitions={"channel": "knee", "at": "min"}, metrics=metrics)
    trials = read(channels | {"load": load, "mark": mark}, domain).trials
    assert [(t.metrics["load"], t.metrics.get("mark")) for t in trials] == [(60, 3), (60, None), (60, 5)]


def throw(dip, release, end, size=1.0):
    """The knee is lowest at `dip` and the bar fastest at `release`, in one shape at any pace."""
    time = np.arange(round(end * RATE) + 1) / RATE
    phase = np.interp(time, [0, dip, release, end], [0, 1, 2, 3])
    bells = np.exp(-(((phase - [[1], [2]]) / 0.4) ** 2))
    return {"time": time, "knee": 170 - 60 * size * bells[0], "bar": 3 * size * bells[1]}


THROWS = [throw(1.0, 2.0, 3.0), throw(0.6, 2.0, 3.2, 0.7), throw(1.6, 2.2, 3.0, 1.2), throw(1.2, 2.6, 3.4)]
PHASES = {"dip": 0, "drive": {"channel": "knee", "at": "min"}, "recovery": {"channel": "bar"}}


@pytest.mark.parametrize("alignment", [None, {"warp": ["knee", "bar"]}], ids=["events", "warp"])
def test_like_moments_land_on_like_places_and_phases_keep_their_own_times(alignment):
    domain = spec(alignment=alignment, phases=PHASES)
    layout = common_layout(THROWS, domain)
    assert [segment.name for segment in layout.segments] == list(PHASES)
    starts = np.searchsorted(layout.axis.values, [segment.start for segment in layout.segments[1:]])
    aligned = read(throw(0.7, 2.4, 3.0, 0.8), domain, layout).trials[0].aligned
    assert [aligned["knee"].argmin(), aligned["bar"].argmax()] == pytest.approx(starts, abs=3)
    assert aligned["time"][[*starts, -1]] == pytest.approx([0.7, 2.4, 3.0], abs=0.1)


def test_the_layout_does_not_follow_upload_order_and_keeps_names_that_a_coach_gave():
    domain = spec(alignment={"warp": ["knee"]}, phases=PHASES)
    assert common_layout(THROWS, domain) == common_layout(THROWS[::-1], domain)
    named = common_layout(THROWS[:1], domain).with_segments([("down", 0), ("up", 1.5)])
    later = Declared().carry_segments(named, common_layout(THROWS, domain))
    assert [(s.name, s.start / later.axis.values[-1]) for s in later.segments] == [
        ("down", 0),
        ("up", pytest.approx(0.5)),
    ]


def test_aligned_on_an_event_a_longer_wait_changes_nothing_and_what_was_not_recorded_is_masked():
    domain, first = spec(alignment={"channel": "bar"}), throw(1, 2, 3)
    reading = read(first, domain)
    late = {name: np.r_[np.full(500, values[0]), values] for name, values in first.items()}
    late["time"] = np.arange(801) / RATE
    aligned = read(late, domain, reading.layout).trials[0].aligned
    np.testing.assert_allclose(aligned["bar"], reading.trials[0].aligned["bar"], atol=0.01)
    short = read({name: values[:251] for name, values in first.items()}, domain, reading.layout).trials[0]
    assert np.isnan(short.aligned["bar"]).mean() == pytest.approx(1 / 6, abs=0.02)


@pytest.mark.parametrize(
    ("fields", "channels", "cause"),
    [
        ({"alignment": {"channel": "bar"}}, squats([2]), "events by bar, which the trial lacks"),
        ({"alignment": {"warp": ["bar"]}}, squats([2]), "aligns trials by bar"),
        ({"repetitions": {"channel": "bar"}}, squats([2]), "repetitions by bar"),
        ({"phases": PHASES}, squats([2]) | {"bar": -np.arange(201.0)}, "recovery starts no later than drive"),
    ],
)
def test_a_trial_that_cannot_be_aligned_is_refused_with_the_cause(fields, channels, cause):
    with pytest.raises(InputError, match=cause):
        read(channels, spec(**fields))


@pytest.mark.parametrize(
    ("statistic", "part", "value"),
    [
        ("mean", None, 125),
        ("median", None, 125),
        ("min", None, 80),
        ("max", None, 170),
        ("range", None, 90),
        ("sd", None, 45 / 2**0.5),
        ("variation", None, 45 / 2**0.5 / 125),
        ("mean_abs", None, 125),
        ("max_abs", None, 170),
        ("rms", None, (125**2 + 45**2 / 2) ** 0.5),
        ("roughness", None, 180 / 4),
        ("change", "down", -90),
        ("change", "up", 90),
        ("min", [0, 0.25], 125),
    ],
)
def test_a_metric_is_a_statistic_of_a_channel_over_the_trial_or_a_part(statistic, part, value):
    metrics = {
        "own": {"better": "lower", "channel": "knee", "statistic": statistic, "part": part},
        "unseen": {"better": "lower", "channel": "bar", "statistic": statistic},
    }
    domain = spec(metrics=metrics, phases={"down": 0, "up": {"channel": "knee", "at": "min"}})
    (trial,) = read(squats([4]), domain).trials
    assert measure(domain, trial.samples, trial.aligned) == {"own": pytest.approx(value, rel=0.01)}


def test_a_repetition_that_lacks_the_channel_it_is_aligned_by_spoils_no_other():
    channels = squats([2] * 3)
    channels["bar"] = np.where(channels["time"] < 4, np.gradient(channels["knee"]), np.nan)
    trials = read(channels, spec(repetitions=SQUATS.repetitions, alignment={"channel": "bar"})).trials
    assert [trial.skipped is None for trial in trials] == [True, True, False]
    assert "by bar, which the trial lacks" in trials[2].skipped


@pytest.mark.parametrize(("alignment", "agree"), [(None, True), ({"channel": "knee", "at": "min"}, False)])
def test_far_longer_trials_need_a_new_axis_only_where_they_are_not_stretched(alignment, agree):
    short, alike, long = (common_layout([squats([s])], spec(alignment=alignment)) for s in (1, 1.5, 3))
    assert (Declared().agree(short, alike), Declared().agree(short, long)) == (True, agree)
