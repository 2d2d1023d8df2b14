"""schemathesis against a service that holds people and a model, so that requests get past 404.

For a long run: SUBSKILL_TEST_EXAMPLES=200 pytest tests/app/http/test_openapi.py
"""

import os
import subprocess
from collections import defaultdict

import pytest
from prometheus_client import REGISTRY

from tests.harness.cohorts import day, ok, rowers
from tests.harness.commands import BIN
from tests.harness.deployment import KEY
from tests.harness.in_process import in_process

EXAMPLES = int(os.environ.get("SUBSKILL_TEST_EXAMPLES", 0))
# Much that fits the schema is rightly refused, with a documented status: an unknown metric, half a lap.
OPTIONS = ["--checks=all", "--exclude-checks=positive_data_acceptance", "--suppress-health-check=all"]
LONG = [f"--max-examples={EXAMPLES}", "--continue-on-failure"]
SHORT = ["--max-examples=6", "--phases=examples,fuzzing", "--no-shrink"]
LIKELY = {
    "early": ([day(0)], ["query.before"]),
    "late": ([day(1), day(9)], ["query.after", "query.until", "body.until"]),
    "places": (["lake"], ["body.context"]),
    "people": (["r1", "r2"], ["query.other", "body.experts[*]"]),
    "versions": ([1], ["body.model"]),
}


def seeded(service):
    """Real values for the parameters, in a new domain."""
    cohort = rowers(service, people=10)
    drill = ok(cohort.post("participants/r0/metrics", {"values": {"erg_watts": 250}}), 201)
    cohort.train()
    evaluation = service.finished(cohort.post("evaluations", {"methods": ["context_mean"], "given": 1}))
    first, second = cohort.trials("r0")
    return {
        "path.domain": cohort.name,
        "participant": "r0",
        "context": "lake",
        "model": 1,
        "trial": first["id"],
        "other_trial": cohort.trials("r1")[0]["id"],
        "upload": second["upload_id"],
        "results": drill["id"],
        "job": evaluation["id"],
        "file": "table.md",
        "key": ok(service.http.post("/v1/keys", json={"name": "spare"}), 201)["id"],
    }


def configuration(read, written):
    """Whatever writes gets a domain of its own, so that the reads keep their data."""

    def table(values):
        return "{" + ", ".join(f'"{name}" = {value!r}' for name, value in values.items()) + "}"

    operations = [
        ("include-operation-id", "create_counterfactual", read),
        ("include-operation-id", "get_job", {"wait": 0}),  # no worker would end the wait
        (
            "include-operation-id",
            "update_trial",
            written | {"participant": "r1", "trial": written["other_trial"]},
        ),
        ("include-operation-id", "erase_participant", written | {"participant": "r7"}),
        ("include-operation-id", "delete_domain", {"path.domain": "spare"}),
        ("include-method", ["POST", "PUT", "PATCH", "DELETE"], written),
    ]
    lines = [f"[dictionaries.{name}]\nvalues = {values!r}" for name, (values, _) in LIKELY.items()]
    lines += ["[parameters]", *(f'"{name}" = {value!r}' for name, value in read.items())]
    for name, (_, places) in LIKELY.items():
        lines += [f'"{place}" = {{dictionary = "{name}", probability = 0.8}}' for place in places]
    lines += [
        f"[[operations]]\n{key} = {value!r}\nparameters = {table(own)}" for key, value, own in operations
    ]
    return "\n".join(lines)


def requests_so_far():
    samples = (sample for family in REGISTRY.collect() for sample in family.samples)
    return {
        tuple(sample.labels[name] for name in ("method", "route", "status")): sample.value
        for sample in samples
        if sample.name == "subskill_request_seconds_count"
    }


@pytest.mark.parametrize(
    "empty_database", ["postgres", "sqlite"] if EXAMPLES else ["postgres"], indirect=True
)
def test_no_request_gives_500_or_departs_from_the_document(empty_database, tmp_path):
    with in_process(empty_database.model_copy(update={"max_queued_jobs": 10**6})) as service:
        ok(service.http.put("/v1/domains/spare", json={"preset": "racing"}), 201)
        (tmp_path / "schemathesis.toml").write_text(configuration(seeded(service), seeded(service)))
        before = requests_so_far()
        command = [
            BIN / "schemathesis",
            "run",
            f"{service.http.base_url}/openapi.json",
            f"--seed={EXAMPLES}",
            *OPTIONS,
        ]
        command += [f"--header=Authorization: Bearer {KEY}", *(LONG if EXAMPLES else SHORT)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        assert done.returncode == 0

    statuses = defaultdict(set)
    for (method, route, status), count in requests_so_far().items():
        if count > before.get((method, route, status), 0):
            statuses[method, route].add(status)
    served = {operation for operation, seen in statuses.items() if min(seen) < "300"}
    print(f"{len(served)} operations succeeded at least once")
    assert len(served) >= 40, statuses.keys() - served
