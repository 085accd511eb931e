"""Changed snapshots are refused or work: what the fuzzer has found, and a few of its seeds."""

from functools import reduce
from operator import getitem

import numpy as np
import pytest

from nearwise.snapshot import pack, unpack
from tests.ops.fuzz_snapshots import try_library, try_service
from tests.ops.mutants import mutant, originals
from tests.ops.workers import working

# The original, the header's field or the array to change, and its value.
FOUND = [
    ("low rank", "metric/version", 2**64 - 1),
    ("low rank", "metric/version", 2**64),
    ("low rank", "factor", 1e-44),
    ("low rank", "svd_mean", 1e15),
]


def changed(original, place, value):
    header, arrays = unpack(originals()[original])
    if place in arrays:
        arrays[place] = np.full(arrays[place].shape, value).astype(arrays[place].dtype)
    else:
        *path, field = place.split("/")
        reduce(getitem, path, header)[field] = value
    return pack(header, arrays)


@pytest.fixture(scope="module")
def workers(database):
    url = database.new_schema()
    with working(url, NEARWISE_SNAPSHOT_EVERY=1) as one, working(url) as two:
        yield one, two


@pytest.mark.parametrize(("original", "place", "value"), FOUND)
def test_what_once_loaded_and_then_failed(workers, original, place, value):
    data = changed(original, place, value)
    try_library(data)
    try_service(*workers, data)


def test_seeded_changes_in_the_library():
    outcomes = {try_library(mutant(seed, list(originals()))[0]) for seed in range(200)}
    assert outcomes == {"refused", "worked"}


def test_seeded_changes_over_http(workers):
    outcomes = {try_service(*workers, mutant(seed, list(originals()))[0]) for seed in range(60)}
    assert outcomes == {"refused", "worked"}
