"""Whom a person can be compared with in one context."""

from collections import Counter
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, exists, select

from app.debrief.trials import trials_by_person
from app.domains.store import Domain
from app.models.library import Library
from app.storage.database import Record
from app.storage.tables.cohort import trials
from app.storage.tables.models import Role, model_trials, models
from assessment.debrief.outings import Trials, alike, is_timed
from assessment.debrief.selection import DRAWN, Others, People
from assessment.errors import NotReadyError
from assessment.prediction import expert_trial
from assessment.records import TrialRecord
from sports.spec import DURATION, TIME

COHORT_TRIALS = 1000
"""The latest that were uploaded to a context, among which its best people are sought."""
POOLED = 2
"""People whom a reference must pool for a key that may see none of them."""


class Peers:
    """Everyone in a domain but one person."""

    def __init__(
        self, connection: Connection, library: Library, domain: Domain, person: int, personal: bool
    ) -> None:
        self._connection, self._library, self._spec, self._person = connection, library, domain.spec, person
        self._fewest = POOLED if personal else 1
        has_experts = exists().where(
            model_trials.c.model_id == models.c.id, model_trials.c.role == Role.EXPERT
        )
        query = select(models.c.id, models.c.revision, has_experts.label("has_experts"))
        current = query.filter_by(domain_id=domain.id, version=domain.current_version)
        self._model = None if domain.current_version is None else connection.execute(current).first()

    def at(self, context: Record, own: Trials) -> Others:
        """`context` is a row of `visited`. The current model's experts are the named ones."""
        here = (trials.c.context_id == context.id) & (trials.c.participant_id != self._person)
        named: People = {}
        if self._model and self._model.has_experts:
            experts = select(model_trials.c.trial_id).filter_by(model_id=self._model.id, role=Role.EXPERT)
            named = trials_by_person(self._connection, here & trials.c.id.in_(experts), COHORT_TRIALS)
        enough = is_timed(self._spec) and all(
            sum(bool(alike(self._spec, theirs, trial)) for theirs in named.values()) >= self._fewest
            for trial in {str(trial.conditions): trial for trial in own}.values()
        )
        cohort = {} if enough else trials_by_person(self._connection, here, COHORT_TRIALS)
        # A model that was trained on another server came without its experts' trials.
        drawn = (
            partial(self._drawn, self._model, context)
            if self._model and not self._model.has_experts
            else None
        )
        return Others(cohort, named, self._fewest, drawn)

    def _drawn(self, stored: Record, context: Record, like: TrialRecord) -> TrialRecord | None:
        model = self._library.model(stored.id, stored.revision)
        conditions = {name: value for name, value in like.conditions.items() if name in model.spec.conditions}
        try:
            channels = expert_trial(
                model, self._library.context(context.layout_id, context.revision), conditions
            )
        except NotReadyError:
            return None
        metrics = {DURATION: float(channels[TIME][-1])} if TIME in channels else {}
        if self._spec.peak_of in channels:
            metrics[self._spec.performance.metric] = float(channels[self._spec.peak_of].max())
        return TrialRecord(DRAWN, 0, like.recorded_at, channels, metrics, like.conditions)


def pooled(people: People) -> People:
    """Without the channels and metrics that too few of them have, which would be one person's own."""
    if DRAWN in people:
        return people
    channels = Counter(name for own in people.values() for name in {n for t in own for n in t.aligned})
    metrics = Counter(name for own in people.values() for name in {n for t in own for n in t.metrics})

    def shared(trial: TrialRecord) -> TrialRecord:
        return replace(
            trial,
            aligned={name: values for name, values in trial.aligned.items() if channels[name] >= POOLED},
            metrics={name: value for name, value in trial.metrics.items() if metrics[name] >= POOLED},
        )

    return {person: [shared(trial) for trial in own] for person, own in people.items()}
