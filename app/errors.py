"""Defines the errors that refuse a request. Every message names the cause and the remedy.

Services raise them, and `app.http.messages` turns them into HTTP error responses.
"""


class ProblemError(Exception):
    """An error that refuses a request, with a message for the caller.

    If `detail` reveals something about another participant, a key that is limited to some participants is
    shown `redacted` instead.
    """

    status = 422

    def __init__(
        self,
        detail: str,
        headers: dict[str, str] | None = None,
        *,
        code: str | None = None,
        redacted: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.headers, self.code, self.redacted = headers, code, redacted


class UnauthenticatedError(ProblemError):
    status = 401


class ForbiddenError(ProblemError):
    status = 403


class NotFoundError(ProblemError):
    status = 404


class ConflictError(ProblemError):
    status = 409


class TooManyError(ProblemError):
    status = 429


class OutdatedError(ConflictError):
    """The inputs of some work changed before its result could be stored, so the work must be repeated."""
