"""Revokes API keys, and removes deleted domains and participants from them.

A key refers to domains and participants by name. Names can be reused, so a key must lose a name when its
domain or participant is deleted, or it would give access to the next one of that name.
"""

from sqlalchemy import Connection, func, literal, select

from app.storage.tables import JsonContains, Moment, keys, now

_ERASED = "(erased)"


def revoke(connection: Connection, key: int) -> bool:
    """Revoke a key, keeping the first time of revocation. Return False if there is no such key."""
    revoked_at = func.coalesce(keys.c.revoked_at, literal(now(), Moment))
    return bool(connection.execute(keys.update().filter_by(id=key).values(revoked_at=revoked_at)).rowcount)


def withdraw_domain(connection: Connection, domain: str) -> None:
    """Remove a deleted domain and its participants from every key, and revoke keys left with no domain."""
    for key in connection.execute(
        select(keys).where(JsonContains(keys.c.domains, domain)).with_for_update()
    ).all():
        left = [name for name in key.domains if name != domain]
        nobody = {"participants": [], "name": _ERASED} if key.participants else {}
        connection.execute(keys.update().filter_by(id=key.id).values(domains=left, **nobody))
        if not left:
            revoke(connection, key.id)


def withdraw_participant(connection: Connection, domain: str, participant: str) -> None:
    """Remove an erased participant from every key, and revoke keys left with no participant.

    The key's label is erased too, since it may contain their name.
    """
    theirs = select(keys).where(
        JsonContains(keys.c.domains, domain), JsonContains(keys.c.participants, participant)
    )
    for key in connection.execute(theirs.with_for_update()).all():
        left = [name for name in key.participants if name != participant]
        connection.execute(keys.update().filter_by(id=key.id).values(participants=left, name=_ERASED))
        if not left:
            revoke(connection, key.id)
