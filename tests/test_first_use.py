"""The demo, and on its server the examples and every block of the docs that is marked `runnable`."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from subskill_client import Client
from tests.harness.commands import environment, run
from tests.harness.deployment import PATIENCE, ROOT, eventually
from tests.harness.servers import free_port

BLOCK = re.compile(r"^```(sh|python) runnable\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    str(page.relative_to(ROOT))
    for page in (ROOT / "README.md", ROOT / "client/README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text())
]
# curl succeeds on a 404 unless it is told otherwise.
STRICT_SHELL = 'set -euo pipefail\ncurl() { command curl --fail-with-body --noproxy 127.0.0.1 "$@"; }\n'


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    log, data = folder / "log", folder / "data"
    with log.open("w") as stream:
        command = ["subskill", "demo", "--port", str(free_port())]
        process = subprocess.Popen(
            command, env=environment(data_dir=data), stdout=stream, stderr=stream, start_new_session=True
        )
    try:
        eventually(lambda: process.poll() is not None or "Ctrl-C" in log.read_text(), 2 * PATIENCE)
        printed = log.read_text()
        assert process.poll() is None, printed
        url, how = (re.search(rf"{label}: (.+)", printed)[1] for label in ("page", "key for both"))
        key = run("sh", "-c", how, env=environment(data_dir=data)).stdout.strip()
        assert key not in printed
        yield SimpleNamespace(printed=printed, url=url, key=key, data=data)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE) == 0
        assert "Traceback" not in log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def example(demo, name, *arguments):
    env = environment(url=demo.url, api_key=demo.key)
    return run(sys.executable, ROOT / "examples" / name, *arguments, env=env).stdout


def test_the_demo_assesses_both_sports_and_leaves_the_real_domains_empty(demo):
    for sport in ("racing", "baseball"):
        assert f"\nsim-07 in simulated-{sport} (model 1" in demo.printed
        assert f"Debrief: sim-07 in simulated-{sport}" in demo.printed
        assert f"What if: sim-07 in simulated-{sport}" in demo.printed
    assert "A lesson and its outcome" in demo.printed
    assert "not assigned at random" in demo.printed
    with Client(demo.url, demo.key) as client:
        assert [client.domain(sport).describe()["participants"] for sport in ("racing", "baseball")] == [0, 0]
        assert client.request("GET", "/").headers["content-type"].startswith("text/html")


def test_a_second_demo_says_the_same_and_trains_nothing(demo):
    again = run("subskill", "demo", env=environment(data_dir=demo.data))
    first = [line for line in demo.printed.splitlines() if not line.startswith(("Simulating", "Training"))]
    assert again.stdout.splitlines()[:-1] == first[:-1]
    assert "Training" not in again.stderr


def test_the_quick_start_ends_with_a_matrix(demo):
    assert "a matrix of shape (20, " in example(demo, "quick_start.py")


def test_a_sport_of_ones_own_finds_the_newcomers_weakness(demo):
    printed = example(demo, "own_sport.py")
    balance, depth = (int(re.search(rf"{name} +(-?\d+)", printed)[1]) for name in ("balance", "depth"))
    assert balance < 50 < depth
    assert "Work on balance in the ascent" in printed


def test_the_embedding_tells_a_coaching_model_more_than_lap_time_does(demo):
    printed = example(
        demo, "coaching_model.py", "--cohort", 16, "--coached", 30, "--laps", 3, "--previous", 2
    )
    f1 = {name: float(value) for name, value in re.findall(r"^([a-z ]+?) +(\d\.\d+) ", printed, re.MULTILINE)}
    assert "simulated coach" in printed
    assert f1["embedding"] > max(f1["lap time"], f1["nothing"])


@pytest.mark.parametrize("page", PAGES)
def test_the_docs_examples_run(demo, page, tmp_path):
    """A page's blocks in one language share their variables, and all of them share a folder."""
    blocks = BLOCK.findall((ROOT / page).read_text().replace("http://127.0.0.1:8000", demo.url))
    env = environment(url=demo.url, api_key=demo.key, data_dir=demo.data)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for language, program, preamble in (("sh", "bash", STRICT_SHELL), ("python", sys.executable, "")):
        if script := "".join(code for kind, code in blocks if kind == language):
            run(program, "-c", preamble + script, cwd=tmp_path, env=env)


def test_the_pages_that_teach_by_example_are_among_those_run():
    assert {
        "README.md",
        "docs/cli.md",
        "docs/client.md",
        "docs/coaching-models.md",
        "docs/domains.md",
    } <= set(PAGES)
