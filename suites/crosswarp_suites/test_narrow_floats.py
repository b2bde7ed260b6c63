"""bfloat16 and the 8-bit floats convert as `ml_dtypes` does, bit for bit, also on a device that flushes denormals."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing, tir

NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
OTHERS = ["float32", "float16", "float64", "bool", *INTEGERS, *NARROW]
USUAL = [*((narrow, "float32") for narrow in NARROW[:3]), ("bfloat16", "float64"), ("bfloat16", "int32")]
BLOCK = 64


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def typed(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def bits(values):
    return values.view(f"u{values.itemsize}")


def every(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def hard_cases(source, narrow):
    """Every value of a small type. Of a large one, each narrow number and each tie, with its neighbours."""
    if source.kind == "b":
        return np.array([False, True])
    if source.itemsize <= 2:
        return every(source)
    sizes = np.unique(abs(every(narrow).astype("float64")))
    sizes = sizes[np.isfinite(sizes)]
    sizes = np.append(sizes, 2 * sizes[-1] - sizes[-2])  # The first that is too large.
    marks = np.concatenate([sizes, sizes[1:] / 2 + sizes[:-1] / 2])
    if source.kind == "f":
        info = np.finfo(source)
        marks = np.append(marks, [info.smallest_subnormal, info.tiny, info.max, np.inf]).astype(source)
        near = np.concatenate([bits(marks) - 1, bits(marks), bits(marks) + 1]).view(source)
        return np.concatenate([near, -near])
    info = np.iinfo(source)
    whole = [int(mark) for mark in marks[(marks >= 1) & (marks <= 2.0**64)]]
    near = {sign * (mark + step) for mark in (*whole, info.max) for step in (-1, 0, 1) for sign in (1, -1)}
    return np.array(sorted(each for each in near if info.min <= each <= info.max), source)


def assert_same(actual, expected, given, counted=True):
    """Any NaN is as good as another."""
    wrong = np.flatnonzero((bits(actual) != bits(expected)) & ~(np.isnan(actual) & np.isnan(expected)) & counted)
    cases = "; ".join(f"{given[i]} ({bits(given)[i]:#x}) gave {actual[i]}, not {expected[i]}" for i in wrong[:5])
    assert not wrong.size, f"{given.dtype} to {actual.dtype} is wrong in {wrong.size} of {given.size} cases: {cases}"


def whole_words(values):
    """So that a device without small integers can take them."""
    return np.resize(values, -(-values.size // 4) * 4)


def casts():
    for pair in itertools.product(NARROW, OTHERS):
        if pair[1] not in NARROW[: NARROW.index(pair[0]) + 1]:
            yield pytest.param(*pair, marks=[] if pair in USUAL else [pytest.mark.full])


@pytest.mark.parametrize(("narrow", "other"), list(casts()))
def test_casts_both_ways(dev, target, narrow, other):
    narrow, other = typed(narrow), typed(other)
    patterns, cases = whole_words(every(narrow)), whole_words(hard_cases(other, narrow))
    ib = tir.ir_builder.create()
    shapes = {"x": patterns, "y": cases}
    x, y = (ib.argument(name, each.shape, each.dtype) for name, each in shapes.items())
    from_x, from_y = ib.argument("from_x", patterns.shape, other), ib.argument("from_y", cases.shape, narrow)
    blocks = -(-max(patterns.size, cases.size) // BLOCK)
    i = ib.thread("blockIdx.x", blocks) * BLOCK + ib.thread("threadIdx.x", BLOCK)
    with ib.if_scope(i < patterns.size):
        # A number that an integer type cannot hold has no defined cast.
        fits = tir.const(True)
        if other.kind in "iu":
            low, high = np.iinfo(other).min, np.iinfo(other).max + 1
            fits = (x[i].astype("float32") >= float(low)) & (x[i].astype("float32") < float(high))
        from_x[i] = tir.select(fits, x[i], 0).astype(other)
    with ib.if_scope(i < cases.size):
        from_y[i] = y[i].astype(narrow)
    starts = patterns, cases, np.ones(patterns.shape, other), np.ones(cases.shape, narrow)
    arrays = [cw.nd.array(each, dev) for each in starts]
    cw.build(ib.function("casts"), None, target)(*arrays)
    wide = patterns.astype("float64")
    if other.kind in "iu":
        wide = np.where((wide >= low) & (wide < high), wide, 0)
    assert_same(arrays[2].numpy(), wide.astype(other), patterns)
    assert_same(arrays[3].numpy(), cases.astype(narrow), cases)


@pytest.mark.parametrize("dtype", ["bfloat16", *(pytest.param(each, marks=pytest.mark.full) for each in NARROW[1:])])
def test_moves_keep_every_bit(dev, target, dtype):
    """Through vectors, shared memory, a variable and a choice, beside a scalar argument and a constant."""
    patterns = every(typed(dtype))
    ib = tir.ir_builder.create()
    x, y, given = (
        ib.argument("x", patterns.shape, dtype),
        ib.argument("y", (patterns.size + 4,), dtype),
        ib.scalar("given", dtype),
    )
    block, thread = ib.thread("blockIdx.x", patterns.size // (4 * BLOCK)), ib.thread("threadIdx.x", BLOCK)
    tile = ib.allocate(dtype, (4 * BLOCK,), "tile", "shared")
    tile[4 * thread] = x.vload(4 * (block * BLOCK + thread), f"{dtype}x4")
    ib.emit(tir.storage_sync("shared"))
    with ib.for_range(0, 4) as step:
        place = step * BLOCK + thread
        y[block * 4 * BLOCK + place] = ib.let("moved", tile[4 * BLOCK - 1 - place])
    with ib.if_scope(block.equal(0) & (thread < 4)):
        y[patterns.size + thread] = tir.select(thread < 2, given, -1.5)
    denormal = patterns[3]
    result = cw.nd.array(np.ones(patterns.size + 4, patterns.dtype), dev)
    cw.build(ib.function("moves"), None, target)(cw.nd.array(patterns, dev), result, denormal)
    ends = np.array([denormal, denormal, -1.5, -1.5], patterns.dtype)
    expected = np.concatenate([patterns.reshape(-1, 4 * BLOCK)[:, ::-1].ravel(), ends])
    np.testing.assert_array_equal(bits(result.numpy()), bits(expected))


def test_bfloat16_rounds_after_each_operation(dev, target):
    sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 7, 255, 257, 1000.3, ml_dtypes.finfo("bfloat16").max, np.inf]
    values = np.array([*sizes, *np.negative(sizes[1:]), np.nan], ml_dtypes.bfloat16)
    a, b = np.repeat(values, values.size), np.tile(values, values.size)
    formulas = {
        "sum": lambda m, a, b: a + b,
        "absorbed": lambda m, a, b: (a + b) - b,
        "not fused": lambda m, a, b: a * b + a,
        "with a constant": lambda m, a, b: a * 0.1,
        "less": lambda m, a, b: (a < b).astype(a.dtype),
        "largest": lambda m, a, b: (te.max if m is te else np.maximum)(a, b),
        "floor": lambda m, a, b: m.floor(-a),
    }
    ib = tir.ir_builder.create()
    x, y = (ib.argument(name, a.shape, "bfloat16") for name in "xy")
    out = ib.argument("out", (len(formulas), a.size), "bfloat16")
    i = ib.thread("blockIdx.x", values.size) * values.size + ib.thread("threadIdx.x", values.size)
    for row, formula in enumerate(formulas.values()):
        out[row, i] = formula(te, x[i], y[i])
    result = cw.nd.array(np.full((len(formulas), a.size), 3, a.dtype), dev)
    cw.build(ib.function("arithmetic"), None, target)(cw.nd.array(a, dev), cw.nd.array(b, dev), result)
    formulas["with a constant"] = lambda m, a, b: a * a.dtype.type(0.1)
    for actual, formula in zip(result.numpy(), formulas.values(), strict=True):
        assert_same(actual, formula(np, a, b), a)


@pytest.mark.parametrize(
    ("dtype", "width"),
    [
        ("bfloat16", 70),
        *(pytest.param(*case, marks=pytest.mark.full) for case in zip(NARROW, (2050, 70, 70, 70, 70), strict=True)),
    ],
)
def test_softmax_computes_in_float32(dev, target, dtype, width):
    x = te.placeholder((70, width), dtype, name="x")
    with cw.Target(target):
        y = ops.softmax(x)
    module = cw.build(ops.schedule([y], target), [x, y], target)

    def reference(x):
        e = np.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    testing.assert_conforms(module, dev, [testing.random_data((70, width), dtype, -4, 4)], reference)
    # A wrong maximum cancels out, unless an exponential then overflows or all of them vanish.
    peaks = np.where(np.eye(70, width)[:, ::-1], -112, -224).astype(typed(dtype))
    testing.assert_conforms(module, dev, [peaks], reference)
