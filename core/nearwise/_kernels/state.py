"""A learner's arrays as one argument of a kernel.

At each call of a kernel, numba works out the type of every array and unwraps it. A learner has two
dozen, so that takes as long as learning a row does. Here they are unwrapped once, into bytes.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from nearwise._kernels.jit import intrinsic, kernel
from nearwise._kernels.simd import Array

_BYTES = 4096
_TYPE: list[Any] = []  # numba's type of a `KernelState`, which is the same for every learner.


class KernelState(NamedTuple):
    metric: Any
    embedding: Any
    index: Any
    slots: Any
    trainer: Any
    pool: Any
    room: Any
    statistics: Any


class _Buffer(bytearray):
    state: KernelState  # Keeps alive the arrays that the bytes point to.


def pack(state: KernelState) -> Array:
    """Return bytes that a kernel can `unpack`. The arrays are shared, not copied."""
    if not _TYPE:
        _TYPE[:] = [numba.typeof(state)]
    buffer = _Buffer(_BYTES)
    buffer.state = state
    packed = np.frombuffer(buffer, np.uint8)
    _pack(state, packed)
    return packed


@kernel
def _pack(state: KernelState, packed: Array) -> None:
    _store(state, packed)


def _address(context: Any, builder: Any, kind: Any, packed: Any) -> Any:
    layout = context.get_value_type(_TYPE[0])
    assert context.get_abi_sizeof(layout) <= _BYTES
    data = context.make_array(kind)(context, builder, packed).data
    return builder.bitcast(data, layout.as_pointer())


@intrinsic
def _store(_: Any, state: Any, packed: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[0], _address(context, builder, packed, values[1]), align=1)

    return (numba.void(state, packed), emit) if state == _TYPE[0] else None


@intrinsic
def unpack(_: Any, packed: Any) -> Any:
    """Return the `KernelState` in these bytes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, packed, values[0]), align=1)

    return _TYPE[0](packed), emit
