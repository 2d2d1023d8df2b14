"""What operators put between the service and its servers: URL options, a pooler and TLS."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from sqlalchemy import make_url

from app.services import Broker, celery_app
from app.settings import Settings
from app.storage.database import Database
from tests.harness import rowing
from tests.harness.certificates import self_signed
from tests.harness.cohorts import Cohort, ok
from tests.harness.in_process import in_process
from tests.harness.own_servers import PgBouncer, own_server
from tests.harness.servers import own_database


def use(url, folder):
    """Enough of each statement, from several connections, that a driver would prepare them."""
    with in_process(Settings(data_dir=folder, database_url=url, broker_url=None)) as service:
        cohort = Cohort(service, rowing.SPEC)

        def work(number):
            ok(cohort.post(f"participants/r{number}/metrics", {"values": {"erg_watts": 250}}), 201)
            ok(cohort.get(f"participants/r{number}/skill"), 409)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(40)))
        assert len(cohort.people()) == 40


def test_the_url_s_own_options_hold(tmp_path):
    with own_database() as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE SCHEMA club")
        own = f"{url}?options=-csearch_path%3Dclub&connect_timeout=17"
        use(own, tmp_path)
        assert connection.execute("SELECT count(*) FROM club.participants").fetchone() == (40,)
        assert not connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'public'").fetchall()
        database = Database(Settings(database_url=own).database)
        with database.writing() as ours:
            driver = ours.connection.driver_connection
            assert driver.info.get_parameters()["connect_timeout"] == "17"
            assert driver.prepare_threshold, "with no pooler, statements are prepared"
        database.engine.dispose()


def test_it_works_through_pgbouncer_in_transaction_mode(tmp_path):
    with own_database() as url, own_server(PgBouncer, make_url(url)) as pooler:
        use(pooler.url, tmp_path)


@pytest.mark.parametrize(
    ("subject", "trusted", "is_spoken_to"),
    [("IP:127.0.0.1", False, False), ("DNS:other.test", True, False), ("IP:127.0.0.1", True, True)],
)
def test_redis_over_tls_gets_no_password_unless_its_certificate_is_trusted_and_its_own(
    tmp_path, subject, trusted, is_spoken_to
):
    (certificate, tls), heard = self_signed(tmp_path, subject), []

    def listen():
        connection, _ = server.accept()
        server.close()
        with suppress(OSError), connection, tls.wrap_socket(connection, server_side=True) as secured:
            heard.append(secured.recv(1000))

    with socket.create_server(("127.0.0.1", 0)) as server:
        query = f"?ssl_ca_certs={certificate}" if trusted else ""
        url = f"rediss://:hidden@127.0.0.1:{server.getsockname()[1]}/0{query}"
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        Broker(Settings(broker_url=url)).reachable()
        listener.join(30)
    assert not listener.is_alive(), "it never connected"
    assert any(b"hidden" in said for said in heard) == is_spoken_to


@pytest.mark.parametrize("variable", ["BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL"])
def test_celery_s_own_variables_do_not_override_the_broker(monkeypatch, variable):
    monkeypatch.setenv(f"CELERY_{variable}", "redis://127.0.0.1:6379/7")
    app = celery_app(Settings(broker_url="redis://127.0.0.1:6379/3"))
    assert (app.connection_for_read().virtual_host, app.connection_for_write().virtual_host) == ("3", "3")
