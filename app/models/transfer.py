"""Exports a model to a file and imports one from another server.

The file is safetensors with three parts: a manifest, the weights, and a digest of both. It names nobody, and
carries the layouts that the model's trials must be aligned to.
"""

import hashlib
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import Connection

from app.contexts.service import prepare_layout
from app.contexts.store import ContextSetup, setups_on
from app.domains.service import Domain, find_domain, spec_conflict
from app.errors import ConflictError, ProblemError
from app.events.service import record_event
from app.http.messages import Slug
from app.models.schemas import ModelSettings
from app.models.service import add_model
from app.storage.database import Record
from app.storage.tables import trials
from app.trials.readers import Cutter
from app.trials.store import load_trials, most_recent
from assessment.answers import Report
from assessment.fitting import fit
from assessment.model import MIN_PEOPLE_TO_SHARE, Model
from assessment.records import Context, NotReadyError, Person, TrialRecord
from assessment.skill import predict, skill
from sports.layout import ContextSettings, Layout


class ExportedContext(BaseModel):
    """A context of the model. The weights know it by its position in the manifest."""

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
    """Assess one made-up trial in each context, so that a model which cannot answer is never stored."""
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
    """Return the part of a model that may leave its server: the contexts that enough people shaped."""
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
    """Return a context's layout without any one person's traces, or None if that is impossible.

    A layout that too few people shaped, as all of release 0.1.0's, takes the mean traces of everyone there.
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
    """Store an imported model and return its version here. Stored trials are aligned to its layouts."""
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
    if clash := spec_conflict(bundle.model.spec, domain.spec):
        raise ProblemError(
            f"The model is from another kind of domain: {domain.name} differs in {clash}. "
            "Give a domain here the spec of the one that it came from, and import it there."
        )
    return domain
