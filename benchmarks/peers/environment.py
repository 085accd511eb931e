"""metric-learn in an environment of its own, since it fails with scikit-learn 1.8 and later."""

import json
import os
import subprocess
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.bench import Bench, BenchmarkError

REQUIREMENTS = ["metric-learn==0.7.0", "scikit-learn==1.7.2"]
WORKER = Path(__file__).with_name("metric_learn_worker.py")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

RemoteFit = Callable[[str, dict[str, Any], np.ndarray, np.ndarray], np.ndarray]


def prepare(bench: Bench) -> Path:
    """Make the environment unless it is there, and return its Python."""
    folder = bench.cache / "metric-learn"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    receipt = folder / "installed"
    if not receipt.exists() or receipt.read_text().split() != REQUIREMENTS:
        bench.log(f"installing {' '.join(REQUIREMENTS)} in {folder}")
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        if subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS]).returncode:
            raise BenchmarkError("pip could not install metric-learn; its message is above")
        receipt.write_text("\n".join(REQUIREMENTS))
    return python


@contextmanager
def metric_learn(bench: Bench) -> Iterator[RemoteFit]:
    """Yield `fit(estimator, settings, X, y)`, which returns the learned linear map."""
    with subprocess.Popen(
        [prepare(bench), "-I", WORKER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | ONE_THREAD,
    ) as worker:

        def fit(name: str, settings: dict[str, Any], X: np.ndarray, y: np.ndarray) -> np.ndarray:
            job = {"estimator": name, "settings": settings, "X": X.tolist(), "y": y.tolist()}
            print(json.dumps(job), file=worker.stdin, flush=True)
            if worker.stdout is None or not (answer := worker.stdout.readline()):
                raise BenchmarkError(f"metric-learn's {name} failed; its message is above")
            return np.array(json.loads(answer))

        yield fit
