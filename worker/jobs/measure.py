"""The `measure` job: computes, for stored trials, the metrics that were added to their domain's spec."""

from sqlalchemy import select

from app.domains.service import find_domain
from app.errors import OutdatedError
from app.storage.arrays import unpack_channels
from app.storage.tables import contexts, trials
from app.trials.store import journalled, without_removed
from sports.spec import DomainSpec
from sports.trial import measure
from worker.runner import JobAttempt, Store

_BATCH = 200


def run(job: JobAttempt) -> Store:
    measured = measure_stored(job)
    return lambda *_: {"trials": measured}


def measure_stored(job: JobAttempt) -> int:
    """Compute missing metrics in batches, so as not to block uploads. Return how many trials gained one."""
    with job.database.reading() as connection:
        spec = find_domain(connection, job.row.domain_id).spec
        whole = select(trials.c.id, trials.c.metrics).join(contexts).where(trials.c.restorable)
        rows = connection.execute(whole.where(contexts.c.domain_id == job.row.domain_id))
        wanted = {name for name, metric in spec.metrics.items() if metric.statistic}
        lacking = [row.id for row in rows if not wanted <= row.metrics.keys()]
    count = 0
    for start in range(0, len(lacking), _BATCH):
        job.progress(start / len(lacking) if job.row.kind == "measure" else 0)
        count += _measure_batch(job, spec, lacking[start : start + _BATCH])
    return count


def _measure_batch(job: JobAttempt, spec: DomainSpec, ids: list[int]) -> int:
    with job.database.reading() as connection:
        rows = connection.execute(
            select(*trials.c["id", "samples", "aligned"]).where(trials.c.id.in_(ids))
        ).all()
    found = {
        key: measure(spec, unpack_channels(samples), unpack_channels(aligned))
        for key, samples, aligned in rows
    }
    with job.database.writing() as connection:
        domain = find_domain(connection, job.row.domain_id, lock=True)
        if domain.spec != spec:
            raise OutdatedError("The domain's spec kept changing while its trials were measured.")
        stored = select(*trials.c["id", "participant_id", "recorded_at", "metrics", "attached"]).where(
            trials.c.id.in_(found)
        )
        with journalled(connection, domain) as journal:
            for trial in connection.execute(stored).all():
                metrics = without_removed(found[trial.id] | trial.metrics | trial.attached.get("metrics", {}))
                if metrics != trial.metrics:
                    connection.execute(trials.update().filter_by(id=trial.id), {"metrics": metrics})
                    journal.changed(trial)
    return len(journal.trials("trials.changed"))
