"""Remakes docs/images/debrief.png, on a server of its own. Its drivers are all simulated.

python -m benchmarks.screenshot
"""

import io
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from sports.catalogue import PRESETS
from sports.racing.simulator import CAUSES
from sports.simulator import PlantedFault
from subskill.simulation import Simulation
from subskill_client import Client
from tests.harness.deployment import embedded

IMAGE = Path(__file__).parents[1] / "docs" / "images" / "debrief.png"
DOMAIN, PEOPLE, LAPS = "simulated-racing", 12, 8
OUTING = datetime(2025, 2, 1, 10, tzinfo=UTC)
WIDTH = 1280


def fill(client: Client) -> str:
    """A trained cohort, and the name of one more driver, who has an outing with three planted faults."""
    domain = Simulation("racing", PEOPLE, contexts=1, trials=4, seed=0).send(client, DOMAIN)
    domain.train()
    simulator = PRESETS["racing"].simulator()
    context = simulator.contexts[0]
    faults = tuple(
        PlantedFault(cause, context, 2 * index, size=1.5) for index, cause in enumerate(CAUSES[:3])
    )
    driver = replace(simulator.people(PEOPLE + 1, seed=0)[-1], faults=faults)
    for lap in range(LAPS):
        body = simulator.trial(driver, context, lap)
        domain.participant(driver.name).upload(body, context, recorded_at=OUTING + timedelta(minutes=2 * lap))
    return driver.name


def photograph(address: str, key: str) -> bytes:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": WIDTH, "height": 2000}, locale="en-US", timezone_id="UTC")
        page.goto(address)
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        page.locator(".map").wait_for(timeout=120_000)
        expect(page.locator("[aria-busy=true]")).to_have_count(0, timeout=30_000)
        page.locator(".plot > svg").first.hover()
        box = page.locator(".plot").nth(2).bounding_box()  # The picture ends where the third plot begins.
        assert box
        return page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": box["y"]})


def main() -> None:
    with TemporaryDirectory() as folder, embedded(folder) as server, Client(server.url, server.key) as client:
        picture = photograph(
            f"{server.url}/#domain={DOMAIN}&view=person&participant={fill(client)}", server.key
        )
    Image.open(io.BytesIO(picture)).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(
        IMAGE, optimize=True
    )
    print(f"{IMAGE}: {IMAGE.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
