"""The commands under `subskill lessons`, which record what participants were taught and show the results."""

from datetime import datetime
from typing import Annotated

import typer

from subskill import output
from subskill.assessing import Context, latest_context
from subskill.options import DEFAULT_DOMAIN, AsJson, DomainName, Url, connected, time_option
from subskill_client import UsageError
from subskill_client.answers import Lesson

lessons = typer.Typer(help="Record what a person was taught, and see what came of it.", no_args_is_help=True)


def _show(found: list[Lesson]) -> None:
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
    return output.print_json(lesson) if as_json else _show([lesson])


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
    return output.print_json({"items": found}) if as_json else _show(found)


@lessons.command()
def delete(participant: str, lesson: int, domain: DomainName = DEFAULT_DOMAIN, url: Url = None) -> None:
    """Delete one lesson."""
    with connected(url) as client:
        client.domain(domain).participant(participant).delete_lesson(lesson)
    output.say(f"Deleted lesson {lesson}.")
