"""The main job on real laps: train without five drivers, then assess those five."""

import csv

import numpy as np
import pytest

from tests.app.modes import distributed_only
from tests.harness.cohorts import Cohort, ok, refused


@distributed_only
def test_five_drivers_whom_the_model_has_not_seen_get_believable_answers(cohort, real_data):
    folder = real_data / "laps/gr-cup"
    with (folder / "index.csv").open() as index:
        rows = list(csv.DictReader(index))
    held_out = sorted({row["participant"] for row in rows if row["context"] == "cota"})[2::5]
    assert len(held_out) == 5

    def post(chosen):
        for row in chosen:
            body = (folder / row["file"]).read_bytes()
            ok(cohort.upload(row["participant"], body, row["context"], recorded_at=row["recorded_at"]), 201)

    post(row for row in rows if row["participant"] not in held_out)
    cohort.train()
    post(row for row in rows if row["participant"] in held_out)
    assert ok(cohort.get())["trials"] == len(rows) == 127

    for who in held_out:
        skill = cohort.skill(who)
        assert not skill["stale"]
        assert skill["subskills"]["control_inputs"]["evidence"] != "unmeasured"
        assert skill["subskills"]["gaze_control"]["score"] is None
        driven = np.median([trial["duration"] for trial in cohort.trials(who, context="cota")])
        predicted = ok(cohort.get(f"participants/{who}/prediction", context="cota"))
        assert predicted["performance"]["value"] == pytest.approx(driven, rel=0.04)
        body = {"context": "cota", "changes": {"vehicle_handling": {"by": 25}}}
        what_if = ok(cohort.post(f"participants/{who}/counterfactuals", body))
        gain, changed = what_if["gain"]["value"], what_if["counterfactual"]
        assert 0 < gain < 0.03 * driven
        assert sum(segment["gain"] for segment in what_if["segments"]) == pytest.approx(gain, abs=1e-3)
        assert 0 <= min(changed["throttle"]) <= max(changed["throttle"]) <= 100
        assert np.abs(np.subtract(changed["speed"], what_if["current"]["speed"])).max() < 5


def one_lap(real_data, name, number):
    """One lap of a reported outing, as a file of its own with a few rows either side."""
    header, *lines = (real_data / "reported" / name).read_text().splitlines()
    rows = [index for index, line in enumerate(lines) if line.endswith(f",{number}")]
    return "\n".join([header, *lines[rows[0] - 10 : rows[-1] + 10]]).encode()


@pytest.mark.parametrize("name", ["cut-chicane-gps.csv", "cut-hairpin-kart.csv"])
@pytest.mark.parametrize("order", [(3, 2), (2, 3), (3, 2, 4)])
def test_a_lap_that_cuts_the_course_does_not_count_whenever_it_arrives(
    embedded_service, real_data, name, order
):
    drivers = Cohort(embedded_service)
    for number in order:
        drivers.upload(f"lap{number}", one_lap(real_data, name, number))
    counted = {who for who in drivers.people() if drivers.trials(who)}
    assert counted == {f"lap{number}" for number in order if number != 3}


def test_another_layout_of_a_venue_is_refused_and_gets_a_course_of_its_own(embedded_service, real_data):
    drivers = Cohort(embedded_service)
    chicane, straight = (
        (real_data / f"reported/layout1-{n}.csv").read_bytes() for n in ("chicane", "straight")
    )
    ok(drivers.upload("p", chicane, "chicane"), 201)
    refusal = refused(drivers.upload("p", straight, "chicane"), 422)
    assert refusal.count("another layout") == 1
    assert refusal.index("another layout") < refusal.index("Out-lap")
    ok(drivers.upload("p", straight, "straight"), 201)
    assert ok(drivers.get("contexts/straight"))["course"] == "straight"
