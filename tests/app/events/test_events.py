from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

from app.events.service import record_event
from app.main import prune
from app.storage.tables import events, now
from subskill_client import Client, SubskillError
from tests.harness import rowing
from tests.harness.cohorts import Cohort, ok, refused
from tests.harness.deployment import KEY
from tests.harness.in_process import in_process


def page(service, **params):
    return ok(service.http.get("/v1/events", params={"limit": 1000, **params}))


def listed(cohort, **params):
    return page(cohort.deployment, domain=cohort.name, **params)["items"]


def numbers(answer):
    return [event["data"]["number"] for event in answer["items"]]


def note(connection, number):
    record_event(connection, "model.trained", 1, number=number)


@pytest.fixture
def alone(empty_database):
    with in_process(empty_database) as service:
        yield service


def test_each_change_to_a_person_is_one_event_and_a_repeat_or_refusal_is_none(service):
    cohort = Cohort(service, rowing.SPEC)
    upload = ok(cohort.upload("r", rowing.piece(), "lake"), 201)
    trial = upload["trials"][0]["id"]
    ok(cohort.upload("r", rowing.piece(), "lake"), 200)
    ok(cohort.upload("r", rowing.piece(1), "lake", dry_run=True))
    refused(cohort.upload("q", rowing.piece(), "lake"), 409)
    ok(cohort.patch(f"participants/r/trials/{trial}", {"excluded": True}))
    ok(cohort.delete(f"participants/r/trials/{trial}"), 204)
    drill = ok(cohort.post("participants/r/metrics", {"values": {"erg_watts": 250}}), 201)["id"]
    ok(cohort.delete(f"participants/r/metrics/{drill}"), 204)
    found = listed(cohort)
    assert [(event["type"], event["data"]) for event in found] == [
        ("trials.added", {"context": "lake", "upload_id": upload["upload_id"], "trials": [trial]}),
        ("trials.changed", {"trials": [trial]}),
        ("trials.removed", {"trials": [trial]}),
        ("drills.added", {"id": drill}),
        ("drills.removed", {"id": drill}),
    ]
    assert {(event["domain"], event["participant"]) for event in found} == {(cohort.name, "r")}
    assert listed(cohort, cursor=found[2]["id"], type=["trials.added", "drills.added"]) == [found[3]]


def test_training_and_fits_are_events(trained):
    assert [event["data"] for event in listed(trained, type="model.trained")] == [{"model": 1}]
    fitted = listed(trained, type="skill.updated")
    assert {event["participant"] for event in fitted} >= {f"p{number}" for number in range(10)}


def test_erasure_leaves_one_notice_and_no_other_event(service):
    cohort = Cohort(service, rowing.SPEC)
    for seed, who in enumerate(["gone", "kept", "gone"]):
        ok(cohort.upload(who, rowing.piece(seed), "lake"), 201)
        if who == "gone":
            ok(cohort.delete("participants/gone"))
    assert [event["type"] for event in listed(cohort, participant="gone")] == ["participant.erased"]
    assert str(listed(cohort)).count("gone") == 1
    assert listed(cohort, participant="kept")


def test_a_wait_ends_with_the_next_event(service):
    cohort = Cohort(service, rowing.SPEC)
    resume = page(service, domain=cohort.name, wait=0.05)["resume"]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(listed, cohort, cursor=resume, wait=60)
        ok(Cohort(service, rowing.SPEC).upload("elsewhere", rowing.piece(), "lake"), 201)
        assert not waiting.done()
        ok(cohort.upload("r", rowing.piece(), "lake"), 201)
        assert waiting.result(30)[0]["participant"] == "r"


@pytest.mark.parametrize("empty_database", ["postgres"], indirect=True)
def test_an_event_that_commits_after_a_later_one_was_read_is_not_skipped(alone):
    with alone.database.writing() as slow:
        note(slow, 1)
        with alone.database.writing() as quick:
            note(quick, 2)
        first = page(alone)
    assert (numbers(first), numbers(page(alone, cursor=first["resume"]))) == ([2], [1])


def test_readers_get_every_event_once_under_concurrent_writers(alone):
    count = 120

    def write(number):
        with suppress(KeyError), alone.database.writing() as connection:
            note(connection, number)
            if number >= count:
                raise KeyError  # undone, and its event with it

    def read():
        with Client(str(alone.http.base_url), KEY) as client:
            following = client.events(follow=True)
            return [next(following)["data"]["number"] for _ in range(count)]

    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        list(pool.map(write, reversed(range(count + 10))))
        first, second = (reader.result(60) for reader in readers)
    assert first == second == numbers(page(alone))
    assert sorted(first) == list(range(count))


def test_old_events_are_pruned_and_a_reader_who_had_not_seen_them_is_told(alone):
    for number, days in enumerate([32, 31, 29]):
        with alone.database.writing() as connection:
            note(connection, number)
            connection.execute(
                events.update().filter_by(id=number + 1).values(created_at=now() - timedelta(days))
            )
    first, second, _ = (event["id"] for event in page(alone)["items"])
    prune(alone.database, alone.settings)
    assert numbers(page(alone)) == [2]
    assert [page(alone, cursor=cursor)["missed"] for cursor in (first, second, 99)] == [True, False, True]
    with Client(str(alone.http.base_url), KEY) as client, pytest.raises(SubskillError, match="pruned"):
        next(client.events(first))
