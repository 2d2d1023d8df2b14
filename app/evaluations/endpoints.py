from typing import Any

from fastapi import Response
from sqlalchemy import Connection

from app.domains.store import Domain, census, find_domain, people_with_trials
from app.errors import ConflictError, NotFoundError, ProblemError
from app.evaluations.files import MEDIA_TYPES, files_of
from app.evaluations.schemas import EvaluationRequest
from app.http.fields import Label, RowId, Slug
from app.http.routes import DOMAIN, WRITE, Service, guarded_router
from app.jobs.endpoints import accepted
from app.jobs.schemas import Job
from app.jobs.store import JOBS, request_job
from app.storage.tables.cohort import domains
from app.storage.tables.operations import jobs
from assessment.evaluation.results import Evaluation

router = guarded_router(DOMAIN + "/evaluations", "evaluations")

_KIND = "evaluate"
_FILE: dict[int | str, dict[str, Any]] = {200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}}


def _params(connection: Connection, domain: Domain, request: EvaluationRequest) -> dict[str, Any]:
    """With people as row ids and groups as numbers, so that the job's row holds nobody's name."""
    ids = people_with_trials(connection, domain)
    if unknown := sorted({*request.groups, *request.ratings} - set(ids)):
        raise ProblemError(
            f"{len(unknown)} of those with a group or a rating have no trial here, such as {unknown[0]}: "
            "check their ids, or leave them out."
        )
    numbers = {group: str(number) for number, group in enumerate(sorted(set(request.groups.values())))}
    return request.model_dump() | {
        "groups": [(ids[name], numbers[group]) for name, group in request.groups.items()],
        "ratings": [(ids[name], rating) for name, rating in request.ratings.items()],
    }


@router.post("", status_code=202, openapi_extra=WRITE)
def start_evaluation(
    domain: Slug, response: Response, services: Service, body: EvaluationRequest | None = None
) -> Job:
    """Compare methods on held-out participants. The job's result holds the `evaluation` and names its
    `files`. No model is stored or changed."""
    with services.database.writing() as connection:
        stored = find_domain(connection, domain, lock=True)
        if needs := census(connection, stored).needs:
            raise ConflictError(f"There is too little to evaluate. {' '.join(needs)}")
        params = _params(connection, stored, body or EvaluationRequest())
        job = request_job(connection, stored.id, _KIND, params, services.settings.max_queued_jobs)
    return accepted(job, response)


@router.get("/{job}/{file}", response_class=Response, responses=_FILE)
async def get_evaluation_file(domain: Slug, job: RowId, file: Label, services: Service) -> Response:
    """The table as Markdown, or a plot as PNG, for as long as the job is kept."""
    row = await services.database.first(
        JOBS.where(jobs.c.id == job, jobs.c.kind == _KIND, domains.c.name == domain)
    )
    if row is None:
        raise NotFoundError(f"{domain} has no evaluation {job}: GET /v1/jobs?kind={_KIND} lists them.")
    if row.state != "succeeded":
        raise ConflictError(f"Job {job} has the state {row.state}: files come with one that has succeeded.")
    if file not in row.result["files"]:
        raise NotFoundError(f"The evaluation has no such file: ask for {', '.join(row.result['files'])}.")
    content = await services.compute(files_of(Evaluation(**row.result["evaluation"]))[file], long=True)
    return Response(content, media_type=MEDIA_TYPES[file.rpartition(".")[2]])
