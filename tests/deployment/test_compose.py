"""docker-compose.yml with no engine: each service's command, environment and health check, run as local
processes in the order that the file gives, from a wheel that the Dockerfile's own commands install."""

import json
import os
import re
import shutil
import stat
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from graphlib import TopologicalSorter
from pathlib import Path

import httpx
import pytest

from tests.deployment.installing import build_context, new_environment
from tests.harness.commands import CommandLine, environment, run
from tests.harness.deployment import ROOT, eventually
from tests.harness.servers import free_port

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def program(name, *places):
    """Skips the test unless the program is on PATH or in one of `places`."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, places)]))
    return Path(found) if found else pytest.skip(f"needs {name}: install it, and put it on PATH")


@pytest.fixture(scope="module")
def services():
    return json.loads(run(program("docker-compose"), "config", "--format", "json", cwd=ROOT).stdout)[
        "services"
    ]


class Stack(ExitStack):
    """Gives the containers' host names, ports and volumes local stand-ins."""

    def __init__(self, folder, image):
        super().__init__()
        self.folder, self.image, self.secrets = folder, image, folder / "secrets"
        self.ports = {port: str(free_port()) for port in ("8000", "5432", "6379")}
        self.secrets.mkdir()

    def local(self, text):
        text = re.sub(
            r"@(postgres|redis):", "@127.0.0.1:", text.replace("$$", "$").replace("0.0.0.0", "127.0.0.1")
        )
        text = re.sub("|".join(self.ports), lambda port: self.ports[port[0]], text)
        return text.replace("/secrets", str(self.secrets))

    def environment(self, service):
        own = {name: self.local(value) for name, value in service.get("environment", {}).items()}
        return self.image | {"SUBSKILL_DATA_DIR": str(self.folder / "data")} | own

    def up(self, services):
        """Together, as Compose starts those whose dependencies are met. Returns their processes."""
        processes = {name: self._start(name, service) for name, service in services.items()}
        for name, process in processes.items():
            self._await(services[name], process, self.folder / f"{name}.log")
        return processes

    def _start(self, name, service):
        if "/secrets" in json.dumps([service.get("command"), service.get("environment")]):
            assert ("secrets", "/secrets") in [
                (each["source"], each["target"]) for each in service["volumes"]
            ]
        env, log = self.environment(service), self.folder / f"{name}.log"
        command, user = (
            self._postgres(env) if name == "postgres" else (map(self.local, service["command"]), None)
        )
        with log.open("w") as stream:
            process = subprocess.Popen(
                list(command), cwd=self.folder, env=env, user=user, stdout=stream, stderr=stream
            )
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def _await(self, service, process, log):
        if service["restart"] == "no":
            assert process.wait() == 0, log.read_text()
        else:
            if "build" in service:  # its check is a process of its own, too costly to repeat as we wait
                eventually(lambda: process.poll() is not None or self.has_started(service))
            eventually(lambda: process.poll() is not None or self.is_healthy(service))
            assert process.poll() is None, log.read_text()

    def has_started(self, service):
        with suppress(httpx.TransportError):
            probe = httpx.get(self.local("http://127.0.0.1:8000/readyz"), trust_env=False, verify=False)
            return "worker" not in service["command"] or probe.json()["workers"].get(service["command"][-1])

    def is_healthy(self, service):
        kind, *words = map(self.local, service["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        done = subprocess.run(command, cwd=self.folder, env=self.environment(service), capture_output=True)
        return done.returncode == 0

    def _postgres(self, env):
        """What the image's entry point does with its variables."""
        initdb = program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        postgres, user = initdb.with_name("postgres"), "postgres" if os.geteuid() == 0 else None
        home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        password = shutil.copy(env["POSTGRES_PASSWORD_FILE"], home)
        for path in (home, password) if user else ():
            shutil.chown(path, user)
        data, account = ("-D", home / "data"), ("-U", env["POSTGRES_USER"], "--pwfile", password)
        run(
            initdb, *data, *account, "--auth", "scram-sha-256", "-E", "UTF8", "--no-sync", user=user, cwd=home
        )
        run(
            postgres,
            "--single",
            *data,
            "postgres",
            input=f"CREATE DATABASE {env['POSTGRES_DB']}",
            user=user,
            cwd=home,
        )
        return [postgres, *data, "-p", self.ports["5432"], "-h", "127.0.0.1", "-k", home], user


@pytest.fixture
def stack(tmp_path):
    program("redis-server")
    source, image = build_context(tmp_path / "source"), new_environment(tmp_path / "venv")
    steps = re.findall(r"^RUN (pip .*wheels.*)$", DOCKERFILE, re.MULTILINE)
    run("sh", "-ec", "\n".join(steps), cwd=source, env=image)
    shutil.rmtree(source)
    assert (tmp_path / "venv/bin/subskill").exists()
    with Stack(tmp_path, image) as stack:
        yield stack


def follow(heading, stack, services, running):
    """The lines under a heading of the manual. Of what `up` would start, only the API is."""
    manual = (ROOT / "docs/compose.md").read_text()
    for line in re.search(rf"## {heading}\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1].splitlines():
        if inside := re.search(r"docker compose (?:exec|run --rm) -T (\S+) ", line):
            env = stack.environment(services[inside[1]])
            run("sh", "-ec", line.replace(inside[0], ""), cwd=stack.folder, env=env)
        elif line.startswith("docker compose stop "):
            stopping = [running[name] for name in line.split()[3:]]
            for process in stopping:
                process.terminate()
            assert {process.wait() for process in stopping} == {0}
        else:
            assert line == "docker compose up --detach"
            stack.up({"api": services["api"]})


def test_only_the_api_is_published_and_only_to_this_machine(services):
    published = [(name, port) for name, service in services.items() for port in service.get("ports", [])]
    assert [(name, port["host_ip"], port["target"]) for name, port in published] == [
        ("api", "127.0.0.1", 8000)
    ]


def test_redis_runs_as_the_images_user_who_alone_can_read_the_secrets(services):
    assert re.findall(r"^USER (\d+)$", DOCKERFILE, re.MULTILINE) == [services["redis"]["user"]] != ["0"]


def test_the_services_come_up_with_no_edits_run_the_main_job_and_are_backed_up_and_restored(services, stack):
    order = TopologicalSorter({name: service.get("depends_on", {}) for name, service in services.items()})
    order.prepare()
    running = {}
    while ready := order.get_ready():
        running |= stack.up({name: services[name] for name in ready})
        order.done(*ready)
    secrets = {path: path.read_text() for path in stack.secrets.iterdir()}
    assert {stat.S_IMODE(path.stat().st_mode) for path in secrets} == {0o600}
    stack.up({"secrets": services["secrets"]})  # as at the next start
    assert {path: path.read_text() for path in secrets} == secrets

    cli = CommandLine(stack.folder, stack.environment(services["api"]))  # as `docker compose exec api`
    key = cli("keys", "admin").stdout.strip()
    cli = CommandLine(stack.folder, environment(secrets_dir=stack.secrets, data_dir=stack.folder / "data"))
    cli("simulate", "--domain", "racing", "--people", 8, "--trials", 2, "--contexts", 1)
    cli("train")
    url, headers = stack.local("http://127.0.0.1:8000"), {"Authorization": f"Bearer {key}"}
    with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
        assert http.get("/readyz").json()["broker"] is True
        skill = http.get("/v1/domains/racing/participants/sim-01/skill?wait=30").json()
        assert (skill["model"], skill["stale"]) == (1, False)
        assert "<html" in http.get("/").text
        assert '"kind":"train"' in (stack.folder / "train-worker.log").read_text()

        for name in ("first", "second"):
            follow("Back up", stack, services, running)
            http.put(f"/v1/domains/after-{name}", json={"preset": "racing"}).raise_for_status()
        assert stat.S_IMODE((stack.folder / "backup.db").stat().st_mode) == 0o600
        follow("Restore", stack, services, running)
        assert [http.get(f"/v1/domains/after-{name}").status_code for name in ("first", "second")] == [
            200,
            404,
        ]
        assert (
            http.get("/v1/domains/racing/participants/sim-01/skill").json()["embedding"] == skill["embedding"]
        )
    assert not stack.is_healthy(services["fit-worker"])
