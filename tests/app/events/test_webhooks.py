"""Every webhook here goes to a receiver that the test has started."""

import json
import sys
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from app.events.service import RETRY_SECONDS
from tests.harness import rowing
from tests.harness.cohorts import Cohort, lap, ok, outing, refused
from tests.harness.commands import CommandLine, environment, run
from tests.harness.deployment import ROOT, eventually
from tests.harness.receivers import receiver


class Subscription:
    def __init__(self, cohort, url, **filters):
        self.service = cohort.deployment
        body = {"url": url, "domains": [cohort.name], **filters}
        made = ok(self.service.http.post("/v1/webhooks", json=body), 201)
        self.id, self.secret, self.path = made["id"], made["secret"], f"/v1/webhooks/{made['id']}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.service.http.delete(self.path)

    def log(self, **params):
        return ok(self.service.http.get(f"{self.path}/deliveries", params=params))["items"]

    def after(self, attempts):
        return eventually(lambda: [each for each in self.log() if len(each["attempts"]) >= attempts])[0]

    def hurry(self, **values):
        changes = "".join(f", {name} = :{name}" for name in values)
        self.service.sql(
            f"UPDATE deliveries SET due = 0{changes} WHERE webhook_id = :id", id=self.id, **values
        )


@pytest.fixture
def rowers(service):
    return Cohort(service, rowing.SPEC)


def add_piece(cohort, who="r", seed=0):
    ok(cohort.upload(who, rowing.piece(seed), "lake"), 201)


def test_a_receiver_gets_the_events_that_it_asked_for_signed(service, rowers):
    add_piece(rowers, "earlier", 1)
    with receiver() as app, Subscription(rowers, app.url, types=["trials.added"]) as hook:
        add_piece(Cohort(service, rowing.SPEC), "elsewhere")
        ok(rowers.post("participants/r/metrics", {"values": {"erg_watts": 250}}), 201)
        add_piece(rowers, "Zoë")
        delivery = hook.after(1)
        assert [(each["state"], each["next_attempt_at"]) for each in hook.log()] == [("delivered", None)]
        listed = service.http.get("/v1/webhooks").text
        assert (app.url in listed, hook.secret in listed + service.log.read_text()) == (True, False)
    [request] = app.requests
    [event] = ok(
        service.http.get(
            "/v1/events", params={"participant": "Zoë", "domain": rowers.name, "type": "trials.added"}
        )
    )["items"]
    assert Webhook(hook.secret).verify(request.body, request.headers) == event
    assert delivery["event"] == event["id"]
    with pytest.raises(WebhookVerificationError):
        Webhook(hook.secret).verify(request.body.replace(b"lake", b"pond"), request.headers)
    refused(service.http.get(f"{hook.path}/deliveries"), 404)


def test_a_delivery_is_retried_with_backoff_until_it_is_taken_or_given_up(rowers):
    statuses = [500, 429, 200, 503]
    with (
        receiver(lambda _: (statuses.pop(0), {})) as app,
        Subscription(rowers, app.url, types=["trials.added"]) as hook,
    ):
        add_piece(rowers)
        waiting = hook.after(2)
        first, second, third = map(
            datetime.fromisoformat,
            [*(each["at"] for each in waiting["attempts"]), waiting["next_attempt_at"]],
        )
        assert (second - first).total_seconds() >= 1
        assert (third - second).total_seconds() >= 5
        hook.hurry()
        taken = hook.after(3)
        assert (taken["state"], [each["status"] for each in taken["attempts"]]) == (
            "delivered",
            [500, 429, 200],
        )
        assert len({(request.headers["webhook-id"], request.body) for request in app.requests}) == 1

        hook.hurry(state="pending", attempts=json.dumps(taken["attempts"][:1] * len(RETRY_SECONDS)))
        ended = hook.after(len(RETRY_SECONDS) + 1)
        assert (ended["state"], ended["next_attempt_at"], hook.log(state="pending")) == ("failed", None, [])
        assert "503" in ended["attempts"][-1]["error"]


def test_410_disables_a_webhook_and_what_it_missed_can_be_resent(service, rowers):
    statuses = [410]
    with (
        receiver(lambda _: (statuses.pop() if statuses else 204, {})) as app,
        Subscription(rowers, app.url, types=["trials.added"]) as hook,
    ):
        add_piece(rowers)
        assert hook.after(1)["state"] == "failed"
        add_piece(rowers, seed=1)
        eventually(lambda: len(hook.log(state="failed")) == 2)
        assert len(app.requests) == 1
        assert "disabled" in refused(service.http.post(f"{hook.path}/resend"), 409)
        assert ok(service.http.patch(hook.path, json={"enabled": True}))["disabled_at"] is None
        chosen = {"deliveries": [hook.log()[0]["id"]]}
        assert ok(service.http.post(f"{hook.path}/resend", json=chosen)) == {"resent": 1}
        assert ok(service.http.post(f"{hook.path}/resend")) == {"resent": 1}
        eventually(lambda: len(hook.log(state="delivered")) == 2)
    assert len({request.headers["webhook-id"] for request in app.requests}) == 2


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_delivery_of_that_webhook(rowers, as_date):
    later = datetime.now(UTC) + timedelta(hours=1)
    header = format_datetime(later, usegmt=True) if as_date else "3600"
    with (
        receiver(lambda _: (429, {"Retry-After": header})) as app,
        receiver() as other,
        Subscription(rowers, app.url, types=["trials.added"]) as hook,
        Subscription(rowers, other.url, types=["trials.added"]),
    ):
        add_piece(rowers)
        hook.after(1)
        hook.hurry()
        add_piece(rowers, seed=1)
        eventually(lambda: len(other.requests) == 2)
        due = [datetime.fromisoformat(each["next_attempt_at"]) for each in hook.log()]
    assert (len(app.requests), len(due)) == (1, 2)
    assert all(-2 < (moment - later).total_seconds() < 300 for moment in due)


def test_a_pending_delivery_is_signed_with_both_secrets_during_a_rotation(service, rowers):
    taking = threading.Event()
    with (
        receiver(lambda _: (204 if taking.is_set() else 500, {})) as app,
        Subscription(rowers, app.url, types=["trials.added"]) as hook,
    ):
        add_piece(rowers)
        hook.after(1)
        second = ok(service.http.post(f"{hook.path}/secret"))["secret"]
        both = eventually(lambda: [r for r in app.requests if " " in r.headers["webhook-signature"]])[0]
        taking.set()
        hook.hurry()
        eventually(lambda: hook.log(state="delivered"))
        third = ok(service.http.post(f"{hook.path}/secret", json={"overlap_hours": 0}))["secret"]
        add_piece(rowers, seed=1)
        eventually(lambda: len(hook.log(state="delivered")) == 2)
    last = app.requests[-1]
    for secret in (hook.secret, second):
        event = Webhook(secret).verify(both.body, both.headers)
        assert event["timestamp"] == event["created_at"]
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(last.body, last.headers)
    assert Webhook(third).verify(last.body, last.headers)["type"] == "trials.added"


def test_a_redirect_is_not_followed(rowers):
    with (
        receiver() as inner,
        receiver(lambda _: (307, {"Location": inner.url})) as outer,
        Subscription(rowers, outer.url) as hook,
    ):
        add_piece(rowers)
        delivery = hook.after(1)
    assert (delivery["state"], inner.requests) == ("pending", [])
    assert "redirects" in delivery["attempts"][0]["error"]


def test_a_receiver_that_hangs_delays_no_fit_and_no_other_webhook(trained):
    released = threading.Event()
    with (
        receiver(lambda _: released.wait(60) and (204, {})) as slow,
        receiver() as quick,
        Subscription(trained, slow.url) as stuck,
        Subscription(trained, quick.url, types=["skill.updated"]),
    ):
        try:
            ok(trained.post("participants/hooked/metrics", {"values": {"skidpad_g": 1.0}}), 201)
            eventually(lambda: slow.requests)
            trained.add_laps("hooked", 3)
            assert not trained.skill("hooked")["stale"]
            eventually(lambda: any(b'"hooked"' in request.body for request in quick.requests))
            assert stuck.log(state="delivered") == []
        finally:
            released.set()
        eventually(lambda: not stuck.log(state="pending"))


def test_nothing_about_an_erased_person_is_sent_but_the_notice(rowers):
    with (
        receiver(lambda request: (204 if b"erased" in request.body else 500, {})) as app,
        Subscription(rowers, app.url) as hook,
    ):
        add_piece(rowers)
        hook.after(1)
        ok(rowers.delete("participants/r"))
        eventually(lambda: hook.log(state="delivered"))
        assert [each["type"] for each in hook.log()] == ["participant.erased"]


def test_a_webhook_does_not_follow_a_new_domain_of_the_same_name(service, rowers):
    other = Cohort(service, rowing.SPEC)
    with (
        receiver() as app,
        Subscription(rowers, app.url) as only,
        Subscription(rowers, app.url, domains=[rowers.name, other.name]) as both,
    ):
        ok(rowers.delete(), 204)
        left = {each["id"]: each["domains"] for each in ok(service.http.get("/v1/webhooks"))["items"]}
    assert (only.id in left, left[both.id]) == (False, [other.name])


def test_the_commands_manage_webhooks_and_list_events(embedded_service, tmp_path):
    cli, cohort = (
        CommandLine(tmp_path, environment(**embedded_service.settings)),
        Cohort(embedded_service, rowing.SPEC),
    )
    with receiver(lambda _: (500, {})) as app:
        made = cli.json("webhooks", "create", app.url, "--domain", cohort.name, "--type", "trials.added")
        add_piece(cohort, "r1", 1)
        assert app.url in cli("webhooks", "list").stdout
        eventually(lambda: "answered 500" in cli("webhooks", "deliveries", made["id"]).stdout)
        assert cli.json("webhooks", "rotate", made["id"])["secret"] != made["secret"]
        cli("webhooks", "disable", made["id"])
        assert "disabled" in cli("webhooks", "list").stdout
        cli("webhooks", "enable", made["id"])
        assert "again: 1." in cli("webhooks", "resend", made["id"]).stdout
        cli("webhooks", "delete", made["id"])
    assert app.url not in cli("webhooks", "list").stdout
    add_piece(cohort, "r2", 2)
    chosen = ("events", "-d", cohort.name, "--type", "trials.added")
    first, second = cli(*chosen).stdout.splitlines()
    assert {"r1", "context=lake"} < set(first.split())
    assert cli.json(*chosen, "--after", first.split()[0])["id"] == int(second.split()[0])


def test_the_example_runs_the_whole_loop(distributed_service, tmp_path):
    cohort, file = Cohort(distributed_service), tmp_path / "outing.csv"
    file.write_bytes(outing([lap(seed=seed) for seed in range(3)]))
    env = environment(url=distributed_service.url, api_key=distributed_service.key)
    options = ("--driver", "p7", "--context", "home", "--domain", cohort.name)
    heard, debrief = run(
        sys.executable, ROOT / "examples/whole_loop.py", file, *options, env=env
    ).stdout.splitlines()
    assert heard == "Webhook: trials.added for p7 in home."
    assert debrief.startswith("Debrief of 3 laps: ")
