"""Snapshots with a few values changed and a checksum that still passes, each made from a seed."""

import random
from copy import deepcopy
from functools import cache

import numpy as np

from nearwise import LEGO, OnlineITML, OnlineLDML, ProcessMonitor
from nearwise.snapshot import pack, unpack
from tests.core.streams import saved

WIDTH = 6
NUMBERS = [0, 1, -1, 2, 5, 63, 1e6, 2**31 - 1, 2**40 - 1, 2**63 - 1, 0.5, 1e-30, 1e-300, 5e-324]
NUMBERS += [1e11, 1e14, 1e30, 1e149, -1e149, 1e199, 1e300]
VALUES = [None, True, "", "auto", "\ud800", "[", "NaN", [], [[]], {}, {"a": 1}, 2**64, 10**400]
TYPES = ["bool", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"]


def rows(count, seed=0):
    chance = np.random.default_rng(seed)
    return chance.normal(size=(count, 1)) + 0.3 * chance.normal(size=(count, WIDTH))


@cache
def originals():
    """Sound snapshots of every kind, by name."""
    learners = {
        "ldml": (OnlineLDML(memory=16), 60),
        "low rank": (OnlineLDML(memory=16, rank=2), 60),
        "itml": (OnlineITML(memory=16, selection="random"), 60),
        "lego": (LEGO(memory=64, rank=3, scale=False), 30),
        "young": (OnlineLDML(), 2),
        "empty": (OnlineLDML(), 0),
    }
    for learner, count in learners.values():
        for place, row in enumerate(rows(count)):
            label, meta = ["a", "b", 3, None][place % 4], {"place": place} if place % 2 else None
            learner.learn_one(dict(enumerate(row)), label, meta=meta)
    monitor = ProcessMonitor(memory=64)
    monitor.fit_baseline(rows(200))
    monitor.add_episode(rows(30, 1) + np.arange(WIDTH), "skewed")
    monitor.observe_many(rows(20, 2) + np.arange(WIDTH))
    resources = {name: learner for name, (learner, _) in learners.items()} | {"monitor": monitor}
    return {name: saved(resource) for name, resource in resources.items()}


def mutant(seed, names):
    """The bytes of one of the named originals, changed, and words for what was done."""
    chance = random.Random(seed)
    name = chance.choice(names)
    header, arrays = unpack(originals()[name])
    with np.errstate(all="ignore"):
        changes = [
            _change_header(chance, header) if chance.random() < 0.5 else _change(chance, arrays)
            for _ in range(chance.choice([1, 1, 2, 3]))
        ]
    return pack(header, arrays), f"{name}: {'; '.join(changes)}"


def _change_header(chance, node, path=""):
    key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
    old, path = node[key], f"{path}/{key}"
    if old and isinstance(old, dict | list) and chance.random() < 0.85:
        return _change_header(chance, old, path)
    if chance.random() < 0.08:
        del node[key]
        return f"{path} removed"
    plausible = NUMBERS
    if isinstance(old, list):
        plausible = [old[:-1], old + old[-1:], old[::-1], [*old, "more"]]
    elif isinstance(old, int | float) and abs(old) < 1e300 and chance.random() < 0.4:
        plausible = [old - 1, old + 1, 2 * old, -old]
    node[key] = deepcopy(chance.choice(plausible if chance.random() < 0.7 else VALUES))
    return f"{path} = {node[key]!r:.40}"


def _change(chance, arrays):
    name = chance.choice(list(arrays))
    array = np.atleast_1d(arrays[name])
    number = chance.choice([*NUMBERS, np.nan, np.inf])
    cast = np.array(float(number)).astype(array.dtype)
    index = np.arange(array.size).reshape(array.shape)
    place = chance.randrange(array.size or 1)
    column = index % (array.shape[-1] or 1) == place % (array.shape[-1] or 1)
    kind = chance.choice(TYPES)
    changes = {
        f"item {place} = {number}": np.where(index == place, cast, array),
        f"column of item {place} = {number}": np.where(column, cast, array),
        f"all = {number}": np.full_like(array, cast),
        f"times {number}": (array * cast).astype(array.dtype),
    }
    if chance.random() < 0.3:
        changes = {
            "reversed": array[::-1],
            "a row less": array[1:],
            "a row more": np.concatenate([array, array[:1]]),
            "a column less": array[..., 1:],
            "transposed": array.T,
            "flattened": array.ravel(),
            "nested": array[None],
            f"as {kind}": array.astype(kind),
        }
    change = chance.choice(list(changes))
    arrays[name] = changes[change]
    return f"{name} {change}"
