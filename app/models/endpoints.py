from fastapi import Response
from sqlalchemy import Connection, func, select

from app.contexts.store import drop_unused_layouts
from app.domains.store import Domain, census, find_domain, people_with_trials
from app.errors import ConflictError, ProblemError
from app.http.fields import Slug, Version
from app.http.pages import Page, Paging, read_page
from app.http.routes import DOMAIN, WRITE, Authenticated, Service, guarded_router
from app.jobs.endpoints import accepted
from app.jobs.schemas import Job
from app.jobs.store import request_job
from app.models.schemas import CurrentModel, ModelAnswer, TrainingRequest
from app.models.store import MODELS, describe_model, find_model, make_current
from app.storage.tables.cohort import domains
from app.storage.tables.models import models

router = guarded_router(DOMAIN + "/models", "models")


def _reference_ids(connection: Connection, domain: Domain, request: TrainingRequest) -> dict[str, list[int]]:
    if both := set(request.experts) & set(request.novices):
        raise ProblemError(f"{min(both)} is named as an expert and as a novice: name them once.")
    ids = people_with_trials(connection, domain, request.until)
    if missing := [name for name in (*request.experts, *request.novices) if name not in ids]:
        raise ProblemError(
            f"The reference {missing[0]} has no trial to train on: check the name, or upload one."
        )
    return {
        "experts": [ids[name] for name in request.experts],
        "novices": [ids[name] for name in request.novices],
    }


@router.post("", status_code=202, openapi_extra=WRITE)
def train_model(
    domain: Slug, response: Response, services: Service, body: TrainingRequest | None = None
) -> Job:
    """Train a new version: the job's result names it. Only the first becomes current by itself."""
    request = body or TrainingRequest()
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        if needs := census(connection, stored, request.until).needs:
            raise ConflictError(f"There is too little to train on. {' '.join(needs)}")
        params = request.model_dump(mode="json") | _reference_ids(connection, stored, request)
        job = request_job(connection, stored.id, "train", params, services.settings.max_queued_jobs)
    return accepted(job, response)


@router.get("")
def list_models(domain: Slug, page: Paging, caller: Authenticated, services: Service) -> Page[ModelAnswer]:
    """The domain's models, oldest first."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        rows, cursor = read_page(connection, MODELS.where(models.c.domain_id == stored.id), page, models.c.id)
        return Page(items=[describe_model(connection, stored, row, caller) for row in rows], next=cursor)


@router.get("/current")
def get_current_model(domain: Slug, caller: Authenticated, services: Service) -> ModelAnswer:
    """The model that answers unless another is asked for."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        return describe_model(connection, stored, find_model(connection, stored, None), caller)


@router.put("/current")
def set_current_model(
    domain: Slug, body: CurrentModel, caller: Authenticated, services: Service
) -> ModelAnswer:
    """Make a version current, and refit everyone under it."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        model = find_model(connection, stored, body.model)
        make_current(connection, stored, model.version)
        return describe_model(connection, find_domain(connection, domain), model, caller)


@router.get("/{model:not_current}")
def get_model(domain: Slug, model: Version, caller: Authenticated, services: Service) -> ModelAnswer:
    """A version's settings, references and held-out report."""
    with services.database.reading() as connection:
        stored = find_domain(connection, domain)
        return describe_model(connection, stored, find_model(connection, stored, model), caller)


@router.delete("/{model:not_current}", status_code=204)
def delete_model(domain: Slug, model: Version, services: Service) -> None:
    """Delete a version and its embeddings. The current one can go only when it is the last."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        connection.execute(models.delete().where(models.c.id == find_model(connection, stored, model).id))
        if model == stored.current_version:
            if connection.scalar(select(func.count()).where(models.c.domain_id == stored.id)):
                raise ConflictError(f"Model {model} is current: PUT another at models/current first.")
            connection.execute(domains.update().where(domains.c.id == stored.id).values(current_version=None))
        drop_unused_layouts(connection, stored)
    services.database.scrub()
