"""Prints the API's answers, and the text, tables, numbers and progress bars of every command.

Results go to standard output. Progress and errors go to standard error. Each `print_*` function prints the
answer that it is named after. Its `spec` is the domain's description, which gives the units to display.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import orjson
from rich import box, progress
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table

from subskill_client import UsageError
from subskill_client.answers import (
    Counterfactual,
    Debrief,
    Effects,
    Estimate,
    Focus,
    Job,
    Lesson,
    Pattern,
    Percentile,
    Recommendations,
    SegmentGain,
    Skill,
)
from subskill_client.api import Json

_MISSING = "-"

_PIPED_WIDTH = 140
_GUTTER = 2
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def _printable(text: str) -> str:
    """Replace control characters, and characters that the locale cannot encode, with question marks.

    This stops a user's text from moving the cursor, recolouring the terminal or crashing the command.
    """
    encoding = sys.stdout.encoding
    return _CONTROLS.sub("?", text).encode(encoding, "replace").decode(encoding)


def say(*lines: str, style: str | None = None, stderr: bool = False) -> None:
    for line in lines:
        _console(stderr=stderr).print(_printable(line), style=style, soft_wrap=True)


def heading(text: str) -> None:
    say("", text, style="bold")


def _printable_cells(rows: Iterable[Sequence[object]]) -> list[list[str]]:
    return [["" if cell is None else _printable(str(cell)) for cell in row] for row in rows]


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, leaving out any column that is empty in every row."""
    cells = _printable_cells(rows)
    kept = [index for index in range(len(heads)) if any(row[index] for row in cells)]
    columns = (Column(_printable(heads[index]), overflow="fold") for index in kept)
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in cells:
        drawn.add_row(*(row[index] for index in kept))
    if cells:
        _console().print(Padding(drawn, (1, 0), expand=False))


def figures(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table of numbers without wrapping any cell.

    If the table is wider than the terminal, it is split into several tables that each repeat the first
    column.
    """
    cells = _printable_cells(rows)
    filled = [index for index in range(1, len(heads)) if any(row[index] for row in cells)]
    widths = [_GUTTER + max(map(cell_len, column)) for column in zip(heads, *cells, strict=True)]
    parts: list[list[int]] = []
    for index in filled:
        if not parts or sum(widths[each] for each in (*parts[-1], index)) >= _console().width:
            parts.append([0])
        parts[-1].append(index)
    for part in parts:
        table([heads[index] for index in part], ([row[index] for index in part] for row in cells))


def markdown(text: str) -> None:
    """Print the paragraphs and tables of a Markdown text.

    No other markup is interpreted, so users' names are printed as they are.
    """
    for block in text.strip().split("\n\n"):
        if block.startswith("|"):
            heads, _, *rows = (line.strip("| ").split(" | ") for line in block.splitlines())
            figures(heads, rows)
        else:
            say(block)


def print_json(value: object) -> None:
    """Print `value` as one line of UTF-8 JSON, whatever the locale."""
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n")


def number(value: float | None, decimals: int = 0) -> str:
    return _MISSING if value is None else f"{value:z.{decimals}f}"


def interval(estimate: Estimate | None) -> str:
    return Unit().interval(estimate, 0)


@dataclass(frozen=True)
class Unit:
    """Formats values in a display unit, such as km/h, by multiplying the stored value by `factor`."""

    unit: str = ""
    factor: float = 1

    @classmethod
    def shown_for(cls, spec: Json, unit: str) -> "Unit":
        """Return the display unit that the domain's spec chooses for values stored in `unit`."""
        shown = spec["display"]["units"].get(unit)
        return cls(shown["unit"], shown["factor"]) if shown else cls(unit)

    def number(self, value: float | None, decimals: int) -> str:
        return number(value and value * self.factor, decimals)

    def amount(self, value: float, decimals: int) -> str:
        return f"{self.number(value, decimals)} {self.unit}".rstrip()

    def interval(self, estimate: Estimate | None, decimals: int) -> str:
        if estimate is None:
            return _MISSING
        low, high = self.number(estimate["low"], decimals), self.number(estimate["high"], decimals)
        return f"{self.amount(estimate['value'], decimals)} ({low} to {high})"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 lap" or "3 laps"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Show a progress bar, and yield a function that sets its completed fraction and status text."""
    columns = (
        progress.TextColumn(_printable(label).replace("{", "{{").replace("}", "}}"), markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=_console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, status: bar.update(task, completed=share, description=_printable(status))
        bar.update(task, completed=1, description="")


@contextmanager
def job_bar(label: str) -> Iterator[Callable[[Job], None]]:
    """Show a progress bar, and yield a function that updates it from a job's state."""
    with progress_bar(label) as show:
        yield lambda job: show(job["progress"], "waiting for a worker" if job["state"] == "queued" else "")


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


def print_domain(spec: Json) -> None:
    size = f"{counted(spec['participants'], 'participant')}, {counted(spec['trials'], 'trial')}"
    heading(f"{spec['id']} ({size})")
    say(f"Channels: {', '.join(spec['channels'])}.")
    say(f"Performance: {spec['performance']['better']} {spec['performance']['metric']} is better.")
    table(
        ["Subskill", "Metrics"],
        ([name, ", ".join(own["metrics"])] for name, own in spec["subskills"].items()),
    )
    conditions = (
        f"{n} ({', '.join(c['values'] or [c['unit'] or 'a number'])})" for n, c in spec["conditions"].items()
    )
    if spec["conditions"]:
        say(f"Conditions: {', '.join(conditions)}.")
    say(*spec["needs"])


def print_domains(specs: Iterable[Json]) -> None:
    table(
        ["Domain", "Preset", "Participants", "Trials", "Current model"],
        ([s["id"], s["preset"], s["participants"], s["trials"], s["current_model"]] for s in specs),
    )


def print_skill(spec: Json, answer: Skill) -> None:
    basis = f"model {answer['model']}, {counted(answer['trials'], 'trial')}"
    heading(f"{answer['participant']} in {spec['id']} ({basis})")
    if answer["percentile"]:
        say(f"Percentile {_percentile(answer['percentile'])}: 0 is the novice reference, 100 the expert.")
    if answer["cohort_rank"] is not None:
        among = f"the cohort in the group {answer['group']}" if answer["group"] else "the cohort"
        say(f"Ahead of {number(answer['cohort_rank'])}% of {among}.")
    table(
        ["Subskill", "Score (90% interval)", "Evidence", "What was measured"],
        (
            [name, interval(own["score"]), own["evidence"], own["measured"]]
            for name, own in answer["subskills"].items()
        ),
    )
    say("Scores run from the cohort's weak end (0) to its strong end (100).", *answer["notes"])
    warn_if_stale(answer["stale"])


def warn_if_stale(stale: bool) -> None:
    """Print a warning under an answer that pending work may change."""
    if stale:
        say("Pending work may change this answer: ask again, and check that a worker is running.")


def print_cohort(spec: Json, people: list[Json]) -> None:
    """Print everyone's scores, with a separate table for each group that cannot be compared with others."""

    def cells(person: Json) -> list[object]:
        summary = person["skill"] or {"percentile": None, "subskills": {}, "stale": False}
        scores = (_score_cell(summary["subskills"].get(name)) for name in spec["subskills"])
        percentile = _percentile(summary["percentile"]) + (" stale" if summary["stale"] else "")
        return [person["id"], person["trials"], percentile, *scores]

    heading(f"{counted(len(people), 'participant')} in {spec['id']}")
    groups: dict[str | None, list[list[object]]] = {}
    for person in people:
        groups.setdefault(person["skill"] and person["skill"]["group"], []).append(cells(person))
    apart = len(groups.keys() - {None}) > 1
    rows = [row for members in groups.values() for row in members]
    for name, members in groups.items() if apart else [(None, rows)]:
        if name:
            say(f"The group {name}, whose numbers compare with no other group's:")
        figures(["Participant", "Trials", "Percentile", *spec["subskills"]], members)
    if any(str(cell).endswith(_INFERRED) for row in rows for cell in row[3:]):
        say(f"{_INFERRED} Inferred from other subskills: their own trials and drills do not show it.")
    if spec["current_model"] is None:
        say("There is no model yet: `subskill train` makes one.", *spec["needs"])


def print_what_if(spec: Json, answer: Counterfactual) -> None:
    unit = _performance_unit(spec)
    place = f"{answer['participant']} in {spec['id']}, {answer['context']} (model {answer['model']})"
    heading(f"What if: {place}")
    for name, shift in answer["scores"].items():
        say(f"{name} goes from {number(shift['current'])} to {number(shift['counterfactual'])}.")
    gain = unit.interval(answer["gain"], _GAIN_DECIMALS)
    verdict = "" if answer["clear"] else " That is within noise."
    say(f"Gain in {spec['performance']['metric']}, with its 90% interval: {gain}.{verdict}")
    changed = [segment for segment in answer["segments"] if segment["gain"] or segment["differences"]]
    largest = sorted(changed, key=lambda segment: -abs(segment["gain"] or 0))[:_SHOWN_SEGMENTS]
    table(_SEGMENT_HEADS, (_segment_cells(each, unit) for each in largest))
    say(*answer["notes"])
    warn_if_stale(answer["stale"])


def print_recommendations(spec: Json, answer: Recommendations) -> None:
    place = f"{answer['participant']} in {spec['id']}, {answer['context']} (model {answer['model']})"
    heading(f"What to work on: {place}")
    table(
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
    table(
        ["Where it lies", *_SEGMENT_HEADS],
        (
            [None if rank else item["subskill"], *_segment_cells(segment, _performance_unit(spec))]
            for item in answer["items"]
            if item["clear"]
            for rank, segment in enumerate(item["segments"])
        ),
    )
    say(*answer["notes"])
    warn_if_stale(answer["stale"])


def print_model(domain: str, described: Json) -> None:
    report = described["report"]
    size = f"{counted(report['participants'], 'participant')}, {counted(report['trials'], 'trial')}"
    heading(f"Model {described['model']} of {domain} ({size})")
    table(
        ["Subskill", "Held-out reliability", "Metrics"],
        (
            [name, number(own["reliability"], 2), ", ".join(own["metrics"])]
            for name, own in report["subskills"].items()
        ),
    )
    table(
        ["Method", "Error on later trials", "Rank correlation"],
        (
            [name, number(report["rmse"].get(name), 3), number(report["rank_correlation"].get(name), 2)]
            for name in report["rmse"] | report["rank_correlation"]
        ),
    )
    if forecast := report.get("forecast"):
        table(
            ["Held-out people's performance, foretold by", "Rank correlation"],
            ([name.replace("_", " "), number(value, 2)] for name, value in forecast.items()),
        )
    say(*report["notes"])


def print_models(described: Iterable[Json]) -> None:
    table(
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


def print_debrief(spec: Json, answer: Debrief, segment: str | None = None) -> None:
    """Print a debrief. If `segment` is given, also print that segment's facts beside the reference's."""
    words, unit = spec["display"], Unit.shown_for(spec, answer["measure"]["unit"])
    conditions = (f"{name} {value}" for name, value in answer["conditions"].items())
    about = ", ".join([answer["started_at"][:10], counted(answer["trials"], words["trial"]), *conditions])
    heading(f"Debrief: {answer['participant']} in {spec['id']}, {answer['context']} ({about})")
    say(answer["summary"])
    if answer["best"]:
        figures = {
            "Best": answer["best"]["value"],
            "ideal": answer["ideal"],
            "usual spread": answer["usual_spread"],
        }
        shown = (f"{name} {unit.amount(v, 3)}" for name, v in figures.items() if v is not None)
        say("", ", ".join(shown) + ".")
    if answer["focus"]:
        heading(f"To fix, against {_AGAINST[answer['against']]}")
    for rank, item in enumerate(answer["focus"], 1):
        subskill = f", {item['subskill']}" if item["subskill"] else ""
        say(f"{rank}. {item['segment']}: loses {unit.interval(item['loss'], 2)}{subskill}")
        say(f"   {item['advice']} {item['why']}", *_step_gain(unit, item))
        say(*(f"   {caution}" for caution in item["cautions"]), *_drill(item))
    for title, lines in (
        ("Patterns", [line for item in answer["patterns"] for line in (item["text"], *_drill(item))]),
        ("Since last time", [item["text"] for item in answer["follow_up"]]),
        ("Done well", [item["text"] for item in answer["strengths"]]),
    ):
        if lines:
            heading(title)
            say(*lines)
    if segment:
        _segment_facts(spec, answer, segment)
    named = {item["subskill"] for item in answer["focus"]}
    measured = [f"{name}: {text}" for name, text in answer["measured"].items() if name in named]
    if measured or answer["notes"]:
        say("", *measured, *answer["notes"])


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
    table(
        [name, "Own", "Reference", "Unit"],
        ([f["label"], u.number(f["own"], 2), u.number(f["reference"], 2), u.unit] for f, u in shown),
    )


def print_lessons(found: list[Lesson]) -> None:
    table(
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


def print_effects(spec: Json, answer: Effects) -> None:
    unit = Unit.shown_for(spec, answer["unit"])
    if answer["items"]:
        table(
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
        say(f"No lesson that names a {answer['by']} has an outcome yet.")
    say(*answer["notes"])
