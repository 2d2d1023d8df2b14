"""When trials and drill results are taken to have been recorded."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.harness import rowing
from tests.harness.cohorts import HOME, Cohort, day, lap, ok, outing, refused

FUTURE = f"{datetime.now(UTC).year + 35}-01-01T00:00:00Z"


def start(trial):
    return datetime.fromisoformat(trial["recorded_at"])


@pytest.fixture
def crew(embedded_service):
    return Cohort(embedded_service, rowing.SPEC)


def test_an_undated_outing_ends_now(embedded_service):
    cohort, before = Cohort(embedded_service), datetime.now(UTC)
    last = ok(cohort.upload("p", outing([lap(), lap()])), 201)["skipped"][-1]
    assert before <= start(last) + timedelta(seconds=last["duration"]) <= datetime.now(UTC)


def test_undated_trials_keep_their_order_however_long_they_are(crew):
    sent = [ok(crew.upload("r", rowing.piece(n, power=-3 * n), "lake"), 201)["trials"][0] for n in range(3)]
    assert sent[0]["duration"] < sent[1]["duration"] < sent[2]["duration"]
    assert [trial["id"] for trial in crew.trials("r")] == [trial["id"] for trial in sent]


def test_a_file_s_own_date_is_used_unless_it_is_in_the_future(embedded_service):
    cohort = Cohort(embedded_service)

    def dated(year):
        body = outing([lap()], vehicle="GT3").replace(
            b"Vehicle", b"Log Date,25/03/%d\nLog Time,10:00:00\nVehicle" % year
        )
        return ok(cohort.upload("p", body), 201)

    assert start(dated(2021)["trials"][0]).year == 2021
    wrong = dated(int(FUTURE[:4]))
    assert start(wrong["trials"][0]) < datetime.now(UTC)
    assert "cannot be right" in " ".join(wrong["notes"])


def test_a_stated_date_in_the_future_is_refused_everywhere(crew):
    answer = ok(crew.upload("r", rowing.piece(), "lake"), 201)
    for response in (
        crew.upload("r", rowing.piece(1), "lake", recorded_at=FUTURE),
        crew.patch(f"participants/r/trials/{answer['trials'][0]['id']}", {"recorded_at": FUTURE}),
        crew.patch(f"participants/r/uploads/{answer['upload_id']}", {"recorded_at": FUTURE}),
        crew.post("participants/r/metrics", {"values": {"erg_watts": 250}, "measured_at": FUTURE}),
    ):
        assert "in the future" in refused(response, 422)


def test_a_file_is_redated_by_sending_it_again_or_by_a_patch(cohort):
    laps = [lap(), lap()]
    body = outing(laps)
    upload = ok(cohort.upload("p", body, recorded_at=day(0)), 201)
    first = [start(trial) for trial in upload["trials"]]
    again = ok(cohort.upload("p", body, recorded_at=day(3)))["trials"]
    assert [round((start(t) - was).total_seconds()) for t, was in zip(again, first, strict=True)] == [
        3 * 86400
    ] * 2
    assert ok(cohort.upload("p", laps[1], recorded_at=day(9)))["trials"][0]["recorded_at"] == day(9)
    ok(cohort.patch(f"participants/p/uploads/{upload['upload_id']}", {"recorded_at": day(1)}))
    assert [start(trial).day for trial in cohort.trials("p")] == [2, 2]


@pytest.mark.parametrize("corrected", ["trials", "uploads"])
def test_no_upload_overwrites_a_corrected_date(embedded_service, corrected):
    cohort, laps = Cohort(embedded_service), [lap(), lap()]
    [trial] = ok(cohort.upload("p", outing(laps[:1]), recorded_at=day(0)), 201)["trials"]
    path = f"participants/p/{corrected}/{trial['id' if corrected == 'trials' else 'upload_id']}"
    ok(cohort.patch(path, {"recorded_at": day(1)}))
    [date] = [trial["recorded_at"] for trial in cohort.trials("p")]
    embedded_service.finished(cohort.post(f"contexts/{HOME}/reset"))
    for body in (outing(laps[:1]), laps[0], outing(laps)):
        assert "corrected earlier" in " ".join(cohort.upload("p", body, recorded_at=day(5)).json()["notes"])
        assert cohort.trials("p")[0]["recorded_at"] == date
    ok(cohort.patch(path, {"recorded_at": day(2)}))
    assert [start(trial).day for trial in cohort.trials("p")] == [3, 6]


def test_undated_outings_sent_in_a_row_keep_their_order_also_when_cut_again(embedded_service):
    cohort = Cohort(embedded_service)
    answers = [ok(cohort.upload("p", outing([lap(), lap(), lap()])), 201) for _ in range(3)]
    sent = [trial["id"] for answer in answers for trial in answer["trials"]]
    dates = {trial["id"]: start(trial) for trial in cohort.trials("p")}
    assert list(dates) == sent
    assert max(dates.values()) < datetime.now(UTC)
    job = embedded_service.finished(cohort.post(f"contexts/{HOME}/reset", {"length": 3100}))
    assert job["state"] == "succeeded"
    assert [trial["id"] for trial in cohort.trials("p")] == sent
