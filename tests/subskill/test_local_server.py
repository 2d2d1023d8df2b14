"""With only the documented settings, whether a server runs or not. The install from git covers SQLite."""

import socket
import subprocess
import sys

import psycopg
import pytest

from app.settings import Settings
from subskill.local_server import find_server
from tests.harness.commands import CommandLine, environment
from tests.harness.servers import free_port, own_database

ANNOUNCE = """
import sys
from app.settings import Settings
from subskill.local_server import announced
with announced(Settings(), sys.argv[1]):
    print(flush=True)
    input()
"""


def test_a_command_runs_its_own_jobs_on_postgres_and_leaves_none_waiting(tmp_path):
    with own_database() as url:
        cli = CommandLine(tmp_path, environment(data_dir=tmp_path / "data", database_url=url))
        cli("simulate", "--domain", "racing", "--people", 8, "--trials", 1, "--contexts", 1)
        trained = cli("train")
        assert "Model 1 is current" in trained.stdout
        assert "directly on SUBSKILL_DATABASE_URL" in trained.stderr
        with psycopg.connect(url) as connection:
            jobs = connection.execute("SELECT DISTINCT kind, state FROM jobs").fetchall()
    assert ("fit", "succeeded") in jobs
    assert {state for _, state in jobs} == {"succeeded"}


def test_a_server_whose_key_is_unknown_is_worked_beside(embedded_service, tmp_path):
    cli = CommandLine(tmp_path, environment(data_dir=embedded_service.settings["data_dir"]))
    with embedded_service.client(cli("keys", "create", "tablet").stdout.strip()) as http:
        assert http.get("/v1/keys/current").json()["name"] == "tablet"


def test_no_key_goes_to_whatever_took_the_port_of_a_killed_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as successor:
        command = [sys.executable, "-c", ANNOUNCE, f"http://127.0.0.1:{successor.getsockname()[1]}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment(data_dir=tmp_path), **pipes) as server:
            assert server.stdout.readline()
            server.kill()
        assert find_server(Settings(data_dir=tmp_path, database_url=None)) is None
        successor.setblocking(False)
        with pytest.raises(BlockingIOError):  # nobody called
            successor.accept()


def test_a_wrong_setting_is_named_and_its_password_is_not_shown(tmp_path):
    url = f"postgresql://someone:hunter2@127.0.0.1:{free_port()}/subskill"
    said = CommandLine(tmp_path, environment(data_dir=tmp_path, database_url=url))("migrate", status=1).stderr
    assert "check SUBSKILL_DATABASE_URL" in said
    assert "hunter2" not in said
    assert "SUBSKILL_THREADS" in CommandLine(tmp_path, environment(threads="many"))("skill", status=1).stderr


def test_a_server_says_that_it_is_starting_and_then_that_it_serves(embedded_service):
    messages = [line["message"] for line in embedded_service.log_lines() if line["logger"] == "app.main"]
    assert messages[0].startswith("starting")
    assert "serving" in messages
