from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Annotated, Literal

import typer

from sports.formats.sheets import DeclaredColumns
from subskill import output
from subskill.connection import connected
from subskill.folders import Entry, label_of, list_files
from subskill.options import DEFAULT_DOMAIN, AsJson, Condition, DomainName, Url, pairs
from subskill.output import counted
from subskill_client import ApiError, Domain, UsageError
from subskill_client.answers import Upload

_AT_ONCE = 4
_OF_THE_FILE = (404, 409, 413, 422)  # any other refusal would meet every file alike


@dataclass(frozen=True)
class Outcome:
    file: str
    participant: str
    context: str
    status: Literal["taken", "known", "refused"]
    error: str | None = None
    answer: Upload | None = None


def import_files(
    folder: Annotated[Path, typer.Argument(exists=True, help="A folder, or one file.")],
    domain: DomainName = DEFAULT_DOMAIN,
    participant: Annotated[str | None, typer.Option(help="Whose files, where no index.csv says.")] = None,
    context: Annotated[str | None, typer.Option(help="Their context, where no index.csv says.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="CHANNEL=COLUMN", help="Name a column that is not recognised.")
    ] = None,
    unit: Annotated[list[str] | None, typer.Option(metavar="CHANNEL=UNIT", help="State a unit.")] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Samples a second, where no index.csv says.")
    ] = None,
    condition: Condition = None,
    any_vehicle: Annotated[
        bool, typer.Option("--any-vehicle", help="Take files that name another vehicle than their context's.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what is recognised; store nothing.")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Upload a folder of files.

    Sends what FOLDER/index.csv lists, or else one person's files. Fails if any file is refused.
    """
    columns, units = pairs("--column", column), pairs("--unit", unit)
    conditions = pairs("--condition", condition)

    def upload(cohort: Domain, entry: Entry) -> Upload:
        return cohort.participant(entry.participant).upload(
            entry.path,
            entry.context,
            recorded_at=entry.recorded_at,
            columns=columns,
            units=units,
            rate=rate if entry.rate is None else entry.rate,
            conditions=conditions | entry.conditions,
            metrics=entry.metrics,
            label=label_of(entry.file),
            any_vehicle=any_vehicle,
            dry_run=dry_run,
        )

    with connected(url) as client:
        cohort = client.domain(domain)
        entries = list_files(folder, participant, context, DeclaredColumns(cohort.describe()))
        with output.progress_bar("Importing") as show:
            outcomes = _send_all(entries, lambda e: _outcome(e, partial(upload, cohort, e), dry_run), show)
        needs = cohort.describe()["needs"]
    if as_json:
        output.print_json({"domain": domain, "dry_run": dry_run, "files": outcomes, "needs": needs})
    else:
        _report(outcomes, dry_run)
        output.say(*(["This was a dry run: nothing was stored."] if dry_run else needs))
    if any(outcome.status == "refused" for outcome in outcomes):
        raise typer.Exit(1)


def _send_all(
    entries: list[Entry], send: Callable[[Entry], Outcome], show: Callable[[float, str], None]
) -> list[Outcome]:
    """Different people's files go side by side, and each person's in order, as undated ones are dated so."""
    outcomes: dict[int, Outcome] = {}
    stopped = Event()

    def send_in_turn(positions: list[int]) -> None:
        for position in takewhile(lambda _: not stopped.is_set(), positions):
            show(len(outcomes) / len(entries), entries[position].file)
            outcomes[position] = send(entries[position])

    by_person: dict[str, list[int]] = defaultdict(list)
    for position, entry in enumerate(entries):
        by_person[entry.participant].append(position)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            list(pool.map(send_in_turn, by_person.values()))
        finally:
            stopped.set()
    return [outcomes[position] for position in range(len(entries))]


def _outcome(entry: Entry, upload: Callable[[], Upload], dry_run: bool) -> Outcome:
    outcome = partial(Outcome, entry.file, entry.participant, entry.context)
    try:
        answer = upload()
    except OSError as error:
        return outcome("refused", f"The file cannot be opened ({error.strerror}): check its name.")
    except (ApiError, UsageError) as error:
        if isinstance(error, ApiError) and error.status not in _OF_THE_FILE:
            raise
        return outcome("refused", str(error))
    return outcome("taken" if answer["new"] or dry_run else "known", answer=answer)


def _report(outcomes: list[Outcome], dry_run: bool) -> None:
    answers = [(each, each.answer) for each in outcomes if each.answer]
    output.table(
        ["File", "Participant", "Context", "Format", "Trials", "Skipped", "Notes"],
        (
            [
                each.file,
                each.participant,
                each.context,
                answer["format"],
                len(answer["trials"]),
                len(answer["skipped"]),
                _recognised(answer) if dry_run else " ".join(answer["notes"]),
            ]
            for each, answer in answers
        ),
    )
    output.table(
        ["Skipped in", "From", "Duration", "Why"],
        (
            [each.file, f"{trial['start']:.0f} s", f"{trial['duration']:.1f} s", trial["reason"]]
            for each, answer in answers
            for trial in answer["skipped"]
        ),
    )
    refused = [each for each in outcomes if each.status == "refused"]
    output.say(*(f"Refused {each.file}: {each.error}" for each in refused), style="red")
    taken = [answer for each, answer in answers if each.status == "taken"]
    trials, skipped = sum(a["added"] for a in taken), sum(len(a["skipped"]) for a in taken)
    output.say(
        f"{counted(len(taken), 'file')} taken, with {counted(trials, 'trial')} ({skipped} more skipped); "
        f"{len(answers) - len(taken)} here already; {len(refused)} refused.",
        style="bold",
    )


def _recognised(answer: Upload) -> str:
    return ", ".join(f"{each['channel']}={each['column']} ({each['unit']})" for each in answer["columns"])
