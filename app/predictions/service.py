"""Answers a question about one participant in one context, from a model that the caller may see.

A model's traces are weighted means of the trials in its bases. For a key that is limited to some
participants, those trials must therefore come from enough other people, and so must the difference between
any two states of the bases that such keys have been shown. `docs/security.md` gives the reasoning.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection, select, true

from app.disclosure import may_see_mean_of, own_people
from app.domains.store import find_domain
from app.errors import ConflictError
from app.http.caller import Caller
from app.http.responses import render
from app.predictions.schemas import ContextQuery, CounterfactualRequest, FromDonor, SituationQuery, ToScore
from app.services import Services
from app.skill.service import Subject, context_of, find_subject, fresh_subject, model_of, present_fit
from app.storage.tables.answers import shown_bases
from app.storage.tables.cohort import trials
from app.storage.tables.models import Kind, Role, extension_inputs, extensions, model_trials, models
from assessment.answers import Counterfactual, Prediction, Recommendations
from assessment.fitting import Fit
from assessment.model import Model
from assessment.records import Context
from assessment.reference import in_words, usual_conditions
from assessment.what_if import By, Change, Donor, To, what_if
from sports.spec import Conditions

Question = Callable[[Model, Fit, Context, Conditions], Prediction | Counterfactual | Recommendations]
Contributions = dict[str, int]
"""By participant id, a checksum of the ids of their trials in a context's bases."""


async def answer_in_context(
    services: Services,
    caller: Caller,
    subject: Subject,
    query: SituationQuery | CounterfactualRequest,
    question: Question,
) -> bytes:
    """Return the rendered answer to a question about the subject's present fit."""

    def work() -> bytes:
        model, context = model_of(services, subject, query.until), context_of(services, subject)
        model.require(context)
        fit = present_fit(services, subject, query)
        asked = (fit.grounds.conditions if fit.grounds else {}) | model.spec.read_conditions(
            {name: value for name, value in query.conditions.items() if name in model.spec.conditions}
        )
        withheld = _withheld_conditions(services, caller, subject, model, asked) if caller.personal else {}
        usual = {name: usual_conditions(model.spec)[name] for name in withheld}
        answer = question(model, fit, context, query.conditions | usual)
        if withheld:
            answer.notes.append(f"Too few people have met {in_words(withheld)} here to allow for that.")
        heading = {"model": subject.version, "context": query.context, "stale": subject.stale}
        return render(heading | vars(answer))

    return await services.compute(work)


async def what_if_of(
    services: Services, domain: str, subject: Subject, body: CounterfactualRequest
) -> Question:
    """Return the question that a request for a what-if asks."""
    donors = {
        change.donor: await find_subject(
            services.database, domain, change.donor, subject.version, body.context
        )
        for change in body.changes.values()
        if isinstance(change, FromDonor)
    }

    def question(model: Model, fit: Fit, context: Context, conditions: Conditions) -> Counterfactual:
        changes: dict[str, Change] = {}
        for name, change in body.changes.items():
            if isinstance(change, FromDonor):
                changes[name] = Donor(present_fit(services, donors[change.donor], body))
            else:
                changes[name] = To(change.to) if isinstance(change, ToScore) else By(change.by)
        return what_if(model, fit, context, changes, conditions)

    return question


async def permitted_subject(
    services: Services,
    caller: Caller,
    domain: str,
    participant: str,
    query: ContextQuery,
    *,
    shows_traces: bool = True,
) -> Subject:
    """Return the subject under the model that was asked for, or else the newest that the caller may see.

    An answer that `shows_traces` is recorded, since later ones must not differ from it by one person's.
    """
    database = services.database
    subject = await fresh_subject(
        services, domain, participant, query.model, query.context, query.until, query.wait
    )
    if not caller.personal:
        return subject
    wanted = subject
    while not await run_in_threadpool(_may_show, services, caller, subject, query.until, shows_traces):
        earlier = select(models.c.version).where(
            models.c.domain_id == subject.domain_id, models.c.version < subject.version
        )
        if query.model or not (row := await database.first(earlier.order_by(models.c.version.desc()))):
            raise ConflictError(
                f"What model {wanted.version} knows of {query.context} could give away another person's "
                "trials, so a key for some participants cannot see it until it has learned from more people."
            )
        subject = await find_subject(database, domain, participant, row.version, query.context)
    return replace(subject, stale=wanted.stale)


def _may_show(
    services: Services, caller: Caller, subject: Subject, until: datetime | None, record: bool
) -> bool:
    """Return whether the caller may see the model's traces in the context, and record it if asked to."""
    model, key = model_of(services, subject, until), context_of(services, subject).key
    learned_from = model.situated.participants(key) if model.situated and model.has_context(key) else 0

    def check(connection: Connection) -> tuple[bool, dict[str, object] | None]:
        """Return the verdict, and the row to record if this state of the bases has never been shown."""
        own = own_people(connection, caller, subject.domain_id)
        state, read = _state_of_bases(connection, subject, until)
        ledger = select(shown_bases).filter_by(context_id=subject.context_id).order_by(shown_bases.c.id)
        shown = {row.state: row.contributions for row in connection.execute(ledger)}
        present = shown[state] if state in shown else read()
        earlier = list(shown.values())[: [*shown, state].index(state)] if present else []
        differences = [[int(person) for person, _ in present.items() ^ other.items()] for other in earlier]
        # Bases outlive deleted trials, and an imported model's were never here. No participant has these ids.
        absent = range(len(present) - learned_from, 0)
        permitted = all(
            may_see_mean_of(own, people) for people in ([*map(int, present), *absent], *differences)
        )
        row = {"context_id": subject.context_id, "state": state, "contributions": present}
        return permitted, row if permitted and present and state not in shown else None

    with services.database.reading() as connection:
        permitted, row = check(connection)
    if row and record:
        with services.database.writing() as connection:
            find_domain(connection, subject.domain_id, lock=True)  # another request may be recording too
            permitted, row = check(connection)
            if row:
                connection.execute(shown_bases.insert(), row)
    return permitted


def _state_of_bases(
    connection: Connection, subject: Subject, until: datetime | None
) -> tuple[str, Callable[[], Contributions]]:
    """Return a name for the context's bases as of `until`, and a function that reads whose they are."""
    stages = select(*extensions.c["id", "revision", "moment"]).where(
        extensions.c.model_id == subject.model_id,
        extensions.c.layout_id == subject.layout_id,
        extensions.c.kind == Kind.BASES,
        extensions.c.weights.is_not(None),
        extensions.c.moment <= until if until else true(),
    )
    if stage := connection.execute(stages.order_by(extensions.c.moment.desc()).limit(1)).first():
        state = f"extension {stage.id}.{stage.revision}"
        people = select(extension_inputs.c.participant_id).filter_by(extension_id=stage.id)
        used = trials.c.participant_id.in_(people) & trials.c.counts & (trials.c.recorded_at <= stage.moment)
    else:
        state = f"model {subject.model_id}"
        used = trials.c.id.in_(
            select(model_trials.c.trial_id).filter_by(model_id=subject.model_id, role=Role.BASIS)
        )

    def read() -> Contributions:
        here = select(trials.c.participant_id, trials.c.id).where(
            trials.c.context_id == subject.context_id, used
        )
        checksums: Contributions = defaultdict(int)
        for person, trial in connection.execute(here.order_by(trials.c.id)):
            checksums[str(person)] = zlib.crc32(trial.to_bytes(8), checksums[str(person)])
        return dict(checksums)

    return state, read


def _withheld_conditions(
    services: Services, caller: Caller, subject: Subject, model: Model, asked: Conditions
) -> Conditions:
    """Return the unusual named conditions whose effect in this context rests on too few other people."""
    usual = usual_conditions(model.spec)
    if not (unusual := {name: value for name, value in asked.items() if usual.get(name, value) != value}):
        return {}
    here = select(trials.c.participant_id).where(trials.c.context_id == subject.context_id, trials.c.counts)
    with services.database.reading() as connection:
        own = own_people(connection, caller, subject.domain_id)
        return {
            name: value
            for name, value in unusual.items()
            if not may_see_mean_of(
                own, connection.scalars(here.where(trials.c.conditions[name].as_string() == value).distinct())
            )
        }
