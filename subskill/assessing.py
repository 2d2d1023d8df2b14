"""The coach's commands: `skill`, `debrief`, `brief`, `what-if`, `recommend`, `table` and `lessons`.

This is the end of the data flow. Each command asks the API for an answer, and prints it through `output.py`,
or as JSON or CSV. A lesson is recorded after a debrief, and the participant's next outing gives its outcome.
"""

import sys
import time
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Literal

import typer

from sports.formats.sheets import parse_number
from subskill import output
from subskill.options import (
    DEFAULT_DOMAIN,
    AsJson,
    Condition,
    DomainName,
    Until,
    Url,
    connected,
    pairs,
    time_option,
)
from subskill_client import ApiError, Client, Domain, Participant, UsageError
from subskill_client.api import Json
from subskill_client.participant import WAIT

_WAIT_SECONDS = 30  # for all the pending fits together
_SUMMARY_FIELDS = ("model", "stale", "trials", "percentile", "cohort_rank", "group", "unusual")

Model = Annotated[int | None, typer.Option(help="A version. Default: the current one.")]
Last = Annotated[int | None, typer.Option(help="How many recent trials. Default: the domain's window.")]
Wait = Annotated[
    float, typer.Option(min=0, max=60, help="Seconds to wait for work that may change the answer.")
]
Context = Annotated[str | None, typer.Option(help="Default: that of the person's latest trial.")]


def latest_context(person: Participant, until: datetime | None = None) -> str:
    """Return the context of the participant's latest trial, ignoring trials recorded after `until`."""
    trials = [t for t in person.trials() if not until or datetime.fromisoformat(t["recorded_at"]) <= until]
    if not trials:
        raise UsageError(f"{person.name} has no trials: give --context.")
    return trials[-1]["context"]


def _with_fresh_skill(cohort: Domain, person: Json, deadline: float) -> Json:
    """Return a row of the participant list, fetching its skill summary again if it is missing or stale.

    The request waits for a pending fit until `deadline`, which is a value of `time.monotonic()`.
    """
    if person["skill"] and not person["skill"]["stale"]:
        return person
    try:
        answer: Json = dict(cohort.participant(person["id"]).skill(wait=max(deadline - time.monotonic(), 0)))
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
        return person | {"skill": None}  # they have nothing that the model can use
    subskills = {
        name: {"evidence": part["evidence"], "score": part["score"]}
        for name, part in answer["subskills"].items()
    }
    return person | {"skill": {name: answer[name] for name in _SUMMARY_FIELDS} | {"subskills": subskills}}


def skill(
    participant: Annotated[str | None, typer.Argument(help="Default: everyone, in brief.")] = None,
    domain: DomainName = DEFAULT_DOMAIN,
    context: Annotated[str | None, typer.Option(help="Use only trials there.")] = None,
    model: Model = None,
    last: Last = None,
    until: Until = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a person's subskills, or the whole cohort's."""
    if participant is None and (context, model, last, until) != (None,) * 4:
        raise UsageError("--context, --model, --last and --until apply to one person: name them.")
    with connected(url) as client:
        cohort = client.domain(domain)
        if participant is None:
            spec, people = cohort.describe(), list(cohort.participants())
            if spec["current_model"]:
                deadline = time.monotonic() + _WAIT_SECONDS
                people = [_with_fresh_skill(cohort, person, deadline) for person in people]
            if as_json:
                return output.print_json({"items": people})
            return output.print_cohort(spec, people)
        answer = cohort.participant(participant).skill(context, model=model, last=last, until=until)
        return output.print_json(answer) if as_json else output.print_skill(cohort.describe(), answer)


def debrief(
    participant: str,
    domain: DomainName = DEFAULT_DOMAIN,
    context: Context = None,
    until: Until = None,
    against: Annotated[
        Literal["expert", "best"] | None, typer.Option(help="Default: expert where there is one, else best.")
    ] = None,
    other: Annotated[
        str | None, typer.Option(metavar="PARTICIPANT", help="Compare with them instead.")
    ] = None,
    condition: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION=VALUE", help="Review the outing's trials that have it. Repeatable."),
    ] = None,
    model: Model = None,
    wait: Wait = _WAIT_SECONDS,
    segment: Annotated[str | None, typer.Option(help="Also show this segment's facts.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Review a person's latest outing: what to fix, and whether the previous advice worked."""
    conditions = pairs("--condition", condition)
    with connected(url) as client:
        cohort = client.domain(domain)
        person = cohort.participant(participant)
        context = context or latest_context(person, until)
        answer = person.debrief(
            context, until=until, against=against, other=other, conditions=conditions, model=model, wait=wait
        )
        if as_json:
            return output.print_json(answer)
        output.print_debrief(cohort.describe(), answer, segment)
        return output.warn_if_stale(answer["stale"])


def brief(
    participant: str,
    domain: DomainName = DEFAULT_DOMAIN,
    context: Context = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Give one short piece of advice for a person's next trial."""
    with connected(url) as client:
        person = client.domain(domain).participant(participant)
        answer = person.brief(context or latest_context(person))
    if as_json:
        return output.print_json(answer)
    cue = f"{answer['segment']}: {answer['cue']}" if answer["cue"] else "There is nothing clear to change."
    output.say(cue, *answer["cautions"], answer["summary"])
    return output.warn_if_stale(answer["stale"])


def what_if(
    participant: str,
    to: Annotated[list[str] | None, typer.Option(metavar="SUBSKILL=SCORE", help="Set a score.")] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="SUBSKILL=POINTS", help="Move a score.")] = None,
    donor: Annotated[
        list[str] | None, typer.Option(metavar="SUBSKILL=PARTICIPANT", help="Take another person's.")
    ] = None,
    domain: DomainName = DEFAULT_DOMAIN,
    context: Context = None,
    condition: Condition = None,
    model: Model = None,
    last: Last = None,
    until: Until = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Predict how much a person would gain by changing their subskill scores, and in which segments."""
    changes: dict[str, dict[str, float | str]] = {}
    for kind, values in (("to", to), ("by", by), ("donor", donor)):
        for subskill, value in pairs(f"--{kind}", values).items():
            if subskill in changes:
                raise UsageError(f"{subskill} is changed twice: keep one change.")
            changes[subskill] = {kind: value if kind == "donor" else parse_number(value)}
    if not changes:
        raise UsageError("Nothing is changed: give --to, --by or --donor, such as --by control_inputs=20.")
    conditions = pairs("--condition", condition)
    with connected(url) as client:
        cohort = client.domain(domain)
        person = cohort.participant(participant)
        answer = person.what_if(
            context or latest_context(person, until),
            changes,
            model=model,
            last=last,
            until=until,
            conditions=conditions,
        )
        return output.print_json(answer) if as_json else output.print_what_if(cohort.describe(), answer)


def recommend(
    participant: str,
    domain: DomainName = DEFAULT_DOMAIN,
    context: Context = None,
    condition: Condition = None,
    model: Model = None,
    last: Last = None,
    until: Until = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Rank a person's subskills by the gain from reaching the expert's level, with a next step for each."""
    conditions = pairs("--condition", condition)
    with connected(url) as client:
        cohort = client.domain(domain)
        person = cohort.participant(participant)
        answer = person.recommendations(
            context or latest_context(person, until),
            model=model,
            last=last,
            until=until,
            conditions=conditions,
        )
        return (
            output.print_json(answer) if as_json else output.print_recommendations(cohort.describe(), answer)
        )


def table(
    rows: Annotated[
        Literal["cohort", "trials"], typer.Argument(help="Scores by person, or metrics by trial.")
    ],
    domain: DomainName = DEFAULT_DOMAIN,
    since: Annotated[
        datetime | None,
        typer.Option(parser=time_option, metavar="TIME", help="Only what changed from then on."),
    ] = None,
    url: Url = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of CSV.")] = False,
) -> None:
    """Print the cohort or its trials as CSV."""
    with connected(url) as client:
        cohort = client.domain(domain)
        if as_json:
            read = cohort.cohort_table if rows == "cohort" else cohort.trial_table
            return output.print_json(read(since=since))
        return _print_csv(client, f"{cohort.path}/{rows}", since, WAIT if rows == "cohort" else None)


def _print_csv(client: Client, path: str, since: datetime | None, wait: float | None) -> None:
    """Print every page of a table as one CSV file, with a single header row."""
    page = client.request("GET", path, params={"format": "csv", "since": since, "wait": wait})
    sys.stdout.buffer.write(page.content)
    output.say(f"For what changes next: --since {page.headers['X-As-Of']}", stderr=True)
    while "next" in page.links:
        page = client.request("GET", path + page.links["next"]["url"])
        sys.stdout.buffer.write(page.content.partition(b"\n")[2])


lessons = typer.Typer(help="Record what a person was taught, and see what came of it.", no_args_is_help=True)


@lessons.command("add")
def add_lesson(
    participant: str,
    domain: DomainName = DEFAULT_DOMAIN,
    context: Context = None,
    coach: Annotated[str | None, typer.Option(help="Who gave it.")] = None,
    given_at: Annotated[
        datetime | None, typer.Option(parser=time_option, metavar="TIME", help="Default: now.")
    ] = None,
    segment: Annotated[
        list[str] | None, typer.Option(help="What it was about. Repeatable. Default: the debrief's focus.")
    ] = None,
    cause: Annotated[str | None, typer.Option(help="The fault in those segments.")] = None,
    drill: Annotated[str | None, typer.Option(help="What they were to practise there.")] = None,
    note: Annotated[str | None, typer.Option(help="What they were told.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Record what a person was taught, so that their next debrief reports whether it worked."""
    if not segment and (cause or drill or note):
        raise UsageError("--cause, --drill and --note describe a segment: give --segment.")
    items = [{"segment": name, "cause": cause, "drill": drill, "note": note} for name in segment or []]
    with connected(url) as client:
        person = client.domain(domain).participant(participant)
        context = context or latest_context(person, given_at)
        lesson = person.add_lesson(context, items or None, coach=coach, given_at=given_at)
    return output.print_json(lesson) if as_json else output.print_lessons([lesson])


@lessons.command("list")
def list_lessons(
    participant: str,
    domain: DomainName = DEFAULT_DOMAIN,
    context: Annotated[str | None, typer.Option(help="Only those there.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a person's lessons, with their outcomes."""
    with connected(url) as client:
        found = list(client.domain(domain).participant(participant).lessons(context))
    return output.print_json({"items": found}) if as_json else output.print_lessons(found)


@lessons.command("delete")
def delete_lesson(
    participant: str, lesson: int, domain: DomainName = DEFAULT_DOMAIN, url: Url = None
) -> None:
    """Delete one lesson."""
    with connected(url) as client:
        client.domain(domain).participant(participant).delete_lesson(lesson)
    output.say(f"Deleted lesson {lesson}.")


@lessons.command()
def effects(
    by: Annotated[Literal["drill", "coach", "cause"], typer.Option(help="What to compare.")] = "drill",
    domain: DomainName = DEFAULT_DOMAIN,
    context: Annotated[str | None, typer.Option(help="Only the lessons there.")] = None,
    until: Annotated[
        datetime | None, typer.Option(parser=time_option, metavar="TIME", help="Use nothing later.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show the gain from lessons by drill, coach or cause, beyond what was expected without them."""
    with connected(url) as client:
        school = client.domain(domain)
        answer = school.effects(by, context=context, until=until)
        return output.print_json(answer) if as_json else output.print_effects(school.describe(), answer)


@lessons.command("table")
def lesson_table(
    domain: DomainName = DEFAULT_DOMAIN,
    model: Annotated[int | None, typer.Option(help="Default: the current one.")] = None,
    last: Annotated[int | None, typer.Option(help="Trials that each embedding rests on.")] = None,
    url: Url = None,
) -> None:
    """Print everyone's lessons as CSV, each with its outcome and the pupil's embedding before it."""
    with connected(url) as client:
        params = {"model": model, "last": last, "format": "csv", "wait": WAIT}
        sys.stdout.buffer.write(
            client.request("GET", f"{client.domain(domain).path}/lessons", params=params).content
        )
