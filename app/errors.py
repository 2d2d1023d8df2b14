"""Why a request is refused. Every message names the cause and the remedy."""


class ProblemError(Exception):
    """If `detail` tells of another person, `discreet` is what a key for some participants reads instead."""

    status = 422

    def __init__(
        self,
        detail: str,
        headers: dict[str, str] | None = None,
        *,
        code: str | None = None,
        discreet: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.headers, self.code, self.discreet = headers, code, discreet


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
    """What the work was computed from changed before it could be stored, so it must be done again."""
