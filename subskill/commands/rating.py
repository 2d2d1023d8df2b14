from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from sports.formats.sheets import DeclaredColumns, Row, parse_number, read_sheet
from subskill import output
from subskill.connection import connected
from subskill.folders import label_of
from subskill.options import DEFAULT_DOMAIN, AsJson, DomainName, Url
from subskill_client import ApiError, Participant, SubskillError, UsageError
from subskill_client.answers import Trial

_PLACING = ("participant", "file", "repetition", "trial")


def rate(
    file: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="A sheet: participant, file or trial, and ratings."),
    ],
    domain: DomainName = DEFAULT_DOMAIN,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Attach a sheet's ratings, outcomes and conditions to stored trials."""
    with connected(url) as client:
        cohort = client.domain(domain)
        declared = DeclaredColumns(cohort.describe())
        rows = read_sheet(file.read_bytes(), str(file), ["participant"], [*_PLACING, *declared.columns])
        output.say(*declared.unused_note(rows, _PLACING), stderr=True)
        stored = cache(lambda name: _stored(cohort.participant(name)))
        changes: dict[tuple[str, int], Row] = {}
        for row in rows:
            if declared.ratings(row) or declared.conditions(row):
                who = row.value("participant", str)
                try:
                    trial = _find(row, *stored(who))
                except ApiError as error:
                    raise SubskillError(f"{row.place}: {error}") from None
                if changes.setdefault((who, trial), row).cells != row.cells:
                    raise UsageError(f"{row.place} rates a trial a second time: keep one row, with the mean.")
        if not changes:
            names = ", ".join(declared.names) or "the domain's metrics, once its spec declares one"
            raise UsageError(f"{file} holds no rating: add a column for any of {names}.")
        rated = []
        for (who, trial), row in changes.items():
            values = declared.ratings(row), declared.conditions(row)
            try:
                rated.append(
                    cohort.participant(who).update_trial(trial, metrics=values[0], conditions=values[1])
                )
            except ApiError as error:
                raise SubskillError(f"{row.place}: {error} The rows above it are stored.") from None
    if as_json:
        output.print_json({"items": rated})
    else:
        people = output.counted(len({who for who, _ in changes}), "participant")
        output.say(f"Attached to {output.counted(len(rated), 'trial')} of {people}.")


def _stored(person: Participant) -> tuple[list[Trial], dict[int, str | None]]:
    return list(person.trials(status="all")), {upload["id"]: upload["label"] for upload in person.uploads()}


def _find(row: Row, trials: list[Trial], labels: dict[int, str | None]) -> int:
    """By its file, and its number among that file's repetitions; or else by its id."""
    if row.cells.get("file"):
        name = label_of(row.cells["file"])
        trials = [trial for trial in trials if labels.get(trial["upload_id"] or 0) == name]
        if len({trial["upload_id"] for trial in trials}) > 1:
            raise UsageError(
                f"{row.place}: several files were imported as {name}. Give the trial's id instead."
            )
        trials.sort(key=lambda trial: trial["start"])
        if row.cells.get("repetition"):
            number = row.value("repetition", parse_number)
            trials = [trial for position, trial in enumerate(trials, 1) if position == number]
    elif row.cells.get("trial"):
        trials = [trial for trial in trials if trial["id"] == row.value("trial", parse_number)]
    else:
        raise UsageError(f"{row.place} names no file and no trial: add a column for one of them.")
    if len(trials) > 1:
        raise UsageError(
            f"{row.place}: that file holds {len(trials)} trials. Add the column repetition, from 1."
        )
    if not trials or trials[0]["id"] is None:
        raise UsageError(
            f"{row.place}: the participant has no such trial. Check the row, or import the file."
        )
    return trials[0]["id"]
