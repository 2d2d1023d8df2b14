"""Only movements that resemble each other count as repetitions, and a glitch is neither one nor a metric."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from sports import InputError
from sports.declared.sport import Declared
from sports.layout import ContextSettings
from sports.spec import DomainSpec
from sports.trial import ReadOptions, measure
from tests.sports.declared.test_cutting_and_aligning import read, spec

DEPTH = {"depth": {"better": "lower", "channel": "knee", "statistic": "min"}}
SQUATS = spec(repetitions={"channel": "knee", "at": "min"}, metrics=DEPTH)
KNEE_BENDS, DEPTHS = [102, 100, 99, 101, 93], [78, 80, 81, 79, 87]


def reported(real_data, file, domain, **options):
    folder = real_data / "reported"
    domain = DomainSpec.model_validate_json((folder / domain).read_bytes())
    reading = Declared().read(
        (folder / file).read_bytes(), domain, ContextSettings(), None, ReadOptions(**options)
    )
    return domain, reading, [trial for trial in reading.trials if not trial.skipped]


@pytest.mark.parametrize(
    ("file", "domain", "metric", "true", "said"),
    [
        ("squat-lost-pose.csv", "squat.json", "knee_bend", KNEE_BENDS, "knee_angle: 6"),
        ("squat-glitch-splits.csv", "squat.json", "knee_bend", KNEE_BENDS, "knee_angle: 2"),
        ("squat-glitch-depth.csv", "squat.json", "knee_bend", KNEE_BENDS, "knee_angle: 1"),
        ("squat-glitch-depth-2.csv", "knee-flexion.json", "depth", DEPTHS, "knee_angle_r: 1"),
        ("squat-walkout-2.csv", "knee-flexion.json", "depth", DEPTHS, "unlike the recording's repetitions"),
    ],
)
def test_a_reported_set_gives_its_five_squats(real_data, file, domain, metric, true, said):
    domain, reading, counted = reported(real_data, file, domain)
    assert [measure(domain, t.samples, t.aligned)[metric] for t in counted] == pytest.approx(true, abs=2)
    assert [trial.metrics["duration"] for trial in counted] == pytest.approx([1.5] * 5, abs=0.15)
    assert said in " ".join([*reading.notes, *(trial.skipped or "" for trial in reading.trials)])


def test_real_wrist_accelerations_give_one_repetition_a_lift(real_data):
    bench, squat = (
        reported(real_data, f"wrist-{lift}.csv", "wrist-accel.json", columns={"vertical": "y-axis"})[2]
        for lift in ("bench", "squat")
    )
    moments = [trial.offset + trial.samples["time"][trial.samples["vertical"].argmax()] for trial in bench]
    assert moments == pytest.approx([1.1, 3.5, 5.8, 8.2, 11.7], abs=0.1)
    assert [trial.metrics["duration"] for trial in squat] == pytest.approx([2.2] * 10, abs=0.5)


def test_standing_still_holds_no_repetition(real_data):
    with pytest.raises(InputError, match="no repetition"):
        reported(real_data, "standing-still.csv", "squat.json")


def dips(rate, *movements):
    """Each movement is its depth in degrees, its seconds, and the rest after it."""
    parts = [np.zeros(rate)]
    for depth, seconds, rest in movements:
        parts += [
            depth * np.sin(np.linspace(0, np.pi, round(seconds * rate))) ** 2,
            np.zeros(round(rest * rate)),
        ]
    knee = 175 - np.concatenate([*parts, np.zeros(rate)])
    return {"time": np.arange(len(knee)) / rate, "knee": knee}


@pytest.mark.parametrize("seed", range(40))
def test_a_set_is_counted_through_steps_noise_and_glitches(seed):
    random = np.random.default_rng(seed)
    rate, depths = int(random.choice([25, 30, 60, 100])), random.uniform(70, 95, random.integers(2, 9))
    before, after = ([(random.uniform(25, 45), 0.7, 0.3)] * random.integers(4) for _ in range(2))
    squats = [(depth, random.uniform(1.4, 2.6), random.choice([0, 0.5, 3])) for depth in depths]
    channels = dips(rate, *before, *squats, *after)
    channels["knee"] += random.normal(0, random.uniform(0, 1.2), len(channels["time"]))
    for start in random.choice(np.arange(0, len(channels["time"]), rate), 3, replace=False):
        frames = slice(start, start + random.integers(1, 4))
        channels["knee"][frames] = random.choice([0, 250, channels["knee"][start] - 50])
    counted = [trial for trial in read(channels, SQUATS).trials if not trial.skipped]
    found = [measure(SQUATS, trial.samples, trial.aligned)["depth"] for trial in counted]
    assert found == pytest.approx(175 - depths, abs=4)


@pytest.mark.parametrize("smoothing", [0.01, 1, 3, 10])
@pytest.mark.parametrize(("seconds", "degrees"), [(10, 1), (120, 1), (120, 5)])
def test_noise_alone_holds_no_repetition_however_smooth(smoothing, seconds, degrees):
    for seed in range(3):
        sway = gaussian_filter1d(np.random.default_rng(seed).normal(0, 1, 30 * seconds), smoothing)
        with pytest.raises(InputError, match="no repetition"):
            read({"time": np.arange(len(sway)) / 30, "knee": 176 + degrees * sway / sway.std()}, SQUATS)


@pytest.mark.parametrize(
    ("odd", "way"), [((40, 2, 1), "size"), ((80, 9, 1), "length"), ((160, 2, 1), "size")]
)
def test_a_movement_unlike_the_others_is_skipped_with_how_it_differs(odd, way):
    trials = read(dips(30, *[(80, 2, 1)] * 3, odd, *[(80, 2, 1)] * 2), SQUATS).trials
    assert [trial.skipped is None for trial in trials] == [True] * 3 + [False] + [True] * 2
    assert f"repetitions in {way}" in trials[3].skipped


def depths_of(channels):
    trials = read(channels, SQUATS).trials
    return [measure(SQUATS, t.samples, t.aligned)["depth"] for t in trials if not t.skipped]


def noisy(channels, degrees=0.5):
    return channels | {"knee": np.random.default_rng(0).normal(channels["knee"], degrees)}


STEP, SQUAT, STOOP = (40, 0.7, 0), (80, 1.6, 0.5), (150, 3, 1)


@pytest.mark.parametrize(
    ("movements", "count"),
    [
        ([STEP] * 2 + [SQUAT] + [STEP] * 2, 1),
        ([STEP] * 10 + [SQUAT] * 3 + [STEP] * 10, 3),
        ([STEP] * 12 + [SQUAT] * 2, 2),
        ([SQUAT] * 2 + [STEP] * 20 + [SQUAT] * 2, 4),
        ([STOOP] + [SQUAT] * 8 + [STOOP], 8),
        ([SQUAT] * 5 + [STOOP], 5),
    ],
)
def test_the_set_counts_and_not_the_steps_or_stoops_around_it(movements, count):
    assert depths_of(noisy(dips(30, *movements))) == pytest.approx([95] * count, abs=2)


@pytest.mark.parametrize("movements", [[STEP] * 6 + [SQUAT], [STEP] * 20 + [SQUAT] * 2 + [STEP] * 20])
def test_nothing_counts_where_either_of_two_kinds_of_movement_could_be_the_set(movements):
    trials = read(noisy(dips(30, *movements)), SQUATS).trials
    assert all("either kind could be its repetitions" in trial.skipped for trial in trials)


@pytest.mark.parametrize("seconds", [0.7, 0.9, 1.1, 1.5, 2, 3])
@pytest.mark.parametrize(("before", "lifts", "after"), [(3, 1, 2), (4, 1, 0), (0, 1, 4), (6, 2, 4)])
def test_steps_of_any_pace_never_count_in_place_of_the_lift(seconds, before, lifts, after):
    step = (45, seconds, 0)
    channels = noisy(dips(30, *[step] * before, *[SQUAT] * lifts, *[step] * after))
    if depths := depths_of(channels):
        assert depths == pytest.approx([95] * lifts, abs=2)
    else:
        assert all("either kind could be" in trial.skipped for trial in read(channels, SQUATS).trials)


@pytest.mark.parametrize("rate", [30, 60])
@pytest.mark.parametrize("seconds", [0.07, 0.3, 0.5, 1.2])
@pytest.mark.parametrize("harm", [lambda knee: knee - 18, lambda knee: knee - 60, lambda knee: 0 * knee - 1])
def test_a_glitch_at_the_turning_point_is_never_the_depth_and_spoils_no_other_repetition(rate, seconds, harm):
    channels = noisy(dips(rate, *[(80, 2, 1)] * 4))
    frames = np.abs(channels["time"] - 5) < seconds / 2
    channels["knee"][frames] = harm(channels["knee"][frames])
    assert depths_of(channels) == pytest.approx([95] * (4 if seconds < 0.1 else 3), abs=2.5)


def test_square_jumps_of_someone_who_stands_still_are_no_repetitions():
    channels = noisy(dips(30, (0, 18, 0)))
    channels["knee"][200:212], channels["knee"][400:430] = 120, channels["knee"][400:430] - 60
    with pytest.raises(InputError, match="no repetition"):
        read(channels, SQUATS)


@pytest.mark.parametrize(
    ("pause", "ascent", "count"), [(2, 0.75, 4), (0, 4, 4), (12, 0.75, 3)], ids=["pause", "grind", "sitting"]
)
def test_a_paused_or_slowly_finished_repetition_counts(pause, ascent, count):
    moments = np.cumsum([0, *[1, 0.75, 0.75] * 3, 1, 0.75, pause + 1e-6, ascent, 1])
    time = np.arange(0, moments[-1], 1 / 30)
    bend = np.interp(time, moments, [0, *[0, 1, 0] * 3, 0, 1, 1, 0, 0])
    channels = {"time": time, "knee": 175 - 80 * np.sin(np.pi / 2 * bend) ** 2}
    assert depths_of(noisy(channels, 0.4)) == pytest.approx([95] * count, abs=2)


def test_a_spike_that_every_repetition_has_is_real_and_a_lone_one_is_not():
    domain = spec(channels={"knee": {"unit": "deg"}, "force": {"unit": "N"}}, repetitions=SQUATS.repetitions)
    channels = dips(100, *[(80, 2, 1)] * 4)
    force = 700 + np.random.default_rng(0).normal(0, 5, len(channels["time"]))
    for landings, kept in (([200, 500, 800, 1100], 3000), ([500], 700)):
        channels["force"] = np.where(np.isin(np.arange(len(force)), landings), 3000, force)
        assert np.nanmax(read(channels, domain).trials[1].samples["force"]) == pytest.approx(kept, abs=30)
