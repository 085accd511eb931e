"""Machine code on disk is used again exactly while all that went into it is unchanged."""

import importlib
import sys

import numba
import pytest

SOURCES = {
    "cached_constants": "OFFSET = 1\nUNUSED = 1\n",
    "cached_callee": """
from typing import NamedTuple
from nearwise._kernels.jit import kernel
FACTOR = 2
Pair = NamedTuple("Pair", [("low", int), ("high", int)])
@kernel
def times(x):
    return x * FACTOR
""",
    "cached_caller": """
import cached_callee
from cached_constants import OFFSET
from nearwise._kernels.jit import kernel
@kernel
def answer(pair):
    return cached_callee.times(pair.low) + OFFSET
""",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import the sources afresh after an edit; return the answer, and whether it was cached."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run(old="", new=""):
        for name, source in SOURCES.items():
            (tmp_path / f"{name}.py").write_text(source.replace(old, new))
            sys.modules.pop(name, None)
        caller = importlib.import_module("cached_caller")
        answer = caller.answer(caller.cached_callee.Pair(low=10, high=20))
        return answer, bool(caller.answer.stats.cache_hits)

    assert run() == (21, False)
    return run


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("OFFSET = 1", "OFFSET = 5", 25),
        ("FACTOR = 2", "FACTOR = 3", 31),
        ("x * FACTOR", "x - FACTOR", 9),
        ('("low", int), ("high", int)', '("high", int), ("low", int)', 21),
    ],
)
def test_a_change_in_another_module_compiles_the_kernel_again(run, old, new, expected):
    assert run(old, new) == (expected, False)


def test_a_change_that_the_kernel_does_not_use_keeps_its_machine_code(run):
    assert run("UNUSED = 1", "UNUSED = 2") == (21, True)
    assert run("@kernel", "# A comment.\n@kernel") == (21, True)
