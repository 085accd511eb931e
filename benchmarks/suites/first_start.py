"""The time from a process's start to its first prediction, with and without compiled kernels."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.bench import Bench
from benchmarks.timing import best, seconds
from tests.servers import serving

FIRST_ANSWER = """
import nearwise
model = nearwise.KNNClassifier()
for i in range(100):
    model.learn_one({"a": i % 3, "b": i}, i % 3)
assert model.predict_one({"a": 1, "b": 49}) == 1
"""


def run(bench: Bench) -> None:
    answers = {"The library": library_answer, "The service": service_answer}
    rows = []
    for name in bench.track(answers):
        with tempfile.TemporaryDirectory() as cache:
            start = partial(answers[name], {"NUMBA_CACHE_DIR": cache})
            first = seconds(start)
            later = best(start, 2, warm_up=False)
        rows.append({"First answer": name, "First start, s": first, "Later starts, s": later})
    bench.table("speed.md", "first-start", rows)


def library_answer(variables: dict[str, str]) -> None:
    subprocess.run([sys.executable, "-c", FIRST_ANSWER], env=os.environ | variables, check=True)


def service_answer(variables: dict[str, str]) -> None:
    with serving(**variables) as server:
        rows = [{"features": {"a": i % 3, "b": i}, "label": i % 3} for i in range(100)]
        server.call("POST", "models/first/observations", rows)
        server.call("POST", "models/first/predict", {"point": {"a": 1, "b": 49}})
