from app.jobs.store import AWAITED
from tests.harness.deployment import eventually


def finish_upkeep(cohort):
    """Without the pause that a `bases` job waits for, after which it could move answers under a test."""

    def is_done():
        if cohort.is_idle():
            return True
        cohort.deployment.sql(
            "UPDATE jobs SET priority = :awaited WHERE kind = 'bases' AND ended_at IS NULL", awaited=AWAITED
        )
        return False

    eventually(is_done)
