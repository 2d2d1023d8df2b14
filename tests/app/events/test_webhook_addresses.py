"""The guard on where webhooks go. Names come from a fake resolver, and the only address that anything is
ever sent to is that of a receiver started here."""

import threading
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv6Address, ip_address

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from app.events import delivery
from app.events.delivery import AddressGuard, PrivateAddressError, is_public
from app.events.schemas import WebhookRequest
from app.settings import Settings
from tests.harness import rowing
from tests.harness.certificates import self_signed
from tests.harness.cohorts import Cohort, ok, refused
from tests.harness.deployment import eventually
from tests.harness.in_process import in_process
from tests.harness.receivers import HERE, fake_resolver, receiver

PRIVATE = ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"]
PRIVATE += ["192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"]
PUBLIC = "100.128.0.1"  # only ever classified


def within(networks):
    return st.sampled_from(networks).flatmap(lambda network: st.ip_addresses(network=network))


@given(within(PRIVATE))
def test_a_private_address_is_private_however_it_is_wrapped(address):
    wrapped = [f"::ffff:{address}", f"::{address}", f"64:ff9b::{address}", 0x2002 << 112 | int(address) << 80]
    assert not any(map(is_public, [address, *map(IPv6Address, wrapped)]))


@given(within(["::/127", "fc00::/7", "fe80::/10", "fec0::/10", "ff00::/8", "2001::/32"]))
def test_a_local_ipv6_address_is_private(address):
    assert not is_public(address)


def test_a_public_address_is_public():
    assert all(map(is_public, [IPv4Address(PUBLIC), ip_address(f"64:ff9b::{PUBLIC}"), ip_address("2a00::1")]))


@pytest.mark.parametrize(
    ("listed", "found", "allowed"),
    [
        ("", [PUBLIC], True),
        ("", [PUBLIC, HERE], False),
        ("other.test, Hooks.Test.", [HERE], True),
        ("127.0.0.0/8", [HERE, PUBLIC], True),
        ("[::1]", ["::1"], True),
        ("test,127.0.0.2", [HERE], False),
    ],
)
def test_every_address_of_a_name_must_be_public_or_listed(listed, found, allowed):
    with fake_resolver() as names:
        names["hooks.test"] = found
        try:
            chosen = AddressGuard(listed).addresses(httpx.URL("https://hooks.test/"))
        except PrivateAddressError:
            chosen = None
    assert chosen == (found if allowed else None)


@pytest.mark.parametrize("listed", ["", "other.test,", " , ."])
def test_an_empty_entry_of_the_list_allows_no_host(listed):
    with fake_resolver() as names, pytest.raises(PrivateAddressError):  # noqa: PT012
        names["."] = [HERE]
        AddressGuard(listed).addresses(httpx.URL("https://./"))


@pytest.mark.parametrize(
    "url", ["", "http://./", "hooks", "file:///hooks", "http://", "http:///a", "http://a:0x", "http://[a"]
)
def test_what_is_no_web_address_is_refused(url):
    with pytest.raises(ValidationError):
        WebhookRequest(url=url)


@contextmanager
def serving(tmp_path, **settings):
    with in_process(Settings(data_dir=tmp_path, database_url=None, broker_url=None, **settings)) as service:
        yield service


def first_errors(service, *urls):
    """Of each webhook's first attempt at one event."""
    cohort = Cohort(service, rowing.SPEC)
    made = [ok(service.http.post("/v1/webhooks", json={"url": url}), 201)["id"] for url in urls]
    ok(cohort.post("participants/r/metrics", {"values": {"erg_watts": 250}}), 201)

    def attempts(webhook):
        log = ok(service.http.get(f"/v1/webhooks/{webhook}/deliveries"))["items"]
        return log and log[0]["attempts"]

    return [eventually(lambda webhook=webhook: attempts(webhook))[0]["error"] for webhook in made]


def test_by_default_nothing_reaches_this_machine_by_address_or_by_name(tmp_path):
    with receiver() as app, serving(tmp_path) as service:
        assert "WEBHOOK_PRIVATE_HOSTS" in refused(
            service.http.post("/v1/webhooks", json={"url": app.url}), 422
        )
        service.names |= {"hooks.test": [HERE], "2130706433": [HERE]}
        urls = [f"http://{host}:{app.port}/" for host in (*service.names, "unknown.test")]
        named, numbered, unknown = first_errors(service, *urls)
    assert "not a public address" in named
    assert "not a public address" in numbered
    assert "cannot be reached" in unknown
    assert app.requests == []


def test_it_connects_to_the_address_that_it_checked_and_verifies_the_name(tmp_path, monkeypatch):
    """No real resolver knows these names, so a second lookup would fail."""
    certificate, tls = self_signed(tmp_path, "DNS:hooks.test")
    monkeypatch.setattr(delivery, "_trusted", httpx.create_ssl_context)  # not cached
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with (
        receiver(tls=tls) as app,
        receiver() as proxy,
        serving(tmp_path, webhook_private_hosts=HERE) as service,
    ):
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        service.names |= {"hooks.test": [HERE], "other.test": [HERE]}
        right, wrong = first_errors(service, *(f"https://{host}:{app.port}/a?b=c" for host in service.names))
    assert (right, "CERTIFICATE_VERIFY_FAILED" in wrong) == (None, True)
    assert [(each.headers["host"], each.path) for each in app.requests] == [
        (f"hooks.test:{app.port}", "/a?b=c")
    ]


def test_a_receiver_that_never_answers_is_given_up_on(tmp_path):
    over = threading.Event()
    with (
        receiver(lambda _: over.wait(60) and (204, {})) as app,
        serving(tmp_path, webhook_private_hosts=HERE, webhook_seconds=0.2) as service,
    ):
        service.names[HERE] = [HERE]
        errors = first_errors(service, app.url)
        over.set()
    assert errors == ["The receiver did not answer within 0.2 s."]
