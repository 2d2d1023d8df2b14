"""A school's model, imported by a club of one."""

from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
import safetensors.numpy

from app.models.service import MAX_BYTES, Bundle, Manifest
from tests.harness import rowing
from tests.harness.cohorts import AWAY, HOME, Cohort, day, lap, ok, refused, rowers


def export(cohort):
    response = cohort.get("models/1/export")
    assert response.status_code == 200, response.text
    return response.content


def send(cohort, content):
    return cohort.request("POST", "models/import", content=content)


@pytest.mark.parametrize("laps_first", [False, True])
def test_the_same_laps_give_the_same_scores_on_the_other_side(trained, service, laps_first):
    club = Cohort(service)

    def drive():
        for index, context in enumerate((HOME, AWAY)):
            for n in range(3):
                ok(club.upload("guest", lap(4, context, n), context, recorded_at=day(3 * index + n)), 201)

    if laps_first:
        drive()
    model = ok(send(club, export(trained)), 201)
    if not laps_first:
        drive()
    assert (model["model"], model["current"], model["references"]["experts"]) == (1, True, [])
    original = ok(trained.get("models/1"))
    assert (model["imported"], original["imported"]) == (True, False)
    assert model["trained_at"] == original["trained_at"] < model["created_at"]
    here, there = club.skill("guest"), trained.skill("p4")
    for field in ("embedding", "percentile", "cohort_rank", "subskills"):
        assert here[field] == there[field]
    assert ok(club.get("participants/guest/debrief", context=HOME))["against"] == "expert"
    assert not ok(send(club, export(trained)), 201)["current"]


@pytest.fixture(scope="module")
def school(embedded_service):
    cohort = rowers(embedded_service, prefix="pupil-")
    ok(cohort.upload("pupil-0", rowing.piece(99, length=1000), "alone", recorded_at=day(1)), 201)
    cohort.train()
    return export(cohort)


def test_the_file_names_nobody_and_leaves_out_a_context_of_one_person(school):
    assert b"pupil" not in school
    assert b"alone" not in school
    bundle = Bundle.from_bytes(school)
    assert [place.name for place in bundle.manifest.contexts] == ["lake"]
    assert not bundle.model.has_context(1)


def test_a_layout_never_travels_with_the_trace_of_a_club_s_only_driver(trained):
    club = Cohort(trained.deployment)
    ok(send(club, export(trained)), 201)
    club.add_laps("guest", 4)
    assert "one person's trials" in refused(club.get("models/1/export"), 409)


def with_a_shorter_axis(content):
    bundle = Bundle.from_bytes(content)
    manifest = bundle.manifest.model_dump()
    del manifest["contexts"][0]["layout"]["axis"]["values"][50:]
    return Bundle(Manifest(**manifest), bundle.model).to_bytes()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: b"", "no exported model"),
        (lambda content: content[:-100], "cut short"),
        (lambda content: content[:-100] + bytes([content[-100] ^ 1]) + content[-99:], "damaged"),
        (lambda content: safetensors.numpy.save({"weights": np.zeros(3)}), "no exported model"),
        (with_a_shorter_axis, "no model that this release can use"),
    ],
)
def test_a_damaged_file_changes_nothing(embedded_service, school, spoil, cause):
    club = Cohort(embedded_service, rowing.SPEC)
    assert cause in refused(send(club, spoil(school)), 422)
    assert ok(club.get("models"))["items"] == ok(club.get("contexts"))["items"] == []


def test_a_model_of_another_sport_unit_or_course_changes_nothing(embedded_service, school):
    knots = rowing.SPEC | {"channels": rowing.SPEC["channels"] | {"speed": {"unit": "km/h"}}}
    assert "the preset" in refused(send(Cohort(embedded_service), school), 422)
    assert "the channel speed" in refused(send(Cohort(embedded_service, knots), school), 422)
    club = Cohort(embedded_service, rowing.SPEC)
    ok(club.upload("own", rowing.piece(length=2000), "lake"), 201)
    assert "on another course" in refused(send(club, school), 422)
    assert (ok(club.get("models"))["items"], ok(club.get("contexts/lake"))["length"]) == ([], 2000)


def test_an_oversized_file_is_refused_before_it_is_read(embedded_service):
    url = embedded_service.http.base_url
    connection = HTTPConnection(url.host, url.port)
    headers = {"Authorization": f"Bearer {embedded_service.key}", "Content-Length": MAX_BYTES + 1}
    with closing(connection):
        connection.request("POST", "/v1/domains/racing/models/import", headers=headers)
        response = connection.getresponse()
        assert (response.status, b"over 512 MiB" in response.read()) == (422, True)
