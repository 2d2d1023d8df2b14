"""Answers requests about one participant: their skill, predictions, what-ifs and progress over time.

This is the end of the data flow. The `fit` job stores each participant's default answer under the current
model, and any other request is answered by fitting during the request.

A model's predicted traces are weighted means of the trials in its bases, so they could leak those trials. A
personal key, which is limited to some participants, is therefore shown traces only if the bases come from
enough other people. The same must hold for the difference between any two versions of the bases that such
keys have been shown. `docs/security.md` gives the reasoning.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

import orjson
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection, Text, bindparam, select, true

from app.domains.service import Domain, find_domain, find_participant, no_domain, no_participant
from app.errors import ConflictError, OutdatedError
from app.http.access import Caller, may_see_mean_of, own_people
from app.http.messages import render
from app.models.freshness import ASKED_VERSION, MAY_BE_STALE, pending_work, wait_until_fresh
from app.models.service import Library, find_model, no_model
from app.services import Services, SharedCache
from app.skill.references import (
    CONTEXTS,
    Peers,
    find_visible,
    first_day_field,
    personal_reference,
    recent_record,
    record_identity,
    whole_trial,
    with_channels,
)
from app.skill.schemas import (
    ChangeQuery,
    ComparisonQuery,
    ContextQuery,
    CounterfactualRequest,
    FitQuery,
    FromDonor,
    HistoryQuery,
    SituationQuery,
    ToScore,
)
from app.storage.database import Database, Record
from app.storage.tables import (
    Kind,
    Role,
    contexts,
    domains,
    extension_inputs,
    extensions,
    fits,
    layouts,
    model_trials,
    models,
    participants,
    shown_bases,
    trials,
)
from app.trials.courses import no_context
from app.trials.store import find_trial, load_people, load_person
from assessment.answers import Counterfactual, Prediction, Recommendations
from assessment.change import change
from assessment.fitting import BATCH, PAST, Fit, fit, fit_many
from assessment.model import Model
from assessment.records import Context, Person
from assessment.reference import (
    SyntheticExpert,
    Trials,
    all_trials,
    experts,
    in_words,
    no_expert,
    outing_numbers,
    usual_conditions,
)
from assessment.segments import compare
from assessment.skill import history, skill
from assessment.what_if import By, Change, Donor, To, what_if
from sports.spec import Conditions

_CACHED_FITS = 256


@dataclass(frozen=True, slots=True)
class Subject:
    """The participant, model version and optional context of one request, with any stored fit or answer."""

    domain_id: int
    person: int
    model_id: int
    version: int
    model_revision: int
    is_current: bool  # the model is the one whose fits the workers keep up to date
    stale: bool  # `find_subject` sets it if the answer may be stale, and `fresh_subject` only if it is
    fresh: bool | None  # whether the stored fit used the participant's latest data. None if there is no fit
    skill: bytes | None = None  # the stored answer, where no context was asked for
    fit: bytes | None = None  # and otherwise the stored fit, with the context's layout
    context_id: int | None = None
    layout_id: int | None = None
    layout_revision: int | None = None

    @property
    def awaits_refit(self) -> bool:
        """Whether the participant's stored skill answer is out of date, and a `fit` job will replace it."""
        return self.is_current and self.skill is not None and not self.fresh


_SUBJECT = (
    select(
        domains.c.id.label("domain_id"),
        participants.c.id.label("person"),
        models.c.id.label("model_id"),
        models.c.version,
        models.c.revision.label("model_revision"),
        (models.c.version == domains.c.current_version).label("is_current"),
        MAY_BE_STALE.label("stale"),
        (fits.c.revision == participants.c.revision).label("fresh"),
    )
    .select_from(domains)
    .outerjoin(
        participants, (participants.c.domain_id == domains.c.id) & (participants.c.name == bindparam("who"))
    )
    .outerjoin(models, (models.c.domain_id == domains.c.id) & (models.c.version == ASKED_VERSION))
    .outerjoin(fits, (fits.c.participant_id == participants.c.id) & (fits.c.model_id == models.c.id))
    .where(domains.c.name == bindparam("domain"))
)
_WITH_SKILL = _SUBJECT.add_columns(fits.c.skill)
_WITH_FIT = (
    _SUBJECT.add_columns(
        fits.c.fit,
        contexts.c.id.label("context_id"),
        layouts.c.id.label("layout_id"),
        layouts.c.revision.label("layout_revision"),
    )
    .outerjoin(
        contexts, (contexts.c.domain_id == domains.c.id) & (contexts.c.name == bindparam("where", type_=Text))
    )
    .outerjoin(layouts, layouts.c.context_id == contexts.c.id)
)


async def find_subject(
    database: Database, domain: str, participant: str, version: int | None, context: str | None = None
) -> Subject:
    """Look up a participant, a model version, an optional context and the stored fit, in one query."""
    query = _WITH_FIT if context else _WITH_SKILL
    row = await database.first(query, domain=domain, who=participant, version=version, where=context)
    if row is None:
        raise no_domain(domain)
    if row.person is None:
        raise no_participant(participant)
    if row.model_id is None:
        raise no_model(version)
    if context and row.context_id is None:
        raise no_context(context)
    if context and row.layout_id is None:
        raise ConflictError(f"The context {context} has no trials yet: upload some.")
    return Subject(**row._asdict())


async def fresh_subject(
    services: Services,
    domain: str,
    participant: str,
    version: int | None,
    context: str | None = None,
    until: datetime | None = None,
    wait: float = 0,
) -> Subject:
    """Look up the participant and model, waiting up to `wait` seconds for jobs that could change the answer.

    The result's `stale` is True if such a job is still pending.
    """
    subject = await find_subject(services.database, domain, participant, version, context)
    if not subject.stale:
        return subject
    stale = await wait_until_fresh(services, domain, participant, version, until, wait, context)
    return replace(await find_subject(services.database, domain, participant, version, context), stale=stale)


async def stored_skill(
    services: Services, domain: str, participant: str, version: int | None, wait: float
) -> Subject:
    """Look up the participant's stored skill answer, waiting up to `wait` seconds while it is stale.

    The result's `skill` is None if the answer is out of date and no job will replace it, as under an older
    model.
    """
    async for _ in services.polls(wait):
        subject = await find_subject(services.database, domain, participant, version)
        if subject.stale and not subject.awaits_refit:
            subject = await fresh_subject(services, domain, participant, version)
        if not (subject.stale or subject.awaits_refit):
            break
    if subject.awaits_refit:
        return replace(subject, stale=True)
    return subject if subject.fresh else replace(subject, skill=None)


def model_of(services: Services, subject: Subject, until: datetime | None = None) -> Model:
    """Load the request's model version, with only the extensions learned from trials recorded by `until`."""
    return services.part(Library).model(subject.model_id, subject.model_revision).as_of(until)


def context_of(services: Services, subject: Subject) -> Context:
    return services.part(Library).context(subject.layout_id, subject.layout_revision)


class RecentFits(SharedCache[Fit]):
    """One process's cache of fits that were computed during requests, such as fits as of an earlier date."""

    def __init__(self) -> None:
        super().__init__(_CACHED_FITS)


def fit_now(
    services: Services,
    subject: Subject,
    last: int | None,
    until: datetime | None,
    context: int | None = None,
    group: str | None = None,
    *,
    with_habits: bool = False,
) -> Fit:
    """Fit the participant from their stored trials during the request, or reuse an identical cached fit.

    `with_habits` adds the per-context terms that are needed only to predict a trial's traces.
    """
    with services.database.reading() as connection:
        last = last or find_domain(connection, subject.domain_id).spec.window
        person = recent_record(services, connection, subject.person, until, last + PAST)
    model = model_of(services, subject, until)
    key = model.identity, record_identity(person), last, context, group, with_habits
    work = partial(fit, model, person, last, context, group, with_habits=with_habits)
    return services.part(RecentFits).get(key, work)


def present_fit(services: Services, subject: Subject, query: FitQuery, *, with_habits: bool = False) -> Fit:
    """Return the participant's fit for the request's context.

    The stored fit is used if it is up to date and matches the query. Otherwise a new one is computed.
    """
    group = model_of(services, subject, query.until).group(subject.layout_id) if subject.layout_id else None
    if subject.fresh and subject.fit and not (query.last or query.until):
        stored = Fit.from_bytes(subject.fit)
        if stored.inputs and stored.group == group:
            return stored
    return fit_now(services, subject, query.last, query.until, group=group, with_habits=with_habits)


@dataclass(frozen=True)
class SkillTable:
    """The database snapshot from which a table of many participants' skill is computed."""

    stored_model: Record
    people: Sequence[Record]  # each with an id and a name, in order of id
    last: int
    until: datetime | None
    answers: dict[
        int, bytes | None
    ]  # by participant, the stored answers that are current and match the query
    stale_since: dict[int, datetime]  # by participant, their first trial that pending work could affect

    @staticmethod
    def read(
        connection: Connection,
        library: Library,
        domain: Domain,
        stored_model: Record,
        people: Sequence[Record],
        last: int | None = None,
        until: datetime | None = None,
    ) -> "SkillTable":
        answers: dict[int, bytes | None] = {}
        if people and last in (None, domain.spec.window) and not until:
            fresh = (
                select(fits.c.participant_id, fits.c.skill)
                .join(participants)
                .where(
                    fits.c.model_id == stored_model.id,
                    fits.c.participant_id.between(people[0].id, people[-1].id),
                    fits.c.revision == participants.c.revision,
                )
            )
            answers = dict(connection.execute(fresh).all())
        stale_since = pending_work(connection, library, domain.id, stored_model.id, until).people
        return SkillTable(stored_model, people, last or domain.spec.window, until, answers, stale_since)

    def model(self, library: Library) -> Model:
        return library.model(self.stored_model.id, self.stored_model.revision).as_of(self.until)

    def skills(self, services: Services) -> Iterator[dict[str, Any]]:
        """Yield a dict for each participant: their name, a `stale` flag, and their skill answer if any.

        Participants without a stored answer are fitted in batches, so that few trials are in memory at once.
        """
        model = self.model(services.part(Library))
        for start in range(0, len(self.people), BATCH):
            batch, fitted = self.people[start : start + BATCH], {}
            if missing := [row.id for row in batch if row.id not in self.answers]:
                with services.database.reading() as connection:
                    people = load_people(
                        connection, participants.c.id.in_(missing), self.until, self.last + PAST
                    )
                found = zip(
                    people, fit_many(model, list(people.values()), self.last, with_habits=False), strict=True
                )
                fitted = {person: render(skill(model, each)) for person, each in found if each}
            for row in batch:
                answer = orjson.loads(self.answers.get(row.id) or fitted.get(row.id) or b"{}")
                yield answer | {"participant": row.name, "stale": row.id in self.stale_since}


_RENDERED_AT_ONCE = 500
_DROPPED = fits.c.skill.is_(None) & fits.c.fit.is_not(None)
_STORE = fits.update().where(
    _DROPPED, fits.c.model_id == bindparam("model"), fits.c.participant_id == bindparam("person")
)


def render_dropped_answers(database: Database, library: Library) -> None:
    """Rebuild, from their stored fits, the cached skill answers that a migration has cleared."""
    waiting = select(fits.c.participant_id, fits.c.fit, models.c.id, models.c.revision).join(models)
    while True:
        with database.reading() as connection:
            rows = connection.execute(waiting.where(_DROPPED).limit(_RENDERED_AT_ONCE)).all()
        if not rows:
            return
        answers = [
            {
                "model": row.id,
                "person": row.participant_id,
                "skill": render(skill(library.model(row.id, row.revision), Fit.from_bytes(row.fit))),
            }
            for row in rows
        ]
        with database.writing() as connection:
            connection.execute(_STORE, answers)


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
    """Run `question` (a prediction, what-if or recommendations) on the participant's fit, and return JSON.

    For a personal key, a condition that too few other people have met is replaced by its default, with a
    note.
    """

    def work() -> bytes:
        model, context = model_of(services, subject, query.until), context_of(services, subject)
        model.require(context)
        fit = present_fit(services, subject, query, with_habits=True)
        asked = (fit.inputs.conditions if fit.inputs else {}) | model.spec.read_conditions(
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
    """Return a function that computes the requested counterfactual from a model and a fit."""
    donors = {
        requested.donor: await find_subject(
            services.database, domain, requested.donor, subject.version, body.context
        )
        for requested in body.changes.values()
        if isinstance(requested, FromDonor)
    }

    def question(model: Model, fit: Fit, context: Context, conditions: Conditions) -> Counterfactual:
        changes: dict[str, Change] = {}
        for name, requested in body.changes.items():
            if isinstance(requested, FromDonor):
                changes[name] = Donor(present_fit(services, donors[requested.donor], body))
            else:
                changes[name] = To(requested.to) if isinstance(requested, ToScore) else By(requested.by)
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
    """Look up the participant with a model version whose traces the caller may see in the query's context.

    If the query names no version and the current one could leak another person's trials to a personal key,
    the newest safe earlier version is used. `ConflictError` is raised if there is none. With `shows_traces`,
    the bases shown are recorded, so that no later answer can differ from this one by just one person's
    trials.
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
    """Return whether a personal key may see the model's traces in the context without a privacy leak.

    If it may and `record` is set, this version of the bases is recorded in `shown_bases`.
    """
    model, key = model_of(services, subject, until), context_of(services, subject).key
    learned_from = model.sail.participants(key) if model.sail and model.has_context(key) else 0

    def check(connection: Connection) -> tuple[bool, dict[str, object] | None]:
        """Return whether showing is permitted, and the row to insert if these bases are newly shown."""
        own = own_people(connection, caller, subject.domain_id)
        state, read = _state_of_bases(connection, subject, until)
        ledger = select(shown_bases).filter_by(context_id=subject.context_id).order_by(shown_bases.c.id)
        shown = {row.state: row.contributions for row in connection.execute(ledger)}
        present = shown[state] if state in shown else read()
        earlier = list(shown.values())[: [*shown, state].index(state)] if present else []
        differences = [[int(person) for person, _ in present.items() ^ other.items()] for other in earlier]
        # Negative ids stand for contributors whose trials were deleted, or were on another server.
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
    """Return an identifier of the context's bases as of `until`, and a function that lists their sources.

    The function returns, for each contributing participant, a checksum of the ids of their trials in the
    bases.
    """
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
    """Return the non-default conditions in `asked` whose effect must be hidden from this personal key.

    An effect is hidden if too few other participants have trials in that condition in this context.
    """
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


def read_history(services: Services, subject: Subject, query: HistoryQuery) -> bytes:
    """Return one rendered page of the participant's skill after each trial."""
    person, last = _person_and_window(services, subject, query.last)
    page, outing = slice(int(query.cursor), int(query.cursor) + query.limit), outing_numbers(person.trials)
    points = history(model_of(services, subject), person, last, page)
    items = [vars(point) | {"outing": outing[point.trial]} for point in points]
    return render({"items": items, "next": str(page.stop) if page.stop < len(person.trials) else None})


def read_change(services: Services, subject: Subject, query: ChangeQuery) -> bytes:
    """Return the rendered change in each score between two dates."""
    person, last = _person_and_window(services, subject, query.last)
    field = partial(first_day_field, services, query.after)
    return render(change(model_of(services, subject), person, query.before, query.after, last, field))


def _person_and_window(services: Services, subject: Subject, last: int | None) -> tuple[Person, int]:
    with services.database.reading() as connection:
        window = last or find_domain(connection, subject.domain_id).spec.window
        return load_person(connection, subject.person), window


def read_comparison(
    services: Services, caller: Caller, domain: str, participant: str, key: int, query: ComparisonQuery
) -> bytes:
    """Return the rendered comparison of one trial with the reference that the query names."""
    others, version = None, None
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        trial = whole_trial(row := find_trial(connection, person, key))
        if (context := connection.execute(CONTEXTS.where(contexts.c.id == row.context_id)).first()) is None:
            raise OutdatedError("The context has just been reset: ask again.")
        if query.against == "expert":
            own = own_people(connection, caller, stored.id)
            peers = Peers(services, stored, person, query.model or stored.current_version, own)
            if query.model:
                find_model(connection, stored, query.model)
            others, naming = (
                peers.at(connection, context, [trial], query.until),
                peers.naming_model(connection, query.until),
            )
        elif query.against_trial:
            reference: Trials = [whole_trial(find_visible(connection, caller, row, query.against_trial))]
        else:
            reference = personal_reference(connection, stored, row, trial, query)

    synthetic = None
    if others:
        if not (found := experts(stored.spec, others, trial)):
            raise no_expert(stored.spec, others)
        synthetic = found if isinstance(found, SyntheticExpert) else None
        reference = [found.trial] if isinstance(found, SyntheticExpert) else all_trials(found)
        is_named = synthetic or {each.id for each in reference} <= {
            each.id for each in all_trials(others.named)
        }
        version = naming.version if naming and is_named and not others.private else None
    loaded, *theirs = with_channels(services, [trial, *reference])
    layout = services.part(Library).context(context.layout_id, context.revision).layout
    comparison = compare(stored.spec, layout, loaded, theirs)
    if synthetic:
        comparison.reference_trials = synthetic.trials
    single = reference[0].id if query.against in ("best", "trial") else None
    return render({"context": row.context, "against_trial": single, "model": version} | vars(comparison))
