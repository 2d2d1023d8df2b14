"""Prints the API's answers as text and tables. This is the last step of a command run without `--json`.

Each public function prints the answer that it is named after. `spec` is the domain's description, which gives
the units to display.
"""

from collections.abc import Iterable

from subskill import output
from subskill.output import Unit, counted, interval, number
from subskill_client import UsageError
from subskill_client.answers import (
    Counterfactual,
    Debrief,
    Focus,
    Pattern,
    Percentile,
    Recommendations,
    SegmentGain,
    Skill,
)
from subskill_client.arrays import Json

_GAIN_DECIMALS = 2
_SHOWN_SEGMENTS = 5
_INFERRED = "*"
_SEGMENT_HEADS = ("Segment", "Gain", "What would differ")


def _performance_unit(spec: Json) -> Unit:
    """Return the display unit of the performance metric. An undeclared metric is `duration`, in seconds."""
    return Unit.shown_for(spec, spec["metrics"].get(spec["performance"]["metric"], {"unit": "s"})["unit"])


def _segment_cells(segment: SegmentGain, unit: Unit) -> list[str | None]:
    gain = None if segment["gain"] is None else unit.amount(segment["gain"], _GAIN_DECIMALS)
    return [segment["name"], gain, ", ".join(segment["differences"])]


def _score_cell(subskill: Json | None) -> str | None:
    """Format a subskill's score for the cohort table, with an asterisk if it is only inferred."""
    if not (subskill and subskill["score"]):
        return None
    return number(subskill["score"]["value"]) + (_INFERRED if subskill["evidence"] == "inferred" else "")


def _percentile(percentile: Percentile | None) -> str:
    """Format a percentile and its interval without clamping them to the range 0 to 100.

    Clamping would give someone beyond the expert an interval of zero width.
    """
    if percentile is None:
        return interval(None)
    value, low, high = percentile["position"], percentile["position_low"], percentile["position_high"]
    past = " below the novice" if value < 0 else " beyond the expert" if value > 100 else ""
    return interval({"value": value, "low": low, "high": high}) + (past and f",{past}")


def domain(spec: Json) -> None:
    size = f"{counted(spec['participants'], 'participant')}, {counted(spec['trials'], 'trial')}"
    output.heading(f"{spec['id']} ({size})")
    output.say(f"Channels: {', '.join(spec['channels'])}.")
    output.say(f"Performance: {spec['performance']['better']} {spec['performance']['metric']} is better.")
    output.table(
        ["Subskill", "Metrics"],
        ([name, ", ".join(own["metrics"])] for name, own in spec["subskills"].items()),
    )
    conditions = (
        f"{n} ({', '.join(c['values'] or [c['unit'] or 'a number'])})" for n, c in spec["conditions"].items()
    )
    if spec["conditions"]:
        output.say(f"Conditions: {', '.join(conditions)}.")
    output.say(*spec["needs"])


def domains(specs: Iterable[Json]) -> None:
    output.table(
        ["Domain", "Preset", "Participants", "Trials", "Current model"],
        ([s["id"], s["preset"], s["participants"], s["trials"], s["current_model"]] for s in specs),
    )


def skill(spec: Json, answer: Skill) -> None:
    basis = f"model {answer['model']}, {counted(answer['trials'], 'trial')}"
    output.heading(f"{answer['participant']} in {spec['id']} ({basis})")
    if answer["percentile"]:
        output.say(
            f"Percentile {_percentile(answer['percentile'])}: 0 is the novice reference, 100 the expert."
        )
    if answer["cohort_rank"] is not None:
        among = f"the cohort in the group {answer['group']}" if answer["group"] else "the cohort"
        output.say(f"Ahead of {number(answer['cohort_rank'])}% of {among}.")
    output.table(
        ["Subskill", "Score (90% interval)", "Evidence", "What was measured"],
        (
            [name, interval(own["score"]), own["evidence"], own["measured"]]
            for name, own in answer["subskills"].items()
        ),
    )
    output.say("Scores run from the cohort's weak end (0) to its strong end (100).", *answer["notes"])
    warn_if_stale(answer["stale"])


def warn_if_stale(stale: bool) -> None:
    """Print a warning under an answer that pending work may change."""
    if stale:
        output.say("Pending work may change this answer: ask again, and check that a worker is running.")


def cohort(spec: Json, people: list[Json]) -> None:
    """Print everyone's scores, with a separate table for each group that cannot be compared with others."""

    def cells(person: Json) -> list[object]:
        summary = person["skill"] or {"percentile": None, "subskills": {}, "stale": False}
        scores = (_score_cell(summary["subskills"].get(name)) for name in spec["subskills"])
        percentile = _percentile(summary["percentile"]) + (" stale" if summary["stale"] else "")
        return [person["id"], person["trials"], percentile, *scores]

    output.heading(f"{counted(len(people), 'participant')} in {spec['id']}")
    groups: dict[str | None, list[list[object]]] = {}
    for person in people:
        groups.setdefault(person["skill"] and person["skill"]["group"], []).append(cells(person))
    apart = len(groups.keys() - {None}) > 1
    rows = [row for members in groups.values() for row in members]
    for name, members in groups.items() if apart else [(None, rows)]:
        if name:
            output.say(f"The group {name}, whose numbers compare with no other group's:")
        output.figures(["Participant", "Trials", "Percentile", *spec["subskills"]], members)
    if any(str(cell).endswith(_INFERRED) for row in rows for cell in row[3:]):
        output.say(f"{_INFERRED} Inferred from other subskills: their own trials and drills do not show it.")
    if spec["current_model"] is None:
        output.say("There is no model yet: `subskill train` makes one.", *spec["needs"])


def what_if(spec: Json, answer: Counterfactual) -> None:
    unit = _performance_unit(spec)
    place = f"{answer['participant']} in {spec['id']}, {answer['context']} (model {answer['model']})"
    output.heading(f"What if: {place}")
    for name, shift in answer["scores"].items():
        output.say(f"{name} goes from {number(shift['current'])} to {number(shift['counterfactual'])}.")
    gain = unit.interval(answer["gain"], _GAIN_DECIMALS)
    verdict = "" if answer["clear"] else " That is within noise."
    output.say(f"Gain in {spec['performance']['metric']}, with its 90% interval: {gain}.{verdict}")
    changed = [segment for segment in answer["segments"] if segment["gain"] or segment["differences"]]
    largest = sorted(changed, key=lambda segment: -abs(segment["gain"] or 0))[:_SHOWN_SEGMENTS]
    output.table(_SEGMENT_HEADS, (_segment_cells(each, unit) for each in largest))
    output.say(*answer["notes"])
    warn_if_stale(answer["stale"])


def recommendations(spec: Json, answer: Recommendations) -> None:
    place = f"{answer['participant']} in {spec['id']}, {answer['context']} (model {answer['model']})"
    output.heading(f"What to work on: {place}")
    output.table(
        ["Subskill", "Potential (90% interval)", "Next step", "Its gain", "Evidence"],
        (
            [
                item["subskill"],
                _performance_unit(spec).interval(item["potential"], _GAIN_DECIMALS),
                f"{number(item['step']['current'])} to {number(item['step']['counterfactual'])}",
                _performance_unit(spec).interval(item["gain"], _GAIN_DECIMALS),
                item["evidence"] + ("" if item["clear"] else ", within noise"),
            ]
            for item in answer["items"]
        ),
    )
    output.table(
        ["Where it lies", *_SEGMENT_HEADS],
        (
            [None if rank else item["subskill"], *_segment_cells(segment, _performance_unit(spec))]
            for item in answer["items"]
            if item["clear"]
            for rank, segment in enumerate(item["segments"])
        ),
    )
    output.say(*answer["notes"])
    warn_if_stale(answer["stale"])


def model(domain: str, described: Json) -> None:
    report = described["report"]
    size = f"{counted(report['participants'], 'participant')}, {counted(report['trials'], 'trial')}"
    output.heading(f"Model {described['model']} of {domain} ({size})")
    output.table(
        ["Subskill", "Held-out reliability", "Metrics"],
        (
            [name, number(own["reliability"], 2), ", ".join(own["metrics"])]
            for name, own in report["subskills"].items()
        ),
    )
    output.table(
        ["Method", "Error on later trials", "Rank correlation"],
        (
            [name, number(report["rmse"].get(name), 3), number(report["rank_correlation"].get(name), 2)]
            for name in report["rmse"] | report["rank_correlation"]
        ),
    )
    if forecast := report.get("forecast"):
        output.table(
            ["Held-out people's performance, foretold by", "Rank correlation"],
            ([name.replace("_", " "), number(value, 2)] for name, value in forecast.items()),
        )
    output.say(*report["notes"])


def models(described: Iterable[Json]) -> None:
    output.table(
        ["Model", "Trained", "Recipe", "Participants", "Trials", "Current"],
        (
            [
                each["model"],
                each["created_at"][:10],
                each["recipe"],
                each["report"]["participants"],
                each["report"]["trials"],
                "yes" if each["current"] else "",
            ]
            for each in described
        ),
    )


_AGAINST = {"expert": "the expert", "best": "their own best", "other": "the other participant"}


def debrief(spec: Json, answer: Debrief, segment: str | None = None) -> None:
    """Print a debrief. If `segment` is given, also print that segment's facts beside the reference's."""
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
        output.say(*(f"   {caution}" for caution in item["cautions"]), *_drill(item))
    for title, lines in (
        (
            "Patterns",
            [line for item in answer["patterns"] for line in (item["text"], *_drill(item))],
        ),
        ("Since last time", [item["text"] for item in answer["follow_up"]]),
        ("Done well", [item["text"] for item in answer["strengths"]]),
    ):
        if lines:
            output.heading(title)
            output.say(*lines)
    if segment:
        _segment_facts(spec, answer, segment)
    named = {item["subskill"] for item in answer["focus"]}
    measured = [f"{name}: {text}" for name, text in answer["measured"].items() if name in named]
    if measured or answer["notes"]:
        output.say("", *measured, *answer["notes"])


def _step_gain(unit: Unit, item: Focus) -> list[str]:
    return [f"   This step should gain {unit.interval(item['step']['gain'], 2)}."] if item["step"] else []


def _drill(item: Focus | Pattern) -> list[str]:
    gained = [f"   {item['drill_effect']['text']}"] if item["drill_effect"] else []
    return [f"   Drill: {item['drill']}", *gained] if item["drill"] else []


def _segment_facts(spec: Json, answer: Debrief, name: str) -> None:
    facts = {segment["name"]: segment["facts"] for segment in answer["segments"]}
    if name not in facts:
        raise UsageError(f"There is no segment {name}: choose one of {', '.join(facts)}.")
    shown = ((fact, Unit.shown_for(spec, fact["unit"])) for fact in facts[name].values())
    output.table(
        [name, "Own", "Reference", "Unit"],
        ([f["label"], u.number(f["own"], 2), u.number(f["reference"], 2), u.unit] for f, u in shown),
    )
