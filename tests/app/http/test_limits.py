"""Input past a limit is refused by a server that has little memory to spare, and the server goes on."""

import gzip
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.harness import rowing
from tests.harness.cohorts import HOME, Cohort, lap, ok, outing, refused
from tests.harness.deployment import Deployment, eventually
from tests.harness.processes import family, frozen

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux, to cap a running process's memory"
)

MIB = 2**20
SPARE = 300 * MIB
UPLOAD = "/v1/domains/racing/participants/p/trials?context=c"


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """An API with no workers. Each of its processes may take only SPARE more than the API needed to start."""
    with Deployment(tmp_path_factory.mktemp("capped"), broker_url="memory://", rate_limit=20) as service:
        service.start_api()
        service.wait_until("degraded")
        ok(Cohort(service).upload("p", lap()), 201)
        cap = psutil.Process(service.api.pid).memory_info().data + SPARE
        for process in family(service.api.pid):
            process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        yield service
        assert not [line for line in service.log_lines() if line["level"] == "ERROR"]


def readers(service):
    return [process for process in family(service.api.pid) if not process.children()]


def pour(service, head, piece):
    """Send without end, until the server hangs up. Gives how much it took, and its answer."""
    sent = 0
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.sendall(head.encode())
        with suppress(ConnectionError):
            while sent < 100 * MIB:
                connection.sendall(piece)
                sent += len(piece)
        assert sent < 100 * MIB, "the server went on reading"
        return connection.recv(1000)


@pytest.mark.parametrize(
    ("target", "status"), [(f"POST {UPLOAD}", 401), ("POST /nowhere", 404), ("GET /healthz", 200)]
)
def test_a_caller_without_a_key_cannot_make_us_read_a_large_body(capped, target, status):
    head = f"{target} HTTP/1.1\r\nHost: t\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert int(pour(capped, head, b"10000\r\n" + bytes(0x10000) + b"\r\n").split()[1]) == status


@pytest.mark.parametrize(
    ("head", "piece"),
    [("GET /", b"a"), ("GET / HTTP/1.1\r\nX-Long: ", b"a"), ("GET / HTTP/1.1\r\n", b"X-Many: a\r\n")],
)
def test_a_url_or_headers_without_end_are_refused(capped, head, piece):
    answer = pour(capped, head, piece * 2**14)
    assert (answer.split()[1], json.loads(answer.partition(b"\r\n\r\n")[2])["status"]) == (b"431", 431)


def test_oversized_and_bottomless_bodies_are_refused(capped):
    block = bytes(MIB)
    assert "1 MiB" in refused(capped.http.put("/v1/domains/d", content=(block for _ in range(400))), 413)
    assert "1024 MiB" in refused(capped.http.post(UPLOAD, content=(block for _ in range(1025))), 413)
    for depth in (17, 500_000):
        refused(capped.http.put("/v1/domains/d", content=b"[" * depth + b"1" + b"]" * depth), 422)
        refused(capped.http.post(UPLOAD, content=b'{"channels":' + b"[" * depth + b"]" * depth + b"}"), 422)


def test_files_past_a_limit_or_past_the_server_s_memory_are_refused(capped):
    zeros = gzip.compress(b"0" * 8 * MIB, 6) * 8
    files = {
        "once unpacked": zeros * 64,
        "memory": zeros * 15,
        "values in its JSON": b'{"channels": {"time": [' + b"0," * 3_000_001 + b"0]}}",
        "columns": b"Time,Speed" + b",x" * 3000 + b"\n" + (b"1,1" + b",1" * 3000 + b"\n") * 5,
    }
    for cause, content in files.items():
        assert cause in refused(capped.http.post(UPLOAD, content=content), 413)
    ok(Cohort(capped).upload("p", gzip.compress(lap())), 201)


def test_a_big_upload_holds_up_no_other_request(capped):
    cohort, small = Cohort(capped), Cohort(capped, rowing.SPEC)
    header, units, *rows = outing([lap(), lap()]).splitlines()
    extra = range(300)
    padded = [header + b"".join(b",Sensor %d" % n for n in extra), units + b",V" * len(extra)]
    big = b"\n".join(padded + [row + b",1.234567" * len(extra) for row in rows])
    assert len(big) > 2 * MIB
    ok(cohort.upload("p", big, dry_run=True))
    newest = max(readers(capped), key=psutil.Process.create_time)
    with ThreadPoolExecutor(1) as pool:
        with frozen(newest.pid):  # so its reading lasts for as long as we like
            sending = pool.submit(cohort.upload, "p", big, HOME)
            for seed in range(3):
                ok(small.upload("r", rowing.piece(seed), "lake"), 201)
                ok(cohort.upload("q", lap(1)), 201)
                assert len(small.trials("r")) == seed + 1
            assert not sending.done()
        assert len(ok(sending.result(), 201)["trials"]) == 2


def test_a_key_past_its_rate_is_told_when_to_come_back_and_others_are_served(capped):
    key = ok(capped.http.post("/v1/keys", json={"name": "eager"}), 201)["key"]
    with capped.client(key) as eager, ThreadPoolExecutor(8) as pool:

        def turned_away():
            burst = pool.map(eager.get, ["/v1/keys/current"] * 60)
            return [answer for answer in burst if answer.status_code != 200]

        answer = eventually(turned_away)[0]
        assert ("20 requests a second" in refused(answer, 429), answer.headers["Retry-After"]) == (True, "1")
        ok(capped.http.get("/v1/keys/current"))
        eventually(lambda: eager.get("/v1/keys/current").is_success)
