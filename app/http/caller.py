"""Who is calling, and what they may see and do."""

import unicodedata
from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, true

from app.errors import ForbiddenError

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
        """The key is for some participants, and must learn nothing of the others."""
        return self.participants is not None

    def sees(self, participant: str) -> bool:
        return self.participants is None or unicodedata.normalize("NFC", participant) in self.participants

    def sees_participant(self, name: ColumnElement[str]) -> ColumnElement[bool]:
        return true() if self.participants is None else name.in_(self.participants)

    def sees_domain(self, name: ColumnElement[str]) -> ColumnElement[bool]:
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
        """The refusal is the same whether or not that person exists."""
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
