"""Authenticates API keys, and defines what each caller may see and do.

`app.http.routes` applies these rules before any endpoint runs. A personal key is one that is limited to some
participants. It may call only the operations listed here, and may see a mean over other people only if at
least three of them are in it. Its own participants do not count, because it can subtract their data.
`docs/security.md` describes how the expert, a model's traces and a course's outline each follow that rule.
"""

import asyncio
import hashlib
import hmac
import time
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, bindparam, select, true

from app.errors import ForbiddenError, UnauthenticatedError
from app.settings import Settings, admin_secret
from app.storage.database import Database
from app.storage.tables import keys, now, participants
from assessment.reference import MIN_POOLED

Scope = Literal["read", "write", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)  # each includes those before it


class Caller(BaseModel):
    id: int | None = Field(description="Null for the server's own admin key.")
    name: str
    scope: Scope = Field(description="admin includes write, and write includes read.")
    domains: list[str] | None = Field(description="Null for all domains.")
    participants: list[str] | None = Field(description="Null for everyone in those domains.")
    expires_at: datetime | None

    @property
    def personal(self) -> bool:
        """Whether the key is limited to some participants, and so must learn nothing about the others."""
        return self.participants is not None

    def sees(self, participant: str) -> bool:
        return self.participants is None or unicodedata.normalize("NFC", participant) in self.participants

    def sees_participant(self, name: ColumnElement[str]) -> ColumnElement[bool]:
        """Return the SQL condition that this key may see the participant named in a column."""
        return true() if self.participants is None else name.in_(self.participants)

    def sees_domain(self, name: ColumnElement[str]) -> ColumnElement[bool]:
        """Return the SQL condition that this key may see the domain named in a column."""
        return true() if self.domains is None else name.in_(self.domains)

    def require(self, scope: Scope, domain: str | None) -> None:
        if SCOPES.index(self.scope) < SCOPES.index(scope):
            raise ForbiddenError(
                f"This needs the scope {scope} and the key has {self.scope}: use another key.", code="scope"
            )
        if domain is not None and self.domains is not None and domain not in self.domains:
            raise ForbiddenError(
                f"The key is limited to {', '.join(self.domains)}: use one for this domain.", code="domain"
            )

    def require_participant(self, participant: str) -> None:
        """Raise 403 unless the key covers this participant, without revealing whether they exist."""
        if not self.sees(participant):
            raise ForbiddenError(
                "The key is not for that participant: GET /v1/keys/current lists those that it is for.",
                code="participant",
            )

    def require_everyone(self) -> None:
        if self.personal:
            raise ForbiddenError(
                "This concerns other people and the key is limited to some participants: use another key.",
                code="participant",
            )

    def require_all_domains(self) -> None:
        if self.domains is not None:
            raise ForbiddenError(
                "This concerns all domains and the key is limited to some: use another key.", code="domain"
            )


_CACHE_SECONDS = 1.0  # how long another API process may still honour a revoked key
_LOOKUP = select(keys).where(keys.c.digest == bindparam("digest"))


def _refusal(code: str, detail: str) -> UnauthenticatedError:
    return UnauthenticatedError(detail, {"WWW-Authenticate": "Bearer"}, code=code)


def digest_of(secret: str) -> str:
    """Return a key's SHA-256 hash. A fast hash is safe because keys are 256 random bits, not passwords."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Authenticator:
    """Finds the caller for an Authorization header, caching each key's database lookup for one second."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._admin_digest = digest_of(admin_secret(settings))
        self._admin = Caller(
            id=None, name="server", scope="admin", domains=None, participants=None, expires_at=None
        )
        self._known: dict[str, tuple[asyncio.Task[Caller], float]] = {}

    async def authenticate(self, header: str | None) -> Caller:
        scheme, _, secret = (header or "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise _refusal("missing", "There is no key: send the header Authorization: Bearer KEY.")
        digest = digest_of(secret.strip())
        if hmac.compare_digest(digest, self._admin_digest):
            return self._admin
        moment = time.monotonic()
        if digest not in self._known or self._known[digest][1] < moment:
            # The lookup itself is kept, so that requests which arrive during it do not each make another.
            self._known[digest] = (asyncio.create_task(self._look_up(digest)), moment + _CACHE_SECONDS)
        caller = await asyncio.shield(self._known[digest][0])
        if caller.expires_at and caller.expires_at <= now():
            raise _refusal("expired", f"The key expired at {caller.expires_at:%F %R} UTC: ask for a new one.")
        return caller

    async def _look_up(self, digest: str) -> Caller:
        row = None
        try:
            row = await self._database.first(_LOOKUP, digest=digest)
        finally:
            if row is None:  # unknown keys are not cached, or guessing would fill the memory
                self._known.pop(digest, None)
        if row is None:
            raise _refusal("unknown", "The key is unknown: check it, or ask an admin for one.")
        if row.revoked_at:
            raise _refusal("revoked", "The key was revoked: ask an admin for a new one.")
        return Caller.model_validate(row, from_attributes=True)

    def forget(self) -> None:
        """Clear the cached lookups, so that a revoked key stops working at once in this process."""
        self._known.clear()


# The operations that a personal key may call. All others are refused.
# These answer about the participant in their path.
_OWN = {
    *("get_participant", "get_skill", "get_prediction", "get_recommendations", "create_counterfactual"),
    *("get_history", "get_change", "compare_trial", "get_debrief", "get_brief"),
    *("add_lesson", "list_lessons", "delete_lesson"),
    *("upload_trials", "list_uploads", "update_upload", "delete_upload"),
    *("list_trials", "get_trial", "update_trial", "delete_trial"),
    *("add_drill_results", "list_drill_results", "delete_drill_results"),
}
# These filter their answers to the caller's own participants.
_FILTERED = {
    *("get_current_key", "list_domains", "get_domain", "list_contexts", "get_context", "list_participants"),
    *("list_models", "get_current_model", "get_model", "list_jobs", "list_events"),
    "read_index",
}
OPEN = frozenset(_OWN | _FILTERED)

# Parameters and fields, at any depth, whose value is a participant.
NAMING = frozenset({"participant", "other", "donor"})


def require_own(caller: Caller, fields: Iterable[tuple[str, object]]) -> None:
    """Raise 403 if any parameter or body field names a participant whom the key does not cover."""
    for participant in _named(fields):
        caller.require_participant(participant)


def _named(fields: Iterable[tuple[str, object]]) -> Iterator[str]:
    for name, value in fields:
        if isinstance(value, dict):
            yield from _named(value.items())
        elif isinstance(value, list):
            yield from _named((name, item) for item in value)
        elif isinstance(value, str) and name in NAMING:
            yield value


def own_people(connection: Connection, caller: Caller, domain_id: int) -> frozenset[int] | None:
    """Return the ids of the participants whom a key is limited to, or None if it may see everyone."""
    if not caller.personal:
        return None
    theirs = select(participants.c.id).where(caller.sees_participant(participants.c.name))
    return frozenset(connection.scalars(theirs.where(participants.c.domain_id == domain_id)))


def may_see_mean_of(own: frozenset[int] | None, people: Iterable[int]) -> bool:
    """Return whether a key may see an average over `people`, given the participants that it covers.

    It may unless the average includes only one or two other people, whose data it could then infer.
    """
    return own is None or not 0 < len(set(people) - own) < MIN_POOLED
