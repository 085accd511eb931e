"""Vector arithmetic for kernels, a chunk of sixteen numbers at a time.

On rows of a few dozen numbers, a loop that the compiler vectorises spends most of its time on
the leftovers. So rows are padded with zeros to whole chunks, and the loops here step chunk by
chunk. LLVM maps a chunk onto whatever SIMD registers the processor has.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import models, register_model
from numpy.typing import DTypeLike, NDArray

from nearwise._kernels.jit import inline_kernel, intrinsic, kernel

Array = NDArray[Any]

LINE = 64  # The bytes in a cache line.
WIDTH = 16  # The numbers in a chunk.
GRID_WIDTH = 32  # The 16-bit integers in the same 64 bytes.
TILE = 4 * WIDTH  # The points in a tile; see `scan_tile`.
BAND = 16  # The rows of a tall matrix that are multiplied at a time.
FARTHEST = 2**31 - 1  # A gap that is summed in integers stops here.


def padded(width: int, count: int = WIDTH) -> int:
    """Return the width in whole chunks: one at least."""
    return max(1, -(-width // count)) * count


def zeros(rows: int, width: int, dtype: DTypeLike) -> Array:
    """Return a matrix of zeros whose rows are padded, and start on a cache line."""
    item = np.dtype(dtype).itemsize
    width = padded(width, max(WIDTH, LINE // item))
    if rows == 0:
        return np.zeros((0, width), dtype)
    buffer = np.zeros(rows * width * item + LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))  # `buffer.ctypes` is slow.
    return np.ndarray((rows, width), dtype, buffer, -address % LINE)


def pad(matrix: Array, dtype: DTypeLike) -> Array:
    """Return a padded copy of a matrix."""
    copy = zeros(matrix.shape[0], matrix.shape[1], dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


@inline_kernel
def dot(a: Array, b: Array) -> float:
    """Return a'b for two padded vectors."""
    total = repeat(0.0, a)
    for chunk in range(len(a) // WIDTH):
        total = multiply_add(load(a, chunk * WIDTH), load(b, chunk * WIDTH), total)
    return float(add_up(total))


@inline_kernel
def squared_difference(a: Array, b: Array) -> float:
    """Return |a - b|^2 for two padded vectors."""
    total = repeat(0.0, a)
    for chunk in range(len(a) // WIDTH):
        gaps = multiply_add(repeat(-1.0, a), load(b, chunk * WIDTH), load(a, chunk * WIDTH))
        total = multiply_add(gaps, gaps, total)
    return float(add_up(total))


@inline_kernel
def copy(source: Array, target: Array) -> None:
    """Copy one padded vector to another."""
    for chunk in range(len(source) // WIDTH):
        store(target, chunk * WIDTH, load(source, chunk * WIDTH))


@inline_kernel
def prefetch_row(row: Array) -> None:
    """Start to fetch a padded vector into the cache, so that other work can go on meanwhile."""
    for line in range(len(row) // per_line(row)):
        prefetch(row, line * per_line(row))


@inline_kernel
def add_scaled(target: Array, weight: float, source: Array) -> None:
    """Add weight * source to the target, in place."""
    weights = repeat(weight, target)
    for chunk in range(len(target) // WIDTH):
        start = chunk * WIDTH
        store(target, start, multiply_add(weights, load(source, start), load(target, start)))


@inline_kernel
def stretch(matrix: Array, weight: float, vector: Array) -> None:
    """Add weight * (matrix @ vector) vector' to a padded matrix, in place."""
    rows, chunks = len(matrix), len(vector) // WIDTH
    for block in range(rows // 4):  # Four sums run side by side.
        m = matrix[4 * block :]
        a = b = c = d = repeat(0.0, vector)
        for chunk in range(chunks):
            at, part = chunk * WIDTH, load(vector, chunk * WIDTH)
            a, b = multiply_add(load(m[0], at), part, a), multiply_add(load(m[1], at), part, b)
            c, d = multiply_add(load(m[2], at), part, c), multiply_add(load(m[3], at), part, d)
        a, b = repeat(weight * add_up(a), vector), repeat(weight * add_up(b), vector)
        c, d = repeat(weight * add_up(c), vector), repeat(weight * add_up(d), vector)
        for chunk in range(chunks):
            at, part = chunk * WIDTH, load(vector, chunk * WIDTH)
            store(m[0], at, multiply_add(a, part, load(m[0], at)))
            store(m[1], at, multiply_add(b, part, load(m[1], at)))
            store(m[2], at, multiply_add(c, part, load(m[2], at)))
            store(m[3], at, multiply_add(d, part, load(m[3], at)))
    for i in range(rows - rows % 4, rows):
        add_scaled(matrix[i], weight * dot(matrix[i], vector), vector)


@kernel
def multiply(vector: Array, matrix: Array, out: Array, lower: bool = False) -> None:
    """Write vector @ matrix into `out`. Only the matrix's rows and `out` need padding.

    With `lower`, the matrix is lower triangular, and its chunks of zeros are skipped.
    """
    rows, width = matrix.shape
    span = 2 * per_line(out)  # Two chunks, or in double precision one: more spills the registers.
    for step in range((width + span - WIDTH) // span):
        # Several sums run side by side, since each addition waits for the one before it.
        left = span * step
        right = left + WIDTH if left + WIDTH < width else left
        a = b = c = d = repeat(0.0, out)
        for pair in range(left // 2 if lower else 0, rows // 2):
            i, j = 2 * pair, 2 * pair + 1
            even, odd = repeat(vector[i], out), repeat(vector[j], out)
            a = multiply_add(even, load(matrix[i], left), a)
            b = multiply_add(even, load(matrix[i], right), b)
            c = multiply_add(odd, load(matrix[j], left), c)
            d = multiply_add(odd, load(matrix[j], right), d)
        if rows % 2:
            even = repeat(vector[rows - 1], out)
            a = multiply_add(even, load(matrix[rows - 1], left), a)
            b = multiply_add(even, load(matrix[rows - 1], right), b)
        store(out, left, add(a, c))
        if span > WIDTH:
            store(out, right, add(b, d))


@kernel
def multiply_three(vectors: tuple[Array, ...], matrix: Array, outs: tuple[Array, ...]) -> None:
    """Do `multiply` for three vectors, in the time that it takes to read a tall matrix once.

    It goes band by band, so that a chunk's sums can start while those of the last still wait.
    """
    for top in range(0, len(matrix), BAND):
        for chunk in range(matrix.shape[1] // WIDTH):
            start = chunk * WIDTH
            a = b = c = repeat(0.0, matrix)
            if top:
                a, b, c = load(outs[0], start), load(outs[1], start), load(outs[2], start)
            for i in range(top, min(top + BAND, len(matrix))):
                part = load(matrix[i], start)
                a = multiply_add(repeat(vectors[0][i], matrix), part, a)
                b = multiply_add(repeat(vectors[1][i], matrix), part, b)
                c = multiply_add(repeat(vectors[2][i], matrix), part, c)
            store(outs[0], start, a)
            store(outs[1], start, b)
            store(outs[2], start, c)


@inline_kernel
def round_to_grid(vector: Array, steps: float, edge: float, out: Array) -> None:
    """Write a padded vector times `steps`, clamped to +-edge, as integers."""
    for chunk in range(len(vector) // WIDTH):
        scaled = multiply_add(repeat(steps, vector), load(vector, chunk * WIDTH), zero_chunk())
        store_rounded(out, chunk * WIDTH, scaled, repeat(edge, vector))


@inline_kernel
def squared_gap(a: Array, b: Array) -> np.float32:
    """Return |a - b|^2 for two padded int16 vectors with entries within +-16383."""
    total = zero_chunk()
    for chunk in range(len(a) // GRID_WIDTH):
        start = chunk * GRID_WIDTH
        total = add_squared_gaps(load_grid(a, start), load_grid(b, start), total)
    return np.float32(add_up(total))


@kernel
def squared_gaps(points: Array, point: Array, out: Array) -> None:
    """Write the `squared_gap` from a point to each of many, and NaN in the padding of `out`."""
    for chunk in range(len(points) // WIDTH):
        i = chunk * WIDTH
        low = fold_fours(_four_gaps(points, point, i), _four_gaps(points, point, i + 4))
        high = fold_fours(_four_gaps(points, point, i + 8), _four_gaps(points, point, i + 12))
        store(out, i, fold_twos(low, high))
    for i in range(len(points) // WIDTH * WIDTH, len(out)):
        out[i] = squared_gap(points[i], point) if i < len(points) else np.nan


@inline_kernel
def _four_gaps(points: Array, point: Array, i: int) -> Any:
    a = b = c = d = zero_chunk()
    for chunk in range(len(point) // GRID_WIDTH):
        start = chunk * GRID_WIDTH
        part = load_grid(point, start)
        a = add_squared_gaps(load_grid(points[i], start), part, a)
        b = add_squared_gaps(load_grid(points[i + 1], start), part, b)
        c = add_squared_gaps(load_grid(points[i + 2], start), part, c)
        d = add_squared_gaps(load_grid(points[i + 3], start), part, d)
    return fold_eights(fold_sixteens(a, b), fold_sixteens(c, d))


@inline_kernel
def scan_tile(tile: Array, following: Array, point: Array, limit: int, out: Array) -> int:
    """Return a bit for each point of a tile whose `squared_gap` is within a limit; write the gaps.

    A tile holds 64 points. Its first row has two coordinates of each, its second row the next two,
    and so on. Each point thus keeps its place in a chunk, and no chunk has to be added up. The scan
    stops once all are beyond the limit, and fetches as much of the following tile as it has read.
    """
    limits = repeat(limit, out)
    a = b = c = d = zero_integers()
    for pair in range(len(tile)):
        row, repeated = tile[pair], repeat_pair(point, 2 * pair)
        prefetch(following[pair], 0)  # Line by line, as loops are not unrolled.
        prefetch(following[pair], GRID_WIDTH)
        prefetch(following[pair], 2 * GRID_WIDTH)
        prefetch(following[pair], 3 * GRID_WIDTH)
        a = add_squared_gaps(load_grid(row, 0), repeated, a)
        b = add_squared_gaps(load_grid(row, GRID_WIDTH), repeated, b)
        c = add_squared_gaps(load_grid(row, 2 * GRID_WIDTH), repeated, c)
        d = add_squared_gaps(load_grid(row, 3 * GRID_WIDTH), repeated, d)
        if pair % 4 == 3 and not at_most(minimum(minimum(a, b), minimum(c, d)), limits):
            return 0
    store(out, 0, a)
    store(out, WIDTH, b)
    store(out, 2 * WIDTH, c)
    store(out, 3 * WIDTH, d)
    low = at_most(a, limits) | at_most(b, limits) << WIDTH
    high = at_most(c, limits) | at_most(d, limits) << WIDTH
    return int(low | high << 2 * WIDTH)


@inline_kernel
def box_gaps(boxes: Array, point: Array) -> Any:
    """Return a chunk of the `squared_gap` from a point to the nearest point of each of 16 boxes.

    As in a tile, a row has two coordinates: of each box's low corner, and then of its high one.
    """
    total = zero_integers()
    for pair in range(len(boxes)):
        row, repeated = boxes[pair], repeat_pair(point, 2 * pair)
        inside = minimum(maximum(repeated, load_grid(row, 0)), load_grid(row, GRID_WIDTH))
        total = add_squared_gaps(inside, repeated, total)
    return total


@inline_kernel
def find_least(values: Array) -> int:
    """Return the first index of the least of a padded vector's integers."""
    lows = load(values, 0)
    for chunk in range(1, len(values) // WIDTH):
        lows = minimum(load(values, chunk * WIDTH), lows)
    lows = repeat(least_of(lows), values)
    start = 0
    while not at_most(load(values, start), lows):
        start += WIDTH
    return start + first_bit(at_most(load(values, start), lows))


@inline_kernel
def first_bit(bits: int) -> int:
    """Return the place of the lowest bit that is set."""
    return int(trailing_zeros(bits))


@inline_kernel
def minimum(a: Any, b: Any) -> Any:
    """Return the lesser numbers of two chunks, and those of `b` where `a` has NaN."""
    return where_below(a, b, a, b)


@inline_kernel
def maximum(a: Any, b: Any) -> Any:
    """Return the greater numbers of two chunks."""
    return where_below(b, a, a, b)


# The operations on one chunk. Each takes numba's typing context and its arguments' types, and
# returns a signature and a function that emits LLVM's instructions.

_INDEX = ir.IntType(32)


class _Chunk(types.Type):  # type: ignore[misc]
    """The numba type of one chunk."""

    def __init__(self, dtype: Any, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Chunk({dtype}, {width})")


@register_model(_Chunk)
class _ChunkModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, chunk: _Chunk) -> None:
        element = manager.lookup(chunk.dtype).get_value_type()
        super().__init__(manager, chunk, ir.VectorType(element, chunk.width))


def _address(context: Any, builder: Any, kind: Any, values: Any, count: int = WIDTH) -> Any:
    """Point at the chunk that starts at `array[start]`."""
    array, start = values
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _mask(places: Any) -> Any:
    return ir.Constant(ir.VectorType(_INDEX, len(places)), list(places))


def _pick(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, _mask(places))


def _compare(builder: Any, kind: _Chunk, test: str, a: Any, b: Any) -> Any:
    if isinstance(kind.dtype, types.Float):
        return builder.fcmp_ordered(test, a, b)
    return (builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned)(test, a, b)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values), align=1)

    return (_Chunk(array.dtype)(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, start: Any, chunk: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[:2], chunk.width)
        builder.store(values[2], address, align=1)

    return (types.void(array, types.intp, chunk), emit) if array.layout == "C" else None


@intrinsic
def per_line(_: Any, array: Any) -> Any:
    """Return how many of the numbers fill a cache line. Unlike `itemsize`, it is constant."""
    count = 8 * LINE // array.dtype.bitwidth
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Start to fetch the cache line of `array[start]`, which need not exist."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), emit


@intrinsic
def load_grid(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, GRID_WIDTH), align=1)

    return _Chunk(array.dtype, GRID_WIDTH)(array, types.intp), emit


@intrinsic
def repeat_pair(_: Any, array: Any, start: Any) -> Any:
    """Fill a chunk of short integers with two neighbours from an array, in turn."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pair = builder.load(_address(context, builder, array, values, 2), align=1)
        return _pick(builder, pair, [0, 1] * WIDTH)

    return _Chunk(array.dtype, GRID_WIDTH)(array, types.intp), emit


@intrinsic
def repeat(_: Any, value: Any, like: Any) -> Any:
    """Fill a chunk with a value, in the precision of the array `like`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        empty = ir.Constant(ir.VectorType(values[0].type, WIDTH), None)
        return _pick(builder, builder.insert_element(empty, values[0], _INDEX(0)), [0] * WIDTH)

    return _Chunk(like.dtype)(like.dtype, like), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        product = builder.fmul(values[0], values[1], flags=["contract"])
        return builder.fadd(product, values[2], flags=["contract"])

    return a(a, a, a), emit


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda context, builder, _, values: builder.fadd(*values)


@intrinsic
def where_below(_: Any, chunk: Any, limits: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(_compare(builder, chunk, "<", *values[:2]), *values[2:])

    return chunk(chunk, chunk, chunk, chunk), emit


@intrinsic
def add_up(_: Any, chunk: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        total = values[0]
        while half := total.type.count // 2:
            low, high = (_pick(builder, total, range(i, i + half)) for i in (0, half))
            total = builder.fadd(low, high)
        return builder.extract_element(total, _INDEX(0))

    return chunk.dtype(chunk), emit


@intrinsic
def least_of(_: Any, chunk: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        least = values[0]
        while half := least.type.count // 2:
            low, high = (_pick(builder, least, range(i, i + half)) for i in (0, half))
            least = builder.select(_compare(builder, chunk, "<", low, high), low, high)
        return builder.extract_element(least, _INDEX(0))

    return chunk.dtype(chunk), emit


@intrinsic
def shift_in(_: Any, previous: Any, chunk: Any) -> Any:
    """Move a chunk's numbers up by one place, and put the last of the previous chunk first."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.shuffle_vector(*values, _mask(range(WIDTH - 1, 2 * WIDTH - 1)))

    return chunk(chunk, chunk), emit


def _folding(run: int) -> Any:
    """Return an operation on two chunks of partial sums, which come in runs of this length.

    It adds the halves of each run, so that the two chunks become the halves of one.
    """

    def fold(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            first = [i for i in range(2 * WIDTH) if i % run < run // 2]
            halves = first, [i + run // 2 for i in first]
            return builder.fadd(*(builder.shuffle_vector(*values, _mask(half)) for half in halves))

        return a(a, a), emit

    return intrinsic(fold)


fold_sixteens, fold_eights, fold_fours, fold_twos = map(_folding, (16, 8, 4, 2))


@intrinsic
def at_most(_: Any, chunk: Any, limits: Any) -> Any:
    """Return a bit for each number that is within its limit."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(_compare(builder, chunk, "<=", *values), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(chunk, chunk), emit


@intrinsic
def add_squared_gaps(_: Any, a: Any, b: Any, total: Any) -> Any:
    """Add the squared differences of 32 short integers, in pairs, to a chunk of sums.

    Sums in integers are quicker than in float32, and stop at FARTHEST.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        gaps = builder.sext(builder.sub(*values[:2]), ir.VectorType(_INDEX, GRID_WIDTH))
        squares = builder.mul(gaps, gaps)
        even, odd = (_pick(builder, squares, range(i, GRID_WIDTH, 2)) for i in (0, 1))
        pairs = builder.add(even, odd)
        if total.dtype == types.uint32:
            sums, most = builder.add(values[2], pairs), ir.Constant(pairs.type, [FARTHEST] * WIDTH)
            return builder.select(builder.icmp_unsigned("<", sums, most), sums, most)
        return builder.fadd(values[2], builder.sitofp(pairs, values[2].type))

    return total(a, b, total), emit


@intrinsic
def store_rounded(_: Any, array: Any, start: Any, chunk: Any, edges: Any) -> Any:
    """Clamp a chunk to +-edges, and store it as the nearest integers."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector, high = values[2:]
        for test, edge in (("<", high), (">", builder.fneg(high))):
            vector = builder.select(builder.fcmp_ordered(test, vector, edge), vector, edge)
        # Conversion truncates, so it is done on numbers shifted to be positive.
        shifted = builder.fadd(vector, builder.fadd(high, ir.Constant(high.type, [0.5] * WIDTH)))
        whole = ir.VectorType(_INDEX, WIDTH)
        rounded = builder.sub(builder.fptosi(shifted, whole), builder.fptosi(high, whole))
        address = _address(context, builder, array, values[:2])
        builder.store(builder.trunc(rounded, address.type.pointee), address, align=1)

    return types.void(array, types.intp, chunk, chunk), emit


@intrinsic
def reserve(_: Any, shape: Any, like: Any) -> Any:
    """Make a vector or a matrix that starts on a cache line and holds anything.

    Its dtype is that of `like`, an array or a number. `np.empty` takes far longer to compile.
    """
    return _array(shape, like, zeroed=False)


@intrinsic
def allocate(_: Any, shape: Any, like: Any) -> Any:
    """Do `reserve`, and fill the array with zeros."""
    return _array(shape, like, zeroed=True)


def _array(shape: Any, like: Any, zeroed: bool) -> Any:
    dtype = like.dtype if isinstance(like, types.Array) else like
    is_matrix = isinstance(shape, types.BaseTuple)
    kind = types.Array(dtype, 1 + is_matrix, "C")

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        lengths = cgutils.unpack_tuple(builder, values[0]) if is_matrix else values[:1]
        strides = [lengths[0].type(dtype.bitwidth // 8)]
        for length in reversed(lengths):
            strides.insert(0, builder.mul(length, strides[0]))
        size = strides.pop(0)
        owner = context.nrt.meminfo_alloc_aligned(builder, size, LINE)
        data = builder.bitcast(context.nrt.meminfo_data(builder, owner), array.data.type)
        if zeroed:
            cgutils.memset(builder, data, size, 0)
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=owner
        )
        return array._getvalue()

    return kind(types.UniTuple(types.intp, 2) if is_matrix else types.intp, like), emit


@intrinsic
def zero_chunk(_: Any) -> Any:
    def emit(*_: Any) -> Any:
        return ir.Constant(ir.VectorType(ir.FloatType(), WIDTH), None)

    return _Chunk(types.float32)(), emit


@intrinsic
def zero_integers(_: Any) -> Any:
    return _Chunk(types.uint32)(), lambda *_: ir.Constant(ir.VectorType(_INDEX, WIDTH), None)
