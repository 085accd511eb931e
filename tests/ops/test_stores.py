"""Stores that restart, hang, go silent in mid-commit, fill up, and come back from a backup."""

import shutil
import sqlite3
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import psycopg
import pytest

from nearwise_service.runtime import registry
from tests.ops.ledger import ROUTES, Audit, Ledger
from tests.ops.relay import COMMITTED, SWAPPED, relaying
from tests.ops.workers import working
from tests.pages import blocks
from tests.servers import POSTGRES_PROGRAMS, in_process, wait_until

OPERATIONS = Path(__file__).parents[2] / "docs" / "operations.md"


@pytest.mark.parametrize("mode", ["immediate", "fast"], ids=["crash", "shutdown"])
def test_workers_under_load_outlast_a_restart_of_the_database(database, mode):
    url = database.new_schema()
    with working(url) as one, working(url) as two:
        ledger = Ledger(one.http)
        with ledger.writing(one.http, two.http) as advance:
            advance(20)
            database.stop(mode)
            try:
                wait_until(lambda: len(ledger.refused) >= 4, "every writer to be refused")
                for worker in (one, two):
                    assert worker.http.get("/readyz").status_code == 503
                    assert worker.http.get("/healthz").status_code == 200
                    assert worker.http.get("/v1/models/plant").status_code == 503
            finally:
                database.start()
            advance(20)
        assert one.http.get("/readyz").status_code == two.http.get("/readyz").status_code == 200
        assert not ledger.cut_off
        assert "Traceback" not in one.log() + two.log()
        two.restart()
        assert ledger.audit(one.http) == ledger.audit(two.http) == Audit()


@pytest.mark.parametrize(
    ("reply", "stored"), [(SWAPPED, 0), (COMMITTED, 5)], ids=["undone", "done"]
)
def test_a_write_whose_reply_is_dropped_is_refused_and_its_retry_counts_once(
    database, reply, stored
):
    url = database.new_schema()
    with relaying(database.port) as relay, working(relay.url(url)) as one, working(url) as two:
        ledger = Ledger(one.http)
        for kind in ROUTES:
            for second_try in (one, two):
                write = ledger.draft(kind, 5)
                relay.before(reply, lambda: True)
                assert not ledger.offer(one.http, write)
                assert write.serials in ledger.refused
                assert ledger.audit(two.http) == Audit(stray=stored)
                assert ledger.offer(second_try.http, write)
                assert ledger.audit(one.http) == ledger.audit(two.http) == Audit()


def test_a_hung_database_fails_readiness_and_holds_writes_until_it_wakes(database):
    postmaster = psutil.Process(
        int((database.folder / "data/postmaster.pid").read_text().split()[0])
    )
    with working(database.new_schema()) as worker, ThreadPoolExecutor() as pool:
        ledger = Ledger(worker.http)
        with ExitStack() as thaw:
            for process in [postmaster, *postmaster.children()]:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
                    thaw.callback(process.resume)
            waiting = pool.submit(ledger.deliver, worker.http, ledger.draft("models"))
            assert worker.http.get("/readyz").status_code == 503
            assert worker.http.get("/healthz").status_code == 200
            assert not waiting.done()
        waiting.result()
        assert ledger.audit(worker.http) == Audit()


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        command = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("only root on Linux can mount a small disk")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def full(disk):
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while file.write(bytes(4096)):
            pass
    assert shutil.disk_usage(disk).free == 0
    try:
        yield
    finally:
        ballast.unlink()


@pytest.fixture(params=["sqlite", "postgres"])
def cramped_store(request, small_disk):
    if request.param == "sqlite":
        yield small_disk / "nearwise.db"
        return
    database = request.getfixturevalue("database")
    tables = small_disk / "tables"
    tables.mkdir()
    shutil.chown(tables, database.folder.owner())
    with psycopg.connect(database.url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLESPACE small LOCATION '{tables}'")
        connection.execute("CREATE DATABASE cramped TABLESPACE small")
        yield database.url.removesuffix("postgres") + "cramped"
        connection.execute("DROP DATABASE cramped WITH (FORCE)")
        connection.execute("DROP TABLESPACE small")


def test_a_full_disk_refuses_writes_answers_queries_and_heals(small_disk, cramped_store):
    with working(cramped_store, NEARWISE_SNAPSHOT_EVERY=3) as worker:
        ledger, refused = Ledger(worker.http), []
        with full(small_disk):
            for kind in ROUTES:
                writes = (ledger.draft(kind, 500) for _ in range(50))
                refused.append(next(w for w in writes if not ledger.offer(worker.http, w)))
            assert len(ledger.refused) == 2
            assert ledger.audit(worker.http) == Audit()
            assert "disk is full" in worker.log() or "No space left" in worker.log()
        for write in refused:
            assert ledger.offer(worker.http, write)
        worker.restart()
        assert ledger.audit(worker.http) == Audit()


@pytest.mark.parametrize("filled_by", ["the service", "another program"])
def test_on_a_full_disk_the_service_starts_and_deleting_makes_room(
    small_disk, cramped_store, filled_by
):
    def send(name, first):
        rows = np.random.default_rng(first).normal(size=(1000, 100)).tolist()
        body = {
            "columns": list(range(100)),
            "rows": rows,
            "times": list(range(first, first + 1000)),
        }
        return worker.http.post(f"/v1/monitors/{name}/readings?verdicts=false", json=body)

    with working(cramped_store) as worker, ExitStack() as stack:
        send("kept", 1000).raise_for_status()
        for first in range(0, 100_000 if filled_by == "the service" else 10_000, 1000):
            if not send("large", first).is_success:
                break
        assert worker.stop() == 0
        if filled_by == "another program":
            stack.enter_context(full(small_disk))
        worker.start()
        assert 503 in (send("large", first).status_code for first in range(10**6, 2 * 10**6, 1000))
        worker.call("DELETE", "monitors/large/readings", params={"start": 0, "end": 499})
        worker.call("DELETE", "monitors/large")
        wait_until(lambda: send("kept", 2000).is_success, "room for a write", 60)
        assert worker.call("GET", "monitors/kept")["seen"] == 2000


def test_deleted_meta_leaves_a_dump_and_after_the_documented_command_the_files(
    database, monkeypatch
):
    def in_files():
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CHECKPOINT")
            sql = "SELECT oid FROM pg_database WHERE datname = current_database()"
            [(oid,)] = connection.execute(sql)
        return any(secret in f.read_bytes() for f in database.folder.glob(f"data/base/{oid}/*"))

    def in_dump():
        dump = subprocess.check_output([POSTGRES_PROGRAMS / "pg_dump", url])
        return secret.hex().encode() in dump

    monkeypatch.setattr(registry, "SWEEP_SECONDS", 0.05)
    monkeypatch.setattr(registry, "ERASE_SECONDS", 0)
    url, secret = database.new_database(), b"a value that must go"
    with in_process(url) as http:
        row = {"id": "x", "features": [1], "meta": secret.decode()}
        http.post("/v1/models/m/observations", json=[row, {"features": [2]}]).raise_for_status()
        assert in_dump()
        assert in_files()
        http.delete("/v1/models/m/observations/x").raise_for_status()
        wait_until(lambda: not in_dump(), "the erasure", 60)
        [command] = blocks(OPERATIONS.with_name("service.md"), "sql")
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(command)
        assert not in_files()
        assert http.get("/v1/models/m").json()["stored"] == 1


def copy_of(store, request):
    """Back a store up and restore it elsewhere, as docs/operations.md does."""
    if isinstance(store, Path):
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("VACUUM INTO ?", [f"{store}.backup"])
        return f"{store}.backup"
    source, _, options = store.partition("?")
    target = request.getfixturevalue("database").new_database()
    dump = [POSTGRES_PROGRAMS / "pg_dump", "--format=custom", "-n", options.split("%3D")[1], source]
    restore = [POSTGRES_PROGRAMS / "pg_restore", "--clean", "--if-exists", "--no-owner"]
    restore += ["--single-transaction", "--dbname", target]
    backup = subprocess.check_output(dump)
    for _ in ("into an empty database", "over the tables"):
        subprocess.run(restore, input=backup, check=True)
    return f"{target}?{options}"


def test_a_backup_taken_under_load_holds_all_that_was_acknowledged_before_it(store, request):
    with working(store, NEARWISE_SNAPSHOT_EVERY=3) as worker:
        ledger = Ledger(worker.http)
        with ledger.writing(worker.http) as advance:
            advance(20)
            before = list(ledger.acknowledged)
            copy = copy_of(store, request)
    ledger.acknowledged = before
    with working(copy) as restored:
        for kind in ROUTES:
            assert ledger.offer(restored.http, ledger.draft(kind))
        audit = ledger.audit(restored.http)
    assert audit.lost == audit.repeated == 0


def test_the_documented_backup_of_sqlite_can_be_taken_again(tmp_path):
    if shutil.which("sqlite3") is None:
        pytest.skip("the sqlite3 command is not installed")
    command = next(block for block in blocks(OPERATIONS, "sh") if "sqlite3 -readonly" in block)
    with working(tmp_path / "nearwise.db") as worker:
        for name in ("first", "second"):
            worker.call("PUT", f"models/{name}")
            subprocess.run(["sh", "-ec", command], cwd=tmp_path, check=True)
    with working(tmp_path / "backup.db") as restored:
        assert len(restored.call("GET", "models")["models"]) == 2
