"""The commands that manage a domain and its models: `domain`, `context`, `train`, `models` and `evaluate`.

Domains and contexts are set up before files are imported. Training and evaluation come after the import: they
run as jobs on the server, and the command waits for them with a progress bar.
"""

import json
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from sports.formats.decoding import decode_document
from sports.formats.sheets import by_participant, parse_number
from subskill import output
from subskill.options import DEFAULT_DOMAIN, AsJson, DomainName, Until, Url, connected, pairs
from subskill_client import UsageError
from subskill_client.api import Json


def domain(
    name: Annotated[str | None, typer.Argument(help="Default: list them all.")] = None,
    preset: Annotated[str | None, typer.Option(help="Make it a separate cohort of this sport.")] = None,
    spec: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Make or change it by this JSON file.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List, show or declare domains."""
    if preset and spec:
        raise UsageError("Give either --preset or --spec: a spec can name a preset itself.")
    declared = _read_spec(spec) if spec else {"preset": preset} if preset else None
    if name is None and declared is not None:
        raise UsageError("The domain has no name: give one, as in `subskill domain juniors --preset racing`.")
    with connected(url) as client:
        if name is None:
            everything = list(client.items("/v1/domains"))
            return output.print_json({"items": everything}) if as_json else output.print_domains(everything)
        described = (
            client.domain(name) if declared is None else client.put_domain(name, declared)
        ).describe()
    return output.print_json(described) if as_json else output.print_domain(described)


def _read_spec(path: Path) -> Json:
    """Read a domain's spec from a JSON file. The server validates its content."""
    text = decode_document(path.read_bytes(), "JSON")
    try:
        spec = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read as JSON ({error}): correct it.") from None
    if not isinstance(spec, dict):
        raise UsageError(f'{path} is not a spec: write one object, such as {{"preset": "racing"}}.')
    return spec


Line = Annotated[str | None, typer.Option(metavar="LATITUDE,LONGITUDE", help="A point on it.")]


def context(
    name: Annotated[str | None, typer.Argument(help="Default: list them all.")] = None,
    domain: DomainName = DEFAULT_DOMAIN,
    course: Annotated[str | None, typer.Option(help="Share this course's line, axis and segments.")] = None,
    start_line: Line = None,
    finish_line: Line = None,
    length: Annotated[float | None, typer.Option(help="Of one trial, in metres.")] = None,
    segment: Annotated[
        list[str] | None, typer.Option(metavar="NAME=START", help="Set all the segments, in order.")
    ] = None,
    rename: Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="Name one segment.")] = None,
    layout_version: Annotated[str | None, typer.Option(help="Of the layout the starts were read on.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List, show or set up contexts."""
    starts = pairs("--segment", segment)
    options = {
        "course": course,
        "start_line": start_line and _parse_point(start_line),
        "finish_line": finish_line and _parse_point(finish_line),
        "length": length,
        "segments": [{"name": part, "start": parse_number(start)} for part, start in starts.items()] or None,
        "segment_names": pairs("--rename", rename) or None,
        "layout_version": layout_version,
    }
    stated = {field: value for field, value in options.items() if value is not None}
    if name is None and stated:
        raise UsageError("The context has no name: give one, as in `subskill context spa-gt4 --course spa`.")
    with connected(url) as client:
        cohort = client.domain(domain)
        if name is None:
            listed = list(cohort.contexts())
            return output.print_json({"items": listed}) if as_json else _print_contexts(listed)
        described = cohort.put_context(name, **stated) if stated else cohort.context(name)
    if as_json:
        return output.print_json(described)
    _print_contexts([described])
    return output.table(
        ["Segment", "From", "To"],
        ([part["name"], f"{part['start']:.5g}", f"{part['end']:.5g}"] for part in described["segments"]),
    )


def _parse_point(text: str) -> Json:
    """Parse LATITUDE,LONGITUDE into the object that the API takes."""
    if text.count(",") != 1:
        raise UsageError(f"{text} is no place: write it as 50.4441,5.9650, with decimal points.")
    latitude, longitude = (parse_number(part.strip()) for part in text.split(","))
    return {"latitude": latitude, "longitude": longitude}


def _print_contexts(contexts: list[Json]) -> None:
    fields = ("id", "course", "participants", "trials")
    output.table(
        ["Context", "Course", "Participants", "Trials", "Length", "Segments"],
        (
            [
                *(each[field] for field in fields),
                each["length"] and f"{each['length']:.0f} m",
                len(each["segments"]),
            ]
            for each in contexts
        ),
    )


def train(
    domain: DomainName = DEFAULT_DOMAIN,
    seed: int = 0,
    until: Until = None,
    expert: Annotated[list[str] | None, typer.Option(help="A reference for 100. Repeatable.")] = None,
    novice: Annotated[list[str] | None, typer.Option(help="A reference for 0. Repeatable.")] = None,
    reanchor: Annotated[bool, typer.Option("--reanchor", help="Choose the references anew.")] = False,
    recipe: Literal["default", "paper"] = "default",
    augment: Annotated[
        bool | None, typer.Option(help="Add synthetic people to a small cohort of swings.")
    ] = None,
    use: Annotated[bool, typer.Option("--use", help="Make it current, even if it is not the first.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Train a model, and print its accuracy on participants who were held out of training."""
    with connected(url) as client:
        cohort = client.domain(domain)
        with output.job_bar(f"Training {domain}") as progress:
            version = cohort.train(
                seed=seed,
                until=until,
                experts=expert or [],
                novices=novice or [],
                reanchor=reanchor,
                recipe=recipe,
                augment=augment,
                progress=progress,
            )
        if use:
            cohort.make_current(version)
        model = cohort.model(version)
    if as_json:
        output.print_json(model)
        return
    output.print_model(domain, model)
    switch = f"subskill models --domain {shlex.quote(domain)} --use {version}"
    output.say(
        f"Model {version} is " + ("current." if model["current"] else f"not in use until you run: {switch}")
    )


def models(
    domain: DomainName = DEFAULT_DOMAIN,
    use: Annotated[int | None, typer.Option(metavar="VERSION", help="Make this one current.")] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write a model for another server.")
    ] = None,
    model: Annotated[
        int | None, typer.Option(help="The version to export. Default: the current one.")
    ] = None,
    imported: Annotated[
        Path | None,
        typer.Option("--import", metavar="FILE", exists=True, dir_okay=False, help="Add an exported model."),
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a domain's models, choose the current one, or export or import one."""
    with connected(url) as client:
        cohort = client.domain(domain)
        if imported:
            output.say(f"{imported} is now model {cohort.import_model(imported)}.", stderr=True)
        if use is not None:
            cohort.make_current(use)
        if export:
            export.write_bytes(cohort.export_model(model))
            output.say(f"Wrote {export}.", stderr=True)
        described = list(cohort.models())
    if as_json:
        output.print_json({"items": described})
    else:
        output.heading(f"{output.counted(len(described), 'model')} of {domain}")
        output.print_models(described)


_TABLE = "table.md"
_PLOTS = ("measures.png", "composites.png", "ratings.png")


def evaluate(
    domain: DomainName = DEFAULT_DOMAIN,
    out: Annotated[Path, typer.Option(file_okay=False, help="For the table and plots.")] = Path("evaluation"),
    method: Annotated[
        list[str] | None, typer.Option(help="Repeatable, such as default or paper. Default: all.")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Each participant is held out in one.")] = None,
    given: Annotated[int | None, typer.Option(help="Trials that a held-out person is assessed from.")] = None,
    seed: int = 0,
    ratings: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="CSV with participant and rating.")
    ] = None,
    rating_column: str = "rating",
    lower_is_better: Annotated[bool, typer.Option("--lower-is-better", help="As ranks are.")] = False,
    groups: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="CSV with participant and group.")
    ] = None,
    group_column: str = "group",
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare the model with baseline methods on held-out participants, and write a table and plots."""
    rated = by_participant(ratings.read_bytes(), str(ratings), rating_column, parse_number) if ratings else {}
    grouped = by_participant(groups.read_bytes(), str(groups), group_column, str.casefold) if groups else {}
    out.mkdir(parents=True, exist_ok=True)  # fail now, and not after the evaluation has run
    with connected(url) as client, output.job_bar(f"Evaluating {domain}") as progress:
        evaluation = client.domain(domain).evaluate(
            methods=method,
            folds=folds,
            given=given,
            seed=seed,
            ratings={who: -rating if lower_is_better else rating for who, rating in rated.items()},
            groups=grouped,
            progress=progress,
        )
    for name in _PLOTS:  # a plot left by an earlier run could be mistaken for this run's
        (out / name).unlink(missing_ok=True)
    for name, content in evaluation.files.items():
        (out / Path(name).name).write_bytes(content)
    if as_json:
        output.print_json(evaluation.result)
    else:
        output.heading(f"Evaluation of {domain}")
        output.markdown(evaluation.files[_TABLE].decode())
        output.say("", f"Wrote {', '.join(evaluation.files)} to {out}.")
