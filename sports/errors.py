"""Why an upload is refused. Every message names the cause and the remedy."""


class InputError(ValueError):
    """The upload cannot be used as it is."""

    columns: list[str] | None = None
    """The names of the file's columns, if it is a table, so that a caller can offer them."""


class TooLargeError(InputError):
    """The upload is past a stated limit."""
