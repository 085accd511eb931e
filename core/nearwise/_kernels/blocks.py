"""A block of sixteen numbers as a value in kernels, and its operations, written in LLVM's terms.

LLVM maps a block onto whatever registers the processor has. Each function takes numba's typing
context and its arguments' types, and returns a signature and the code to emit.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from nearwise._kernels.jit import intrinsic

LANES = 16
GRID_LANES = 32  # The same 64 bytes, as 16-bit integers.
_INDEX = ir.IntType(32)


class _Block(types.Type):  # type: ignore[misc]
    """The numba type of one block of floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Block({dtype})")


@register_model(_Block)
class _BlockModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, block: _Block) -> None:
        element = manager.lookup(block.dtype).get_value_type()
        super().__init__(manager, block, ir.VectorType(element, LANES))


def _address(context: Any, builder: Any, kind: Any, values: Any, lanes: int = LANES) -> Any:
    """Point at the block that starts at `array[start]`."""
    array, start = values
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _mask(lanes: Any) -> Any:
    return ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes))


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, _mask(lanes))


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values), align=1)

    return (_Block(array.dtype)(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, start: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[:2]), align=1)

    return (types.void(array, types.intp, block), emit) if array.layout == "C" else None


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Ask for the cache line at `array[start]`. It may lie beyond the array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        byte = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte, _INDEX, _INDEX, _INDEX])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        address = builder.bitcast(_address(context, builder, array, values), byte)
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])  # Read; keep; data.

    return types.void(array, types.intp), emit


@intrinsic
def repeat(_: Any, value: Any, like: Any) -> Any:
    """Fill a block with a value, in the precision of the array `like`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        empty = ir.Constant(ir.VectorType(values[0].type, LANES), None)
        return _pick(builder, builder.insert_element(empty, values[0], _INDEX(0)), [0] * LANES)

    return _Block(like.dtype)(like.dtype, like), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        product = builder.fmul(values[0], values[1], flags=["contract"])
        return builder.fadd(product, values[2], flags=["contract"])

    return a(a, a, a), emit


@intrinsic
def add_up(_: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        total = values[0]
        while half := total.type.count // 2:
            low, high = (_pick(builder, total, range(i, i + half)) for i in (0, half))
            total = builder.fadd(low, high)
        return builder.extract_element(total, _INDEX(0))

    return block.dtype(block), emit


@intrinsic
def fold(_: Any, a: Any, b: Any) -> Any:
    """Add neighbouring lanes, so that two blocks of partial sums become the halves of one."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        even, odd = (builder.shuffle_vector(*values, _mask(range(i, 2 * LANES, 2))) for i in (0, 1))
        return builder.fadd(even, odd)

    return a(a, a), emit


@intrinsic
def at_most(_: Any, block: Any, limits: Any) -> Any:
    """Return a bit for each lane that is within its limit."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *values), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(block, block), emit


@intrinsic
def add_squared_gaps(_: Any, a: Any, b: Any, start: Any, total: Any) -> Any:
    """Add the squared differences of 32 short integers, in pairs, to a block of float32."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        left, right = (
            builder.load(_address(context, builder, kind, (array, values[2]), GRID_LANES), align=1)
            for kind, array in zip((a, b), values, strict=False)
        )
        gaps = builder.sext(builder.sub(left, right), ir.VectorType(_INDEX, GRID_LANES))
        squares = builder.mul(gaps, gaps)
        even, odd = (_pick(builder, squares, range(i, GRID_LANES, 2)) for i in (0, 1))
        return builder.fadd(values[3], builder.sitofp(builder.add(even, odd), values[3].type))

    return total(a, b, types.intp, total), emit


@intrinsic
def store_rounded(_: Any, array: Any, start: Any, block: Any, edges: Any) -> Any:
    """Clamp a block to +-edges, and store it as the nearest integers."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector, high = values[2:]
        for test, edge in (("<", high), (">", builder.fneg(high))):
            vector = builder.select(builder.fcmp_ordered(test, vector, edge), vector, edge)
        # Conversion truncates, so it is done on numbers shifted to be positive.
        shifted = builder.fadd(vector, builder.fadd(high, ir.Constant(high.type, [0.5] * LANES)))
        whole = ir.VectorType(_INDEX, LANES)
        rounded = builder.sub(builder.fptosi(shifted, whole), builder.fptosi(high, whole))
        address = _address(context, builder, array, values[:2])
        builder.store(builder.trunc(rounded, address.type.pointee), address, align=1)

    return types.void(array, types.intp, block, block), emit


@intrinsic
def no_total(_: Any) -> Any:
    def emit(*_: Any) -> Any:
        return ir.Constant(ir.VectorType(ir.FloatType(), LANES), None)

    return _Block(types.float32)(), emit
