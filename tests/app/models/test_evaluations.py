import json

import pytest

from tests.app.modes import embedded_only
from tests.harness import rowing
from tests.harness.cohorts import Cohort, ok, refused, rowers

METHODS = ["linear_regression", "context_mean"]


@pytest.fixture(scope="module")
def evaluated(service):
    cohort = rowers(service, people=10, pieces=3, prefix="rower")
    request = {
        "methods": METHODS,
        "given": 2,
        "ratings": {f"rower{number}": number for number in range(10)},
        "groups": {f"rower{number}": "juniors" if number < 5 else "seniors" for number in range(10)},
    }
    job = service.finished(cohort.post("evaluations", request))
    assert job["state"] == "succeeded", job
    return cohort, job


@embedded_only
def test_the_table_and_every_plot_can_be_fetched(evaluated):
    cohort, job = evaluated
    evaluation, files = job["result"]["evaluation"], job["result"]["files"]
    assert list(evaluation["methods"]) == METHODS
    assert evaluation["methods"]["linear_regression"]["agreement"]["spearman"]["value"] > 0.7
    table, *plots = (cohort.get(f"evaluations/{job['id']}/{name}") for name in files)
    assert table.headers["content-type"].startswith("text/markdown")
    assert "| Linear regression |" in table.text
    assert "ratings.png" in files
    assert {(plot.headers["content-type"], plot.content[:4]) for plot in plots} == {("image/png", b"\x89PNG")}


def test_the_job_keeps_no_name_that_erasure_would_miss(service, evaluated):
    [row] = service.sql("SELECT params, result FROM jobs WHERE id = :id", id=evaluated[1]["id"])
    assert "rower" not in str(row)
    assert "juniors" not in str(row)


def test_an_erased_person_s_rating_and_group_go_too(service, evaluated):
    def listed():
        [(params,)] = service.sql("SELECT CAST(params AS TEXT) FROM jobs WHERE id = :id", id=job["id"])
        return [[who for who, _ in json.loads(params)[name]] for name in ("ratings", "groups")]

    cohort, job = evaluated
    before = listed()
    ok(cohort.delete("participants/rower9"))
    assert listed() == [people[:9] for people in before] != before
    assert "rower" not in cohort.get(f"evaluations/{job['id']}/table.md").text


def test_a_file_is_not_served_through_another_domain_or_job(service, evaluated):
    cohort, job = evaluated
    assert "no evaluation" in refused(Cohort(service).get(f"evaluations/{job['id']}/table.md"), 404)
    assert "no evaluation" in refused(cohort.get(f"evaluations/{job['id'] + 10**6}/table.md"), 404)
    assert "table.md" in refused(cohort.get(f"evaluations/{job['id']}/other.png"), 404)


def test_an_evaluation_that_failed_has_no_files(service, evaluated):
    job = service.finished(evaluated[0].post("evaluations", {"folds": 2}))
    assert "Add participants or folds" in job["error"]
    assert "failed" in refused(evaluated[0].get(f"evaluations/{job['id']}/table.md"), 409)


@embedded_only
def test_a_stranger_or_an_empty_domain_is_refused_before_any_work(service, evaluated):
    assert "nobody" in refused(evaluated[0].post("evaluations", {"ratings": {"nobody": 1}}), 422)
    assert "too little" in refused(Cohort(service, rowing.SPEC).post("evaluations"), 409)
