from typing import Annotated

import typer

from sports.formats.sheets import parse_number
from subskill import output
from subskill.connection import connected
from subskill.options import DEFAULT_DOMAIN, AsJson, DomainName, Url, pairs
from subskill_client import UsageError
from subskill_client.arrays import Json

Line = Annotated[str | None, typer.Option(metavar="LATITUDE,LONGITUDE", help="A point on it.")]


def context(
    name: Annotated[str | None, typer.Argument(help="Default: list them all.")] = None,
    domain: DomainName = DEFAULT_DOMAIN,
    course: Annotated[str | None, typer.Option(help="Share this course's line, axis and segments.")] = None,
    start_line: Line = None,
    finish_line: Line = None,
    length: Annotated[float | None, typer.Option(help="Of one trial, in metres.")] = None,
    segment: Annotated[
        list[str] | None, typer.Option(metavar="NAME=START", help="Set all the segments, in order.")
    ] = None,
    rename: Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="Name one segment.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List, show or set up contexts."""
    starts = pairs("--segment", segment)
    options = {
        "course": course,
        "start_line": start_line and _point(start_line),
        "finish_line": finish_line and _point(finish_line),
        "length": length,
        "segments": [{"name": part, "start": parse_number(start)} for part, start in starts.items()] or None,
        "segment_names": pairs("--rename", rename) or None,
    }
    stated = {field: value for field, value in options.items() if value is not None}
    if name is None and stated:
        raise UsageError("The context has no name: give one, as in `subskill context spa-gt4 --course spa`.")
    with connected(url) as client:
        cohort = client.domain(domain)
        if name is None:
            listed = list(cohort.contexts())
            return output.print_json({"items": listed}) if as_json else _show(listed)
        described = cohort.put_context(name, **stated) if stated else cohort.context(name)
    if as_json:
        return output.print_json(described)
    _show([described])
    return output.table(
        ["Segment", "From", "To"],
        ([part["name"], f"{part['start']:.5g}", f"{part['end']:.5g}"] for part in described["segments"]),
    )


def _point(text: str) -> Json:
    if text.count(",") != 1:
        raise UsageError(f"{text} is no place: write it as 50.4441,5.9650, with decimal points.")
    latitude, longitude = (parse_number(part.strip()) for part in text.split(","))
    return {"latitude": latitude, "longitude": longitude}


def _show(contexts: list[Json]) -> None:
    fields = ("id", "course", "participants", "trials")
    output.table(
        ["Context", "Course", "Participants", "Trials", "Length", "Segments"],
        (
            [
                *(each[field] for field in fields),
                each["length"] and f"{each['length']:.0f} m",
                len(each["segments"]),
            ]
            for each in contexts
        ),
    )
