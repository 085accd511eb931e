"""Fuzz the snapshot loader: python -m tests.ops.fuzz_snapshots [--http] [--seconds N] [--seed N]

A changed snapshot must be refused, or else work: learn, answer in finite numbers, and survive
being saved and loaded again. Kernels do not check their indices, so set NUMBA_BOUNDSCHECK=1, with
an empty folder as NUMBA_CACHE_DIR, to turn a stray index into an error.
"""

import argparse
import faulthandler
import io
import itertools
import resource
import sys
import time
import traceback
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from nearwise import ProcessMonitor, load
from nearwise.errors import InputError, SnapshotError
from tests.core.streams import saved
from tests.ops.mutants import WIDTH, mutant, originals, rows
from tests.ops.workers import working
from tests.servers import postgres

CASE_SECONDS = 120
PROCESS_BYTES = 4 << 30


def try_library(data):
    """Raise unless the snapshot is refused or works, and say which it was."""
    try:
        loaded = load(io.BytesIO(data))
    except SnapshotError:
        return "refused"
    use = use_monitor if isinstance(loaded, ProcessMonitor) else use_learner
    use(loaded)
    use(load(io.BytesIO(saved(loaded))))
    return "worked"


def use_learner(learner):
    a, b, c = (dict(enumerate(row)) for row in rows(3, seed=3))

    def learn_an_array():
        try:
            learner.learn_many(rows(40, seed=4), ["a", "b", "new", None] * 10)
        except InputError as error:  # The changed learner may want another width.
            if "known only by their places" not in str(error):
                raise

    for step in (
        learn_an_array,
        lambda: learner.learn_triplet(a, b, c),
        lambda: learner.learn_pair(a, b),
        lambda: learner.relabel(learner.rows(limit=1)[0].id, "b"),
        lambda: learner.remove(learner.hardest(1)[0].id),
        lambda: learner.learn_one({"fresh": 1.0}, "a"),
        learner.publish,
    ):
        answers = [learner.distance(a, b), *learner.transform_one(a).values()]
        assert np.isfinite(answers).all(), "a distance or a vector is not finite"
        found = learner.neighbors(a, 3)
        assert len(found) == min(3, learner.stored), "neighbours are missing"
        step()


def use_monitor(monitor):
    faulty = rows(30, seed=5) + np.arange(WIDTH)
    for step in (
        lambda: monitor.observe_many(np.vstack([faulty, np.full(WIDTH, np.nan), rows(30)])),
        lambda: monitor.add_episode(faulty, "skewed") and (),
        lambda: monitor.similar(faulty) and (),
        lambda: monitor.configure(false_alarm_rate=0.02) or monitor.observe_many(faulty),
    ):
        try:
            scores = [verdict.score for verdict in step() if verdict.score is not None]
        except InputError:  # The changed monitor may want other tags, or later times.
            continue
        assert np.isfinite(scores).all(), "a score is not finite"


def try_service(one, two, data):
    """Upload to one worker and use it there. The other must load the same from the store."""
    url, point = "/v1/models/fuzzed", rows(1, seed=3)[0].tolist()
    reply = one.http.put(f"{url}/snapshot", content=data)
    if reply.status_code == 422:
        return "refused"
    assert reply.is_success, f"PUT /snapshot: {reply.status_code}"
    table = {"columns": list(range(WIDTH)), "rows": rows(40).tolist(), "labels": ["a", "b"] * 20}
    queries = [(f"/{route}", {"point": point}) for route in ("neighbors", "predict", "transform")]
    queries += [(route, None) for route in ("", "/metric", "/observations", "/hardest", "/map")]
    triplet = {"kind": "triplet", "points": rows(3).tolist()}
    for route, body in [*queries, ("/observations", table), ("/constraints", triplet), *queries]:
        reply = one.http.request("POST" if body else "GET", url + route, json=body)
        assert reply.status_code < 500, f"{route}: {reply.status_code}"
    assert two.http.get(url).content == one.http.get(url).content, "another worker differs"
    return "worked"


def outcome(attempt, data):
    try:
        return attempt(data)
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__} at {Path(where.filename).name}:{where.lineno}: {error}"[
            :140
        ]


def campaign(attempt, names, options):
    """Print the first case of each new outcome, then the counts. True if all was well."""
    outcomes, deadline = Counter(), time.monotonic() + options.seconds
    faulthandler.enable()
    for seed in itertools.count(options.seed):
        if time.monotonic() > deadline:
            break
        data, changes = mutant(seed, names)
        print(f"seed {seed}", end="\r", file=sys.stderr)  # It names a case that crashes or hangs.
        faulthandler.dump_traceback_later(CASE_SECONDS, exit=True)
        if (result := attempt(data)) not in outcomes:
            print(ascii(f"seed {seed}, {changes} -> {result}")[1:-1], flush=True)
        outcomes[result] += 1
    faulthandler.cancel_dump_traceback_later()
    for result, count in outcomes.most_common():
        print(f"{count:7} {result!a}")
    return outcomes.keys() <= {"refused", "worked"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http", action="store_true", help="go through PUT /snapshot")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    options = parser.parse_args()
    for data in originals().values():
        assert try_library(data) == "worked"
    if not options.http:
        resource.setrlimit(resource.RLIMIT_AS, (PROCESS_BYTES, PROCESS_BYTES))
        warnings.simplefilter("error")
        return campaign(partial(outcome, try_library), list(originals()), options)
    with (
        postgres() as database,
        working(database.url, NEARWISE_SNAPSHOT_EVERY=1) as one,
        working(database.url) as two,
    ):
        attempt = partial(outcome, partial(try_service, one, two))
        return campaign(attempt, [name for name in originals() if name != "monitor"], options)


if __name__ == "__main__":
    sys.exit(not main())
