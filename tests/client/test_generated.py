"""A client that openapi-python-client generates from the OpenAPI document runs the main job."""

import io
import runpy
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec

import pytest

from tests.harness import rowing
from tests.harness.cohorts import ok, rowers
from tests.harness.deployment import ROOT

CONFIGURATION = "post_hooks: []\ncontent_type_overrides: {application/zip: application/octet-stream}"


@pytest.fixture(scope="module")
def document(embedded_service):
    return ok(embedded_service.http.get("/openapi.json"))


def test_a_generated_client_uploads_trains_and_reads_answers(embedded_service, tmp_path, monkeypatch):
    if not find_spec("openapi_python_client"):
        pytest.skip("needs openapi-python-client: `make install` installs it")
    (tmp_path / "openapi.json").write_bytes(embedded_service.http.get("/openapi.json").content)
    (tmp_path / "config.yml").write_text(CONFIGURATION)
    options = "--path openapi.json --config config.yml --meta none --output-path generated --fail-on-warning"
    command = [sys.executable, "-m", "openapi_python_client", "generate", *options.split()]
    subprocess.run(command, cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    generated, models, types = map(import_module, ("generated", "generated.models", "generated.types"))
    client = generated.AuthenticatedClient(embedded_service.url, embedded_service.key)
    domain = rowers(embedded_service).name

    def call(operation, *path, **options):
        return import_module(f"generated.api.{operation}").sync(*path, client=client, **options)

    file = types.File(io.BytesIO(rowing.piece(500)))
    (trial,) = call("trials.upload_trials", domain, "Zoë", context="lake", body=file).trials
    assert [each.id for each in call("trials.list_trials", domain, "Zoë").items] == [trial.id]
    assert call("domains.get_domain", domain).participants == 9
    job = call("models.train_model", domain, body=models.TrainingRequest())
    while not job.ended_at:
        job = call("jobs.get_job", job.id, wait=30)
    assert job.state == "succeeded"
    skill = call("skill.get_skill", domain, "Zoë", wait=30)
    rows = call("embeddings.get_embeddings", domain, model=1).items
    assert {row.participant: row.embedding for row in rows}["Zoë"] == skill.embedding
    assert call("debrief.get_debrief", domain, "Zoë", context="lake").trials == 1
    events = call("events.list_events", domain=domain, participant="Zoë").items
    assert events[0].data["trials"] == [trial.id]


def test_no_two_schemas_share_a_title(document):
    titles = [schema["title"] for schema in document["components"]["schemas"].values()]
    assert len(titles) == len(set(titles))


def test_the_document_has_the_headers_of_answers_and_the_webhook(document):
    paths = document["paths"]
    assert "Location" in paths["/v1/domains/{domain}/models"]["post"]["responses"]["202"]["headers"]
    assert "ETag" in paths["/v1/domains/{domain}/embeddings"]["get"]["responses"]["200"]["headers"]
    body = document["webhooks"]["event"]["post"]["requestBody"]["content"]["application/json"]
    assert (
        "timestamp" in document["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]["properties"]
    )


def test_the_client_s_types_are_those_of_the_document():
    script = runpy.run_path(str(ROOT / "client/generate_answers.py"))
    assert script["TARGET"].read_text() == script["generate"](), "run `make types`"
