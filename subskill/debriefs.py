"""Prints a debrief as text, for the `subskill debrief` command."""

from subskill import output
from subskill.output import Unit, counted
from subskill_client import UsageError
from subskill_client.answers import Debrief, Focus
from subskill_client.arrays import Json

_AGAINST = {"expert": "the expert", "best": "their own best", "other": "the other participant"}


def show(spec: Json, answer: Debrief, segment: str | None = None) -> None:
    words, unit = spec["display"], Unit.shown_for(spec, answer["measure"]["unit"])
    conditions = (f"{name} {value}" for name, value in answer["conditions"].items())
    about = ", ".join([answer["started_at"][:10], counted(answer["trials"], words["trial"]), *conditions])
    output.heading(f"Debrief: {answer['participant']} in {spec['id']}, {answer['context']} ({about})")
    output.say(answer["summary"])
    if answer["best"]:
        figures = {
            "Best": answer["best"]["value"],
            "ideal": answer["ideal"],
            "usual spread": answer["usual_spread"],
        }
        shown = (f"{name} {unit.amount(v, 3)}" for name, v in figures.items() if v is not None)
        output.say("", ", ".join(shown) + ".")
    if answer["focus"]:
        output.heading(f"To fix, against {_AGAINST[answer['against']]}")
    for rank, item in enumerate(answer["focus"], 1):
        subskill = f", {item['subskill']}" if item["subskill"] else ""
        output.say(f"{rank}. {item['segment']}: loses {unit.interval(item['loss'], 2)}{subskill}")
        output.say(f"   {item['advice']} {item['why']}", *_step_gain(unit, item))
        output.say(*(f"   {caution}" for caution in item["cautions"]), *_drill(item["drill"]))
    for title, lines in (
        (
            "Patterns",
            [line for item in answer["patterns"] for line in (item["text"], *_drill(item["drill"]))],
        ),
        ("Since last time", [item["text"] for item in answer["follow_up"]]),
        ("Done well", [item["text"] for item in answer["strengths"]]),
    ):
        if lines:
            output.heading(title)
            output.say(*lines)
    if segment:
        _facts(spec, answer, segment)
    named = {item["subskill"] for item in answer["focus"]}
    measured = [f"{name}: {text}" for name, text in answer["measured"].items() if name in named]
    if measured or answer["notes"]:
        output.say("", *measured, *answer["notes"])


def _step_gain(unit: Unit, item: Focus) -> list[str]:
    return [f"   This step should gain {unit.interval(item['step']['gain'], 2)}."] if item["step"] else []


def _drill(text: str | None) -> list[str]:
    return [f"   Drill: {text}"] if text else []


def _facts(spec: Json, answer: Debrief, name: str) -> None:
    facts = {segment["name"]: segment["facts"] for segment in answer["segments"]}
    if name not in facts:
        raise UsageError(f"There is no segment {name}: choose one of {', '.join(facts)}.")
    shown = ((fact, Unit.shown_for(spec, fact["unit"])) for fact in facts[name].values())
    output.table(
        [name, "Own", "Reference", "Unit"],
        ([f["label"], u.number(f["own"], 2), u.number(f["reference"], 2), u.unit] for f, u in shown),
    )
