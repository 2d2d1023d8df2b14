"""Some loggers name the vehicle that a file was recorded in. Trials in another belong to another context."""


def mismatch(named: str | None, expected: str | None, context: str) -> str | None:
    """Why a file that names one cannot go to a context that expects the other, if it cannot."""
    spellings = {"".join(filter(str.isalnum, name.casefold())) for name in (named, expected) if name}
    if len(spellings) < 2:
        return None
    return (
        f"The file names the vehicle {named}, and the context {context} is for {expected}. "
        "Use a context of its own, or add any_vehicle=true if they are the same."
    )
