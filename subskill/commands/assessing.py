"""The commands that ask about a participant: skill, debrief, brief, what-if and recommend."""

import time
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Literal

import typer

from sports.formats.sheets import parse_number
from subskill import debriefs, output, reports
from subskill.connection import connected
from subskill.options import DEFAULT_DOMAIN, AsJson, Condition, DomainName, Until, Url, pairs
from subskill_client import ApiError, Domain, Participant, UsageError
from subskill_client.arrays import Json

_WAIT_SECONDS = 30  # for all the pending fits together
_SUMMARY = ("model", "stale", "trials", "percentile", "cohort_rank", "group", "unusual")

Model = Annotated[int | None, typer.Option(help="A version. Default: the current one.")]
Last = Annotated[int | None, typer.Option(help="How many recent trials. Default: the domain's window.")]
Wait = Annotated[
    float, typer.Option(min=0, max=60, help="Seconds to wait for work that may change the answer.")
]
Context = Annotated[str | None, typer.Option(help="Default: that of the person's latest trial.")]


def latest_context(person: Participant, until: datetime | None = None) -> str:
    trials = [t for t in person.trials() if not until or datetime.fromisoformat(t["recorded_at"]) <= until]
    if not trials:
        raise UsageError(f"{person.name} has no trials: give --context.")
    return trials[-1]["context"]


def _fitted(cohort: Domain, person: Json, deadline: float) -> Json:
    """With the summary that the list of participants gives once their fit has ended."""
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
    return person | {"skill": {name: answer[name] for name in _SUMMARY} | {"subskills": subskills}}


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
                people = [_fitted(cohort, person, deadline) for person in people]
            if as_json:
                return output.print_json({"items": people})
            return reports.cohort(spec, people)
        answer = cohort.participant(participant).skill(context, model=model, last=last, until=until)
        return output.print_json(answer) if as_json else reports.skill(cohort.describe(), answer)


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
    """Review a person's latest outing: what to fix, and whether last time's fixes worked."""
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
        debriefs.show(cohort.describe(), answer, segment)
        return reports.if_stale(answer["stale"])


def brief(
    participant: str,
    domain: DomainName = DEFAULT_DOMAIN,
    context: Context = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Give one cue for a person's next trial."""
    with connected(url) as client:
        person = client.domain(domain).participant(participant)
        answer = person.brief(context or latest_context(person))
    if as_json:
        return output.print_json(answer)
    cue = f"{answer['segment']}: {answer['cue']}" if answer["cue"] else "There is nothing clear to change."
    output.say(cue, *answer["cautions"], answer["summary"])
    return reports.if_stale(answer["stale"])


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
    """Show what changing subskills would gain, and where."""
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
        return output.print_json(answer) if as_json else reports.what_if(cohort.describe(), answer)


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
    """Rank subskills by what reaching the expert's level would gain, each with one realistic step."""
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
        return output.print_json(answer) if as_json else reports.recommendations(cohort.describe(), answer)
