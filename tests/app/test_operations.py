import time

import pytest

from app.errors import TooManyError
from app.http.access import RateLimit
from tests.harness.cohorts import ok
from tests.harness.deployment import eventually


def test_a_request_id_follows_into_the_job_and_its_log(trained):
    service, name = trained.deployment, f"trace-{trained.name}"
    body, headers = {"values": {"skidpad_g": 1.0}}, {"X-Request-ID": name}
    assert (
        trained.request("POST", "participants/traced/metrics", json=body, headers=headers).headers[
            "X-Request-ID"
        ]
        == name
    )
    assert trained.jobs()[0]["request_id"] == name
    eventually(
        lambda: (
            {line["message"] for line in service.log_lines() if line["request_id"] == name}
            == {"request", "job"}
        )
    )


def test_metrics_show_latency_queues_and_outcomes(trained):
    text = trained.deployment.http.get("/metrics").text
    for line in (
        'subskill_request_seconds_count{method="POST"',
        'subskill_jobs{kind="train",state="succeeded"}',
    ):
        assert line in text
    assert 'subskill_workers{queue="fit"} 1.0' in text
    assert trained.name not in text


def test_the_openapi_document_has_stable_ids_and_problem_documents(embedded_service):
    document = ok(embedded_service.client(None).get("/openapi.json"))
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    names = [operation["operationId"] for operation in operations]
    assert len(set(names)) == len(names)
    assert {"get_skill", "upload_trials", "train_model", "create_counterfactual"} <= set(names)
    for operation in (operation for operation in operations if "security" in operation):
        assert list(operation["responses"]["422"]["content"]) == ["application/problem+json"]


def test_the_rate_limit_is_for_each_key_and_refills(monkeypatch):
    limit, clock = RateLimit(2), [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    for key in (1, 1, 2):
        limit.take(key)
    with pytest.raises(TooManyError, match="try again in 1 s"):
        limit.take(1)
    clock[0] = 0.5
    limit.take(1)
