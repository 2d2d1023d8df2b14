"""Defines the errors with which an upload is refused. Every message names the cause and the remedy."""


class InputError(ValueError):
    """The input cannot be used as it is. The message is shown to the user."""

    columns: list[str] | None = None
    """The names of the file's columns, if it is a table, so that a caller can offer them."""


class TooLargeError(InputError):
    """The upload exceeds a documented limit on size, memory or parsing time."""
