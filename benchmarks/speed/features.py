"""Every feature through every interface, on a usual input and on one that is ten times as large.

The usual input is the paper's cohort, and a pupil with 16 laps, an outing of 8 and a lesson. The large one
has ten times as many of each. Before each round of questions the pupil drives another lap, so that no answer
can have been kept.
"""

import itertools
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from statistics import median
from urllib.parse import urlencode

from playwright.sync_api import Page, sync_playwright

from benchmarks.speed.cohort import HOME, SIMULATOR, START
from benchmarks.speed.service import Service, Services
from subskill_client import Client
from tests.harness.cohorts import ok, outing
from tests.harness.deployment import ROOT
from tests.web.coach import DESK
from tests.web.conftest import CHROMIUM_OFFLINE

HEADING = "| Feature | HTTP | Client | Command line | MCP | Page |\n|---|---|---|---|---|---|"
LAPS, ROUNDS = 8, 3
SLOW = 1.0  # seconds, beyond which a feature is timed only once
PUPIL, VISITOR = "pupil", "visitor"
FIRST_DAY = START + timedelta(days=60)
RAISE = {"control_inputs": {"by": 20}}
SPAN = {"before": FIRST_DAY + timedelta(hours=12), "after": FIRST_DAY + timedelta(days=100)}


class Setting:
    """A service with a pupil in it, and each interface to that service."""

    def __init__(self, service: Service, size: int, client: Client, page: Page) -> None:
        self.service, self.client, self.page = service, client, page
        self.domain = client.domain(service.domain.name)
        self.pupil, self.visitor = self.domain.participant(PUPIL), self.domain.participant(VISITOR)
        self._driver, self._seeds, self._moment = service.drivers[0], itertools.count(5000), FIRST_DAY
        segment = self.domain.context(HOME)["segments"][1]["name"]
        self.items = [{"segment": segment, "drill": "Brake markers"}]
        for _ in range(size):
            self.drive(LAPS)
            self.pupil.add_lesson(HOME, self.items, given_at=self._moment)
            self._moment += timedelta(days=1)
        self.drive(LAPS * size)
        self.file = service.deployment.folder / "outing.csv"
        self.file.write_bytes(outing([self._lap() for _ in range(LAPS * size)]))
        page.goto(service.deployment.url)
        page.get_by_label("Key").fill(service.deployment.key)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Sign out").wait_for()

    def _lap(self) -> bytes:
        return SIMULATOR.trial(self._driver, HOME, next(self._seeds))

    def drive(self, laps: int) -> None:
        for _ in range(laps):
            answer = self.pupil.upload(self._lap(), HOME, recorded_at=self._moment)
            self.trial, self._moment = answer["trials"][0]["id"], self._moment + timedelta(minutes=2)
        self.service.settle()

    def http(self, path: str, method: str = "GET", body: object = None, **params: object) -> None:
        """Paths that start with P are the pupil's, and others the domain's unless they are absolute."""
        path = path.replace("P/", f"participants/{PUPIL}/")
        url = path if path.startswith("/") else f"{self.domain.path}/{path}".rstrip("/")
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        self.service.deployment.http.request(method, url, params=params, **content).raise_for_status()

    def pages(self, path: str) -> None:
        page = ok(self.service.domain.get(path, limit=1000))
        while page["next"]:
            page = ok(self.service.domain.get(path, limit=1000, cursor=page["next"]))

    def command(self, *words: object) -> None:
        deployment = self.service.deployment
        arguments = [*map(str, words), "--domain", self.domain.name, "--url", deployment.url]
        place = {"cwd": ROOT, "env": deployment.environment}
        subprocess.run(
            [sys.executable, "-m", "subskill", *arguments], check=True, capture_output=True, **place
        )

    def tool(self, name: str, **arguments: object) -> None:
        call = {"name": name, "arguments": {"domain": self.domain.name, **arguments}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        accepted = {"Accept": "application/json, text/event-stream"}
        result = ok(self.service.deployment.http.post("/mcp", json=message, headers=accepted))["result"]
        assert not result["isError"], result

    def view(self, view: str, **route: str) -> None:
        """Follow a link within the page, until nothing in it is still loading."""
        self.page.evaluate(_FOLLOW, urlencode({"domain": self.domain.name, "view": view, **route}))
        assert not self.page.get_by_role("alert").count(), self.page.get_by_role("alert").all_inner_texts()

    def tab(self, tab: str, **route: str) -> None:
        self.view("person", participant=PUPIL, tab=tab, **route)


_FOLLOW = """async (route) => {
  const frame = () => new Promise(requestAnimationFrame);
  const followed = new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
  location.hash = `${route}&turn=${performance.now()}`;
  await followed;
  do await frame(); while (document.querySelector("[aria-busy=true]"));
  await frame();
}"""

Use = Callable[[Setting], object] | None


@dataclass(frozen=True)
class Feature:
    name: str
    http: Use
    client: Use = None
    command: Use = None
    tool: Use = None
    page: Use = None
    undo: Use = None  # which is not timed


def _delete_new_lesson(s: Setting) -> None:
    s.pupil.delete_lesson(
        ok(s.service.domain.get(f"participants/{PUPIL}/lessons", limit=1000))["items"][-1]["id"]
    )


FEATURES = (
    Feature(
        "Debrief",
        lambda s: s.http("P/debrief", context=HOME),
        lambda s: s.pupil.debrief(HOME),
        lambda s: s.command("debrief", PUPIL),
        lambda s: s.tool("get_debrief", participant=PUPIL),
        lambda s: s.tab("debrief"),
    ),
    Feature(
        "Brief",
        lambda s: s.http("P/brief", context=HOME),
        lambda s: s.pupil.brief(HOME),
        lambda s: s.command("brief", PUPIL),
        lambda s: s.tool("get_brief", participant=PUPIL),
    ),
    Feature(
        "Skill, or the page's whole report",
        lambda s: s.http("P/skill"),
        lambda s: s.pupil.skill(),
        lambda s: s.command("skill", PUPIL),
        lambda s: s.tool("get_skill", participant=PUPIL),
        lambda s: s.tab("report"),
    ),
    Feature("Prediction", lambda s: s.http("P/prediction", context=HOME), lambda s: s.pupil.prediction(HOME)),
    Feature(
        "What-if",
        lambda s: s.http("P/counterfactuals", "POST", {"context": HOME, "changes": RAISE}),
        lambda s: s.pupil.what_if(HOME, RAISE),
        lambda s: s.command("what-if", PUPIL, "--by", "control_inputs=20"),
        lambda s: s.tool("get_what_if", participant=PUPIL, raise_by={"control_inputs": 20}),
    ),
    Feature(
        "Recommendations",
        lambda s: s.http("P/recommendations", context=HOME),
        lambda s: s.pupil.recommendations(HOME),
        lambda s: s.command("recommend", PUPIL),
        lambda s: s.tool("get_what_if", participant=PUPIL),
    ),
    Feature(
        "A trial against the expert",
        lambda s: s.http(f"P/trials/{s.trial}/comparison", against="expert"),
        lambda s: s.pupil.comparison(s.trial, against="expert"),
        tool=lambda s: s.tool("compare_trial", participant=PUPIL, trial=s.trial, against="expert"),
        page=lambda s: s.tab("trials", trial=str(s.trial), against="expert"),
    ),
    Feature(
        "History",
        lambda s: s.http("P/history", limit=1000),
        lambda s: s.pupil.history(),
        tool=lambda s: s.tool("get_progress", participant=PUPIL),
    ),
    Feature(
        "Change between two dates",
        lambda s: s.http("P/change", **{name: moment.isoformat() for name, moment in SPAN.items()}),
        lambda s: s.pupil.change(**SPAN),
    ),
    Feature(
        "A person's lessons, with outcomes",
        lambda s: s.http("P/lessons"),
        lambda s: list(s.pupil.lessons()),
        lambda s: s.command("lessons", "list", PUPIL),
        page=lambda s: s.tab("lessons"),
    ),
    Feature(
        "Recording a lesson",
        lambda s: s.http("P/lessons", "POST", {"context": HOME, "items": s.items}),
        lambda s: s.pupil.add_lesson(HOME, s.items),
        lambda s: s.command("lessons", "add", PUPIL, "--segment", s.items[0]["segment"], "--note", "Later"),
        lambda s: s.tool("record_lesson", participant=PUPIL, items=s.items),
        undo=_delete_new_lesson,
    ),
    Feature(
        "Effects of lessons",
        lambda s: s.http("effects"),
        lambda s: s.domain.effects(),
        lambda s: s.command("lessons", "effects"),
        lambda s: s.tool("get_effects"),
        lambda s: s.view("effects"),
    ),
    Feature(
        "The table of lessons",
        lambda s: s.http("lessons"),
        lambda s: s.domain.lesson_rows(),
        lambda s: s.command("lessons", "table"),
    ),
    Feature(
        "A person's trials",
        lambda s: s.pages(f"participants/{PUPIL}/trials"),
        lambda s: list(s.pupil.trials()),
        page=lambda s: s.tab("trials"),
    ),
    Feature("A trial's samples", lambda s: s.http(f"P/trials/{s.trial}"), lambda s: s.pupil.samples(s.trial)),
    Feature(
        "A person's files",
        lambda s: s.pages(f"participants/{PUPIL}/uploads"),
        lambda s: list(s.pupil.uploads()),
        page=lambda s: s.tab("files"),
    ),
    Feature("Exporting a person", lambda s: s.http("P/export")),
    Feature(
        "Listing everyone (one page by MCP)",
        lambda s: s.pages("participants"),
        lambda s: list(s.domain.participants()),
        lambda s: s.command("skill"),
        lambda s: s.tool("list_participants"),
        lambda s: s.view("cohort"),
    ),
    Feature(
        "The cohort table",
        lambda s: s.pages("cohort"),
        lambda s: s.domain.cohort_table(),
        lambda s: s.command("table", "cohort"),
    ),
    Feature(
        "The table of trials",
        lambda s: s.pages("trials"),
        lambda s: s.domain.trial_table(),
        lambda s: s.command("table", "trials"),
    ),
    Feature(
        "Everyone's embeddings", lambda s: s.http("embeddings", model=1), lambda s: s.domain.embeddings(1)
    ),
    Feature(
        "Embeddings for each trial of a twentieth of the people",
        lambda s: s.http("embeddings/trials", model=1, limit=max(len(s.service.drivers) // 20, 1)),
    ),
    Feature(
        "Contexts",
        lambda s: s.http("contexts"),
        lambda s: list(s.domain.contexts()),
        tool=lambda s: s.tool("list_contexts"),
        page=lambda s: s.view("contexts"),
    ),
    Feature(
        "Models",
        lambda s: s.http("models"),
        lambda s: list(s.domain.models()),
        lambda s: s.command("models"),
        page=lambda s: s.view("model"),
    ),
    Feature("Exporting a model", lambda s: s.http("models/1/export"), lambda s: s.domain.export_model(1)),
    Feature("The domain's state", lambda s: s.http(""), lambda s: s.domain.describe()),
    Feature(
        "A thousand events",
        lambda s: s.http("/v1/events", limit=1000),
        lambda s: list(itertools.islice(s.client.events(), 1000)),
    ),
    Feature(
        "Uploading an outing's file",
        lambda s: s.http(f"participants/{VISITOR}/trials", "POST", s.file.read_bytes(), context=HOME),
        lambda s: s.visitor.upload(s.file, HOME),
        lambda s: s.command("import", s.file, "--participant", VISITOR, "--context", HOME),
        undo=lambda s: (s.visitor.erase(), s.service.settle()),
    ),
)
INTERFACES = ("http", "client", "command", "tool", "page")


def measure(services: Services) -> Iterator[str]:
    usual, large = _times(services.paper, 1), _times(services.tenfold, 10)
    for feature in FEATURES:
        keys = [(feature.name, interface) for interface in INTERFACES]
        cells = [f"{usual[key]:,.0f} / {large[key]:,.0f}" if key in usual else "" for key in keys]
        yield f"| {' | '.join([feature.name, *cells])} |"


def _times(service: Service, size: int) -> dict[tuple[str, str], float]:
    """Return the median milliseconds, by feature and interface."""
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    with sync_playwright() as playwright, Client(service.deployment.url, service.deployment.key) as client:
        program = shutil.which("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=program, args=CHROMIUM_OFFLINE)
        setting = Setting(service, size, client, browser.new_page(viewport=DESK, locale="en-US"))
        for turn, interface in itertools.product(range(ROUNDS), INTERFACES):
            if turn and interface == "command":  # most of its time is Python's start, which hardly varies
                continue
            setting.drive(1)
            for feature in FEATURES:
                key, use = (feature.name, interface), getattr(feature, interface)
                if use and max(seconds[key], default=0) < SLOW:
                    started = time.perf_counter()
                    use(setting)
                    seconds[key].append(time.perf_counter() - started)
                    if feature.undo:
                        feature.undo(setting)
    return {key: 1000 * median(times) for key, times in seconds.items()}
