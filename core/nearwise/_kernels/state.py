"""A learner's arrays as one argument of a kernel.

At each call of a kernel, numba works out the type of every array and unwraps it. A learner has two
dozen, so that takes as long as learning a row does. In a `KernelState` they are unwrapped once.
"""

import operator
from typing import Any

from numba import types
from numba.experimental import structref

from nearwise._kernels.jit import allocating_kernel


class KernelState(structref.StructRefProxy):  # type: ignore[misc]
    """Only kernels can read its fields, whose arrays are shared and not copied."""

    metric: Any
    embedding: Any
    slots: Any
    trainer: Any
    statistics: Any


@structref.register
class _KernelStateType(types.StructRef):  # type: ignore[misc]
    """The numba type of a `KernelState`."""


structref.define_proxy(KernelState, _KernelStateType, list(KernelState.__annotations__))


class StateCache:
    """Makes kernel states, and reuses the last while its fields are the same objects."""

    def __init__(self) -> None:
        self._last: tuple[tuple[Any, ...], KernelState] | None = None

    def get(self, *fields: Any) -> KernelState:
        """Return a state with these fields, given in the order of `KernelState`."""
        last = self._last
        if last is None or not all(map(operator.is_, fields, last[0])):
            last = self._last = fields, _new_state(fields)
        return last[1]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return StateCache, ()  # A copy of a learner has arrays of its own.


@allocating_kernel
def _new_state(fields: tuple[Any, ...]) -> KernelState:
    return KernelState(*fields)
