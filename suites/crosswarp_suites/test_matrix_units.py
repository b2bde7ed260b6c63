"""Products of tiles, and the dense layers made of them: on matrix units where the device has them, or else in loops."""

import itertools

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing, tir

TOTAL = {"float16": "float32", "bfloat16": "float32", "int8": "int32", "float32": "float32", "uint8": "int32"}
ON_UNITS = ("float16", "bfloat16", "int8")
(MATRIX_TILES,) = (each for each in ops.implementations("dense") if each.name == "dense_matrix.gpu")


def cases(*axes, usual):
    for case in itertools.product(*axes):
        yield pytest.param(*case, marks=[] if case in usual else [pytest.mark.full])


def assert_uses_units(module, target, dtype, by_choice=False):
    """So that a pass on a device with matrix units says something of them. A CPU's are no faster than its vectors."""
    capabilities = cw.Target(target).capabilities
    offered = f",{dtype}:" in f",{capabilities.matrix_units}" and not (by_choice and capabilities.device_class == "cpu")
    source = module.get_source()
    assert ("mma.sync" in source or "OpCooperativeMatrixMulAddKHR" in source) == offered


def exact_data(shape, dtype, seed=0):
    """float32 holds every sum of their products, and float16 does not."""
    if dtype in ("int8", "uint8"):
        return testing.random_data(shape, dtype, seed=seed)
    return testing.integer_data(shape, dtype, 100, seed)


def tiled_product(dtype, sizes, tile, threads, layout="ab", margin=0):
    """`c + a @ b`. A capital in `layout` stores that tile transposed. Tiles start `margin` rows and columns in."""
    (m, n, k), (rows, columns, step), total = sizes, tile, TOTAL[dtype]
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (m, k), dtype), ib.argument("b", (k, n), dtype)
    c, out = ib.argument("c", (m, n), total), ib.argument("out", (m, n), total)
    top, left = ib.thread("blockIdx.y", -(-m // rows)) * rows, ib.thread("blockIdx.x", -(-n // columns)) * columns
    thread = ib.thread("threadIdx.y", 2) * (threads // 2) + ib.thread("threadIdx.x", threads // 2)

    def each_element(shape, visit):
        with ib.for_range(0, -(-shape[0] * shape[1] // threads), "turn") as turn:
            flat = turn * threads + thread
            with ib.if_scope(flat < shape[0] * shape[1]):
                visit(flat // shape[1], flat % shape[1])

    def allocate(name, dtype, shape, flipped=False):
        stored = shape[::-1] if flipped else shape
        buffer = ib.allocate(dtype, [extent + margin for extent in stored], name, "shared")

        def fill(source, row, column):
            def element(i, j):
                inside = (row + i < source.buffer.shape[0]) & (column + j < source.buffer.shape[1])
                at = (j + margin, i + margin) if flipped else (i + margin, j + margin)
                buffer[at] = tir.if_then_else(inside, source[row + i, column + j], 0)

            each_element(shape, element)

        return buffer, buffer.window(stored, (margin, margin)), fill

    def store(i, j):
        with ib.if_scope((top + i < m) & (left + j < n)):
            out[top + i, left + j] = sums[i + margin, j + margin]

    sums, sums_tile, fill_sums = allocate("sums", total, (rows, columns))
    _, a_tile, fill_a = allocate("a_tile", dtype, (rows, step), "A" in layout)
    _, b_tile, fill_b = allocate("b_tile", dtype, (step, columns), "B" in layout)
    fill_sums(c, top, left)
    with ib.for_range(0, -(-k // step), "k") as turn:
        fill_a(a, top, turn * step)
        fill_b(b, turn * step, left)
        ib.multiply_accumulate(sums_tile, a_tile, b_tile, transpose_a="A" in layout, transpose_b="B" in layout)
    each_element((rows, columns), store)
    return ib.function("tiled_product")


def check_product(module, dev, dtype, sizes):
    m, n, k = sizes
    inputs = [exact_data((m, k), dtype), exact_data((k, n), dtype, 1), testing.integer_data((m, n), TOTAL[dtype], 99)]
    testing.assert_conforms(module, dev, inputs, lambda a, b, c: c + a.astype(c.dtype) @ b.astype(c.dtype), exact=True)


LAYOUTS = ("ab", "aB", "Ab", "AB")


@pytest.mark.parametrize(("dtype", "layout"), list(cases(ON_UNITS, LAYOUTS, usual=[("bfloat16", "ab")])))
def test_whole_tiles_of_ragged_matrices(dev, target, dtype, layout):
    sizes = 37, 52, 76
    module = cw.build(tiled_product(dtype, sizes, (32, 48, 32), 128, layout), None, target)
    assert_uses_units(module, target, dtype)
    check_product(module, dev, dtype, sizes)


@pytest.mark.full
@pytest.mark.parametrize("dtype", ON_UNITS)
@pytest.mark.parametrize("threads", [64, 100])
def test_windows_in_a_block_with_idle_threads(dev, target, dtype, threads):
    sizes = 20, 20, 140
    module = cw.build(tiled_product(dtype, sizes, (16, 16, 64), threads, "aB", margin=16), None, target)
    assert_uses_units(module, target, dtype)
    check_product(module, dev, dtype, sizes)


ODD_TILES = {"ragged": ((5, 7, 3), 24, 0), "unaligned": ((16, 16, 32), 64, 1), "few_threads": ((16, 16, 32), 2, 0)}


@pytest.mark.full
@pytest.mark.parametrize("dtype", TOTAL)
@pytest.mark.parametrize("case", ODD_TILES)
def test_tiles_that_a_unit_may_not_take(dev, target, dtype, case):
    (tile, threads, margin), sizes = ODD_TILES[case], (19, 20, 44)
    check_product(cw.build(tiled_product(dtype, sizes, tile, threads, "Ab", margin), None, target), dev, dtype, sizes)


def check_layer(module, dev, shapes, dtype, reference):
    """Whole numbers show a lost term, and random ones a lost digit."""
    for data in (exact_data, testing.random_data)[: 1 + (dtype != "int8")]:
        inputs = [data(shape, dtype, seed=seed) for seed, shape in enumerate(shapes)]
        testing.assert_conforms(module, dev, inputs, lambda *xs: reference(*(x.astype(np.float64) for x in xs)))


@pytest.mark.parametrize("dtype", list(cases(ON_UNITS, usual=[("float16",)])))
def test_batched_matmul(dev, target, dtype):
    shapes = (3, 35, 76), (3, 76, 44)
    a, b = (te.placeholder(shape, dtype, name) for shape, name in zip(shapes, "ab", strict=True))
    with cw.Target(target):
        c = ops.matmul(a, b, "int32" if dtype == "int8" else None)
    module = cw.build(ops.schedule([c], target), [a, b, c], target)
    assert_uses_units(module, target, dtype, by_choice=True)
    # In float16 the result must stay below 65,504.
    scaled = [exact_data(shapes[0], dtype), testing.integer_data(shapes[1], dtype, 127 if dtype == "int8" else 8)]
    testing.assert_conforms(module, dev, scaled, lambda a, b: a.astype(np.float64) @ b, exact=True)
    testing.assert_conforms(module, dev, [testing.random_data(s, dtype) for s in shapes], lambda a, b: 1.0 * a @ b)


@pytest.mark.full
@pytest.mark.parametrize("dtype", ON_UNITS)
def test_one_dense_takes_any_sizes(dev, target, dtype):
    depth = te.var("depth")
    x, w = te.placeholder((te.var("rows"), depth), dtype, "x"), te.placeholder((te.var("units"), depth), dtype, "w")
    with cw.Target(target):
        y = ops.relu(MATRIX_TILES.compute(x, w, out_dtype=TOTAL[dtype]))
    module = cw.build(ops.schedule([y], target), [x, w, y], target)
    assert len(module.kernels) == 1
    assert_uses_units(module, target, dtype)
    for rows, units, length in [(3, 2, 1), (66, 34, 64), (34, 70, 134)]:
        check_layer(module, dev, [(rows, length), (units, length)], dtype, lambda x, w: np.maximum(x @ w.T, 0))


@pytest.mark.full
@pytest.mark.large
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_dense_in_the_type_of_its_operands(dev, target, dtype):
    shapes = (70, 520), (132, 520), (132,)
    x, w, bias = (te.placeholder(shape, dtype, name) for shape, name in zip(shapes, ("x", "w", "bias"), strict=True))
    with cw.Target(target):
        y = ops.dense(x, w, bias)
    module = cw.build(ops.schedule([y], target), [x, w, bias, y], target)
    assert_uses_units(module, target, dtype, by_choice=True)
    inputs = [testing.integer_data(shape, dtype, 1, seed) for seed, shape in enumerate(shapes)]
    testing.assert_conforms(module, dev, inputs, lambda x, w, bias: x @ w.T + bias)
