"""Writes a small database of simulated people, and this release's answers from it, for later releases to
open. Run it once for each release, and never again: python -m tests.migrations.keep_release"""

import itertools
import json
import lzma
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from app.settings import Settings
from app.storage.maintenance import back_up
from tests.harness import rowing
from tests.harness.answers import answers
from tests.harness.cohorts import HOME, Cohort, day, lap, ok, rowers
from tests.harness.in_process import in_process

RELEASED = Path(__file__).with_name("released")
CHANNELS = ("time", "distance", "speed", "throttle", "steering")


def light_lap(driver, seed):
    """With fewer channels and samples, since what is written here stays in the repository for good."""
    body = json.loads(lap(driver, seed=seed))
    channels = {name: body["channels"][name][:-1:2] + body["channels"][name][-1:] for name in CHANNELS}
    units = {name: unit for name, unit in body["units"].items() if name in CHANNELS}
    return json.dumps({"channels": channels, "units": units})


def fill(service):
    """A preset, and a declared sport by each recipe with a context that came later. Gives what to ask."""
    drivers, crews = Cohort(service), {recipe: rowers(service, pieces=1) for recipe in ("default", "paper")}
    for driver, number in itertools.product(range(8), range(2)):
        ok(drivers.upload(f"p{driver}", light_lap(driver, number), recorded_at=day(number)), 201)
    ok(drivers.post("participants/p0/metrics", {"values": {"skidpad_g": 0.9}, "measured_at": day(1)}), 201)
    drivers.train()
    for recipe, crew in crews.items():
        crew.train(recipe=recipe)
        for person in range(4):
            body = rowing.piece(100 + person, length=1000)
            ok(crew.upload(f"r{person}", body, "river", recorded_at=day(3)), 201)
    service.drain()
    rowed = [(crew.name, "r0", "river", "power") for crew in crews.values()]
    return [(drivers.name, "p0", HOME, "vehicle_handling"), *rowed]


def keep(folder):
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(data_dir=scratch, database_url=None, broker_url=None)
        with in_process(settings) as service:
            asked = [{"about": about, "answers": answers(service.http, *about)} for about in fill(service)]
        backup = Path(scratch, "backup")
        back_up(settings.database, backup)
        folder.mkdir(parents=True)
        (folder / "simulated.db.xz").write_bytes(lzma.compress(backup.read_bytes()))
        (folder / "answers.json.xz").write_bytes(lzma.compress(json.dumps(asked).encode()))


if __name__ == "__main__":
    folder = RELEASED / version("subskill")
    if folder.exists():
        sys.exit(f"{folder} exists, and what a release wrote must stay as it is: raise the version first.")
    keep(folder)
    print(f"Wrote {folder}: commit it.")
