"""What of a model may leave its server."""

import warnings

import numpy as np
from sqlalchemy import Connection, distinct, func, select

from app.contexts.store import Setup, setups_on
from app.domains.store import Domain
from app.errors import ConflictError
from app.storage.database import Record
from app.storage.tables.cohort import trials
from app.storage.tables.models import Role, model_trials
from app.transfer.bundle import Bundle, Manifest, Place
from app.trials.records import load_trials, most_recent
from assessment.answers import Report
from assessment.model import Model
from sports.layout import Layout

MIN_PEOPLE = 3
"""With fewer in a context, its bases would be one person's trial, or give it away to the other."""


def exported(connection: Connection, domain: Domain, stored: Record, model: Model) -> Bundle:
    people = select(trials.c.context_id, func.count(distinct(model_trials.c.participant_id)))
    people = people.join_from(model_trials, trials, trials.c.id == model_trials.c.trial_id)
    people = people.where(model_trials.c.model_id == stored.id, model_trials.c.role == Role.BASIS)
    crowded = {
        key for key, count in connection.execute(people.group_by(trials.c.context_id)) if count >= MIN_PEOPLE
    }
    setups = {
        setup.layout_id: setup
        for setup in setups_on(connection, domain)
        if setup.id in crowded and setup.layout_id and model.shareable(setup.layout_id)
    }
    if not setups:
        raise ConflictError(
            f"Model {stored.version} has no context that it learned from {MIN_PEOPLE} people here, and any "
            "other would give away one person's trials. Export it where it was trained, or train again."
        )
    names = sorted(setup.name for setup in setups.values())
    manifest = Manifest(
        settings=stored.settings,
        report=Report.model_validate(stored.report | {"contexts": names}),
        reference_gap={name: gap for name, gap in stored.reference_gap.items() if name in names},
        contexts=[
            Place(
                name=s.name, course=s.course.name, settings=s.course.settings, layout=_pooled(connection, s)
            )
            for s in setups.values()
        ],
    )
    keys = {key: position for position, key in enumerate(setups)}
    return Bundle(manifest, model.rekeyed(keys, {key: setup.name for key, setup in setups.items()}))


def _pooled(connection: Connection, setup: Setup) -> Layout:
    """A layout that too few people shaped, as all of 0.1.0's, gets everyone's mean traces for its own."""
    layout = setup.layout
    assert layout is not None
    if len(setup.course.sources) >= MIN_PEOPLE or not layout.reference:
        return layout
    latest = most_recent((trials.c.context_id == setup.id) & trials.c.counts, 1)
    aligned = [trial.aligned for _, trial in load_trials(connection, latest)]
    reference = dict(layout.reference)
    for name, own in layout.reference.items():
        if traces := [channels[name] for channels in aligned if name in channels]:
            with warnings.catch_warnings(action="ignore"):  # of places that no trial saw
                mean = np.nanmean(traces, axis=0)
            reference[name] = np.where(np.isnan(mean), own, mean).round(3).tolist()
    return layout.model_copy(update={"reference": reference})
