"""Every route is walked, from the application's own list, so that a new one cannot be forgotten."""

import re
import socket
import stat

import pytest
from fastapi.routing import iter_route_contexts

from app.main import create_app
from app.settings import Settings, admin_secret
from tests.app.modes import distributed_only, embedded_only
from tests.harness.cohorts import Cohort, ok, refused, rowers

# Written out here, and not read from the routes, so that loosening one fails a test.
WRITE = {
    *("upload_trials", "update_trial", "delete_trial", "update_upload", "delete_upload", "put_context"),
    *("add_drill_results", "delete_drill_results", "train_model", "start_evaluation", "cancel_job"),
    *("remove_empty_participant", "read_index", "add_lesson", "delete_lesson"),
}
ADMIN_READS = {"list_keys", "export_participant", "export_model", "list_webhooks", "list_deliveries"}
READ_POSTS = {"create_counterfactual"}
SCOPES = ["read", "write", "admin"]
ROUTES = [
    (method, route.path_format, route.name)
    for route in iter_route_contexts(create_app(None).routes)
    if route.path and route.path.startswith(("/v1", "/metrics"))
    for method in route.methods
]


def needed(method, name):
    if name in READ_POSTS or (method == "GET" and name not in ADMIN_READS):
        return "read"
    return "write" if name in WRITE else "admin"


def call(client, method, path, domain="nowhere"):
    """With ids that name nothing, so that a request which gets through changes nothing."""
    return client.request(method, re.sub(r"{\w+}", "2000000000", path.replace("{domain}", domain)))


def make_key(service, **request):
    return ok(service.http.post("/v1/keys", json={"name": "test", **request}), 201)


@embedded_only
def test_the_walk_covers_every_documented_operation(service):
    paths = ok(service.http.get("/openapi.json"))["paths"]
    documented = {(method.upper(), path) for path in paths for method in paths[path]}
    assert documented - {route[:2] for route in ROUTES} == {("GET", "/healthz"), ("GET", "/readyz")}


@pytest.mark.parametrize("key", [None, "wrong"])
@distributed_only
def test_every_route_needs_a_key(service, key):
    with service.client(key) as client:
        for method, path, _ in ROUTES:
            response = call(client, method, path)
            assert "key" in refused(response, 401), path
            assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("scope", SCOPES)
@distributed_only
def test_every_route_checks_the_scope(service, scope):
    with service.client(make_key(service, scope=scope)["key"]) as client:
        assert ok(client.get("/v1/keys/current"))["scope"] == scope
        for method, path, name in ROUTES:
            allowed = SCOPES.index(scope) >= SCOPES.index(needed(method, name))
            assert call(client, method, path).status_code in ((200, 404, 422) if allowed else (403,)), name


def test_every_route_checks_the_domain(service):
    mine, theirs = Cohort(service), rowers(service, pieces=1)
    job = service.finished(theirs.post("contexts/lake/reset"))["id"]
    with service.client(make_key(service, scope="admin", domains=[mine.name])["key"]) as client:
        for method, path, name in ROUTES:
            if "{domain}" in path:
                assert call(client, method, path, theirs.name).status_code == 403, name
                assert call(client, method, path).status_code == 403, "must not tell which domains exist"
        assert [domain["id"] for domain in ok(client.get("/v1/domains"))["items"]] == [mine.name]
        assert ok(client.get("/v1/jobs", params={"domain": theirs.name}))["items"] == []
        refused(client.get(f"/v1/jobs/{job}"), 404)
        refused(client.post(f"/v1/jobs/{job}/cancel"), 404)
        refused(client.post("/v1/keys", json={"name": "wider", "scope": "admin"}), 403)
        refused(client.delete("/v1/keys/1"), 403)
        refused(client.get("/v1/keys"), 403)
        refused(client.get("/metrics"), 403)
        refused(client.get("/v1/webhooks"), 403)
        refused(client.get("/v1/webhooks/1/deliveries"), 403)
        refused(client.delete("/v1/webhooks/1"), 403)
        refused(client.post("/v1/webhooks", json={"url": f"{service.url}/healthz"}), 403)
        assert ok(client.get("/v1/events"))["items"] == []
        ok(client.get(mine.path))


def test_a_revoked_key_stops_at_once(service):
    key = make_key(service)
    with service.client(key["key"]) as client:
        ok(client.get("/v1/domains"))
        ok(service.http.delete(f"/v1/keys/{key['id']}"), 204)
        refused(client.get("/v1/domains"), 401)


def test_no_secret_is_stored_listed_or_logged(service):
    secret = make_key(service)["key"]
    with service.client(secret) as client:
        refused(client.get("/v1/domains", params={"key": secret}), 422)
    for text in (
        str(service.sql("SELECT * FROM keys")),
        service.http.get("/v1/keys").text,
        service.log.read_text(),
    ):
        assert secret not in text
        assert service.key not in text


@pytest.mark.parametrize(
    ("request_line", "signed", "status"),
    [
        ("POST /v1/domains/racing/participants/p/trials?context=c", False, b"401"),
        ("PUT /v1/domains/large", False, b"401"),
        ("POST /v1/domains/racing/participants/p/trials?context=c", True, b"413"),
        ("PUT /v1/domains/large", True, b"413"),
    ],
)
@embedded_only
def test_a_huge_body_is_refused_before_any_of_it_is_sent(service, request_line, signed, status):
    key = f"Authorization: Bearer {service.key}\r\n" * signed
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        connection.sendall(
            f"{request_line} HTTP/1.1\r\nHost: t\r\n{key}Content-Length: {2**31}\r\n\r\n".encode()
        )
        assert connection.recv(100).split()[1] == status


def test_the_first_start_makes_a_private_key_and_keeps_it(tmp_path):
    settings = Settings(data_dir=tmp_path / "data", api_key=None)
    assert admin_secret(settings) == admin_secret(settings) == (tmp_path / "data/api-key").read_text().strip()
    assert stat.S_IMODE((tmp_path / "data/api-key").stat().st_mode) == 0o600
    assert stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o700
