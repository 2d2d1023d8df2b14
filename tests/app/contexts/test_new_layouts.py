"""What stays with its corner, and what a model keeps, when a layout is replaced."""

from bisect import bisect
from datetime import datetime
from itertools import pairwise

import pytest

from tests.app.contexts.test_courses import CORNERS, name_corners, outing_from, settled, starts
from tests.harness.cohorts import AWAY, HOME, Cohort, day, lap, ok
from tests.harness.deployment import eventually
from tests.sports.racing.laps import synthetic


@pytest.fixture
def drivers(embedded_service):
    return Cohort(embedded_service)


def upload(cohort, who, body, when=0, context=HOME):
    return ok(cohort.upload(who, body, context, recorded_at=day(when)), 201)["upload_id"]


def teach_every_corner(cohort):
    items = [{"segment": name, "note": name} for name in starts(cohort)]
    ok(cohort.post("participants/p/lessons", {"context": HOME, "given_at": day(1), "items": items}), 201)


def taught(cohort):
    return ok(cohort.get("participants/p/lessons"))["items"][0]["items"]


def apex(name):
    return float(name.split()[2])


def assert_moved(pairs, shift):
    """Each pair is a corner's automatic name before the line moved forward by `shift` metres, and after."""
    assert pairs
    for old, new in pairs:
        assert (apex(old) - shift - apex(new) + 1500) % 3000 - 1500 == pytest.approx(0, abs=40)


def test_a_lesson_stays_on_its_corners_when_the_line_moves(service):
    drivers = Cohort(service)
    upload(drivers, "p", outing_from(0, marked=True))
    teach_every_corner(drivers)
    upload(drivers, "p", outing_from(500, 0.98), 2)
    for line in (1200, 0):
        settings = {"start_line": synthetic.TRACK.line(line).model_dump()}
        assert service.finished(drivers.post(f"contexts/{HOME}/reset", settings))["result"]
        assert_moved([(item["note"], item["segment"]) for item in taught(drivers)], line)
        followed = ok(drivers.get("participants/p/debrief", context=HOME, wait=30))["follow_up"]
        assert_moved([(item["advice"], item["segment"]) for item in followed], line)


def test_served_advice_stays_on_its_corners_when_real_uploads_move_the_line(drivers, real_data):
    def part(car, start):
        header, *rows = (real_data / f"laps/barber-gps/{car}.csv").read_text().splitlines()
        return "\n".join([header, *(row for row in rows if 0 <= float(row.split(",")[0]) - start < 500)])

    def corners(items):
        """Return the position of each item's corner, as degrees north and east."""
        context = settled(drivers)
        line, axis = context["start_line"], context["axis"]["values"]
        points = [context["outline"][bisect(axis, apex(item["segment"]))] for item in items]
        return [
            degrees
            for east, north in points
            for degrees in (line["latitude"] + north / 111_000, line["longitude"] + east / 92_800)
        ]

    upload(drivers, "p", part("car003", 900))
    focus = ok(drivers.get("participants/p/debrief", context=HOME))["focus"]
    told = corners(focus)
    upload(drivers, "q", part("car005", 900), 30)
    upload(drivers, "p", part("car003", 1500), 30)
    debrief = ok(drivers.get("participants/p/debrief", context=HOME))
    assert debrief["advice_source"] == "debrief"
    assert abs(apex(debrief["follow_up"][0]["segment"]) - apex(focus[0]["segment"])) > 500
    assert corners(debrief["follow_up"]) == pytest.approx(told, abs=0.0004)


def test_a_lesson_says_that_it_has_no_place_until_its_circuit_is_back(drivers):
    def delete(*uploads):
        for key in uploads:
            ok(drivers.delete(f"participants/p/uploads/{key}"), 204)
        assert not any(item["placed"] for item in taught(drivers))

    first = upload(drivers, "p", outing_from(0, marked=True))
    teach_every_corner(drivers)
    delete(first)
    elsewhere = [upload(drivers, "p", lap(context=AWAY), when) for when in (0, 2)]
    followed = ok(drivers.get("participants/p/debrief", context=HOME))["follow_up"]
    assert len(followed) == len(taught(drivers))
    for outcome in (*followed, *(item["outcome"] for item in taught(drivers))):
        assert (outcome["gain"], "cannot be placed" in outcome["text"]) == (None, True)
    assert ok(drivers.get("effects"))["items"] == []
    delete(*elsewhere)
    upload(drivers, "p", outing_from(1200, 0.97, marked=True))
    assert all(item["placed"] for item in taught(drivers))
    assert_moved([(item["note"], item["segment"]) for item in taught(drivers)], 1200)


def test_names_give_way_to_a_joined_course_s_and_come_back(drivers):
    for context, course, line in ((HOME, "mine", 0), ("other", "ring", 1200)):
        ok(drivers.put(f"contexts/{context}", {"course": course}), 201)
        upload(drivers, "p", outing_from(line, 1 - line / 40_000, marked=True), context=context)
    name_corners(drivers)
    ok(drivers.put("contexts/other", {"segments": [{"name": "All", "start": 0}]}))
    joined = ok(drivers.put(f"contexts/{HOME}", {"course": "ring"}))
    assert (starts(drivers), joined["unplaced_segments"]) == ({"All": 0}, list(CORNERS))
    assert ok(drivers.put(f"contexts/{HOME}", {"course": "mine"}))["unplaced_segments"] == []
    assert starts(drivers) == pytest.approx({"Loop": 0, "Hairpin": 800, "Village": 1800}, abs=5)
    assert starts(drivers, "other") == {"All": 0}


def test_after_the_line_moves_automatic_names_follow_and_starts_need_a_version(drivers):
    first = upload(drivers, "p", outing_from(0, marked=True))
    named, *automatic = starts(drivers)
    ok(drivers.put(f"contexts/{HOME}", {"segment_names": {named: "Hairpin"}}))
    ok(drivers.delete(f"participants/p/uploads/{first}"), 204)
    upload(drivers, "p", outing_from(1200, 0.97, marked=True))
    context = settled(drivers)
    assert (context["unplaced_segments"], len(context["segments"])) == ([], 1 + len(automatic))
    for segment in context["segments"]:
        assert segment["name"] == "Hairpin" or segment["start"] <= apex(segment["name"]) <= segment["end"]
    body = {"segments": [{"name": name, "start": start} for name, start in CORNERS.items()]}
    assert ok(drivers.put(f"contexts/{HOME}", body), 409)["code"] == "outdated"
    ok(drivers.put(f"contexts/{HOME}", body | {"layout_version": context["layout_version"]}))


def test_laps_that_a_longer_file_redated_stay_back_to_back_when_the_line_moves(drivers):
    driven = synthetic.drive(synthetic.TRACK, [synthetic.FAST * (1 - n / 100) for n in range(6)], stop=500)
    whole = synthetic.as_csv(driven, "speed", *synthetic.GPS).splitlines(keepends=True)
    for when, rows in enumerate((whole[: len(whole) * 2 // 3], whole)):
        upload(drivers, "p", rows[0][:0].join(rows), when)
    for line in (1000, 2000):
        settings = {"start_line": synthetic.TRACK.line(line).model_dump()}
        assert drivers.deployment.finished(drivers.post(f"contexts/{HOME}/reset", settings))["result"]
        laps = sorted(
            (datetime.fromisoformat(trial["recorded_at"]).timestamp(), trial["duration"])
            for trial in drivers.trials("p")
        )
        assert len(laps) >= 4
        gaps = [later - start - duration for (start, duration), (later, _) in pairwise(laps)]
        assert gaps == pytest.approx([0] * len(gaps), abs=1)


def test_a_reset_after_an_erasure_keeps_the_cohort_together_and_a_new_line_says_to_train(drivers):
    def cohort():
        eventually(drivers.is_idle)
        rows = ok(drivers.get("cohort", wait=60))["items"]
        return {row["group"] for row in rows}, [row["percentile"]["value"] for row in rows]

    def reset(settings=None):
        return drivers.deployment.finished(drivers.post(f"contexts/{HOME}/reset", settings))["result"]

    for driver in range(9):
        drivers.add_laps(f"p{driver}", driver, 2)
    drivers.train()
    for driver in range(5):
        drivers.add_laps(f"p{driver}", driver, context=AWAY, first_day=5)
    name_corners(drivers)
    assert ok(drivers.delete("participants/p8"))["contexts"] == [HOME]
    (groups, percentiles), before = cohort(), settled(drivers)
    assert "notes" not in reset()
    assert settled(drivers)["layout_version"] != before["layout_version"]
    assert starts(drivers) == CORNERS
    assert cohort() == (groups, pytest.approx(percentiles, abs=2))
    assert "train again" in reset({"length": 1.05 * before["length"]})["notes"][0]
