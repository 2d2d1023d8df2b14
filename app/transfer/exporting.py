"""What of a model may leave its server."""

import warnings

import numpy as np
from sqlalchemy import Connection

from app.contexts.store import Setup, setups_on
from app.domains.store import Domain
from app.errors import ConflictError
from app.storage.database import Record
from app.storage.tables.cohort import trials
from app.transfer.bundle import Bundle, ExportedContext, Manifest
from app.trials.records import load_trials, most_recent
from assessment.answers import Report
from assessment.model import MIN_PEOPLE_TO_SHARE, Model
from sports.layout import Layout


def exported(connection: Connection, domain: Domain, stored: Record, model: Model) -> Bundle:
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
        report=Report.model_validate(stored.report | {"contexts": sorted(names.values())}),
        reference_gap={name: gap for name, gap in stored.reference_gap.items() if name in names.values()},
        contexts=list(contexts.values()),
    )
    return Bundle(manifest, model.rekeyed({key: position for position, key in enumerate(contexts)}, names))


def _anonymous_layout(connection: Connection, setup: Setup) -> Layout | None:
    """A layout that too few people here shaped, as all of 0.1.0's, gets everyone's mean traces for its own.
    None if that mean would be of too few people as well."""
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
