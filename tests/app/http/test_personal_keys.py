"""A key for one person, on every operation of the OpenAPI document. A new operation, or a new field that
takes an id, fails here until it is classed."""

import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from app.http.access import NAMING
from tests.app.modes import embedded_only
from tests.harness import rowing
from tests.harness.cohorts import Cohort, day, lap, ok, outing, refused, rowers
from tests.harness.commands import CommandLine, environment
from tests.harness.deployment import eventually

ME, OTHER, STRANGER = "rower0", "rower7", "nobody"
OTHERS = re.compile(r"rower[1-9]")

CLOSED = {
    *("put_domain", "delete_domain", "put_context", "reset_context", "delete_context"),
    *("train_model", "set_current_model", "delete_model", "export_model", "import_model"),
    *("get_embeddings", "get_trial_embeddings", "get_cohort_table", "get_trial_table"),
    *("get_effects", "get_lesson_rows"),
    *("start_evaluation", "get_evaluation_file", "get_job", "cancel_job", "get_metrics"),
    *("erase_participant", "remove_empty_participant", "export_participant"),
    *("create_key", "list_keys", "revoke_key"),
    *("create_webhook", "list_webhooks", "list_deliveries", "delete_webhook"),
    *("update_webhook", "rotate_webhook_secret", "resend_deliveries"),
}
LAKE = {"params": {"context": "lake"}}
LESSON = {"context": "lake", "items": [{"segment": "S1"}]}
# Each with what a request needs to succeed. They are made in this order.
OPEN = {
    **dict.fromkeys(("get_health", "get_readiness", "get_current_key", "list_domains", "get_domain")),
    **dict.fromkeys(("list_contexts", "get_context", "list_models", "get_current_model", "get_model")),
    **dict.fromkeys(("list_participants", "get_participant", "get_skill", "get_history")),
    **dict.fromkeys(("list_uploads", "list_trials", "get_trial", "list_drill_results")),
    **dict.fromkeys(("list_jobs", "list_events", "compare_trial")),
    **dict.fromkeys(("get_prediction", "get_recommendations", "get_debrief", "get_brief"), LAKE),
    "add_lesson": {"json": LESSON},
    **dict.fromkeys(("list_lessons", "delete_lesson")),
    "get_change": {"params": {"before": day(0), "after": day(9)}},
    "create_counterfactual": {"json": {"context": "lake", "changes": {"power": {"by": 10}}}},
    "upload_trials": LAKE | {"content": rowing.piece(900)},
    "read_index": {"content": f"file,participant,context\na.csv,{ME},lake"},
    "add_drill_results": {"json": {"values": {"erg_watts": 280}}},
    "update_upload": {"json": {"label": "mine"}},
    "update_trial": {"json": {"excluded": True}},
    **dict.fromkeys(("delete_drill_results", "delete_trial", "delete_upload")),
}
ROWS = ("trial", "upload", "results", "lesson")
NOT_PEOPLE = {"domain", "context", *ROWS, "against_trial"}


def make_key(cohort, *people, **limits):
    body = {"name": "phone", "scope": "write", "domains": [cohort.name], "participants": people, **limits}
    return ok(cohort.deployment.http.post("/v1/keys", json=body), 201)


def rows_of(cohort, who):
    drill = ok(cohort.post(f"participants/{who}/metrics", {"values": {"erg_watts": 250}}), 201)
    first, second = cohort.trials(who)[:2]
    lesson = ok(cohort.post(f"participants/{who}/lessons", LESSON), 201)["id"]
    return {"trial": first["id"], "upload": second["upload_id"], "results": drill["id"], "lesson": lesson}


@pytest.fixture(scope="module")
def club(service):
    cohort = rowers(service, pieces=3, prefix="rower")
    cohort.train()
    eventually(cohort.is_idle)
    own, theirs = rows_of(cohort, ME), rows_of(cohort, OTHER)
    eventually(cohort.is_idle)
    document = ok(service.http.get("/openapi.json"))
    operations = {
        operation["operationId"]: (method, path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    key = make_key(cohort, ME)
    values = {"domain": cohort.name, "participant": ME, "context": "lake", "model": 1, "key": key["id"]}
    values |= own | {"webhook": 1, "job": 1, "file": "table.md"}

    with service.client(key["key"]) as phone:

        def call(name, request=None, **changes):
            method, path, _ = operations[name]
            return phone.request(method, path.format(**values | changes), **request or OPEN.get(name) or {})

        yield SimpleNamespace(
            cohort=cohort, document=document, operations=operations, call=call, own=own, theirs=theirs
        )


def id_fields(node, schemas, name=None):
    """The names of the parameters and fields that take a name or a row's id, at any depth."""
    if isinstance(node, list):
        return {found for item in node for found in id_fields(item, schemas, name)}
    if not isinstance(node, dict):
        return set()
    if "$ref" in node:
        return id_fields(schemas[node["$ref"].rpartition("/")[2]], schemas, name)
    if node.get("maxLength") == 64 or node.get("maximum") == 2**53:
        return {name}
    named = [*node.get("properties", {}).items(), *([(node["name"], node["schema"])] if "in" in node else [])]
    inner = named or [(name, value) for key, value in node.items() if key != "propertyNames"]
    return {found for own, value in inner for found in id_fields(value, schemas, own)}


@embedded_only
def test_every_operation_and_every_field_that_takes_an_id_is_classed(club):
    assert club.operations.keys() == CLOSED | OPEN.keys()
    documented = {
        name for name, (_, _, operation) in club.operations.items() if operation.get("x-personal", True)
    }
    assert documented == OPEN.keys()
    inputs = [[club.operations[name][2].get(part) for part in ("parameters", "requestBody")] for name in OPEN]
    assert id_fields(inputs, club.document["components"]["schemas"]) == NAMING | NOT_PEOPLE


def test_what_others_share_is_closed(club):
    for name in CLOSED:
        assert "key" in refused(club.call(name), 403), name


def test_another_person_is_refused_just_as_someone_who_does_not_exist(club):
    def asking_about(who):
        yield from (
            club.call(name, participant=who) for name in OPEN if "{participant}" in club.operations[name][1]
        )
        yield club.call("compare_trial", {"params": {"other": who}})
        yield club.call("get_debrief", {"params": {"context": "lake", "other": who}})
        yield club.call(
            "create_counterfactual", {"json": {"context": "lake", "changes": {"power": {"donor": who}}}}
        )
        yield club.call("update_trial", {"json": {"participant": who}})
        yield club.call("list_events", {"params": {"participant": who}})

    answers = [response for who in (OTHER, STRANGER) for response in asking_about(who)]
    assert len(answers) > 40
    assert {(each.status_code, each.text) for each in answers} == {(403, answers[0].text)}
    assert answers[0].json()["code"] == "participant"


def test_another_person_s_rows_are_not_found_under_one_s_own_path(club):
    for name, row in (
        (name, row) for name in OPEN for row in ROWS if f"{{{row}}}" in club.operations[name][1]
    ):
        assert not OTHERS.search(refused(club.call(name, **{row: club.theirs[row]}), 404)), name
    against = club.call("compare_trial", {"params": {"against_trial": club.theirs["trial"]}})
    assert against.status_code in (403, 404)
    assert not OTHERS.search(against.text)


def test_sending_another_person_s_file_does_not_tell_whose_it_is(club):
    theirs = rowing.piece(7 * 3, power=3 * 7 / 8 - 1.5, catch=0)
    assert OTHER in refused(club.cohort.upload(ME, theirs, "lake"), 409)
    for content in (theirs, json.dumps(json.loads(theirs), indent=1).encode()):
        assert not OTHERS.search(refused(club.call("upload_trials", LAKE | {"content": content}), 409))


def test_its_own_requests_succeed_name_nobody_else_and_change_nobody_else(club):
    def others():
        return [club.cohort.trials(f"rower{number}", status="all") for number in range(1, 8)]

    before = others()
    assert OTHERS.search(club.cohort.get("models/1").text), "an admin is told of the references"
    for name in OPEN:
        response = club.call(name)
        assert response.is_success, (name, response.text)
        assert not OTHERS.search(response.text), name
    assert others() == before
    assert ok(club.cohort.get("models/1"))["references"]["gap"]
    assert ok(club.call("get_model"))["references"]["gap"] == {}, "it would give an expert's time away"

    jobs, events = (ok(club.call(name))["items"] for name in ("list_jobs", "list_events"))
    assert jobs == [], "a job serves the whole domain"
    assert {event["participant"] for event in events} == {ME, None}
    assert {event["type"] for event in events if not event["participant"]} == {
        "model.trained",
        "model.activated",
    }


def test_a_file_that_holds_a_trial_of_someone_else_s_is_not_theirs_to_change(cohort):
    file = outing([lap(seed=seed) for seed in range(3)])
    upload = ok(cohort.upload(ME, file, "home"), 201)
    ok(cohort.patch(f"participants/{ME}/trials/{upload['trials'][0]['id']}", {"participant": OTHER}))
    [moved] = cohort.trials(OTHER)
    with cohort.deployment.client(make_key(cohort, ME)["key"]) as phone:
        mine = f"{cohort.path}/participants/{ME}"
        again = {"context": "home", "condition": "surface=wet", "recorded_at": day(3)}
        answers = [
            phone.post(f"{mine}/trials", content=file, params={"context": "home"}),
            phone.post(f"{mine}/trials", content=file, params=again),
            phone.post(f"{mine}/trials", content=file, params={"context": "home", "column": "throttle="}),
            phone.patch(f"{mine}/uploads/{upload['upload_id']}", json={"conditions": {"surface": "wet"}}),
            phone.delete(f"{mine}/uploads/{upload['upload_id']}"),
            phone.get(f"{mine}/uploads"),
        ]
    assert not any(OTHERS.search(answer.text) or answer.is_server_error for answer in answers)
    [kept] = cohort.trials(OTHER)
    unchanged = ("id", "conditions", "channels", "recorded_at")
    assert [kept[name] for name in unchanged] == [moved[name] for name in unchanged]


def test_the_expert_is_never_one_other_person(cohort):
    cohort.add_laps(ME, 0, 2)
    cohort.add_laps(OTHER, 1, 2)
    [context] = (each["id"] for each in ok(cohort.get("contexts"))["items"])
    with cohort.deployment.client(make_key(cohort, ME)["key"]) as phone:
        mine = f"{cohort.path}/participants/{ME}"
        assert ok(phone.get(f"{mine}/debrief", params={"context": context}))["against"] == "best"
        refused(phone.get(f"{mine}/trials/{cohort.trials(ME)[0]['id']}/comparison?against=expert"), 409)


def test_a_key_says_why_it_has_stopped(service):
    cohort, soon = Cohort(service, rowing.SPEC), datetime.now(UTC) + timedelta(hours=1)
    expired, revoked = (make_key(cohort, ME, expires_at=soon.isoformat()) for _ in range(2))
    with service.client(revoked["key"]) as phone:
        own = ok(phone.get("/v1/keys/current"))
    assert (own["domains"], own["participants"], datetime.fromisoformat(own["expires_at"])) == (
        [cohort.name],
        [ME],
        soon,
    )
    ok(service.http.delete(f"/v1/keys/{revoked['id']}"), 204)
    service.sql("UPDATE keys SET expires_at = created_at WHERE id = :id", id=expired["id"])
    for key, code in (
        (expired["key"], "expired"),
        (revoked["key"], "revoked"),
        ("x", "unknown"),
        (None, "missing"),
    ):
        with service.client(key) as phone:
            assert ok(phone.get("/v1/keys/current"), 401)["code"] == code


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"domains": None}, "exactly one"),
        ({"domains": ["racing", "baseball"]}, "exactly one"),
        ({"scope": "admin"}, "admin"),
        ({"participants": []}, "at least 1"),
        ({"expires_at": day(0)}, "has passed"),
    ],
)
def test_a_key_that_makes_no_sense_is_refused(embedded_service, limits, cause):
    body = {"name": "phone", "domains": ["racing"], "participants": [ME]} | limits
    assert cause in refused(embedded_service.http.post("/v1/keys", json=body), 422)


def test_a_key_ends_with_a_person_who_is_removed_as_empty(service):
    cohort = Cohort(service, rowing.SPEC)
    upload = ok(cohort.upload(ME, rowing.piece(), "lake"), 201)["upload_id"]
    with service.client(make_key(cohort, ME)["key"]) as phone:
        ok(phone.get(f"{cohort.path}/participants/{ME}"))
        ok(cohort.patch(f"participants/{ME}/uploads/{upload}", {"participant": OTHER}))
        ok(cohort.delete(f"participants/{ME}/if-empty"), 204)
        ok(cohort.upload(ME, rowing.piece(1), "lake"), 201)
        refused(phone.get(f"{cohort.path}/participants/{ME}/trials"), 401)


def test_a_key_does_not_pass_to_a_new_person_or_domain_of_the_same_name(service):
    cohort = Cohort(service, rowing.SPEC)
    ok(cohort.upload(ME, rowing.piece(), "lake"), 201)
    keys = [
        make_key(cohort, ME, name=f"{ME}'s phone"),
        make_key(cohort, ME, OTHER),
        make_key(cohort, participants=None),
        make_key(cohort, participants=None, domains=[cohort.name, "racing"]),
    ]

    def statuses():
        path = f"{cohort.path}/participants/{ME}"
        return [
            service.http.get(path, headers={"Authorization": f"Bearer {key['key']}"}).status_code
            for key in keys
        ]

    assert statuses() == [200] * 4
    ok(cohort.delete(f"participants/{ME}"))
    ok(cohort.upload(ME, rowing.piece(), "lake"), 201)
    assert statuses() == [401, 403, 200, 200]
    listed = ok(service.http.get("/v1/keys", params={"cursor": keys[0]["id"] - 1, "limit": 4}))
    assert ME not in str(listed)
    ok(cohort.delete(), 204)
    ok(service.http.put(cohort.path, json=rowing.SPEC), 201)
    assert statuses() == [401, 401, 401, 403]


def test_the_command_makes_a_person_s_key(embedded_service, tmp_path):
    cli = CommandLine(tmp_path, environment(**embedded_service.settings))
    limits = ("--domain", "racing", "--participant", "Zoë", "--expires", "2199-01-02")
    with embedded_service.client(cli("keys", "create", "phone", *limits).stdout.strip()) as phone:
        assert ok(phone.get("/v1/keys/current"))["participants"] == ["Zoë"]
    assert re.search(r"Zoë .* 2199-01-02", cli("keys", "list").stdout)
