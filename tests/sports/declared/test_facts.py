import typing

import numpy as np
import pytest

from assessment.segments import compare_segments
from sports.layout import Axis, Layout, Segment
from sports.spec import DomainSpec, Statistic
from sports.trial import measure

AXIS = np.linspace(0, 10, 101)
WHOLE = Layout(
    axis=Axis(name="time", unit="s", values=AXIS.tolist()), segments=[Segment(name="all", start=0, end=10)]
)
HALVES = WHOLE.with_segments([("down", 0), ("up", 5)])
LIFT = {"time": AXIS, "knee": 100 + 30 * np.cos(AXIS), "bar": np.sin(AXIS)}


def spec(**metrics):
    return DomainSpec(
        axis="time",
        channels={"knee": {"unit": "deg"}, "bar": {"unit": "m"}},
        phases={"down": 0, "up": 0.5},
        metrics={name: {"unit": "deg", "channel": "knee"} | metric for name, metric in metrics.items()},
        subskills={"depth": {"metrics": list(metrics)}},
    )


def said(domain, changed):
    return [
        phrases
        for _, phrases in compare_segments(domain, HALVES, [LIFT], [LIFT | changed]).describe("the what-if")
    ]


@pytest.mark.parametrize("statistic", typing.get_args(Statistic))
def test_a_fact_is_the_spec_s_own_metric_within_the_segment(statistic):
    domain = spec(bend={"better": "lower", "statistic": statistic})
    [(facts, _)] = compare_segments(domain, WHOLE, [LIFT], [LIFT]).describe("the what-if")
    assert facts["bend"].own == pytest.approx(measure(domain, LIFT, LIFT)["bend"], abs=1e-4)


def test_phrases_name_the_channels_that_changed_in_that_segment():
    late = AXIS > 5
    changed = {"knee": LIFT["knee"] - 4 * late, "bar": LIFT["bar"] + 0.25 * late}
    down, up = said(spec(), changed)
    assert (down, up[0]) == ([], "the what-if keeps bar 0.25 m higher")
    assert "the what-if keeps knee 4 deg lower" in up


def test_a_metric_that_is_best_near_a_value_is_described_on_either_side():
    domain = spec(bend={"better": {"near": 80}, "statistic": "min", "part": "down"})
    assert said(domain, {"knee": LIFT["knee"] + 5}) == [["the what-if keeps bend 5 deg higher"], []]
    assert said(domain, {"knee": LIFT["knee"] - 5}) == [["the what-if keeps bend 5 deg lower"], []]


@pytest.mark.parametrize(("statistic", "unit"), [("max", "deg"), ("roughness", "deg/s"), ("variation", "")])
def test_a_metric_with_no_unit_has_that_of_its_channel(statistic, unit):
    domain = spec(bend={"better": "lower", "statistic": statistic, "unit": ""})
    [(facts, _)] = compare_segments(domain, WHOLE, [LIFT], [LIFT]).describe("the what-if")
    assert facts["bend"].unit == unit


def test_a_rated_what_if_does_not_order_anyone_to_hurry():
    rated = DomainSpec(
        axis="time",
        channels={"knee": {"unit": "deg"}},
        metrics={"rating": {"better": "higher"}, "bend": {"better": "lower"}},
        subskills={"depth": {"metrics": ["bend"]}},
        performance={"metric": "rating", "better": "higher"},
    )
    assert said(rated, {"time": AXIS * 0.8})[0] == ["the what-if takes 1.00 s less"]
