"""Files that hold the same trials."""

import json
from datetime import datetime

import numpy as np
import pytest

from tests.harness.cohorts import HOME, Cohort, day, lap, ok, outing
from tests.sports.racing.laps import synthetic

LAPS = [lap(seed=seed) for seed in range(4)]
HALF, WHOLE = outing(LAPS[:2]), outing(LAPS)


def ids(trials):
    return [trial["id"] for trial in trials]


def both(cohort, first=HALF, second=WHOLE):
    return ok(cohort.upload("p", first, recorded_at=day(0)), 201), ok(cohort.upload("p", second), 201)


def delete(cohort, answer):
    ok(cohort.delete(f"participants/p/uploads/{answer['upload_id']}"), 204)


def reset(cohort, **settings):
    job = cohort.deployment.finished(cohort.post(f"contexts/{HOME}/reset", settings or None))
    assert job["result"]["unusable_uploads"] == []


def test_a_trial_lasts_as_long_as_any_kept_upload_holds_it(cohort):
    half, whole = both(cohort)
    assert (half["added"], whole["added"], ok(cohort.upload("p", WHOLE))["added"]) == (2, 2, 0)
    assert [upload["trials"] for upload in ok(cohort.get("participants/p/uploads"))["items"]] == [2, 4]
    excluded, *counted = ids(whole["trials"])
    ok(cohort.patch(f"participants/p/trials/{excluded}", {"excluded": True}))
    reset(cohort, length=3100)
    delete(cohort, half)
    assert ids(cohort.trials("p")) == counted
    reset(cohort, length=3090)
    assert ids(cohort.trials("p")) == counted
    assert ok(cohort.patch(f"participants/p/trials/{excluded}", {"excluded": False}))["counts"]
    delete(cohort, whole)
    assert cohort.trials("p", status="all") == []


def test_a_deleted_trial_stays_out_of_every_file_that_held_it(embedded_service):
    cohort = Cohort(embedded_service)
    half, whole = both(cohort)
    deleted, *kept = ids(whole["trials"])
    ok(cohort.delete(f"participants/p/trials/{deleted}"), 204)
    delete(cohort, half)
    reset(cohort)
    assert ids(ok(cohort.upload("p", WHOLE))["trials"]) == kept


def test_copies_date_the_rest_of_an_undated_file(embedded_service):
    half, whole = both(Cohort(embedded_service))
    starts = [datetime.fromisoformat(trial["recorded_at"]).timestamp() for trial in whole["trials"]]
    assert whole["trials"][0]["recorded_at"] == half["trials"][0]["recorded_at"]
    assert starts[3] - starts[0] == pytest.approx(sum(t["duration"] for t in whole["trials"][:3]), abs=0.1)


def test_a_copy_is_found_among_many_trials_of_the_same_duration(embedded_service):
    spec = {"axis": "time", "channels": {"angle": {"unit": "deg"}}, "subskills": {"range": {}}}
    cohort = Cohort(embedded_service, spec)

    def lift(number, shift=0):
        angle = [90 + number * (step % 7) / 100 + step for step in range(20)]
        return json.dumps({"channels": {"time": [shift + step / 10 for step in range(20)], "angle": angle}})

    stored = [ok(cohort.upload("p", lift(number)), 201)["trials"] for number in range(30)]
    for number in (0, 15, 29):
        assert ids(ok(cohort.upload("p", lift(number, shift=5)))["trials"]) == ids(stored[number])


def files_of(cohort, who):
    uploads = ok(cohort.get(f"participants/{who}/uploads"))["items"]
    return [
        (upload["context"], upload["trials"], [other["trials"] for other in upload["shared"]])
        for upload in uploads
    ]


def test_a_moved_file_takes_its_shared_laps_and_the_other_file_no_longer_lists_them(cohort):
    half, whole = both(cohort)
    assert files_of(cohort, "p") == [(HOME, 2, [2]), (HOME, 4, [2])]
    ok(cohort.patch(f"participants/p/uploads/{half['upload_id']}", {"participant": "q"}))
    assert files_of(cohort, "p") == files_of(cohort, "q") == [(HOME, 2, [])]
    assert ids(cohort.trials("q") + cohort.trials("p")) == ids(whole["trials"])
    reset(cohort, length=3100)
    ok(cohort.patch(f"participants/q/uploads/{half['upload_id']}", {"participant": "p"}))
    assert files_of(cohort, "p") == [(HOME, 2, [2]), (HOME, 4, [2])]


@pytest.mark.parametrize("move", [{"participant": "q"}, {"context": "other"}])
def test_a_file_whose_laps_all_move_with_another_follows_them(cohort, move):
    _, whole = both(cohort)
    ok(cohort.patch(f"participants/p/uploads/{whole['upload_id']}", move))
    who, context = move.get("participant", "p"), move.get("context", HOME)
    assert files_of(cohort, who) == [(context, 2, [2]), (context, 4, [2])]
    assert {trial["context"] for trial in cohort.trials(who, status="all")} == {context}
    assert ids(cohort.trials(who)) == ids(whole["trials"])


DRIVE = synthetic.drive(synthetic.TRACK, [synthetic.FAST * (1 - n / 50) for n in range(7)])
PLACE = DRIVE["lap"] - 2 + DRIVE["distance"] / synthetic.TRACK.length  # in laps from the drive's start


def line_at(share):
    return synthetic.TRACK.line(share * synthetic.TRACK.length).model_dump()


def upload_stretches(cohort, stretches, line, context=HOME):
    """Upload stretches of one drive, each from one place to another, and each dated a day after the last."""
    ok(cohort.put(f"contexts/{context}", {"start_line": line_at(line)}), 201)
    for when, (first, last) in enumerate(stretches):
        part = {name: values[(first <= PLACE) & (last >= PLACE)] for name, values in DRIVE.items()}
        body = synthetic.as_csv(part, "speed", *synthetic.GPS)
        ok(cohort.upload("p", body, context, recorded_at=day(when)), 201)


def assert_each_lap_counts_once(cohort, stretches, line):
    starts = [n + line for n in range(7) if any(a < n + line < b - 1 for a, b in stretches)]
    driven = [np.ptp(np.interp([start, start + 1], PLACE, DRIVE["time"])) for start in starts]
    assert sorted(trial["duration"] for trial in cohort.trials("p")) == pytest.approx(driven, abs=0.1)


@pytest.mark.parametrize(
    "stretches",
    [
        pytest.param([(1.9, 4.8), (0.9, 6.1)], id="one within the other"),
        pytest.param([(0.9, 3.8), (2.2, 5.1)], id="no shared lap at first"),
        pytest.param([(0.2, 3.1), (0.2, 4.8), (2.9, 6.1)], id="three files"),
    ],
)
def test_overlapping_files_count_each_lap_once_wherever_the_line_moves(embedded_service, stretches):
    cohort = Cohort(embedded_service)
    upload_stretches(cohort, stretches, 0)
    for line in (0.7, 0.3, 0):
        reset(cohort, start_line=line_at(line))
        assert_each_lap_counts_once(cohort, stretches, line)
    reset(cohort, start_line=line_at(0.7))
    delete(cohort, {"upload_id": max(ids(ok(cohort.get("participants/p/uploads"))["items"]))})
    assert_each_lap_counts_once(cohort, stretches[:-1], 0.7)


def test_overlapping_files_count_each_lap_once_on_joining_a_course(embedded_service):
    cohort, stretches = Cohort(embedded_service), [(1.9, 4.8), (0.9, 6.1)]
    upload_stretches(cohort, stretches, 0)
    ok(cohort.put("contexts/other", {"course": "ring", "start_line": line_at(0.7)}), 201)
    theirs = synthetic.drive(synthetic.TRACK, [synthetic.FAST * 0.8] * 3)
    ok(cohort.upload("q", synthetic.as_csv(theirs, "speed", *synthetic.GPS), "other"), 201)
    ok(cohort.put(f"contexts/{HOME}", {"course": "ring"}))
    assert_each_lap_counts_once(cohort, stretches, 0.7)


def test_a_trial_that_a_corrected_unit_shows_to_be_a_copy_counts_once(embedded_service):
    spec = {"axis": "time", "channels": {"angle": {"unit": "deg"}}, "subskills": {"range": {}}}
    cohort = Cohort(embedded_service, spec)
    one, other = (
        "\n".join(["time,angle", *(f"{shift + step / 10},{step**2 / 200}" for step in range(20))])
        for shift in (0, 5)
    )
    first = ok(cohort.upload("p", one, unit="angle=deg"), 201)
    assert ok(cohort.upload("p", other, unit="angle=rad"), 201)["added"] == 1
    assert ids(ok(cohort.upload("p", other, unit="angle=deg"))["trials"]) == ids(first["trials"])
    assert ids(cohort.trials("p")) == ids(first["trials"])
    delete(cohort, first)
    assert ids(cohort.trials("p")) == ids(first["trials"])
