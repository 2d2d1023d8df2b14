"""Options that several commands share."""

from datetime import datetime
from typing import Annotated

import typer

from sports.errors import InputError
from sports.formats.sheets import parse_time
from subskill_client import UsageError

DEFAULT_DOMAIN = "racing"


def time_option(text: str) -> datetime:
    try:
        return parse_time(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


DomainName = Annotated[str, typer.Option("--domain", "-d", envvar="SUBSKILL_DOMAIN")]
Url = Annotated[
    str | None,
    typer.Option(envvar="SUBSKILL_URL", help="A server elsewhere. Its key goes in SUBSKILL_API_KEY."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Until = Annotated[
    datetime | None,
    typer.Option(parser=time_option, metavar="TIME", help="Use nothing that was recorded later."),
]
Condition = Annotated[
    list[str] | None, typer.Option(metavar="CONDITION=VALUE", help="Such as surface=wet. Repeatable.")
]


def pairs(option: str, values: list[str] | None) -> dict[str, str]:
    """The values of a repeatable NAME=VALUE option."""
    found: dict[str, str] = {}
    for text in values or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise UsageError(f"{option} {text} cannot be read: write it as NAME=VALUE.")
        if found.setdefault(name, value) != value:
            raise UsageError(f"{option} gives {name} twice: give it once.")
    return found
