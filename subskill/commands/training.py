import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from subskill import output, reports
from subskill.connection import connected
from subskill.options import DEFAULT_DOMAIN, AsJson, DomainName, Until, Url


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
    """Train a model, and print its held-out report."""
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
    reports.model(domain, model)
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
        reports.models(described)
