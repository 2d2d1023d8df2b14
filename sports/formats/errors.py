"""Refusals and notes that several formats share, and the quoting of a file's own text in them."""

from sports.errors import InputError


def truncated(evidence: str) -> InputError:
    return InputError(f"The file is truncated or damaged: {evidence}. Export or copy it again, whole.")


def foreign(evidence: str) -> InputError:
    return InputError(
        f"The file is in no format that is read here: {evidence}. "
        "Send the logger's own file, or a CSV export with a header row, time and the domain's channels."
    )


def printable(text: str, length: int = 100) -> str:
    """Text from a file, made fit to store and to quote."""
    return "".join(filter(str.isprintable, " ".join(text[: 4 * length].split())))[:length]


def listing(names: list[str], most: int = 30) -> str:
    shown = ", ".join(printable(name, 40) for name in names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def tally(what: str, count: int) -> list[str]:
    """A note on how often something was done, if it was."""
    return [f"{what}: {count:,}."] if count else []
