from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from sports.formats.sheets import column_name, is_number, parse_number, read_sheet, time_parser
from subskill import output
from subskill.connection import connected
from subskill.options import DEFAULT_DOMAIN, AsJson, DomainName, Url
from subskill_client import ApiError, SubskillError, UsageError

# The date is required, since it is what makes a sheet that is sent again count once.
_REQUIRED = ("participant", "measured_at")


@dataclass(frozen=True)
class _Results:
    place: str
    participant: str
    measured_at: datetime
    values: dict[str, float]


def drills(
    file: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="A sheet: participant, measured_at and metrics."),
    ],
    domain: DomainName = DEFAULT_DOMAIN,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Upload a sheet of drill and test results."""
    with connected(url) as client:
        cohort = client.domain(domain)
        rows = _read(file, list(cohort.describe()["metrics"]))
        stored: list[object] = []
        with output.progress_bar("Uploading") as show:
            for row in rows:
                show(len(stored) / len(rows), row.participant)
                try:
                    person = cohort.participant(row.participant)
                    answer = person.add_drills(row.values, measured_at=row.measured_at)
                except (ApiError, UsageError) as error:
                    raise SubskillError(f"{row.place}: {error} The rows above it are stored.") from None
                stored.append({"participant": row.participant, **answer})
    if as_json:
        output.print_json({"items": stored})
    else:
        results = output.counted(sum(len(row.values) for row in rows), "result")
        people = output.counted(len({row.participant for row in rows}), "participant")
        output.say(f"{domain} has the sheet's {results} of {people}.")


def _read(file: Path, metrics: Sequence[str]) -> list[_Results]:
    """Columns of text are notes. One of numbers that names no metric is more likely a misspelt one."""
    by_column = {column_name(metric): metric for metric in metrics}
    found = []
    rows = read_sheet(file.read_bytes(), str(file), _REQUIRED, list(by_column))
    parse_time = time_parser(rows, "measured_at")
    for row in rows:
        for column, cell in row.cells.items():
            if column not in (*_REQUIRED, *by_column) and is_number(cell):
                raise UsageError(
                    f"{row.place} has a number under {column or 'no heading'}, which is not a metric: "
                    f"delete the column, or name it as one of {', '.join(metrics)}."
                )
        values = {name: row.value(c, parse_number) for c, name in by_column.items() if row.has(c)}
        if values:
            who, when = row.value("participant", str), row.value("measured_at", parse_time)
            found.append(_Results(row.place, who, when, values))
    if not found:
        raise UsageError(f"{file} holds no result: add a column for any of {', '.join(metrics)}.")
    return found
