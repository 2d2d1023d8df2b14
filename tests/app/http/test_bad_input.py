import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.app.modes import distributed_only, embedded_only
from tests.harness.cohorts import AWAY, HOME, Cohort, lap, ok, refused


def altered(change):
    body = json.loads(lap())
    change(body["channels"], body["units"])
    return json.dumps(body).encode()


def halved(channels, _):
    channels.update({name: values[: len(values) // 2] for name, values in channels.items()})


BAD_LAPS = {
    "NaN": (lambda channels, _: channels["speed"].__setitem__(5, float("nan")), "NaN"),
    "overflow": (lambda channels, _: channels["speed"].__setitem__(5, 1e300), "too large"),
    "ragged": (lambda channels, _: channels["speed"].pop(), "same length"),
    "backwards": (lambda channels, _: channels["time"].reverse(), "backwards"),
    "unit": (lambda _, units: units.update(speed="furlongs"), "furlongs"),
    "half": (halved, "lap"),
}


def test_a_bad_lap_names_its_cause_and_stores_nothing(cohort):
    cohort.add_laps("p0", 0)
    for name, (change, cause) in BAD_LAPS.items():
        assert cause in refused(cohort.upload("new", altered(change)), 422), name
    in_hundredths = json.dumps(json.loads(lap()) | {"metrics": {"duration": 8100}})
    assert "own clock says" in refused(cohort.upload("new", in_hundredths), 422)
    assert "circuit" in refused(cohort.upload("new", lap(context=AWAY), HOME), 422)
    assert "empty" in refused(cohort.upload("new", b"", "elsewhere"), 422)
    refused(cohort.upload("new", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "elsewhere"), 422)
    assert cohort.people() == ["p0"]
    assert [context["id"] for context in ok(cohort.get("contexts"))["items"]] == [HOME]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"values": {"skidpad_g": NaN}}', "not JSON"),
        (b'{"values": {"skidpad_g": 1e300}}', "skidpad_g"),
        (b'{"values": {"skidpad_g": true}}', "skidpad_g"),
        (b'{"values": {"skid\\u0000pad": 1}}', "pattern"),
        (b'{"values": {"\\ud800": 1}}', "not JSON"),
        (b'{"values": {"skidpad": 1}}', "skidpad_g"),
        (b'{"values": {}}', "at least 1"),
        (b'{"values": {"skidpad_g": 1}, "measured": "2025-01-01T00:00:00Z"}', "measured is not known"),
        (b'{"values": {"skidpad_g": 1}, "measured_at": "2025-01-01T00:00:00"}', "offset"),
        (b'{"values": {"skidpad_g": 1}, "measured_at": 2025}', "offset"),
        (b'{"values": {"skidpad_g": 1}, "measured_at": "0001-01-01T00:00:00+02:00"}', "year"),
        (b"[" * 40 + b"]" * 40, "nests"),
        pytest.param(b"[" * 200_000, "not JSON", id="bottomless"),
    ],
)
@distributed_only
def test_a_bad_body_gives_422_and_never_500(service, body, cause):
    response = service.http.post("/v1/domains/racing/participants/nobody/metrics", content=body)
    assert cause in refused(response, 422)


def test_true_is_no_number_and_a_number_is_not_true(embedded_service):
    cohort = Cohort(embedded_service)
    for method, path, body in (
        ("POST", "models", {"seed": True}),
        ("POST", "models", {"reanchor": 1}),
        ("POST", "evaluations", {"given": True}),
        ("PUT", "models/current", {"model": True}),
        ("PUT", "contexts/c", {"start_line": {"latitude": True, "longitude": 0}}),
        ("PUT", "", {"window": True, "preset": "racing"}),
    ):
        assert f"body.{next(iter(body))}" in refused(cohort.request(method, path, json=body), 422)
    assert ok(cohort.put("", {"window": 4.0, "preset": "racing"}))["window"] == 4


@embedded_only
def test_a_chunked_body_is_cut_off_at_the_limit(service):
    chunks = (b" " * 2**16 for _ in range(20))
    assert "1 MiB" in refused(service.http.put("/v1/domains/large", content=chunks), 413)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/domains/racing/participants/p/skill?lats=4", 422, "takes model, last"),
        ("/v1/domains/racing/participants/p/skill?model=1&model=2", 422, "more than once"),
        ("/v1/domains/racing/participants/p/skill?wait=61", 422, "60"),
        ("/v1/domains/racing/participants/p/skill?wait=nan", 422, "wait"),
        ("/v1/domains/racing/participants/p/skill?model=3000000000", 422, "model"),
        ("/v1/domains/racing/participants/p%00/skill", 422, "participant"),
        ("/v1/domains/racing/participants/p/skill", 404, "no participant p"),
        ("/v1/domains/racing/participants?limit=1001", 422, "1000"),
        ("/v1/domains/racing/participants?cursor=x", 422, "cursor"),
        ("/v1/domains/racing/participants?cursor=63000000000000000_1", 422, "another list"),
        ("/v1/domains/racing/embeddings", 422, "model"),
        ("/v1/domains/sailing", 404, "no domain sailing"),
        ("/v1/jobs/99999999999999999999", 422, "job"),
        ("/v1/jobs?kind=%00", 422, "kind"),
        ("/v2", 404, "/docs"),
    ],
)
@distributed_only
def test_a_bad_url_names_its_cause(service, path, status, cause):
    assert cause in refused(service.http.get(path), status)


def test_a_wrong_method_is_told_all_the_right_ones(embedded_service):
    for path, allowed in (("models/current", "GET, PUT"), ("participants/p/trials", "POST, GET")):
        response = embedded_service.http.delete(f"/v1/domains/racing/{path}")
        assert ("method" in refused(response, 405), response.headers["Allow"]) == (True, allowed)


@distributed_only
def test_a_plus_sign_typed_into_a_url_is_still_an_offset(cohort):
    path = f"participants/p/trials?context={HOME}&recorded_at=2025-06-01T12:00:00+02:00"
    ok(cohort.request("POST", path, content=lap()), 201)
    assert cohort.trials("p")[0]["recorded_at"] == "2025-06-01T10:00:00Z"


@distributed_only
def test_an_accent_typed_on_a_mac_names_the_same_person(cohort):
    for form in ("NFC", "NFD"):
        ok(
            cohort.post(
                f"participants/{unicodedata.normalize(form, 'équipe 1')}/metrics",
                {"values": {"skidpad_g": 1}},
            ),
            201,
        )
    assert cohort.people() == ["équipe 1"]


@distributed_only
def test_any_id_is_refused_or_comes_back_unchanged(service):
    cohort = Cohort(service)

    @given(st.text(min_size=1, max_size=70))
    def check(name):
        escaped = "".join(f"%{byte:02X}" for byte in name.encode())
        response = cohort.post(f"participants/{escaped}/metrics", {"values": {"skidpad_g": 1}})
        assert response.status_code in (201, 404, 405, 422)
        if response.status_code == 201:
            assert ok(cohort.get(f"participants/{escaped}"))["id"] == unicodedata.normalize("NFC", name)

    check()
