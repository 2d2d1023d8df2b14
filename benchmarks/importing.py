"""Measures what importing laps costs: processor time a lap until all jobs are idle, and stored bytes a lap.

    python -m benchmarks.importing [--source CHECKOUT] [COHORT ...]

`--source` runs the service of another checkout, such as an earlier release's, for a baseline. Release 0.2.0
needs the package ezc3d as well. The real cohorts are read from SUBSKILL_TEST_DATA. The service is embedded,
and its processes are found in /proc.
"""

import argparse
import csv
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness import deployment as harness
from tests.harness.cohorts import HOME, Cohort, day, lap, ok
from tests.harness.deployment import Deployment, embedded, eventually

COHORTS = ("melbourne", "gr-cup", "barber-gps", "simulated-json")
AT_ONCE = 4  # participants, as `subskill import` sends them

Upload = tuple[bytes, str, str]  # a file, its context and its date


def uploads_of(name: str) -> dict[str, list[Upload]]:
    """Return a cohort's uploads by participant."""
    uploads = defaultdict(list)
    if name == "simulated-json":
        for number in range(96):
            uploads[f"p{number % 12}"].append((lap(number % 12), HOME, day(number // 12)))
        return uploads
    folder = Path(os.environ["SUBSKILL_TEST_DATA"], "laps", name)
    with (folder / "index.csv").open() as index:
        for row in csv.DictReader(index):
            uploads[row["participant"]].append(
                ((folder / row["file"]).read_bytes(), row["context"], row["recorded_at"])
            )
    return uploads


def processor_seconds(pid: int) -> dict[int, float]:
    """Return the processor time so far of a process and of each of its descendants."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    seconds = {pid: sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                seconds |= processor_seconds(int(stat.parent.name))
    return seconds


def stored_bytes(service: Deployment) -> int:
    counts = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages = f"SELECT (page_count - freelist_count) * page_size FROM {counts}"
    return int(service.sql(pages)[0][0])


def run_import(service: Deployment, uploads: dict[str, list[Upload]]) -> int:
    """Import a cohort into a new domain, and wait until no job is left. Returns the laps that count."""
    cohort = Cohort(service)

    def send(participant: str) -> None:
        for body, context, date in uploads[participant]:
            cohort.upload(participant, body, context, recorded_at=date)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(send, uploads))
    for context in ok(cohort.get("contexts"))["items"]:
        ok(cohort.get(f"contexts/{context['id']}", wait=60))
    eventually(cohort.is_idle)
    return int(ok(cohort.get())["trials"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", nargs="*", default=COHORTS)
    parser.add_argument("--source", type=Path, default=harness.ROOT)
    arguments = parser.parse_args()
    harness.ROOT = arguments.source
    with TemporaryDirectory() as folder, embedded(folder, forked=False) as service:
        for name in ("gr-cup", "melbourne"):  # this starts every process and loads what it needs
            run_import(service, {who: files[:1] for who, files in list(uploads_of(name).items())[:6]})
        for name in arguments.cohorts:
            uploads, size, before = (
                uploads_of(name),
                stored_bytes(service),
                processor_seconds(service.api.pid),
            )
            laps = run_import(service, uploads)
            used = {
                pid: 1000 * (seconds - before.get(pid, 0)) / laps
                for pid, seconds in processor_seconds(service.api.pid).items()
            }
            kilobytes = (stored_bytes(service) - size) / laps / 1000
            print(
                f"{name}: {laps} laps, {sum(used.values()):.1f} ms a lap, of which "
                f"{used[service.api.pid]:.1f} in the API process, and {kilobytes:.1f} kB a lap",
                flush=True,
            )


if __name__ == "__main__":
    main()
