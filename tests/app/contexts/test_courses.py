"""When a course's layout changes, what outlasts that, and contexts that share one."""

import json
from unittest import mock

import pytest

from app.trials.readers import Cutter
from tests.harness import rowing
from tests.harness.cohorts import AWAY, HOME, Cohort, day, lap, ok, refused, rowers
from tests.harness.deployment import eventually
from tests.harness.in_process import in_process
from tests.sports.racing.laps import synthetic
from tests.sports.racing.laps.test_survey import turned

SHARED = ("course", "start_line", "length", "axis", "segments")
CORNERS = {"Village": 0, "Loop": 1000, "Hairpin": 2000}


@pytest.fixture
def drivers(embedded_service):
    return Cohort(embedded_service)


def settled(cohort, context=HOME):
    answer = ok(cohort.get(f"contexts/{context}", wait=60))
    assert answer["settled"]
    return answer


def shared(cohort, context):
    answer = settled(cohort, context)
    return {name: answer[name] for name in SHARED}


def without_position(body):
    trial = json.loads(body)
    for part in (trial["channels"], trial["units"]):
        for name in ("latitude", "longitude", "x", "y"):
            part.pop(name, None)
    return json.dumps(trial)


def test_the_order_of_uploads_changes_nothing_even_if_training_starts_at_once(service):
    def outcome(order):
        cohort = Cohort(service, rowing.SPEC)
        for number in order:
            body = rowing.piece(number, power=number / 8 - 1, catch=number % 3 - 1, length=492 + number)
            ok(cohort.upload(f"r{number // 2}", body, "lake", recorded_at=day(number)), 201)
        cohort.train()
        return cohort, settled(cohort, "lake")["axis"], cohort.skill("r1")["embedding"]

    (cohort, axis, embedding), (_, *other) = outcome(range(16)), outcome(reversed(range(16)))
    assert other == [axis, pytest.approx(embedding, abs=1e-4)]
    assert axis["values"][-1] == pytest.approx(500, abs=1)
    assert service.finished(cohort.post("contexts/lake/reset"))["state"] == "succeeded"
    assert cohort.skill("r1")["embedding"] == pytest.approx(embedding, abs=1e-4)
    for number in range(100, 120):
        ok(cohort.upload("late", rowing.piece(number, length=530), "lake"), 201)
    eventually(cohort.is_idle)
    assert settled(cohort, "lake")["axis"] == axis


def test_a_new_cut_keeps_ids_exclusions_and_ratings(embedded_service):
    cohort = Cohort(embedded_service, rowing.SPEC)
    [first] = ok(cohort.upload("r", rowing.piece(0, length=495), "lake"), 201)["trials"]
    path = f"participants/r/trials/{first['id']}"
    ok(cohort.patch(path, {"excluded": True, "metrics": {"erg_watts": 1}}))
    for number in range(1, 5):
        ok(cohort.upload("r", rowing.piece(number), "lake"), 201)
    assert settled(cohort, "lake")["length"] == 495
    embedded_service.finished(cohort.post("contexts/lake/reset"))
    assert settled(cohort, "lake")["length"] == 500
    assert [ok(cohort.get(path))[name] for name in ("counts", "restorable")] == [False, True]
    assert ok(cohort.get(path))["metrics"]["erg_watts"] == 1


def test_a_first_file_from_elsewhere_is_replaced_and_a_later_one_is_not(drivers):
    ok(drivers.upload("lost", lap(context=AWAY), HOME), 201)
    once = lap()
    for _ in range(2):
        refused(drivers.upload("p", once), 422)
    assert "no longer fit" in " ".join(ok(drivers.upload("p", lap()), 201)["notes"])
    ok(drivers.upload("p", once), 201)
    for _ in range(4):
        refused(drivers.upload("lost", lap(context=AWAY), HOME), 422)
    assert settled(drivers)["length"] == pytest.approx(3075, rel=0.02)
    assert (len(drivers.trials("p")), drivers.trials("lost")) == (2, [])


def test_one_piece_of_another_length_does_not_displace_the_first(embedded_service):
    cohort = Cohort(embedded_service, rowing.SPEC)
    ok(cohort.upload("r", rowing.piece(), "lake"), 201)
    refused(cohort.upload("s", rowing.piece(1, length=1000), "lake"), 422)


@pytest.mark.parametrize(("share", "length"), [(0.97, None), (0.97, 5456), (0.99, None)])
def test_a_real_first_lap_that_is_cut_short_spoils_no_other(drivers, real_data, share, length):
    folder = real_data / "laps/gr-cup"
    rows = (folder / "car003-cota-1.csv").read_bytes().splitlines()
    ok(drivers.put("contexts/cota", {"length": length}), 201)
    ok(drivers.upload("first", b"\n".join(rows[: int(share * len(rows))]), "cota"), 201)
    for number, file in enumerate(sorted(folder.glob("car0[1-4]*-cota-1.csv"))[:3]):
        body = file.read_bytes()
        [alone] = ok(drivers.upload("p", body, f"empty{number}", dry_run=True))["trials"]
        [trial] = ok(drivers.upload("p", body, "cota"), 201)["trials"]
        assert trial["duration"] == pytest.approx(alone["duration"], abs=0.15)


def test_a_first_upload_in_the_wrong_unit_is_replaced(drivers):
    body = json.loads(without_position(lap()))
    del body["channels"]["distance"], body["units"]["distance"]
    body["channels"]["speed"] = [3.6 * value for value in body["channels"]["speed"]]
    [wrong] = ok(drivers.upload("p", json.dumps(body), unit="speed=mph"), 201)["trials"]
    [right] = ok(drivers.upload("p", json.dumps(body), unit="speed=km/h"))["trials"]
    assert (right["id"], settled(drivers)["length"]) == (wrong["id"], pytest.approx(3075, rel=0.02))


def test_a_file_with_position_finds_its_course_and_one_without_is_put_on_it(cohort):
    for context, body in (("gt", lap()), ("kart", lap()), ("away", lap(context=AWAY))):
        ok(cohort.upload("p", body, context), 201)
    [blind] = ok(cohort.upload("p", without_position(lap()), "blind"), 201)["trials"]
    assert [settled(cohort, name)["course"] for name in ("kart", "away", "blind")] == ["gt", "away", "blind"]
    assert "does not fit" in refused(cohort.put("contexts/away", {"course": "gt"}), 409)
    ok(cohort.put("contexts/blind", {"course": "gt"}))
    assert ok(cohort.put("contexts/empty", {"course": "gt"}), 201)["segments"]
    first, *others = (shared(cohort, name) for name in ("gt", "kart", "blind", "empty"))
    assert others == [first] * 3
    assert [trial["id"] for trial in cohort.trials("p", context="blind")] == [blind["id"]]
    cohort.deployment.finished(cohort.post("contexts/kart/reset", {"length": 3100}))
    assert shared(cohort, "empty") == shared(cohort, "gt") != first


def test_a_course_can_be_named_before_any_upload_and_keeps_contexts_apart(drivers):
    for context, course in (("gt", "ridge"), ("hatch", "ridge"), ("apart", "apart")):
        ok(drivers.put(f"contexts/{context}", {"course": course}), 201)
    for context in ("gt", "apart"):
        ok(drivers.upload("p", lap(), context), 201)
    assert shared(drivers, "hatch") == shared(drivers, "gt")
    assert (settled(drivers, "gt")["course"], settled(drivers, "apart")["course"]) == ("ridge", "apart")


def test_an_emptied_context_leaves_the_course_that_it_found(drivers):
    ok(drivers.upload("p", lap(), "gt"), 201)
    mistake = ok(drivers.upload("p", lap(), "away"), 201)["upload_id"]
    ok(drivers.delete(f"participants/p/uploads/{mistake}"), 204)
    ok(drivers.upload("p", lap(context=AWAY), "away"), 201)
    assert settled(drivers, "away")["course"] == "away"


def test_set_segments_outlast_later_uploads(drivers):
    drivers.add_laps("p", 0)
    segments = [{"name": "Start", "start": 0}, {"name": "La Source", "start": 1200}]
    ok(drivers.put(f"contexts/{HOME}", {"segments": segments}))
    drivers.add_laps("q", 1, 3)
    assert [{"name": s["name"], "start": s["start"]} for s in settled(drivers)["segments"]] == segments
    for wrong in (segments[::-1], segments[:1] * 2, [{"name": "Far", "start": 9000}], []):
        refused(drivers.put(f"contexts/{HOME}", {"segments": wrong}), 422)


def test_set_segments_leave_a_trained_model_and_its_fits_as_they_are(embedded_service):
    cohort = rowers(embedded_service)
    cohort.train()
    eventually(cohort.is_idle)
    path, asked = "participants/r0/counterfactuals", {"context": "lake", "changes": {"power": {"by": 20}}}
    skill, before = cohort.skill("r0"), ok(cohort.post(path, asked))
    ok(
        cohort.put(
            "contexts/lake", {"segments": [{"name": "Out", "start": 0}, {"name": "Home", "start": 210}]}
        )
    )
    after = ok(cohort.post(path, asked))
    assert (cohort.skill("r0"), after["gain"]) == (skill, pytest.approx(before["gain"]))
    assert [segment["name"] for segment in after["segments"]] == ["Out", "Home"]
    assert sum(s["gain"] for s in after["segments"]) == pytest.approx(after["gain"]["value"], abs=1e-3)


def outing_from(line, pace=1.0, channels=("speed", *synthetic.GPS), marked=False):
    """Three laps of the synthetic circuit, in a file that shows no line, or one lap cut at `line` metres."""
    if marked:
        track = turned(line)
        return synthetic.as_json(synthetic.drive(track, [track.speeds() * pace]), *channels)
    driven = synthetic.drive(synthetic.TRACK, [synthetic.FAST * pace] * 3, start=line, stop=500)
    return synthetic.as_csv(driven, *channels)


def name_corners(cohort):
    ok(cohort.put(f"contexts/{HOME}", {"segments": [{"name": n, "start": s} for n, s in CORNERS.items()]}))


def starts(cohort, context=HOME):
    return {segment["name"]: segment["start"] for segment in settled(cohort, context)["segments"]}


def test_an_import_changes_nothing_that_was_answered_and_leaves_no_work(drivers):
    drivers.add_laps("p", 0)
    before = shared(drivers, HOME), drivers.trials("p")
    for driver in range(1, 5):
        drivers.add_laps(f"q{driver}", driver)
    assert (shared(drivers, HOME), drivers.trials("p"), drivers.jobs()) == (*before, [])


def test_corner_names_stay_on_their_corners_when_the_line_is_set_and_set_back(drivers):
    ok(drivers.upload("p", outing_from(0, marked=True)), 201)
    ok(drivers.upload("p", outing_from(500, 0.98)), 201)
    name_corners(drivers)
    for line, expected in ((1200, {"Loop": 0, "Hairpin": 800, "Village": 1800}), (0, CORNERS)):
        settings = {"start_line": synthetic.TRACK.line(line).model_dump()}
        assert drivers.deployment.finished(drivers.post(f"contexts/{HOME}/reset", settings))["result"]
        assert starts(drivers) == pytest.approx(expected, abs=5)


@pytest.mark.parametrize("channels", [("speed",), ("speed", *synthetic.GPS)])
def test_corner_names_outlast_the_only_file_and_wait_for_their_own_circuit(drivers, channels):
    def replace_file(upload, body):
        ok(drivers.delete(f"participants/p/uploads/{upload}"), 204)
        assert settled(drivers)["unplaced_segments"] == list(CORNERS)
        return ok(drivers.upload("p", body), 201)["upload_id"]

    upload = ok(drivers.upload("p", outing_from(0, channels=channels, marked=True)), 201)["upload_id"]
    name_corners(drivers)
    upload = replace_file(upload, lap(context=AWAY))
    assert not starts(drivers).keys() & CORNERS.keys()
    replace_file(upload, outing_from(1200, 0.97, channels, marked=True))
    assert starts(drivers) == pytest.approx({"Loop": 0, "Hairpin": 800, "Village": 1800}, abs=15)
    assert settled(drivers)["unplaced_segments"] == []


def test_a_context_brings_its_corner_names_to_a_course_that_has_none(drivers):
    ok(drivers.put(f"contexts/{HOME}", {"course": "mine"}), 201)
    ok(drivers.upload("p", outing_from(0, marked=True)), 201)
    name_corners(drivers)
    ok(drivers.put("contexts/other", {"course": "ring"}), 201)
    ok(drivers.upload("q", outing_from(1200, 0.97, marked=True), "other"), 201)
    ok(drivers.put(f"contexts/{HOME}", {"course": "ring"}))
    assert starts(drivers) == starts(drivers, "other")
    assert starts(drivers) == pytest.approx({"Loop": 0, "Hairpin": 800, "Village": 1800}, abs=5)


def test_segments_that_were_read_before_the_line_moved_are_refused(drivers):
    ok(drivers.upload("p", outing_from(1000)), 201)
    read = settled(drivers)
    ok(drivers.upload("q", outing_from(1200, 0.97, marked=True)), 201)
    present = settled(drivers)
    assert present["start_line"] != read["start_line"]
    renamed = [segment | {"name": f"T{number}"} for number, segment in enumerate(read["segments"])]
    bare = [{"name": segment["name"], "start": segment["start"]} for segment in renamed]
    for body in ({"segments": renamed}, {"segments": bare, "layout_version": read["layout_version"]}):
        assert ok(drivers.put(f"contexts/{HOME}", body), 409)["code"] == "outdated"
    assert settled(drivers) == present
    for _ in range(2):  # naming segments makes no new version
        ok(drivers.put(f"contexts/{HOME}", {"segments": bare, "layout_version": present["layout_version"]}))


@pytest.mark.parametrize("second", [1203, 1203.5])
def test_two_segments_cannot_start_at_one_place(drivers, second):
    ok(drivers.upload("p", outing_from(0, marked=True)), 201)
    segments = [{"name": n, "start": s} for n, s in (("Start", 0), ("Eau", 1203), ("Rouge", second))]
    assert "Eau and Rouge" in refused(drivers.put(f"contexts/{HOME}", {"segments": segments}), 422)


def test_a_first_training_realigns_laps_whatever_their_order_and_is_awaited(empty_database):
    bodies = [lap(driver % 8, seed=driver) for driver in range(16)]

    def outcome(order):
        cohort = Cohort(service)
        for number in order:
            ok(cohort.upload(f"p{number % 8}", bodies[number], recorded_at=day(number // 8)), 201)
        first, ids = settled(cohort)["layout_version"], [trial["id"] for trial in cohort.trials("p3")]
        training = cohort.post("models")
        assert not ok(cohort.get(f"contexts/{HOME}"))["settled"]
        with mock.patch.object(Cutter, "cut", autospec=True, side_effect=Cutter.cut) as cut:
            assert service.finished(training)["state"] == "succeeded"
        assert not any(call.args[3].layout for call in cut.call_args_list)  # files were only sketched
        assert settled(cohort)["layout_version"] != first
        assert [trial["id"] for trial in cohort.trials("p3")] == ids
        answers = settled(cohort)["segments"], cohort.skill("p3")["embedding"]
        for path, is_settled in (("models", True), (f"contexts/{HOME}/reset", False)):
            job = ok(cohort.post(path), 202)
            assert ok(cohort.get(f"contexts/{HOME}"))["settled"] == is_settled
            assert service.http.post(f"/v1/jobs/{job['id']}/cancel").is_success
        return answers

    with in_process(empty_database) as service:
        (segments, embedding), other = outcome(range(16)), outcome(reversed(range(16)))
    assert other == (segments, pytest.approx(embedding, abs=1e-3))
