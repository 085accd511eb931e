"""Kill workers that write, fit, rescore, rename, delete and feed a fleet, and count the losses."""

import random
import time
from contextlib import ExitStack
from typing import Any

from benchmarks.bench import Bench, BenchmarkError
from tests.ops.ledger import Administrator, Audit, FleetKeeper, Ledger, Operator, over_and_over
from tests.ops.workers import working
from tests.servers import POSTGRES_PROGRAMS, postgres

KILLS = 100
KILLS_IN_LAST_RESCORE = 4
CLIENTS = 4
SNAPSHOT_EVERY = 25  # Often enough for some kills to land inside a snapshot.


def run(bench: Bench) -> None:
    if POSTGRES_PROGRAMS is None:
        raise BenchmarkError("soak_kills starts PostgreSQL: install it")
    results = {"SQLite, one worker": survive(bench, None, 1)}
    with postgres() as database:
        results["PostgreSQL, two workers"] = survive(bench, database.url, 2)
    rows = [{"store": store, **result} for store, result in results.items()]
    bench.table("operations.md", "soak_kills", rows)
    if any(row[f"rows {fault}"] for row in rows for fault in Audit._fields):
        raise BenchmarkError("the stored rows are not those that were acknowledged")
    if any(row["wrong scores"] for row in rows):
        raise BenchmarkError("a rescore that was killed left other scores than one that was not")
    if any(row["wrong counts"] for row in rows):
        raise BenchmarkError(
            "a retry was lost or doubled after a rename or a deletion, or in a fleet"
        )


def survive(bench: Bench, store: str | None, count: int) -> dict[str, Any]:
    chance = random.Random(0)
    with ExitStack() as stack:
        workers = [
            stack.enter_context(working(store, NEARWISE_SNAPSHOT_EVERY=SNAPSHOT_EVERY))
            for _ in range(count)
        ]
        ledger = Ledger(workers[0].http)
        operator = Operator(ledger, *(worker.http for worker in workers))
        clients = (workers[n % count].http for n in range(CLIENTS))
        administrator = Administrator(*(worker.http for worker in workers))
        keeper = FleetKeeper(*(worker.http for worker in workers))
        with (
            over_and_over(keeper.take_turn),
            over_and_over(operator.correct),
            over_and_over(administrator.take_turn),
            ledger.writing(*clients) as advance,
        ):
            for _ in bench.track(range(KILLS), "kill"):
                advance(chance.randint(5, 30))
                time.sleep(chance.uniform(0, 0.05))
                chance.choice(workers).restart()
        operator.set_baseline()
        operator.start_rescore()
        for _ in range(KILLS_IN_LAST_RESCORE):
            time.sleep(chance.uniform(0, 0.5))
            chance.choice(workers).restart()
        rescores, wrong_scores = operator.rescores, operator.wrong_scores(workers[0].http)
        workers[0].restart()
        audit = ledger.audit(workers[0].http)
        wrong_members = keeper.wrong_members()
    return {
        "kills": KILLS + KILLS_IN_LAST_RESCORE,
        "baselines and rescores": rescores,
        "renames and deletions": administrator.renames + administrator.deletions,
        "requests to a fleet": keeper.requests,
        "writes cut off and retried": len(ledger.cut_off),
        "rows acknowledged": sum(len(serials) for _, serials in ledger.acknowledged),
        **{f"rows {fault}": rows for fault, rows in audit._asdict().items()},
        "wrong scores": wrong_scores,
        "wrong counts": administrator.wrong + wrong_members,
    }
