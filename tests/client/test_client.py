import json
from datetime import UTC, datetime
from typing import get_type_hints

import numpy as np
import pytest

from subskill_client import ApiError, Client, JobError, UsageError, answers, api
from tests.harness import rowing
from tests.harness.cohorts import Cohort, day, rowers


@pytest.fixture(scope="module")
def client(embedded_service):
    with Client(embedded_service.url, embedded_service.key) as client:
        yield client


@pytest.fixture(scope="module")
def trained_rowers(client, embedded_service):
    domain = client.domain(rowers(embedded_service, people=10, pieces=3).name)
    assert domain.train() == 1
    return domain


@pytest.fixture
def empty(client, embedded_service):
    return client.domain(Cohort(embedded_service, rowing.SPEC).name)


def channels(seed=0):
    return {name: np.array(values) for name, values in json.loads(rowing.piece(seed))["channels"].items()}


def assert_shape(answer, shape):
    """Every field that the type promises is there, and the arrays are arrays."""
    for name, kind in get_type_hints(shape).items():
        assert name in answer, f"{shape.__name__} promises {name}"
        if kind == answers.Array:
            assert answer[name].dtype == np.float64
        elif kind == answers.Traces:
            assert {values.dtype for values in answer[name].values()} == {np.dtype(np.float64)}


def test_arrays_come_back_as_they_went_with_their_gaps(empty):
    sent = channels()
    sent["blade_angle"][50:70] = np.nan
    metrics = {"erg_watts": np.float32(310), "catch_slip": np.nan}
    person = empty.participant("p")
    [trial] = person.add_trial(sent, "lake", metrics=metrics)["trials"]
    assert set(trial["metrics"]) == {"duration", "erg_watts"}
    stored = person.samples(trial["id"])
    for name in ("time", "speed", "blade_angle"):
        np.testing.assert_allclose(stored[name], sent[name], atol=1e-3)


def test_a_file_is_new_once_whether_sent_by_path_or_content(empty, tmp_path):
    (tmp_path / "piece").write_bytes(rowing.piece())
    person, moment = empty.participant("p"), datetime(2025, 3, 1, tzinfo=UTC)
    first = person.upload(str(tmp_path / "piece"), "lake", recorded_at=moment)
    again = person.upload(rowing.piece(), "lake")
    assert (first["new"], again["new"]) == (True, False)
    assert [datetime.fromisoformat(trial["recorded_at"]) for trial in person.trials()] == [moment]
    assert_shape(first, answers.Upload)
    assert_shape(first["trials"][0], answers.Trial)


def test_a_trial_is_redated_and_keeps_its_date_through_other_changes(empty):
    person, moment = empty.participant("p"), datetime(2025, 3, 1, tzinfo=UTC)
    [trial] = person.upload(rowing.piece(), "lake", recorded_at=day(0))["trials"]
    person.update_trial(trial["id"], recorded_at=moment)
    assert person.update_trial(trial["id"], excluded=False)["recorded_at"] == "2025-03-01T00:00:00Z"


def test_an_id_cannot_reach_into_the_path_or_the_query(empty):
    name = "Zoë #1?x=%41&y"
    empty.participant(name).upload(rowing.piece(), "a&dry_run=true")
    assert [(p["id"], p["contexts"]) for p in empty.participants()] == [(name, {"a&dry_run=true": 1})]
    for stray in ("..", "", "p/trials/1"):
        with pytest.raises(UsageError, match="choose another"):
            empty.participant(stray)


def test_lists_are_followed_to_their_last_page(client, trained_rowers):
    people = client.items(f"{trained_rowers.path}/participants", limit=3)
    assert sorted(person["id"] for person in people) == [f"r{number}" for number in range(10)]


def test_answers_have_the_shapes_that_their_types_promise(client, trained_rowers):
    person = trained_rowers.participant("r2")
    skill, what_if = person.skill(), person.what_if("lake", {"power": {"by": np.float32(20)}})
    advice = person.recommendations("lake")
    for answer, shape in [
        (skill, answers.Skill),
        (skill["percentile"], answers.Percentile),
        (skill["subskills"]["power"], answers.Subskill),
        (person.prediction("lake", last=1), answers.Prediction),
        (what_if, answers.Counterfactual),
        (what_if["axis"], answers.Axis),
        (what_if["segments"][0], answers.SegmentGain),
        (advice, answers.Recommendations),
        (advice["items"][0], answers.Recommendation),
        (person.history()[-1], answers.HistoryPoint),
        (person.change(day(0), day(2)), answers.Change),
        (person.change(day(0), day(2))["scores"]["power"], answers.Difference),
        (trained_rowers.embeddings(1), api.Embeddings),
        (next(client.items("/v1/jobs")), answers.Job),
        (trained_rowers.trial_embeddings(1, last=2), api.TrialEmbeddings),
    ]:
        assert_shape(answer, shape)
    assert (what_if["counterfactual"]["speed"] - what_if["current"]["speed"]).mean() > 0


def test_the_matrix_of_embeddings_has_each_persons_own_in_their_row(trained_rowers):
    everyone = trained_rowers.embeddings(1)
    assert everyone["embedding"].shape == (10, len(everyone["dimensions"]))
    [row] = everyone["embedding"][everyone["participant"] == "r7"]
    np.testing.assert_allclose(row, trained_rowers.participant("r7").skill()["embedding"], atol=1e-4)


def test_a_refusal_carries_the_servers_detail(empty):
    with pytest.raises(ApiError, match="no metric height") as caught:
        empty.participant("p").add_drills({"height": 1.8})
    assert caught.value.status == 422
    assert caught.value.request_id


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [
        ("127.0.0.1:8000", "k", "no scheme"),
        ("http://127.0.0.1:port", "k", "cannot be read"),
        ("http://127.0.0.1:8000", "k\N{RIGHT DOUBLE QUOTATION MARK}", "copy it again"),
    ],
)
def test_a_mistyped_address_or_key_is_named_before_anything_is_sent(url, key, message):
    with pytest.raises(UsageError, match=message):
        Client(url, key)


def test_a_time_without_a_zone_is_refused_and_not_guessed(empty):
    with pytest.raises(ApiError, match="offset"):
        empty.participant("p").upload(rowing.piece(), "lake", recorded_at=datetime(2025, 3, 1))  # noqa: DTZ001


def test_a_failed_job_raises_its_cause(trained_rowers):
    with pytest.raises(JobError, match="Each of 2 folds must leave 8"):
        trained_rowers.evaluate(folds=2)


def test_interrupting_a_training_cancels_it(client, trained_rowers):
    def interrupt(_):
        raise KeyboardInterrupt

    # It waits behind this, so it cannot have ended when the interruption comes.
    blocker = client.start(f"{trained_rowers.path}/evaluations", {"folds": 10})
    with pytest.raises(KeyboardInterrupt):
        trained_rowers.train(progress=interrupt)
    with pytest.raises(TimeoutError):
        client.wait(blocker["id"], timeout=0)
    client.request("POST", f"/v1/jobs/{blocker['id']}/cancel")
    assert next(client.items("/v1/jobs", domain=trained_rowers.name, kind="train"))["state"] == "cancelled"
