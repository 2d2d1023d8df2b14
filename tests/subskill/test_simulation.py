import csv
from datetime import datetime, timedelta

import pytest

from sports.racing.simulator import LapSimulator
from subskill.simulation import Simulation
from subskill_client import UsageError


def written(folder, **options):
    Simulation("racing", people=2, contexts=1, trials=4, seed=0, **options).write(folder)
    rows = list(csv.DictReader((folder / "index.csv").read_text().splitlines()))
    return rows, [(folder / row["file"]).read_bytes() for row in rows]


def days(rows):
    moments = [datetime.fromisoformat(row["recorded_at"]) for row in rows[::2]]
    return [(moment - moments[0]) // timedelta(days=1) for moment in moments]


def test_by_default_each_trial_is_the_simulator_s_own_on_a_day_of_its_own(tmp_path):
    rows, bodies = written(tmp_path)
    simulator = LapSimulator()
    assert days(rows) == [0, 1, 2, 3]
    assert bodies[-1] == simulator.trial(simulator.people(2, 0)[1], "sim-ridge", 3)


def test_the_last_outing_has_the_conditions_and_a_month_s_practice(tmp_path):
    rows, bodies = written(tmp_path, outings=2, conditions={"surface": "Wet"})
    simulator = LapSimulator()
    assert days(rows) == [0, 0, 30, 30]
    assert [row["surface"] for row in rows[::2]] == ["", "", "wet", "wet"]
    assert bodies[-1] == simulator.trial(
        simulator.people(2, 0)[1].after(1), "sim-ridge", 3, {"surface": "wet"}
    )


def test_every_second_person_cures_their_fault_for_the_last_outing(tmp_path):
    _, plain = written(tmp_path / "plain", outings=2)
    _, faulty = written(tmp_path / "faulty", outings=2, faults=True)
    assert [a == b for a, b in zip(plain, faulty, strict=True)] == [False] * 4 + [False, True] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outings": 5}, "more trials"),
        ({"conditions": {"surface": "icy"}}, "dry, damp"),
        ({"conditions": {"fuel": "-5"}}, "0 or more"),
        ({"conditions": {"fuel": "300"}}, "0 to 200"),
    ],
)
def test_what_cannot_be_simulated_is_refused_with_its_cause(tmp_path, options, cause):
    with pytest.raises(UsageError, match=cause):
        written(tmp_path, **options)
