from itertools import islice
from typing import Annotated, Literal

import typer

from subskill import output
from subskill.connection import connected
from subskill.options import AsJson, Url

webhooks = typer.Typer(help="Have events sent to your own server.", no_args_is_help=True)

WebhookId = Annotated[int, typer.Argument(help="Its id.")]


@webhooks.command()
def create(
    receiver: Annotated[str, typer.Argument(help="The URL to POST each event to.")],
    types: Annotated[list[str] | None, typer.Option("--type", help="Only these. Repeatable.")] = None,
    domain: Annotated[list[str] | None, typer.Option(help="Only these. Repeatable.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a webhook and print its signing secret, which cannot be shown again."""
    with connected(url) as client:
        webhook = client.create_webhook(receiver, types=types, domains=domain)
    if as_json:
        output.print_json(webhook)
    else:
        output.say(f"Webhook {webhook['id']} is made. Its signing secret is shown this once:", stderr=True)
        output.say(webhook["secret"])


@webhooks.command("list")
def list_webhooks(url: Url = None, as_json: AsJson = False) -> None:
    """List the webhooks, without their secrets."""
    with connected(url) as client:
        made = list(client.webhooks())
    if as_json:
        output.print_json({"items": made})
        return
    output.heading(output.counted(len(made), "webhook"))
    output.table(
        ["Id", "URL", "Types", "Domains"],
        (
            [
                each["id"],
                each["url"],
                *(", ".join(some or ["all"]) for some in (each["types"], each["domains"])),
            ]
            for each in made
        ),
    )


@webhooks.command()
def deliveries(
    webhook: WebhookId,
    state: Literal["pending", "delivered", "failed"] | None = None,
    last: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a webhook's latest deliveries, and why any has failed."""
    with connected(url) as client:
        log = list(islice(client.deliveries(webhook, state), last))
    if as_json:
        output.print_json({"items": log})
        return
    output.heading(f"Deliveries of webhook {webhook}" if log else "There are none.")
    output.table(
        ["Event", "Type", "State", "Attempts", "Next (UTC)", "Last error"],
        (
            [
                each["event"],
                each["type"],
                each["state"],
                len(each["attempts"]),
                each["next_attempt_at"] and each["next_attempt_at"][:19],
                each["attempts"][-1]["error"] if each["attempts"] else None,
            ]
            for each in log
        ),
    )


@webhooks.command()
def delete(webhook: WebhookId, url: Url = None) -> None:
    """Delete a webhook, with whatever it has not yet been sent."""
    with connected(url) as client:
        client.delete_webhook(webhook)
    output.say(f"Webhook {webhook} is deleted.")
