"""How much depends on a course's layout, and so how readily a later survey replaces it."""

from collections.abc import Sequence
from enum import Enum, IntEnum, auto

from sqlalchemy import Connection, select

from app.contexts.sharing import models_knowing
from app.contexts.store import FEW_UPLOADS, Setup
from app.domains.store import Domain
from app.storage.tables.cohort import trials
from app.storage.tables.operations import jobs

MANY_TRIALS = 1000


class Reliance(IntEnum):
    NONE = auto()
    LARGE = auto()  # cutting so many trials again would cost more than a slightly better survey gains
    EXTENDED = auto()  # models were given bases for it after their training
    PROVISIONAL = auto()  # a model was trained on it when it had only a few uploads, or is being trained
    TRAINED = auto()
    PINNED = auto()  # it came with a model: an imported one, or one from 0.1.0


class Replace(Enum):
    ALWAYS = auto()
    IF_WRONG = auto()  # if the survey does not agree with it
    NEVER = auto()


# After uploads, and before a training. A new layout moves the scores of the models that knew the old one.
POLICY = {
    Reliance.NONE: (Replace.ALWAYS, Replace.ALWAYS),
    Reliance.LARGE: (Replace.IF_WRONG, Replace.IF_WRONG),
    Reliance.EXTENDED: (Replace.IF_WRONG, Replace.ALWAYS),
    Reliance.PROVISIONAL: (Replace.IF_WRONG, Replace.IF_WRONG),
    Reliance.TRAINED: (Replace.NEVER, Replace.IF_WRONG),
    Reliance.PINNED: (Replace.NEVER, Replace.NEVER),
}


def reliance_on(connection: Connection, domain: Domain, setups: Sequence[Setup], job: int = 0) -> Reliance:
    """`job` is the one that asks."""
    course = setups[0].course
    trained = models_knowing(connection, setups)
    if trained and course.pinned:
        return Reliance.PINNED
    if True in trained:
        return Reliance.TRAINED if len(course.surveyed) > FEW_UPLOADS else Reliance.PROVISIONAL
    training = select(jobs.c.id).filter_by(domain_id=domain.id, queue="train", kind="train", state="running")
    if connection.scalar(training.where(jobs.c.id != job)):
        return Reliance.PROVISIONAL
    theirs = select(trials.c.id).where(trials.c.context_id.in_([setup.id for setup in setups]))
    if connection.scalar(theirs.offset(MANY_TRIALS).limit(1)):
        return Reliance.PROVISIONAL if trained else Reliance.LARGE
    return Reliance.EXTENDED if trained else Reliance.NONE
