"""The trials that one trial is compared with."""

from collections import defaultdict

from sqlalchemy import Connection, select

from app.domains.store import Domain
from app.models.store import Role, find_model
from app.storage.database import Record
from app.storage.tables.cohort import trials
from app.storage.tables.models import model_trials
from app.trials.records import load_trials, most_recent
from assessment.comparison import best_trials
from assessment.records import TrialRecord


def usual_trials(connection: Connection, domain: Domain, person: int, trial: Record) -> list[TrialRecord]:
    """The person's window in the trial's context, leaving out the trial itself."""
    theirs = (trials.c.participant_id == person) & (trials.c.context_id == trial.context_id) & trials.c.counts
    which = most_recent(theirs & (trials.c.id != trial.id), domain.spec.window)
    return [record for _, record in load_trials(connection, which)]


def expert_trials(
    connection: Connection, domain: Domain, trial: Record
) -> tuple[list[TrialRecord], int | None]:
    """The current model's expert reference and its version, or else the context's best trials."""
    counted = (trials.c.context_id == trial.context_id) & trials.c.counts
    if domain.current_version is not None:
        model = find_model(connection, domain, None)
        experts = select(model_trials.c.trial_id).filter_by(model_id=model.id, role=Role.EXPERT)
        if found := [record for _, record in load_trials(connection, counted & trials.c.id.in_(experts))]:
            return found, model.version
    by_person = defaultdict(list)
    for row in connection.execute(
        select(*trials.c["id", "participant_id", "recorded_at", "metrics"]).where(counted)
    ):
        by_person[str(row.participant_id)].append(TrialRecord(row.id, 0, row.recorded_at, {}, row.metrics))
    best = [record.id for record in best_trials(domain.spec, by_person)]
    return [record for _, record in load_trials(connection, trials.c.id.in_(best))], None
