from pathlib import Path
from typing import Annotated

import typer

from sports.formats.sheets import by_participant, parse_number
from subskill import output
from subskill.connection import connected
from subskill.options import DEFAULT_DOMAIN, AsJson, DomainName, Url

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
    """Compare methods on held-out participants."""
    rated = by_participant(ratings.read_bytes(), str(ratings), rating_column, parse_number) if ratings else {}
    grouped = by_participant(groups.read_bytes(), str(groups), group_column, str.casefold) if groups else {}
    out.mkdir(parents=True, exist_ok=True)  # before the long work, in case it cannot be made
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
    for name in _PLOTS:  # one that an earlier run left would pass for this run's
        (out / name).unlink(missing_ok=True)
    for name, content in evaluation.files.items():
        (out / Path(name).name).write_bytes(content)
    if as_json:
        output.print_json(evaluation.result)
    else:
        output.heading(f"Evaluation of {domain}")
        output.markdown(evaluation.files[_TABLE].decode())
        output.say("", f"Wrote {', '.join(evaluation.files)} to {out}.")
