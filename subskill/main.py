"""The command line."""

import sys

import typer

from app.processes import collect_less
from sports.errors import InputError
from subskill import output
from subskill.commands import (
    assessing,
    contexts,
    demo,
    domains,
    drills,
    evaluating,
    events,
    importing,
    keys,
    lessons,
    rating,
    serving,
    simulating,
    storage,
    tables,
    training,
    webhooks,
)
from subskill_client import SubskillError, UsageError

_FAILED, _MISUSED = 1, 2

cli = typer.Typer(
    help="How good a person is, at what, how sure that is, and what improving one thing would gain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.command()(demo.demo)
cli.command()(serving.serve)
cli.command()(domains.domain)
cli.command()(contexts.context)
cli.command("import")(importing.import_files)
cli.command()(drills.drills)
cli.command()(rating.rate)
cli.command()(training.train)
cli.command()(training.models)
cli.command()(assessing.debrief)
cli.command()(assessing.brief)
cli.command()(assessing.skill)
cli.command()(assessing.what_if)
cli.command()(assessing.recommend)
cli.command()(tables.table)
cli.command()(evaluating.evaluate)
cli.command()(simulating.simulate)
cli.command()(serving.worker)
cli.command()(serving.check_worker)
cli.command()(serving.migrate)
cli.command()(storage.backup)
cli.command()(storage.restore)
cli.command()(events.events)
cli.add_typer(lessons.lessons, name="lessons")
cli.add_typer(keys.keys, name="keys")
cli.add_typer(webhooks.webhooks, name="webhooks")


def main() -> None:
    collect_less()
    try:
        cli(prog_name="subskill")
    except (SubskillError, InputError, OSError) as error:
        output.say(f"Error: {error}", style="red", stderr=True)
        sys.exit(_MISUSED if isinstance(error, UsageError | InputError) else _FAILED)
