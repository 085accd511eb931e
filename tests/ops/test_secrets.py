"""Keys and database passwords appear in no log and no answer, whatever goes wrong."""

import psycopg
import pytest

from tests.ops.ledger import Audit, Ledger
from tests.ops.nginx import NGINX, proxying
from tests.ops.workers import working
from tests.servers import free_port

MARK = "hunter2"  # Every secret here holds it, in a form that no quoting changes.
PASSWORD, ENCODED = f"{MARK}@/{MARK}", f"{MARK}%40%2F{MARK}"
VARIABLES = {
    "NEARWISE_API_KEY": f"{MARK}-writes",
    "NEARWISE_READ_KEY": f"{MARK}-reads",
    "NEARWISE_ACCESS_LOG": 1,
}


@pytest.fixture(scope="module")
def address(database):
    """Where a user `keeper` must give a password."""
    rules = database.folder / "data/pg_hba.conf"
    rules.write_text("host all keeper 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    with psycopg.connect(database.url, autocommit=True) as connection:
        connection.execute(f"CREATE USER keeper PASSWORD '{PASSWORD}'")
        connection.execute("CREATE SCHEMA AUTHORIZATION keeper")
    database.stop("fast")
    database.start()
    return f"127.0.0.1:{database.port}/postgres"


def pry(http):
    """All that the service says to callers with each key, and with a wrong one."""
    replies = [
        http.request(method, path, headers={"Authorization": f"Bearer {MARK}-{key}"})
        for key in ("writes", "reads", "wrong")
        for method in ("GET", "PATCH")
        for path in ("/readyz", "/metrics", "/v1/models", "/v1/models/plant", "/nothing")
    ]
    return "".join(f"{reply.headers.raw} {reply.text}" for reply in replies)


@pytest.mark.skipif(NGINX is None, reason="nginx is not installed")
def test_a_cluster_keeps_its_secrets_through_an_outage(database, address):
    with (
        working(f"postgresql://keeper:{ENCODED}@{address}", **VARIABLES) as one,
        working(f"postgresql://keeper@{address}", PGPASSWORD=PASSWORD, **VARIABLES) as two,
        proxying([one, two]) as proxy,
    ):
        ledger = Ledger(proxy.http)
        said = pry(proxy.http)
        database.stop()
        try:
            said += pry(proxy.http) + pry(one.http) + pry(two.http)
        finally:
            database.start()
        assert ledger.audit(one.http) == ledger.audit(two.http) == Audit()
        assert one.stop() == two.stop() == 0
        said += pry(proxy.http)
        logs = [one.log(), two.log(), proxy.log()]
    assert all("/v1/models/plant" in log for log in logs)
    assert MARK not in "".join([said, *logs, (database.folder / "log").read_text()])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://keeper:{mark}@{address}", "password authentication failed"),
        ("postgresql://keeper@127.0.0.1:{closed}/db?password={mark}", "refused"),
    ],
)
def test_a_failed_login_is_logged_without_its_password(address, url, cause):
    url = url.format(mark=MARK, address=address, closed=free_port())
    with working(url, wait=False, **VARIABLES) as worker:
        worker.wait_until_ready("/healthz")
        assert worker.http.get("/readyz").status_code == 503
        assert MARK not in pry(worker.http) + worker.log()
        assert cause in worker.log()


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg"])
def test_a_malformed_url_stops_the_worker_without_being_quoted(scheme):
    with working(f"{scheme}://keeper:{PASSWORD}@127.0.0.1:{free_port()}/db", wait=False) as worker:
        assert worker.process.wait() == 1
        assert "postgresql://" in worker.log()
        assert MARK not in worker.log()
