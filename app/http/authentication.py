"""Finding the caller that a secret stands for."""

import asyncio
import hashlib
import hmac
import time

from sqlalchemy import bindparam, select

from app.errors import UnauthenticatedError
from app.http.caller import Caller
from app.settings import Settings, admin_secret
from app.storage.columns import now
from app.storage.database import Database
from app.storage.tables.operations import keys

_TRUSTED_SECONDS = 1.0  # how long another API process may still honour a revoked key
_LOOKUP = select(keys).where(keys.c.digest == bindparam("digest"))


def _refusal(code: str, detail: str) -> UnauthenticatedError:
    return UnauthenticatedError(detail, {"WWW-Authenticate": "Bearer"}, code=code)


def digest_of(secret: str) -> str:
    """A fast hash is enough: stored keys are 256 random bits, not passwords."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Keys:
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
            self._known[digest] = (asyncio.create_task(self._look_up(digest)), moment + _TRUSTED_SECONDS)
        caller = await asyncio.shield(self._known[digest][0])
        if caller.expires_at and caller.expires_at <= now():
            raise _refusal("expired", f"The key expired at {caller.expires_at:%F %R} UTC: ask for a new one.")
        return caller

    async def _look_up(self, digest: str) -> Caller:
        row = None
        try:
            row = await self._database.first(_LOOKUP, digest=digest)
        finally:
            if row is None:  # guesses must not fill the memory
                self._known.pop(digest, None)
        if row is None:
            raise _refusal("unknown", "The key is unknown: check it, or ask an admin for one.")
        if row.revoked_at:
            raise _refusal("revoked", "The key was revoked: ask an admin for a new one.")
        return Caller.model_validate(row, from_attributes=True)

    def forget(self) -> None:
        """After a revocation."""
        self._known.clear()
