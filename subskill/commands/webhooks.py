"""The commands under `subskill webhooks`."""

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
        ["Id", "URL", "Types", "Domains", "State"],
        (
            [
                each["id"],
                each["url"],
                *(", ".join(some or ["all"]) for some in (each["types"], each["domains"])),
                "disabled" if each["disabled_at"] else "enabled",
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
        ["Id", "Event", "Type", "State", "Attempts", "Next (UTC)", "Last error"],
        (
            [
                each["id"],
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
def resend(
    webhook: WebhookId,
    delivery: Annotated[list[int] | None, typer.Option(help="Only the one with this id. Repeatable.")] = None,
    url: Url = None,
) -> None:
    """Send a webhook's failed deliveries again."""
    with connected(url) as client:
        count = client.resend_deliveries(webhook, delivery)
    output.say(f"Failed deliveries that will be sent again: {count}.")


@webhooks.command()
def rotate(
    webhook: WebhookId,
    overlap_hours: Annotated[float, typer.Option(min=0, help="How long the old secret also signs.")] = 24,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Replace a webhook's signing secret and print the new one, which cannot be shown again."""
    with connected(url) as client:
        rotated = client.rotate_webhook_secret(webhook, overlap_hours=overlap_hours)
    if as_json:
        output.print_json(rotated)
    else:
        output.say(f"The old secret also signs for {overlap_hours:g} hours. The new one is:", stderr=True)
        output.say(rotated["secret"])


@webhooks.command()
def enable(webhook: WebhookId, url: Url = None) -> None:
    """Enable a webhook that was disabled, by you or by its receiver's 410."""
    with connected(url) as client:
        client.enable_webhook(webhook)
    output.say(f"Webhook {webhook} is enabled. `subskill webhooks resend {webhook}` sends what it missed.")


@webhooks.command()
def disable(webhook: WebhookId, url: Url = None) -> None:
    """Send nothing to a webhook until it is enabled again."""
    with connected(url) as client:
        client.enable_webhook(webhook, False)
    output.say(f"Webhook {webhook} is disabled.")


@webhooks.command()
def delete(webhook: WebhookId, url: Url = None) -> None:
    """Delete a webhook, with whatever it has not yet been sent."""
    with connected(url) as client:
        client.delete_webhook(webhook)
    output.say(f"Webhook {webhook} is deleted.")
