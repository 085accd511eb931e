"""A learner's arrays as one argument of a kernel.

At each call of a kernel, numba works out the type of every array and unwraps it. A learner has two
dozen, so that takes as long as learning a row does. In a `KernelState` they are unwrapped once.
"""

from typing import Any

from numba import types
from numba.experimental import structref

from nearwise._kernels.jit import allocating_kernel, intrinsic


class KernelState(structref.StructRefProxy):  # type: ignore[misc]
    """Only kernels can read its fields, whose arrays are shared and not copied."""

    _numba_type_ = structref.StructRefProxy._type  # Read at each call; a property is slower.

    metric: Any
    embedding: Any
    slots: Any
    trainer: Any
    pool: Any
    statistics: Any


@structref.register
class _KernelStateType(types.StructRef):  # type: ignore[misc]
    """The numba type of a `KernelState`."""


structref.define_proxy(KernelState, _KernelStateType, list(KernelState.__annotations__))


def kernel_state(*fields: Any) -> KernelState:
    """Return a state with these fields, given in the order of `KernelState`."""
    state = _new_state(fields)
    state.owned = fields  # Python keeps the arrays alive, so kernels need not count references.
    return state


@allocating_kernel
def _new_state(fields: tuple[Any, ...]) -> KernelState:
    return KernelState(*_borrow(fields))


@intrinsic
def _borrow(_: Any, fields: Any) -> Any:
    """Return nested tuples with arrays that do not own their data."""

    def borrow(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        for i, part in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            borrowed = borrow(context, builder, part, builder.extract_value(value, i))
            value = builder.insert_value(value, borrowed, i)
        return value

    return fields(fields), lambda context, builder, _, args: borrow(context, builder, fields, *args)
