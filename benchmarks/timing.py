"""Timing that holds up on a machine with other work to do."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Name = TypeVar("Name")
Work = Callable[[], object]
Clock = Callable[[], float]


def seconds(work: Work, clock: Clock = time.perf_counter) -> float:
    """The time of one call. Pass `time.process_time` to leave out other processes' turns."""
    started = clock()
    work()
    return clock() - started


def race(
    rivals: Mapping[Name, Work],
    repeats: int = 5,
    *,
    warm_up: bool = True,
    clock: Clock = time.perf_counter,
) -> dict[Name, float]:
    """Each rival's shortest time, in seconds.

    The rivals take turns, so that a slow spell of the machine falls on all of them. The untimed
    first call compiles kernels and fills caches.
    """
    if warm_up:
        for work in rivals.values():
            work()
    laps = [{name: seconds(work, clock) for name, work in rivals.items()} for _ in range(repeats)]
    return {name: min(lap[name] for lap in laps) for name in rivals}


def best(
    work: Work, repeats: int = 5, *, warm_up: bool = True, clock: Clock = time.perf_counter
) -> float:
    """The shortest time of several calls, in seconds."""
    return race({"only": work}, repeats, warm_up=warm_up, clock=clock)["only"]
