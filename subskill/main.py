"""The entry point of the `subskill` command: registers every command and turns errors into exit codes.

Commands call the HTTP API through `subskill_client` and print its answers. Only the commands that run or back
up the service reach the database directly. Whatever is slow to import is imported inside the command that
needs it, so that `subskill --help` stays quick.
"""

import sys

import typer

from app.processes import collect_less
from sports import InputError
from subskill import assessing, domains, importing, operating, output, simulation
from subskill_client import SubskillError, UsageError

_FAILED, _MISUSED = 1, 2

cli = typer.Typer(
    help="How good a person is, at what, how sure that is, and what improving one thing would gain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.command()(simulation.demo)
cli.command()(operating.serve)
cli.command()(domains.domain)
cli.command()(domains.context)
cli.command("import")(importing.import_files)
cli.command()(importing.drills)
cli.command()(importing.rate)
cli.command()(domains.train)
cli.command()(domains.models)
cli.command()(assessing.debrief)
cli.command()(assessing.brief)
cli.command()(assessing.skill)
cli.command()(assessing.what_if)
cli.command()(assessing.recommend)
cli.command()(assessing.table)
cli.command()(domains.evaluate)
cli.command()(simulation.simulate)
cli.command()(operating.worker)
cli.command()(operating.check_worker)
cli.command()(operating.migrate)
cli.command()(operating.backup)
cli.command()(operating.restore)
cli.command()(operating.events)
cli.add_typer(assessing.lessons, name="lessons")
cli.add_typer(operating.keys, name="keys")
cli.add_typer(operating.webhooks, name="webhooks")


def main() -> None:
    """Run the command line. Exit with 2 for wrong arguments or input, and with 1 for any other failure."""
    collect_less()
    try:
        cli(prog_name="subskill")
    except (SubskillError, InputError, OSError) as error:
        output.say(f"Error: {error}", style="red", stderr=True)
        sys.exit(_MISUSED if isinstance(error, UsageError | InputError) else _FAILED)
