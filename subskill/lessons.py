"""The commands under `subskill lessons`, which record what participants were taught and show the results.

A lesson is recorded after a debrief. The participant's next outing then gives its outcome.
"""

import sys
from datetime import datetime
from typing import Annotated, Literal

import typer

from subskill import output
from subskill.assessing import Context, latest_context
from subskill.options import DEFAULT_DOMAIN, AsJson, DomainName, Url, connected, time_option
from subskill_client import UsageError
from subskill_client.answers import Effects, Lesson
from subskill_client.arrays import Json
from subskill_client.participant import WAIT

lessons = typer.Typer(help="Record what a person was taught, and see what came of it.", no_args_is_help=True)


def show_lessons(found: list[Lesson]) -> None:
    output.table(
        ["Lesson", "Given", "Coach", "Context", "Segment", "Taught", "Outcome"],
        (
            [
                *(lesson["id"], lesson["given_at"][:10], lesson["coach"], lesson["context"], item["segment"]),
                item["advice"] or item["note"] or item["drill"] or item["cause"],
                item["outcome"] and item["outcome"]["text"],
            ]
            for lesson in found
            for item in lesson["items"]
        ),
    )


def show_effects(spec: Json, answer: Effects) -> None:
    unit = output.Unit.shown_for(spec, answer["unit"])
    if answer["items"]:
        output.table(
            [answer["by"].title(), "Lessons", "Pupils", "Gain (90% interval)", "Clear", "Before and after"],
            (
                [
                    *(item["name"], item["lessons"], item["participants"], unit.interval(item["effect"], 2)),
                    *("yes" if item["clear"] else "no", unit.amount(item["before_and_after"], 2)),
                ]
                for item in answer["items"]
            ),
        )
    else:
        output.say(f"No lesson that names a {answer['by']} has an outcome yet.")
    output.say(*answer["notes"])


@lessons.command()
def add(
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
    """Record a lesson, which the person's next debrief follows up."""
    if not segment and (cause or drill or note):
        raise UsageError("--cause, --drill and --note describe a segment: give --segment.")
    items = [{"segment": name, "cause": cause, "drill": drill, "note": note} for name in segment or []]
    with connected(url) as client:
        person = client.domain(domain).participant(participant)
        context = context or latest_context(person, given_at)
        lesson = person.add_lesson(context, items or None, coach=coach, given_at=given_at)
    return output.print_json(lesson) if as_json else show_lessons([lesson])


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
    return output.print_json({"items": found}) if as_json else show_lessons(found)


@lessons.command()
def delete(participant: str, lesson: int, domain: DomainName = DEFAULT_DOMAIN, url: Url = None) -> None:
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
    """Show what everyone's lessons gained, beyond what would have happened anyway."""
    with connected(url) as client:
        school = client.domain(domain)
        answer = school.effects(by, context=context, until=until)
        return output.print_json(answer) if as_json else show_effects(school.describe(), answer)


@lessons.command()
def table(
    domain: DomainName = DEFAULT_DOMAIN,
    model: Annotated[int | None, typer.Option(help="Default: the current one.")] = None,
    last: Annotated[int | None, typer.Option(help="Trials that each embedding rests on.")] = None,
    url: Url = None,
) -> None:
    """Print everyone's lessons as CSV, each with the embedding from before it and its outcome."""
    with connected(url) as client:
        params = {"model": model, "last": last, "format": "csv", "wait": WAIT}
        sys.stdout.buffer.write(
            client.request("GET", f"{client.domain(domain).path}/lessons", params=params).content
        )
