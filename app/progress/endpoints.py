from typing import Annotated

from fastapi import Query, Response

from app.domains.store import find_domain
from app.http.fields import RowId, Slug
from app.http.responses import render, respond
from app.http.routes import PARTICIPANT, Authenticated, Service, guarded_router
from app.progress.references import read_comparison
from app.progress.schemas import (
    ChangeAnswer,
    ChangeQuery,
    ComparisonAnswer,
    ComparisonQuery,
    HistoryAnswer,
    HistoryQuery,
)
from app.skill.service import Subject, find_subject, model_of
from app.storage.database import Database
from app.trials.records import load_person
from assessment.history import change, history
from assessment.records import Person

router = guarded_router(PARTICIPANT, "progress")


def _person_and_window(database: Database, subject: Subject, last: int | None) -> tuple[Person, int]:
    with database.reading() as connection:
        window = last or find_domain(connection, subject.domain_id).spec.window
        return load_person(connection, subject.person), window


@router.get("/history", response_model=HistoryAnswer)
async def get_history(
    domain: Slug, participant: Slug, query: Annotated[HistoryQuery, Query()], services: Service
) -> Response:
    """Skill after each trial, oldest first, under one model."""
    subject = await find_subject(services.database, domain, participant, query.model)
    page = slice(int(query.cursor), int(query.cursor) + query.limit)

    def work() -> bytes:
        person, last = _person_and_window(services.database, subject, query.last)
        items = history(model_of(services, subject), person, last, page)
        return render({"items": items, "next": str(page.stop) if page.stop < len(person.trials) else None})

    return respond(await services.compute(work, long=True), participant=participant, model=subject.version)


@router.get("/change", response_model=ChangeAnswer)
async def get_change(
    domain: Slug, participant: Slug, query: Annotated[ChangeQuery, Query()], services: Service
) -> Response:
    """How each score changed between two dates, and whether that exceeds noise."""
    subject = await find_subject(services.database, domain, participant, query.model)

    def work() -> bytes:
        person, last = _person_and_window(services.database, subject, query.last)
        return render(change(model_of(services, subject), person, query.before, query.after, last))

    return respond(await services.compute(work), participant=participant, model=subject.version)


@router.get("/trials/{trial}/comparison", response_model=ComparisonAnswer)
def compare_trial(
    domain: Slug,
    participant: Slug,
    trial: RowId,
    query: Annotated[ComparisonQuery, Query()],
    services: Service,
    caller: Authenticated,
) -> Response:
    """One trial against their usual or best, the expert, another person or any trial. Needs no model."""
    compared = read_comparison(services, domain, participant, trial, query, caller)
    return respond(
        render(compared.comparison),
        participant=participant,
        trial_id=trial,
        context=compared.context,
        against=query.against,
        against_trial=compared.against_trial,
        model=compared.model,
    )
