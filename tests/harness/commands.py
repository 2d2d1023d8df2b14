"""Running programs as a user would."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness import rowing
from tests.harness.deployment import PATIENCE
from tests.harness.forked import Forked

BIN = Path(sys.executable).parent


def environment(programs=BIN, **settings):
    """Ours with no settings but these, in lower case and without their prefix."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SUBSKILL_", "PYTHONPATH"))}
    own = {f"SUBSKILL_{name.upper()}": str(value) for name, value in settings.items() if value}
    return inherited | own | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}


def run(*command, status=0, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE, **options
    )
    return _checked(done, status)


def _checked(done, status):
    assert done.returncode == status, f"{done.args} gave {done.returncode}:\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def _without_settings(env):
    return {name: value for name, value in env.items() if not name.startswith(("SUBSKILL_", "PYTEST_"))}


class CommandLine:
    """`subskill`, run in `folder`."""

    def __init__(self, folder, env):
        self.folder, self.env = folder, env

    def __call__(self, *arguments, status=0):
        if _without_settings(self.env) != _without_settings(environment()):  # another installation or locale
            return run("subskill", *arguments, status=status, cwd=self.folder, env=self.env)
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
            process = Forked(arguments, cwd=self.folder, env=self.env, stdout=out.name, stderr=err.name)
            try:
                code = process.wait(PATIENCE)
            finally:
                process.kill()
            return _checked(subprocess.CompletedProcess(process.args, code, out.read(), err.read()), status)

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)


def rowing_folder(folder, people=8):
    """Two pieces for each of r0, r1 and so on, and their index."""
    folder.mkdir(exist_ok=True)
    lines = ["file,participant,context,recorded_at"]
    for number in range(2 * people):
        person = number // 2
        body = rowing.piece(number, power=3 * person / people - 1.5, catch=person % 3 - 1)
        (folder / f"{number}.json").write_bytes(body)
        lines.append(f"{number}.json,r{person},lake,2025-03-0{1 + number % 2}T10:00:00Z")
    (folder / "index.csv").write_text("\n".join(lines))
    return folder
