"""Vector arithmetic for kernels, sixteen numbers at a time.

On rows of a few dozen numbers, a loop that the compiler vectorises spends most of its time on
the leftovers. So rows are padded with zeros to whole blocks of lanes, and the loops here step
block by block. LLVM maps a block onto whatever registers the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, models, register_model
from numpy.typing import DTypeLike, NDArray

from nearwise.jit import inline_kernel, kernel

Array = NDArray[Any]

LANES = 16
GRID_LANES = 32  # The same 64 bytes, as 16-bit integers.
_INDEX = ir.IntType(32)


def padded(width: int, lanes: int = LANES) -> int:
    """Return the width in whole blocks: one at least."""
    return max(1, -(-width // lanes)) * lanes


def zeros(rows: int, width: int, dtype: DTypeLike) -> Array:
    """Return a matrix of zeros whose rows are padded, and start on a cache line."""
    item = np.dtype(dtype).itemsize
    width = padded(width, max(LANES, 64 // item))
    buffer = np.zeros(rows * width * item + 64, np.uint8)
    return np.ndarray((rows, width), dtype, buffer, -buffer.ctypes.data % 64)


def pad(matrix: Array, dtype: DTypeLike) -> Array:
    """Return a padded copy of a matrix."""
    copy = zeros(matrix.shape[0], matrix.shape[1], dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


class _Block(types.Type):
    """The numba type of one block of floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Block({dtype})")


@register_model(_Block)
class _BlockModel(models.PrimitiveModel):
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
def _load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values), align=1)

    return (_Block(array.dtype)(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def _store(_: Any, array: Any, start: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[:2]), align=1)

    return (types.void(array, types.intp, block), emit) if array.layout == "C" else None


@intrinsic
def _repeat(_: Any, value: Any, like: Any) -> Any:
    """Fill a block with a value, in the precision of the array `like`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        empty = ir.Constant(ir.VectorType(values[0].type, LANES), None)
        return _pick(builder, builder.insert_element(empty, values[0], _INDEX(0)), [0] * LANES)

    return _Block(like.dtype)(like.dtype, like), emit


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        product = builder.fmul(values[0], values[1], flags=["contract"])
        return builder.fadd(product, values[2], flags=["contract"])

    return a(a, a, a), emit


@intrinsic
def _add_up(_: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        total = values[0]
        while half := total.type.count // 2:
            low, high = (_pick(builder, total, range(i, i + half)) for i in (0, half))
            total = builder.fadd(low, high)
        return builder.extract_element(total, _INDEX(0))

    return block.dtype(block), emit


@intrinsic
def _fold(_: Any, a: Any, b: Any) -> Any:
    """Add neighbouring lanes, so that two blocks of partial sums become the halves of one."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        even, odd = (builder.shuffle_vector(*values, _mask(range(i, 2 * LANES, 2))) for i in (0, 1))
        return builder.fadd(even, odd)

    return a(a, a), emit


@intrinsic
def _at_most(_: Any, block: Any, limits: Any) -> Any:
    """Return a bit for each lane that is within its limit."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *values), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(block, block), emit


@intrinsic
def _add_squared_gaps(_: Any, a: Any, b: Any, start: Any, total: Any) -> Any:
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
def _store_rounded(_: Any, array: Any, start: Any, block: Any, edges: Any) -> Any:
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
def _no_total(_: Any) -> Any:
    def emit(*_: Any) -> Any:
        return ir.Constant(ir.VectorType(ir.FloatType(), LANES), None)

    return _Block(types.float32)(), emit


@inline_kernel
def dot(a: Array, b: Array) -> float:
    """Return a'b for two padded vectors."""
    total = _repeat(0.0, a)
    for block in range(len(a) // LANES):
        total = _multiply_add(_load(a, block * LANES), _load(b, block * LANES), total)
    return float(_add_up(total))


@inline_kernel
def squared_difference(a: Array, b: Array) -> float:
    """Return |a - b|^2 for two padded vectors."""
    total = _repeat(0.0, a)
    for block in range(len(a) // LANES):
        gaps = _multiply_add(_repeat(-1.0, a), _load(b, block * LANES), _load(a, block * LANES))
        total = _multiply_add(gaps, gaps, total)
    return float(_add_up(total))


@inline_kernel
def add_scaled(target: Array, weight: float, source: Array) -> None:
    """Add weight * source to the target, in place."""
    weights = _repeat(weight, target)
    for block in range(len(target) // LANES):
        start = block * LANES
        _store(target, start, _multiply_add(weights, _load(source, start), _load(target, start)))


@inline_kernel
def multiply(vector: Array, matrix: Array, out: Array) -> None:
    """Write vector @ matrix into `out`. Only the matrix's rows and `out` need padding."""
    rows, width = matrix.shape
    for block in range(width // LANES):
        # Four sums run side by side, since each addition waits for the one before it.
        a = b = c = d = _repeat(0.0, out)
        start = block * LANES
        for group in range(rows // 4):
            i = 4 * group
            a = _multiply_add(_repeat(vector[i], out), _load(matrix[i], start), a)
            b = _multiply_add(_repeat(vector[i + 1], out), _load(matrix[i + 1], start), b)
            c = _multiply_add(_repeat(vector[i + 2], out), _load(matrix[i + 2], start), c)
            d = _multiply_add(_repeat(vector[i + 3], out), _load(matrix[i + 3], start), d)
        for i in range(rows // 4 * 4, rows):
            a = _multiply_add(_repeat(vector[i], out), _load(matrix[i], start), a)
        one = _repeat(1.0, out)
        _store(out, start, _multiply_add(one, _multiply_add(one, a, b), _multiply_add(one, c, d)))


@inline_kernel
def round_to_grid(vector: Array, edge: float, out: Array) -> None:
    """Write a padded vector, clamped to +-edge, as integers."""
    for block in range(len(vector) // LANES):
        _store_rounded(out, block * LANES, _load(vector, block * LANES), _repeat(edge, vector))


@inline_kernel
def squared_gap(a: Array, b: Array) -> np.float32:
    """Return |a - b|^2 for two padded int16 vectors with entries within +-16383."""
    total = _no_total()
    for block in range(len(a) // GRID_LANES):
        total = _add_squared_gaps(a, b, block * GRID_LANES, total)
    return np.float32(_add_up(total))


@kernel
def squared_gaps(points: Array, point: Array, out: Array) -> None:
    """Write the `squared_gap` from a point to each of many, and NaN in the padding of `out`."""
    for block in range(len(points) // LANES):
        i = block * LANES
        low = _fold(_four_gaps(points, point, i), _four_gaps(points, point, i + 4))
        high = _fold(_four_gaps(points, point, i + 8), _four_gaps(points, point, i + 12))
        _store(out, i, _fold(low, high))
    for i in range(len(points) // LANES * LANES, len(out)):
        out[i] = squared_gap(points[i], point) if i < len(points) else np.nan


@inline_kernel
def _four_gaps(points: Array, point: Array, i: int) -> Any:
    a = b = c = d = _no_total()
    for block in range(len(point) // GRID_LANES):
        start = block * GRID_LANES
        a = _add_squared_gaps(points[i], point, start, a)
        b = _add_squared_gaps(points[i + 1], point, start, b)
        c = _add_squared_gaps(points[i + 2], point, start, c)
        d = _add_squared_gaps(points[i + 3], point, start, d)
    return _fold(_fold(a, b), _fold(c, d))


@kernel
def find_at_most(values: Array, start: int, limit: float) -> int:
    """Return the first index from `start` of a padded vector's value within a limit, or its end."""
    limits, skipped = _repeat(limit, values), start % LANES
    for block in range(start // LANES, len(values) // LANES):
        bits = _at_most(_load(values, block * LANES), limits) >> skipped << skipped
        if bits:
            return int(block * LANES + trailing_zeros(bits))
        skipped = 0
    return len(values)
