"""The endpoints that train, list, activate, export and import models, and those that evaluate methods."""

from typing import Any

from fastapi import Request, Response
from sqlalchemy import func, select

from app.domains.service import census, find_domain
from app.errors import ConflictError, NotFoundError, ProblemError
from app.http.access import ADMIN, DOMAIN, WRITE, Authenticated, Service, guarded_router
from app.http.messages import (
    Label,
    Page,
    Paging,
    RowId,
    Slug,
    Version,
    body_chunks,
    read_page,
    response_headers,
)
from app.jobs.endpoints import accepted
from app.jobs.schemas import Job
from app.jobs.service import JOBS, request_job
from app.models import service
from app.models.schemas import CurrentModel, EvaluationRequest, ModelAnswer, TrainingRequest
from app.storage.tables import domains, jobs, models
from app.trials.courses import drop_unused_layouts
from app.trials.readers import Cutter, with_cutter
from assessment.evaluation.results import Evaluation
from sports import TooLargeError

router = guarded_router(DOMAIN + "/models", "models")


@router.post("", status_code=202, openapi_extra=WRITE)
def train_model(
    domain: Slug, response: Response, services: Service, body: TrainingRequest | None = None
) -> Job:
    """Start a job that trains a new model version. Only a domain's first becomes current automatically."""
    request = body or TrainingRequest()
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        if needs := census(connection, stored, request.until).needs:
            raise ConflictError(f"There is too little to train on. {' '.join(needs)}")
        params = request.model_dump(mode="json") | service.reference_ids(connection, stored, request)
        job = request_job(connection, stored.id, "train", params, services.settings.max_queued_jobs)
    return accepted(job, response)


@router.get("")
def list_models(domain: Slug, page: Paging, caller: Authenticated, services: Service) -> Page[ModelAnswer]:
    """List the domain's model versions, oldest first."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        rows, cursor = read_page(
            connection, service.MODELS.where(models.c.domain_id == stored.id), page, models.c.id
        )
        return Page(
            items=[service.describe_model(connection, stored, row, caller) for row in rows], next=cursor
        )


@router.get("/current")
def get_current_model(domain: Slug, caller: Authenticated, services: Service) -> ModelAnswer:
    """Get the model version that answers requests which do not name one."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        return service.describe_model(
            connection, stored, service.find_model(connection, stored, None), caller
        )


@router.put("/current")
def set_current_model(
    domain: Slug, body: CurrentModel, caller: Authenticated, services: Service
) -> ModelAnswer:
    """Make a model version the current one, and queue a job to recompute everyone's skill with it."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        model = service.find_model(connection, stored, body.model)
        service.make_current(connection, stored, model.version)
        return service.describe_model(connection, find_domain(connection, domain), model, caller)


@router.get("/{model:not_current}")
def get_model(domain: Slug, model: Version, caller: Authenticated, services: Service) -> ModelAnswer:
    """Get a model version's settings, reference experts and novices, and report on held-out data."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        return service.describe_model(
            connection, stored, service.find_model(connection, stored, model), caller
        )


@router.delete("/{model:not_current}", status_code=204)
def delete_model(domain: Slug, model: Version, services: Service) -> None:
    """Delete a model version and its embeddings. The current one can be deleted only if no other remains."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        connection.execute(
            models.delete().where(models.c.id == service.find_model(connection, stored, model).id)
        )
        if model == stored.current_version:
            if connection.scalar(select(func.count()).where(models.c.domain_id == stored.id)):
                raise ConflictError(f"Model {model} is current: PUT another at models/current first.")
            connection.execute(domains.update().where(domains.c.id == stored.id).values(current_version=None))
        drop_unused_layouts(connection, stored)
    services.database.scrub()


_BINARY = "application/octet-stream"
_FILE: dict[str, Any] = {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}


@router.get(
    "/{model:not_current}/export",
    response_class=Response,
    responses={200: _FILE | response_headers("Content-Disposition")},
    openapi_extra=ADMIN,
)
async def export_model(domain: Slug, model: Version, services: Service) -> Response:
    """Download a model and its contexts' layouts as one file, which names no participant."""

    def work() -> bytes:
        with services.database.reading() as connection:
            found = service.find_model(connection, find_domain(connection, domain), model)
        loaded = services.part(service.Library).model(found.id, found.revision)
        with services.database.reading() as connection:
            bundle = service.exported(connection, find_domain(connection, domain), found, loaded)
        return bundle.to_bytes()

    headers = {"Content-Disposition": f'attachment; filename="model-{model}.subskill"'}
    return Response(await services.compute(work, long=True), 200, headers, _BINARY)


@router.post("/import", status_code=201, openapi_extra={"requestBody": _FILE | {"required": True}})
async def import_model(
    domain: Slug, request: Request, caller: Authenticated, services: Service
) -> ModelAnswer:
    """Add an exported model as the next version. Only a domain's first becomes current automatically."""
    try:
        content = b"".join([chunk async for chunk in body_chunks(request, service.MAX_BYTES)])
    except TooLargeError:
        raise ProblemError(
            f"The file is over {service.MAX_BYTES // 2**20} MiB, which no exported model is."
        ) from None
    bundle = await services.compute(lambda: service.Bundle.from_bytes(content), long=True)

    def work(cutter: Cutter) -> ModelAnswer:
        version = service.store_model(cutter, domain, bundle)
        with services.database.reading() as connection:
            stored = find_domain(connection, domain)
            return service.describe_model(
                connection, stored, service.find_model(connection, stored, version), caller
            )

    return await with_cutter(services, work)


evaluations_router = guarded_router(DOMAIN + "/evaluations", "evaluations")

_KIND = "evaluate"
_EVALUATION_FILE: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind: {} for kind in service.MEDIA_TYPES.values()}}
}


@evaluations_router.post("", status_code=202, openapi_extra=WRITE)
def start_evaluation(
    domain: Slug, response: Response, services: Service, body: EvaluationRequest | None = None
) -> Job:
    """Compare methods on held-out participants. The job's result holds the `evaluation` and names its
    `files`. No model is stored or changed."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        if needs := census(connection, stored).needs:
            raise ConflictError(f"There is too little to evaluate. {' '.join(needs)}")
        params = service.evaluation_params(connection, stored, body or EvaluationRequest())
        job = request_job(connection, stored.id, _KIND, params, services.settings.max_queued_jobs)
    return accepted(job, response)


@evaluations_router.get("/{job}/{file}", response_class=Response, responses=_EVALUATION_FILE)
async def get_evaluation_file(domain: Slug, job: RowId, file: Label, services: Service) -> Response:
    """Download an evaluation's table as Markdown, or a plot as PNG, for as long as its job is kept."""
    row = await services.database.first(
        JOBS.where(jobs.c.id == job, jobs.c.kind == _KIND, domains.c.name == domain)
    )
    if row is None:
        raise NotFoundError(f"{domain} has no evaluation {job}: GET /v1/jobs?kind={_KIND} lists them.")
    if row.state != "succeeded":
        raise ConflictError(f"Job {job} has the state {row.state}: files come with one that has succeeded.")
    if file not in row.result["files"]:
        raise NotFoundError(f"The evaluation has no such file: ask for {', '.join(row.result['files'])}.")
    content = await services.compute(
        service.files_of(Evaluation(**row.result["evaluation"]))[file], long=True
    )
    return Response(content, media_type=service.MEDIA_TYPES[file.rpartition(".")[2]])
