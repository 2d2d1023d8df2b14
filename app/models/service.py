"""Stores, finds, caches, exports and imports model versions, and prepares the parameters of their jobs.

The model endpoints and the worker's jobs both use this module. `Library` caches loaded models by row id and
revision. Ids are never reused and every change raises the revision, so the cache never returns a model that
is older than the revision that the caller has just read from the database.

An exported model is a safetensors file with three parts: a manifest, the weights, and a digest of both. It
names no participant, and carries the layouts that the model's trials must be aligned to.
"""

import hashlib
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import Connection, select

from app.contexts.service import prepare_layout
from app.domains.service import Domain, check_every_trial, find_domain, people_with_trials, spec_conflict
from app.errors import ConflictError, NotFoundError, OutdatedError, ProblemError
from app.events.service import record_event
from app.http.access import Caller
from app.http.messages import Slug
from app.jobs.service import ensure_fit_job
from app.models.schemas import EvaluationRequest, ModelAnswer, ModelSettings, References, TrainingRequest
from app.storage.database import Database, Record
from app.storage.tables import (
    Clock,
    Role,
    all_bases,
    bases,
    contexts,
    domains,
    extensions,
    fits,
    layouts,
    model_trials,
    models,
    participants,
    trials,
)
from app.trials.courses import ContextSetup, setups_on
from app.trials.readers import Cutter
from app.trials.store import load_trials, most_recent
from assessment.answers import Report
from assessment.evaluation.results import Evaluation, markdown, plots
from assessment.fitting import fit
from assessment.model import MIN_PEOPLE_TO_SHARE, Model
from assessment.records import Context, NotReadyError, Person, TrialRecord
from assessment.skill import predict, skill
from sports.layout import ContextSettings, Layout

MODELS = select(*(column for column in models.c if column.name != "weights"))


def no_model(version: int | None) -> ProblemError:
    if version is None:
        return ConflictError(
            "The domain has no model yet: upload trials, then train one with `subskill train` or POST models."
        )
    return NotFoundError(f"The domain has no model {version}: GET models lists those that it has.")


def find_model(connection: Connection, domain: Domain, version: int | None) -> Record:
    """Return the database row of a model version, or of the current model, without its weights."""
    wanted = models.c.version == (version or domain.current_version)
    row = connection.execute(MODELS.where(models.c.domain_id == domain.id, wanted)).first()
    if row is None:
        raise no_model(version)
    return row


def add_model(
    connection: Connection, domain: Domain, weights: bytes, layout_ids: Iterable[int], **described: object
) -> tuple[int, int]:
    """Store a model as the domain's next version, and return its row id and version number.

    It becomes the current model if the domain has none.
    """
    version = domain.last_version + 1
    connection.execute(domains.update().where(domains.c.id == domain.id).values(last_version=version))
    insert = models.insert().values(domain_id=domain.id, version=version, weights=weights, **described)
    model_id = connection.execute(insert.returning(models.c.id)).scalar_one()
    connection.execute(bases.insert(), [{"model_id": model_id, "layout_id": key} for key in layout_ids])
    if domain.current_version is None:
        make_current(connection, domain, version)
    check_every_trial(connection, domain, model_id)
    return model_id, version


def make_current(connection: Connection, domain: Domain, version: int) -> None:
    if version != domain.current_version:
        connection.execute(domains.update().where(domains.c.id == domain.id).values(current_version=version))
        connection.execute(participants.update().filter_by(domain_id=domain.id).values(changed_at=Clock()))
        ensure_fit_job(connection, domain.id)
        record_event(connection, "model.activated", domain.id, model=version)
        # Answers that were stored while the version was last current are in force again, with no new fit.
        stored = select(fits.c.participant_id).join(models).where(fits.c.skill.is_not(None))
        stored = stored.where(models.c.domain_id == domain.id, models.c.version == version)
        for person in connection.scalars(stored).all():
            record_event(connection, "skill.updated", domain.id, person, model=version)


def trials_in_role(connection: Connection, model_id: int, role: Role) -> frozenset[int]:
    return frozenset(
        connection.scalars(select(model_trials.c.trial_id).filter_by(model_id=model_id, role=role))
    )


def record_roles(
    connection: Connection,
    domain_id: int,
    model_id: int,
    roles: Mapping[Role, Iterable[int]],
    owners: Mapping[int, int],
) -> None:
    """Store in the database how a new model used each trial, such as for training or as an expert's trial.

    `owners` maps each trial that was read to its participant. If one of those people was erased meanwhile,
    the model is refused, because their erasure could not report that the model holds their data.
    """
    members = select(participants.c.id).where(participants.c.domain_id == domain_id)
    if not set(owners.values()) <= set(connection.scalars(members)):
        raise OutdatedError("A participant was erased while their trials were in use: start the job again.")
    present = select(trials.c.id, trials.c.participant_id).where(trials.c.participant_id.in_(members))
    owner = {**owners, **dict(connection.execute(present).all())}  # some may have moved
    rows = [
        {"model_id": model_id, "role": role, "trial_id": trial, "participant_id": owner[trial]}
        for role, used in roles.items()
        for trial in (set(used) & owners.keys()) - trials_in_role(connection, model_id, role)
    ]
    if rows:
        connection.execute(model_trials.insert(), rows)


def describe_model(connection: Connection, domain: Domain, model: Record, caller: Caller) -> ModelAnswer:
    def people(role: Role) -> list[str]:
        names = select(participants.c.name).join(model_trials).distinct()
        names = names.where(caller.sees_participant(participants.c.name))
        return sorted(
            connection.scalars(names.where(model_trials.c.model_id == model.id, model_trials.c.role == role))
        )

    with_bases = select(all_bases.c.layout_id).filter_by(model_id=model.id)
    known = select(contexts.c.name).join(layouts).where(layouts.c.id.in_(with_bases))
    return ModelAnswer(
        model=model.version,
        current=model.version == domain.current_version,
        created_at=model.created_at,
        trained_at=model.trained_at,
        imported=model.imported,
        contexts=sorted(connection.scalars(known)),
        references=References(
            experts=people(Role.EXPERT),
            novices=people(Role.NOVICE),
            gap={} if caller.personal else model.reference_gap,  # it may rest on one other person's trial
        ),
        report=model.report,
        **model.settings,
    )


_MAX_MODELS, _MAX_CONTEXTS = 8, 256


@dataclass(frozen=True)
class _Loaded:
    frozen: Model  # without its extensions
    extended: Model
    revision: int
    extension_ids: frozenset[int]
    last_absorbed_trial: int | None


@dataclass
class _Slot:
    loaded: _Loaded | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Library:
    """An in-memory cache of loaded models and contexts, shared by one process's requests."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._slot = lru_cache(_MAX_MODELS)(lambda model_id: _Slot())
        self.context = lru_cache(_MAX_CONTEXTS)(self._load_context)

    def model(self, model_id: int, revision: int) -> Model:
        """Return a model with its extensions, reloading it if the cached copy is older than `revision`."""
        slot = self._slot(model_id)
        with slot.lock:
            if slot.loaded is None or slot.loaded.revision < revision:
                with self._database.reading() as connection:
                    slot.loaded = _load_model(connection, model_id, slot.loaded)
            return slot.loaded.extended

    def _load_context(self, layout_id: int, revision: int) -> Context:
        query = select(contexts.c.name, layouts.c.layout).join(layouts).where(layouts.c.id == layout_id)
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        if row is None:
            raise OutdatedError("The context has just been reset or deleted: ask again.")
        return Context(layout_id, row.name, Layout.model_validate(row.layout))


def _load_model(connection: Connection, model_id: int, previous: _Loaded | None) -> _Loaded:
    """Load a model from the database. If a `previous` load is given, only its new extensions are read."""
    state = select(*models.c["revision", "last_absorbed_trial"]).filter_by(id=model_id)
    stored = connection.execute(state).first()
    if stored is None:
        raise OutdatedError("The model has just been deleted: ask again.")
    if previous is None or previous.last_absorbed_trial != stored.last_absorbed_trial:
        weights = connection.scalars(select(models.c.weights).filter_by(id=model_id)).one()
        legacy = select(bases.c.weights).where(bases.c.model_id == model_id, bases.c.weights.is_not(None))
        frozen = Model.from_bytes(weights, connection.scalars(legacy.order_by(bases.c.layout_id)).all())
        previous = _Loaded(frozen, frozen, -1, frozenset(), stored.last_absorbed_trial)

    learned = extensions.c.model_id == model_id, extensions.c.weights.is_not(None)
    ids = frozenset(connection.scalars(select(extensions.c.id).where(*learned)))
    model, newer_than = previous.extended, previous.revision
    if not previous.extension_ids <= ids:
        model, newer_than = previous.frozen, -1
    newer = select(extensions.c.weights).where(*learned, extensions.c.revision > newer_than)
    if added := connection.scalars(newer.order_by(extensions.c.id)).all():
        model = model.extended(*added)
    return _Loaded(previous.frozen, model, stored.revision, ids, stored.last_absorbed_trial)


MEDIA_TYPES = {"md": "text/markdown", "png": "image/png"}


def files_of(evaluation: Evaluation) -> dict[str, Callable[[], bytes]]:
    """Map the name of each of an evaluation's files, a table or a plot, to a function that renders it.

    They are rendered on demand, so that the job's row stays small.
    """
    return {"table.md": lambda: markdown(evaluation).encode(), **plots(evaluation)}


def reference_ids(connection: Connection, domain: Domain, request: TrainingRequest) -> dict[str, list[int]]:
    """Return the row ids of the experts and novices whom a training request names, after checking them."""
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


def evaluation_params(connection: Connection, domain: Domain, request: EvaluationRequest) -> dict[str, Any]:
    """Return an evaluation job's parameters, with ids in place of names so that the job names nobody."""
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


class ExportedContext(BaseModel):
    """One context in an exported model's file. The weights refer to it by its position in the manifest."""

    name: Slug
    course: Slug
    settings: ContextSettings
    layout: Layout


class Manifest(BaseModel):
    format: Literal[1] = 1
    settings: ModelSettings
    trained_at: AwareDatetime | None = None  # releases up to 0.2.0 did not write it
    report: Report
    reference_gap: dict[Slug, float]
    contexts: list[ExportedContext] = Field(min_length=1, max_length=10_000)


MAX_BYTES = 2**29
_PARTS = ("manifest", "weights")
_AGAIN = "Export the model again, and send that file unchanged."


@dataclass(frozen=True)
class Bundle:
    """The content of an exported model's file: the model, and a manifest of its settings and contexts."""

    manifest: Manifest
    model: Model

    def to_bytes(self) -> bytes:
        parts = [self.manifest.model_dump_json().encode(), self.model.to_bytes()]
        named = zip((*_PARTS, "digest"), (*parts, _digest(parts)), strict=True)
        return safetensors.numpy.save({name: np.frombuffer(part, np.uint8) for name, part in named})

    @staticmethod
    def from_bytes(content: bytes) -> "Bundle":
        try:
            arrays = safetensors.numpy.load(content)
            *parts, digest = (arrays[name].tobytes() for name in (*_PARTS, "digest"))
        except (safetensors.SafetensorError, KeyError):
            raise ProblemError(f"The file is cut short, or is no exported model. {_AGAIN}") from None
        if digest != _digest(parts):
            raise ProblemError(f"The file is damaged: its content does not match its digest. {_AGAIN}")
        try:
            bundle = Bundle(Manifest.model_validate_json(parts[0]), Model.from_bytes(parts[1]))
            _check_answers(bundle)
        except NotReadyError as error:
            raise ProblemError(f"The file's model cannot be used. {error}") from None
        except Exception as error:  # weights of the wrong names or shapes fail in any way that torch can
            raise ProblemError(
                "The file holds no model that this release can use. If a later release wrote it, upgrade."
            ) from error
        return bundle


def _digest(parts: list[bytes]) -> bytes:
    return b"".join(hashlib.sha256(part).digest() for part in parts)


def _check_answers(bundle: Bundle) -> None:
    """Test an imported model on a dummy trial in each context, and raise if an answer is not finite."""
    model, exported = bundle.model, bundle.manifest.contexts
    if len({each.name for each in exported}) < len(exported):
        raise ValueError("two contexts have one name")
    for key, each in enumerate(exported):
        context, flat = Context(key, each.name, each.layout), np.ones(len(each.layout.axis.values))
        aligned = dict.fromkeys(model.spec.modelled_channels, flat)
        trial = TrialRecord(0, key, datetime.now(UTC), aligned, {model.spec.performance.metric: 1.0})
        fitted = fit(model, Person("", [trial]))
        if not np.isfinite(
            [*skill(model, fitted).embedding, predict(model, fitted, context).performance.value]
        ).all():
            raise ValueError("an answer is not a number")


def exported(connection: Connection, domain: Domain, stored: Record, model: Model) -> Bundle:
    """Return a model's export bundle, without contexts that have too few participants to be anonymous."""
    contexts = {
        setup.layout_id: ExportedContext(
            name=setup.name, course=setup.course.name, settings=setup.course.settings, layout=layout
        )
        for setup in setups_on(connection, domain)
        if setup.layout_id and model.shareable(setup.layout_id)
        if (layout := _anonymous_layout(connection, setup))
    }
    if not contexts:
        raise ConflictError(
            f"Model {stored.version} has no context with {MIN_PEOPLE_TO_SHARE} people here, and any other "
            "would give away one person's trials. Export it where it was trained, or train again."
        )
    names = {key: context.name for key, context in contexts.items()}
    manifest = Manifest(
        settings=stored.settings,
        trained_at=stored.trained_at,
        report=Report.model_validate(stored.report | {"contexts": sorted(names.values())}),
        reference_gap={name: gap for name, gap in stored.reference_gap.items() if name in names.values()},
        contexts=list(contexts.values()),
    )
    return Bundle(manifest, model.rekeyed({key: position for position, key in enumerate(contexts)}, names))


def _anonymous_layout(connection: Connection, setup: ContextSetup) -> Layout | None:
    """Return a context's layout with no trace that is attributable to one person, or None if that fails.

    If the layout was surveyed from too few people's uploads, its reference traces are replaced by the mean of
    every participant's latest trial. The result is None if there are too few participants for that too.
    """
    layout = setup.layout
    if not layout or not layout.reference or len(setup.course.sources) >= MIN_PEOPLE_TO_SHARE:
        return layout
    latest = most_recent((trials.c.context_id == setup.id) & trials.c.counts, 1)
    aligned = [trial.aligned for _, trial in load_trials(connection, latest)]
    if len(aligned) < MIN_PEOPLE_TO_SHARE:
        return None
    reference = dict(layout.reference)
    for name, own in layout.reference.items():
        if traces := [channels[name] for channels in aligned if name in channels]:
            with warnings.catch_warnings(action="ignore"):  # of places that no trial saw
                mean = np.nanmean(traces, axis=0)
            reference[name] = np.where(np.isnan(mean), own, mean).round(3).tolist()
    return layout.model_copy(update={"reference": reference})


def store_model(cutter: Cutter, domain: str, bundle: Bundle) -> int:
    """Store an imported model, align existing trials to its layouts, and return its new version number."""
    manifest = bundle.manifest
    with cutter.database.reading() as connection:
        stored = _matching(find_domain(connection, domain), bundle)
    try:
        adoptions = [
            prepare_layout(cutter, stored, context.name, context.course, context.layout, context.settings)
            for context in manifest.contexts
        ]
    except ConflictError as error:
        raise ProblemError(
            f"A context here has the name of one of the model's, on another course. {error}"
        ) from None
    with cutter.database.writing() as connection:
        stored = _matching(find_domain(connection, domain, lock=True), bundle)
        keys = {position: adoption.store(connection, stored) for position, adoption in enumerate(adoptions)}
        _, version = add_model(
            connection,
            stored,
            bundle.model.rekeyed(keys).to_bytes(),
            keys.values(),
            settings=manifest.settings.model_dump(mode="json"),
            trained_at=manifest.trained_at,
            imported=True,
            report=manifest.report.model_dump(),
            reference_gap=manifest.reference_gap,
        )
        record_event(connection, "model.imported", stored.id, model=version)
    return version


def _matching(domain: Domain, bundle: Bundle) -> Domain:
    """Return the domain if its spec is compatible with the imported model's, and otherwise raise an error."""
    if clash := spec_conflict(bundle.model.spec, domain.spec):
        raise ProblemError(
            f"The model is from another kind of domain: {domain.name} differs in {clash}. "
            "Give a domain here the spec of the one that it came from, and import it there."
        )
    return domain
