"""`assert_conforms` on real devices: right modules pass, and each kind of fault fails."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.conformance.assertions import assert_allclose, assert_conforms, measure_ulp
from crosswarp.conformance.comparison import Mismatch
from crosswarp.conformance.data import integer_data, random_data, special_data


def build(args, dev, **options):
    """A block for each position of each stage."""
    computed = [arg.op for arg in args if isinstance(arg, te.Tensor) and not isinstance(arg.op, te.PlaceholderOp)]
    s = te.create_schedule(computed)
    in_time = {tensor.op for op in computed if isinstance(op, te.ScanOp) for tensor in op.input_tensors}
    for stage in s.stages:
        if isinstance(stage.op, te.ComputeOp):
            stage.bind(stage.fuse(*stage.op.axis[stage.op in in_time :]), te.thread_axis("blockIdx.x"))
    return cw.build(s, args, dev.target, options=cw.BuildOptions(**options))


def by_hand(dev, dtype, statement, threads=8):
    """A kernel from `a[8]` to `b[8]`."""
    a = te.placeholder((8,), dtype, name="a")

    def body(ins, outs):
        ib = tir.ir_builder.create()
        statement(ins[0], ib.buffer_ptr(outs[0]), ib.thread("threadIdx.x", threads))
        return ib.get()

    return build([a, te.extern((8,), [a], body, name="b")], dev)


def row_sums(length, skipped=0, through="float32"):
    a = te.placeholder((4, length), name="a")
    k = te.reduce_axis((skipped, length))
    b = te.compute((4,), lambda i: te.sum(a[i, k].astype(through), axis=k), name="b")
    return [a, b if through == "float32" else te.compute((4,), lambda i: b[i].astype("float32"), name="c")]


def softmax(a):
    e = np.exp(a - a.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def test_a_symbolic_softmax_with_a_scalar_and_two_outputs_conforms(dev):
    n, m, scale = te.var("n"), te.var("m"), te.var("scale", "float32")
    a = te.placeholder((n, m), name="a")
    j, k = te.reduce_axis((0, m)), te.reduce_axis((0, m))
    top = te.compute((n,), lambda i: te.max(a[i, j] * scale, axis=j))
    total = te.compute((n,), lambda i: te.sum(te.exp(a[i, k] * scale - top[i]), axis=k))
    b = te.compute((n, m), lambda i, c: te.exp(a[i, c] * scale - top[i]) / total[i])
    module = build([a, scale, top, b], dev)
    for data in (random_data((5, 37), low=-30, high=20), random_data((0, 3)), special_data((40, 2))):
        _, out = assert_conforms(module, dev, [data, 0.7], lambda a, s: ((a * s).max(1), softmax(a * s)))
        assert out.shape == data.shape
    with pytest.raises(Mismatch):
        assert_conforms(module, dev, [random_data((5, 37)), 0.7], lambda a, s: ((a * s).max(1), softmax(a * 0.7001)))


@pytest.mark.parametrize("data", [random_data, integer_data])
def test_one_dropped_term_of_a_long_sum_fails(dev, data):
    module, whole = build(row_sums(8192, skipped=1), dev), row_sums(8192)
    with pytest.raises(Mismatch) as raised:
        assert_conforms(module, dev, [data((4, 8192))], lambda a: a.sum(1), definition=whole)
    assert ("further run" in str(raised.value)) == (data is random_data)


def test_accumulation_in_float16_fails(dev):
    module = build(row_sums(100, through="float16"), dev)
    assert_conforms(module, dev, [random_data((4, 100))], lambda a: a.sum(1))
    with pytest.raises(Mismatch):
        assert_conforms(module, dev, [random_data((4, 100))], lambda a: a.sum(1), definition=row_sums(100))


def test_a_bound_that_accepts_zeros_is_an_error(dev):
    module = build(row_sums(1024, through="float16"), dev)
    with pytest.raises(cw.ArgumentError, match="would accept all zeros"):
        assert_conforms(module, dev, [random_data((4, 1024))], lambda a: a.sum(1))
    assert_conforms(module, dev, [integer_data((4, 1024), limit=1)], lambda a: a.sum(1))


def copy(a, b, i):
    b[i] = a[i]


@pytest.mark.allow_weak("every element is the sentinel")
@pytest.mark.parametrize(("dtype", "sentinel"), [("float32", 0xFF), ("int32", 0xA5)])
def test_an_unwritten_element_fails_even_where_the_sentinel_is_right(dev, dtype, sentinel):
    data = np.full(32, sentinel, np.uint8).view(dtype)
    assert_conforms(by_hand(dev, dtype, copy), dev, [data], lambda a: a, exact=True)
    with pytest.raises(AssertionError, match=r"1 of the 8 elements of `b` were never written: the first is \[7\]"):
        assert_conforms(by_hand(dev, dtype, copy, threads=7), dev, [data], lambda a: a, exact=True)


def test_a_write_past_the_end_fails(dev):
    def wrapped(a, b, i):
        b[i] = a[i % 8]

    with pytest.raises((AssertionError, cw.KernelFault), match=r"past the end|out.of.bounds"):
        assert_conforms(by_hand(dev, "float32", wrapped, threads=9), dev, [random_data(8)], lambda a: a, exact=True)


def test_a_write_before_the_start_fails():
    def shifted(a, b, i):
        b[i - 1] = a[0]

    dev = cw.device("cpu")
    with pytest.raises(AssertionError, match="1 were written before the start, at flat indices from -1 to -1"):
        assert_conforms(by_hand(dev, "int32", shifted, threads=9), dev, [integer_data(8, "int32")], lambda a: a)


def test_a_changed_input_fails():
    dev = cw.device("cpu")
    module = by_hand(dev, "int32", copy)

    class Scribbling(cw.Module):
        def __call__(self, a, b):
            super().__call__(a, b)
            dev._driver.write(a._memory, np.zeros(32, np.uint8))

    module.__class__ = Scribbling
    with pytest.raises(AssertionError, match="8 of the 8 elements of `a` were changed"):
        assert_conforms(module, dev, [integer_data(8, "int32")], lambda a: a)


def chaos(rate=3.9):
    x = te.placeholder((64, 4), name="x")
    state = te.placeholder((64, 4), name="state")
    init = te.compute((1, 4), lambda _, i: x[0, i])
    update = te.compute((64, 4), lambda t, i: state[t - 1, i] * rate * (1 - state[t - 1, i]))
    return [x, te.scan(init, update, state)]


def logistic_map(x):
    for t in range(1, len(x)):
        x[t] = 3.9 * x[t - 1] * (1 - x[t - 1])
    return x


def test_a_chaotic_scan_is_checked_step_by_step(dev):
    data = random_data((64, 4), low=0.1, high=0.9)
    (out,) = assert_conforms(build(chaos(), dev), dev, [data], logistic_map)
    assert abs(out - logistic_map(data.astype("float64"))).max() > 0.5
    wrong = build(chaos(3.90001), dev)
    for definition in (None, chaos()):
        with pytest.raises(Mismatch):
            assert_conforms(wrong, dev, [data], logistic_map, definition=definition)


def test_the_sign_of_zero_counts():
    dev, a = cw.device("cpu"), te.placeholder((2,), name="a")
    negated, subtracted = ([a, te.compute((2,), f)] for f in (lambda i: -a[i], lambda i: 0 - a[i]))
    data = np.array([0, 1], "float32")
    assert_conforms(build(negated, dev), dev, [data], np.negative)
    with pytest.raises(Mismatch, match="signs of the zeros"):
        assert_conforms(build(subtracted, dev), dev, [data], np.negative, definition=negated)


def test_misuse_is_explained():
    dev, data = cw.device("cpu"), random_data(8)
    module, a = by_hand(dev, "float32", copy), te.placeholder((9,), name="a")
    longer = [a, te.compute((9,), lambda i: a[i])]
    for inputs, reference, options, message in [
        ([data], lambda a: a, {"precision": "float8"}, "precision is one of bfloat16, .* not 'float8'"),
        ([data], lambda a: a, {"precision": "float32", "exact": True}, "neither exact nor definition"),
        ([data, data], lambda a, b: a, {"definition": longer}, "cannot say what an output holds at first"),
        (data, lambda a: a, {}, "a value for each input of `main`: a"),
        ([data.astype("float64")], lambda a: a, {}, "must be a NumPy array of float32, not float64"),
        ([data], lambda a: (a, a), {"exact": True}, "one array of numbers for each output: b"),
        ([data], data, {"exact": True}, "a function of the inputs, not ndarray"),
        ([data], lambda a: None, {"exact": True}, "one array of numbers"),
        ([data], lambda a: a[:3], {"exact": True}, r"must have shape \(8,\)"),
        ([data], lambda a: a, {"definition": longer}, r"where the module has shape \(8,\)"),
        ([data], lambda a: a, {"definition": longer[:1]}, "for each of a, b"),
    ]:
        with pytest.raises(cw.ArgumentError, match=message):
            assert_conforms(module, dev, inputs, reference, **options)
    fast = build([a, te.compute((9,), lambda i: te.exp(a[i]))], dev, fast_math=True)
    with pytest.raises(cw.ArgumentError, match="fast_math promises no accuracy for `exp`"):
        assert_conforms(fast, dev, [random_data(9)], np.exp)


@pytest.mark.parametrize("longdouble", [np.longdouble, np.float64], ids=["here", "as on Windows"])
def test_a_large_integer_is_not_rounded_to_meet_a_float_reference(monkeypatch, longdouble):
    monkeypatch.setattr(np, "longdouble", longdouble)
    assert_allclose([2**60], [2.0**60], rtol=0, atol=0)
    with pytest.raises(Mismatch):
        assert_allclose([2**60 + 1], [2.0**60], rtol=0, atol=0)


def test_assert_allclose_takes_tolerances_and_does_not_broadcast():
    assert_allclose([100.5, np.nan, np.inf], [100, np.nan, np.inf], rtol=0.01)
    for actual, desired in [([102], [100]), ([1, 1], [1]), ([1e30], [np.inf]), ([np.nan], [1])]:
        with pytest.raises(AssertionError):
            assert_allclose(actual, desired, rtol=0.01)


@pytest.mark.parametrize("bad", [None, "1", [None], [[1], [1, 2]], {1}, object(), np.array(["1"])])
def test_assert_allclose_takes_only_numbers(bad):
    for actual, desired, culprit in [(bad, bad, "output"), ([1], bad, "reference")]:
        with pytest.raises(cw.ArgumentError, match=f"the {culprit} must be an array of numbers"):
            assert_allclose(actual, desired)


@pytest.mark.parametrize("name", ["rtol", "atol"])
@pytest.mark.parametrize("bad", [np.nan, -1, None, "1e-3", 1j])
def test_a_tolerance_is_a_number_that_is_not_negative(name, bad):
    with pytest.raises(cw.ArgumentError, match=f"{name} must be"):
        assert_allclose([1, 2], [1, 2], **{name: bad})


def test_assert_allclose_takes_complex_numbers_and_device_arrays():
    assert_allclose([100.5j, 1], [100j, 1], rtol=0.01)
    assert_allclose(cw.nd.array(np.arange(3.0)), [0, 1, 2])
    for actual, desired in [([1 + 1j], [1]), ([1.0], [1 + 1j]), (cw.nd.array(np.arange(3.0)), [0, 1, 3])]:
        with pytest.raises(Mismatch, match="1 of . elements are wrong"):
            assert_allclose(actual, desired)


@pytest.mark.parametrize(
    ("got", "exact", "worst"),
    [
        (np.nan, 2, np.inf),
        (np.nan, 1e-40, np.inf),
        (np.inf, 2, np.inf),
        (2, np.nan, np.inf),
        (3e38, np.inf, np.inf),
        (-np.inf, np.inf, np.inf),
        (np.nan, np.nan, 0),
        (np.inf, np.inf, 0),
        (np.inf, 1e39, 0),
        (2 + 2**-21, 2, 2),
    ],
)
def test_nan_and_a_wrong_infinity_are_within_no_number_of_ulps(got, exact, worst):
    operands, actual = [np.ones(2, "float32")], np.array([1, got], "float32")
    assert measure_ulp(cw.device("cpu"), "exp", operands, actual, np.array([1.0, exact]))[0] == worst


def test_a_sweep_of_nothing_but_nan_is_measured():
    x = np.linspace(1, 2, 64, dtype="float32")
    assert measure_ulp(cw.device("cuda"), "exp", [x], x * np.nan, np.exp(x.astype("float64")))[0] == np.inf


STALE = {
    "float32": lambda old, new: te.if_then_else(old > new, old, new),
    "float64": lambda old, new: te.if_then_else(old < new, old, new),
    "int32": te.max,
    "uint32": te.min,
    "int16": lambda old, new: new | (old & 2),
    "int8": lambda old, new: te.if_then_else(old == 0, old, new),
}


@pytest.mark.parametrize("dtype", STALE)
def test_a_result_must_not_depend_on_what_the_output_held(dtype):
    def reads_first(a, b, i):
        b[i] = STALE[dtype](b[i], a[i])

    def writes_first(a, b, i):
        b[i] = a[i]
        reads_first(a, b, i)

    dev, inputs = cw.device("cpu"), [integer_data(8, dtype)]
    assert_conforms(by_hand(dev, dtype, writes_first), dev, inputs, lambda a: a, exact=True)
    with pytest.raises(Mismatch, match="reads an output before writing it"):
        assert_conforms(by_hand(dev, dtype, reads_first), dev, inputs, lambda a: a, exact=True)


FROM_FILE = {
    "cuda": (
        "cu",
        "__global__ void k(const float* a, float* b) {{ int i = threadIdx.x; {} b[i] = fmaxf(b[i], a[i]); }}",
    ),
    "opencl": (
        "cl",
        "kernel void k(global const float* a, global float* b) {{ int i = get_local_id(0);"
        " {} b[i] = fmax(b[i], a[i]); }}",
    ),
    "vulkan": (
        "comp",
        """#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) readonly buffer A {{ float a[]; }};
        layout(binding = 1) buffer B {{ float b[]; }};
        void main() {{ uint i = gl_LocalInvocationID.x; {} b[i] = b[i] > a[i] ? b[i] : a[i]; }}""",
    ),
}


def test_a_kernel_that_reads_its_output_before_writing_it_fails(dev, tmp_path):
    def check(name, start):
        suffix, text = FROM_FILE[dev.kind]
        (path := tmp_path / f"{name}.{suffix}").write_text(text.format(start))
        assert_conforms(cw.load_kernel(path).bind(1, 64), dev, [integer_data(64)], lambda a: a, exact=True)

    check("right", "b[i] = -9.0f;")
    with pytest.raises((Mismatch, cw.KernelFault)):
        check("wrong", "")


def test_a_result_may_vary_within_its_bound_from_launch_to_launch():
    dev, args = cw.device("cpu"), row_sums(100)
    module, steps = build(args, dev, postprocess=str), iter([0, 1, -1, 2])

    class Varying(cw.Module):
        def __call__(self, a, b):
            super().__call__(a, b)
            dev._driver.write(b._memory, (b.numpy().view("int32") + next(steps)).view("uint8"))

    module.__class__ = Varying
    assert_conforms(module, dev, [random_data((4, 100))], lambda a: a.sum(1))
    assert next(steps, None) is None
