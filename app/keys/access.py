"""Who is calling, and what they may do."""

import asyncio
import hashlib
import hmac
import logging
import os
import secrets
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, Field
from sqlalchemy import bindparam, select

from app.errors import ForbiddenError, UnauthenticatedError
from app.settings import Settings
from app.storage.database import Database
from app.storage.tables.operations import keys

log = logging.getLogger(__name__)

Scope = Literal["read", "write", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)  # each includes those before it
KEY_FILE = "api-key"

_TRUSTED_SECONDS = 1.0  # how long another API process may still honour a revoked key
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_LOOKUP = select(keys).where(keys.c.digest == bindparam("digest"), keys.c.revoked_at.is_(None))


class Caller(BaseModel):
    id: int | None = Field(description="Null for the server's own admin key.")
    name: str
    scope: Scope = Field(description="admin includes write, and write includes read.")
    domains: list[str] | None = Field(description="Null for all domains.")

    def require(self, scope: Scope, domain: str | None) -> None:
        if SCOPES.index(self.scope) < SCOPES.index(scope):
            raise ForbiddenError(
                f"This needs the scope {scope} and the key has {self.scope}: use another key."
            )
        if domain is not None and self.domains is not None and domain not in self.domains:
            raise ForbiddenError(f"The key is limited to {', '.join(self.domains)}: use one for this domain.")

    def require_all_domains(self) -> None:
        if self.domains is not None:
            raise ForbiddenError("This concerns all domains and the key is limited to some: use another key.")


def new_secret() -> str:
    return f"ssk_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """A fast hash is enough: stored keys are 256 random bits, not passwords."""
    return hashlib.sha256(secret.encode()).hexdigest()


def admin_secret(settings: Settings) -> str:
    """SUBSKILL_API_KEY, or else the key in the data folder, which the first call makes."""
    if settings.api_key:
        return settings.api_key.get_secret_value().strip()
    path = settings.private_dir() / KEY_FILE
    if not path.exists():
        _write_once(path, new_secret())
        log.info("made an admin key", extra={"fields": {"file": str(path)}})
    return path.read_text().strip()


def _write_once(path: Path, secret: str) -> None:
    """Of processes that start together one wins, and none sees half a key."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:  # readable by its owner alone
        print(secret, file=draft, flush=True)
        with suppress(FileExistsError):
            os.link(draft.name, path)


class Keys:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._admin_digest = digest_of(admin_secret(settings))
        self._admin = Caller(id=None, name="server", scope="admin", domains=None)
        self._known: dict[str, tuple[asyncio.Task[Caller], float]] = {}

    async def authenticate(self, header: str | None) -> Caller:
        scheme, _, secret = (header or "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise UnauthenticatedError(
                "There is no key: send the header Authorization: Bearer KEY.", _CHALLENGE
            )
        digest = digest_of(secret.strip())
        if hmac.compare_digest(digest, self._admin_digest):
            return self._admin
        moment = time.monotonic()
        if digest not in self._known or self._known[digest][1] < moment:
            # The lookup itself is kept, so that requests which arrive during it do not each make another.
            self._known[digest] = (asyncio.create_task(self._look_up(digest)), moment + _TRUSTED_SECONDS)
        return await asyncio.shield(self._known[digest][0])

    async def _look_up(self, digest: str) -> Caller:
        row = None
        try:
            row = await self._database.first(_LOOKUP, digest=digest)
        finally:
            if row is None:  # guesses must not fill the memory
                self._known.pop(digest, None)
        if row is None:
            raise UnauthenticatedError("The key is unknown or revoked: ask an admin for one.", _CHALLENGE)
        return Caller.model_validate(row, from_attributes=True)

    def forget(self) -> None:
        """After a revocation."""
        self._known.clear()
