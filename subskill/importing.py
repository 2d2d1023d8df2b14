"""The commands that send a user's data to the service: `import`, `drills` and `rate`.

This is the start of the data flow. `import` uploads recordings unchanged, for the server to cut into trials.
`drills` and `rate` parse a spreadsheet here, and send its rows one by one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Annotated, Literal

import typer

from sports.formats.sheets import (
    DeclaredColumns,
    Row,
    column_name,
    is_number,
    parse_number,
    read_index,
    read_sheet,
    time_parser,
)
from subskill import output
from subskill.options import DEFAULT_DOMAIN, AsJson, Condition, DomainName, Url, connected, pairs
from subskill.output import counted
from subskill_client import ApiError, Domain, Participant, SubskillError, UsageError
from subskill_client.answers import Trial, Upload

INDEX = "index.csv"

_INDEX_NAMES = (INDEX, "index.xlsx")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class FileToImport:
    """One file to upload, with what the index or the command's options say about it."""

    file: str
    path: Path
    participant: str
    context: str
    recorded_at: datetime | None = None
    conditions: dict[str, str | float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    rate: float | None = None


def list_files(
    source: Path, participant: str | None, context: str | None, declared: DeclaredColumns
) -> list[FileToImport]:
    """Return the files to upload: those that the folder's index lists or, with no index, all its files.

    An index with any faulty row raises an error, so nothing is uploaded.
    """
    files = [source] if source.is_file() else sorted(source.iterdir(), key=_natural_order)
    indexes = [file for file in files if file.name.lower() in _INDEX_NAMES]
    if len(indexes) > 1:
        raise UsageError(f"{source} has both {indexes[0].name} and {indexes[1].name}: keep one.")
    if indexes:
        (index,) = indexes
        stated = {key: value for key, value in (("participant", participant), ("context", context)) if value}
        listed, notes = read_index(index.read_bytes(), str(index), declared, stated)
        output.say(*notes, stderr=True)
        entries = (
            FileToImport(path=index.parent / each.file.replace("\\", "/"), **vars(each)) for each in listed
        )
        return [entry for entry in entries if not _is_sidecar(entry.path)]
    if not (participant and context):
        raise UsageError(
            f"{source} has no {INDEX}: add one with the columns file, participant and context, "
            "or give --participant and --context."
        )
    chosen = [f for f in files if f.is_file() and f.name[0] != "." and f.name.lower() not in _SYSTEM_FILES]
    chosen = [file for file in chosen if not _is_sidecar(file)]
    if not chosen:
        raise UsageError(f"{source} holds no files. Folders inside it are not searched: import each.")
    return [FileToImport(file.name, file, participant, context) for file in chosen]


def _is_sidecar(file: Path) -> bool:
    """Return whether this is a MoTeC .ldx file with an .ld log beside it, which is uploaded with the log."""
    return file.suffix.lower() == ".ldx" and any(file.with_suffix(log).is_file() for log in (".ld", ".LD"))


def label_of(name: str) -> str:
    """Return the label under which a file is stored. A sheet of ratings finds the file by this label."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", "?", name.replace("\\", "/")).removeprefix("./")[-255:]


def _natural_order(file: Path) -> list[str | int]:
    """Return a sort key that puts run-2 before run-10.

    The order matters because a file that holds no date is dated when it is uploaded.
    """
    parts = re.split(r"(\d+)", file.name.lower())
    return [int(part) if part.isdecimal() else part for part in parts]


_PARALLEL_UPLOADS = 4
_FILE_ERROR_STATUSES = (404, 409, 413, 422)  # any other error would affect every file, so it stops the import


@dataclass(frozen=True)
class ImportOutcome:
    """What happened to one file: it was stored (taken), was stored before (known), or was refused."""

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

    def upload(cohort: Domain, entry: FileToImport) -> Upload:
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
            outcomes = _send_all(entries, lambda e: _try_upload(e, partial(upload, cohort, e), dry_run), show)
        needs = cohort.describe()["needs"]
    if as_json:
        output.print_json({"domain": domain, "dry_run": dry_run, "files": outcomes, "needs": needs})
    else:
        _print_import_report(outcomes, dry_run)
        output.say(*(["This was a dry run: nothing was stored."] if dry_run else needs))
    if any(outcome.status == "refused" for outcome in outcomes):
        raise typer.Exit(1)


def _send_all(
    entries: list[FileToImport],
    send: Callable[[FileToImport], ImportOutcome],
    show: Callable[[float, str], None],
) -> list[ImportOutcome]:
    """Upload the files, and return their outcomes in the order of `entries`.

    Different participants' files are uploaded in parallel. Each participant's own files go one at a time, in
    order, because a file that holds no date is dated when it is uploaded. A new context takes its layout from
    its first file, so each context's first file is sent beforehand, and not left to a race between uploads.
    """
    outcomes: dict[int, ImportOutcome] = {}
    stopped = Event()

    def send_in_turn(positions: list[int]) -> None:
        for position in takewhile(lambda _: not stopped.is_set(), positions):
            show(len(outcomes) / len(entries), entries[position].file)
            outcomes[position] = send(entries[position])

    by_person: dict[str, list[int]] = defaultdict(list)
    for position, entry in enumerate(entries):
        by_person[entry.participant].append(position)
    firsts = {entry.context: position for position, entry in reversed(list(enumerate(entries)))}
    opening = {p for first in firsts.values() for p in by_person[entries[first].participant] if p <= first}
    send_in_turn(sorted(opening))
    with ThreadPoolExecutor(_PARALLEL_UPLOADS) as pool:
        try:
            list(pool.map(send_in_turn, ([p for p in own if p not in opening] for own in by_person.values())))
        finally:
            stopped.set()
    return [outcomes[position] for position in range(len(entries))]


def _try_upload(entry: FileToImport, upload: Callable[[], Upload], dry_run: bool) -> ImportOutcome:
    """Upload one file and return its outcome. An error that is not specific to this file is raised."""
    outcome = partial(ImportOutcome, entry.file, entry.participant, entry.context)
    try:
        answer = upload()
    except OSError as error:
        return outcome("refused", f"The file cannot be opened ({error.strerror}): check its name.")
    except (ApiError, UsageError) as error:
        if isinstance(error, ApiError) and error.status not in _FILE_ERROR_STATUSES:
            raise
        return outcome("refused", str(error))
    return outcome("taken" if answer["new"] or dry_run else "known", answer=answer)


def _print_import_report(outcomes: list[ImportOutcome], dry_run: bool) -> None:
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
                _recognised_columns(answer) if dry_run else " ".join(answer["notes"]),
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


def _recognised_columns(answer: Upload) -> str:
    return ", ".join(f"{each['channel']}={each['column']} ({each['unit']})" for each in answer["columns"])


# The date is required so that the server can recognise results that are sent twice.
_DRILL_COLUMNS = ("participant", "measured_at")


@dataclass(frozen=True)
class _DrillRow:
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
        rows = _read_drills(file, list(cohort.describe()["metrics"]))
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


def _read_drills(file: Path, metrics: Sequence[str]) -> list[_DrillRow]:
    """Read a sheet of drill results, and return each row that has a value for one of `metrics`.

    Unknown columns of text are ignored. A number in an unknown column raises an error, because the column is
    probably a misspelt metric.
    """
    by_column = {column_name(metric): metric for metric in metrics}
    found = []
    rows = read_sheet(file.read_bytes(), str(file), _DRILL_COLUMNS, list(by_column))
    parse_time = time_parser(rows, "measured_at")
    for row in rows:
        for column, cell in row.cells.items():
            if column not in (*_DRILL_COLUMNS, *by_column) and is_number(cell):
                raise UsageError(
                    f"{row.place} has a number under {column or 'no heading'}, which is not a metric: "
                    f"delete the column, or name it as one of {', '.join(metrics)}."
                )
        values = {name: row.value(c, parse_number) for c, name in by_column.items() if row.has(c)}
        if values:
            who, when = row.value("participant", str), row.value("measured_at", parse_time)
            found.append(_DrillRow(row.place, who, when, values))
    if not found:
        raise UsageError(f"{file} holds no result: add a column for any of {', '.join(metrics)}.")
    return found


_TRIAL_COLUMNS = ("participant", "file", "repetition", "trial")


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
        rows = read_sheet(file.read_bytes(), str(file), ["participant"], [*_TRIAL_COLUMNS, *declared.columns])
        output.say(*declared.unused_note(rows, _TRIAL_COLUMNS), stderr=True)
        stored = cache(lambda name: _trials_and_labels(cohort.participant(name)))
        changes: dict[tuple[str, int], Row] = {}
        for row in rows:
            if declared.ratings(row) or declared.conditions(row):
                who = row.value("participant", str)
                try:
                    trial = _find_trial(row, *stored(who))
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


def _trials_and_labels(person: Participant) -> tuple[list[Trial], dict[int, str | None]]:
    """Return all of a participant's trials, and the labels of their uploads by upload id."""
    return list(person.trials(status="all")), {upload["id"]: upload["label"] for upload in person.uploads()}


def _find_trial(row: Row, trials: list[Trial], labels: dict[int, str | None]) -> int:
    """Return the id of the trial that a row of a ratings sheet refers to.

    The row gives either a file name, with a repetition number if the file holds several trials, or a trial
    id.
    """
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
