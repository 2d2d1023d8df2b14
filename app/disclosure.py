"""The rule for what a key that is limited to some participants may learn of the others.

Such a key may see a mean over other people only if at least three of them are in it. It knows its own
people's data and can subtract that, so they do not count. `docs/security.md` describes how the expert, a
model's traces and a course's outline each follow this rule.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from app.http.caller import Caller
from app.storage.tables.cohort import participants
from assessment.pooling import MIN_POOLED


def own_people(connection: Connection, caller: Caller, domain_id: int) -> frozenset[int] | None:
    """Return the ids of the participants whom a key is limited to, or None if it may see everyone."""
    if not caller.personal:
        return None
    theirs = select(participants.c.id).where(caller.sees_participant(participants.c.name))
    return frozenset(connection.scalars(theirs.where(participants.c.domain_id == domain_id)))


def may_see_mean_of(own: frozenset[int] | None, people: Iterable[int]) -> bool:
    """Return whether a key for `own` may see something that these people's data add up to."""
    return own is None or not 0 < len(set(people) - own) < MIN_POOLED
