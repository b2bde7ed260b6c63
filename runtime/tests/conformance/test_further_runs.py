"""A lost term fails, however wide the bound on the test's own data is, and a right kernel still passes."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te
from crosswarp.conformance.assertions import assert_conforms
from crosswarp.conformance.comparison import Mismatch, listening
from crosswarp.conformance.data import integer_data, random_data
from crosswarp.conformance.evidence import Evidence
from crosswarp.runtime.observe import Observer, observing

HALF = "float16"
multiply = te.comm_reducer(lambda x, y: x * y, lambda dtype: te.const(1, dtype), name="product")


def reduced(rows, length, term, reducer=te.sum):
    k = te.reduce_axis((0, length))
    return te.compute((rows,), lambda i: reducer(term(i, k), axis=k), name="total")


def over_rows(term=lambda x: x, finish=None, reducer=te.sum):
    """A definition that takes in only `used` terms of each row."""

    def define(used, a):
        total = reduced(a.shape[0], used, lambda i, k: term(a[i, k]), reducer)
        return te.compute(total.shape, lambda i: finish(total[i])) if finish else total

    return define


def dense(used, a, b, bias):
    k = te.reduce_axis((0, used))
    total = te.compute((a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="total")
    return te.compute(total.shape, lambda i, j: te.max(total[i, j] + bias[j], te.const(0, a.dtype)))


def convolution(used, x, w):
    c, r = te.reduce_axis((0, used)), te.reduce_axis((0, 3))
    return te.compute((6,), lambda i: te.sum(x[c, i + r] * w[c, r], axis=[c, r]))


def softmax(used, a):
    top = reduced(a.shape[0], a.shape[1], lambda i, k: a[i, k], te.max)
    total = reduced(a.shape[0], used, lambda i, k: te.exp(a[i, k] - top[i]))
    return te.compute(a.shape, lambda i, j: te.exp(a[i, j] - top[i]) / total[i])


def layer_norm(used, a):
    total = reduced(a.shape[0], a.shape[1], lambda i, k: a[i, k])
    centred = te.compute(a.shape, lambda i, j: a[i, j] - total[i] / a.shape[1].value)
    squares = reduced(a.shape[0], used, lambda i, k: centred[i, k] * centred[i, k])
    return te.compute(a.shape, lambda i, j: centred[i, j] / te.sqrt(squares[i] / a.shape[1].value + 2**-10))


def distance(used, a, b):
    return reduced(a.shape[0], used, lambda i, k: (a[i, k] - b[i, k]) * (a[i, k] - b[i, k]))


def gathered(used, a, places):
    return reduced(a.shape[0], used, lambda i, k: a[i, places[k]])


def data(*shapes, dtype=HALF, **span):
    return [random_data(shape, dtype, seed=seed, **span) for seed, shape in enumerate(shapes)]


def row_sums(a):
    return a.sum(1)


CASES = {
    "sum": (over_rows(), 384, data((8, 384)), row_sums),
    "float32": (over_rows(), 30_000, data((1, 30_000), dtype="float32"), row_sums),
    "past what float16 counts": (over_rows(), 5000, data((2, 5000)), row_sums),
    "mean": (over_rows(finish=lambda s: s / 384), 384, data((2, 384)), lambda a: a.mean(1)),
    "norm": (over_rows(lambda x: x * x, te.sqrt), 384, data((2, 384)), lambda a: np.sqrt((a * a).sum(1))),
    "sines": (over_rows(te.sin), 200, data((2, 200)), lambda a: np.sin(a).sum(1)),
    "product": (over_rows(reducer=multiply), 256, data((2, 256), low=0.95, high=1.05), lambda a: a.prod(1)),
    "dense": (dense, 256, data((4, 256), (256, 8), 8), lambda a, b, bias: np.maximum(a @ b + bias, 0)),
    "convolution": (
        convolution,
        90,
        data((90, 8), (90, 3), low=-0.5, high=1),
        lambda x, w: sum(map(np.correlate, x, w)),
    ),
    "softmax": (softmax, 384, data((2, 384)), lambda a: np.exp(a) / np.exp(a).sum(1, keepdims=True)),
    "layer norm": (
        layer_norm,
        255,
        data((2, 255)),
        lambda a: (a - a.mean(1, keepdims=True)) / np.sqrt(a.var(1, keepdims=True) + 2**-10),
    ),
    "distance": (distance, 300, data((1, 300), (1, 300)), lambda a, b: ((a - b) ** 2).sum(1)),
    "gather": (gathered, 384, [*data((2, 384)), np.arange(384, dtype="int32")[::-1]], lambda a, p: a[:, p].sum(1)),
}


def tensors(define, used, inputs):
    placeholders = [te.placeholder(x.shape, x.dtype.name, name=name) for name, x in zip("abc", inputs, strict=False)]
    return [*placeholders, define(used, *placeholders)]


def conform(args, inputs, reference, definition=None):
    """The weaknesses of the pass."""
    heard, dev = [], cw.device("cpu")
    module = cw.build(te.create_schedule(args[-1].op), args, dev.target)
    with listening(heard.append):
        assert_conforms(module, dev, inputs, reference, definition=definition)
    return [why for each in heard if isinstance(each, Evidence) for why in each.answers.values() if why]


@pytest.mark.parametrize("name", CASES)
def test_the_whole_reduction_passes_and_one_that_lacks_a_term_fails(name):
    define, length, inputs, reference = CASES[name]
    right, wrong = (tensors(define, used, inputs) for used in (length, length - 1))
    assert conform(right, inputs, reference) == []
    for definition in (right, None):
        with pytest.raises(Mismatch, match="This was a further run"):
            conform(wrong, inputs, reference, definition)


def test_a_sum_that_drops_half_its_terms_does_not_pass():
    inputs = data((8, 384))
    with pytest.raises(Mismatch):
        conform(tensors(over_rows(), 192, inputs), inputs, row_sums, tensors(over_rows(), 384, inputs))


@pytest.mark.parametrize("factor", [0.5, 0.9, 1.25])
def test_a_scaled_product_fails(factor):
    def dot(used, a, b):
        return reduced(2, used, lambda i, k: a[i, k] * b[k])

    def scaled(used, a, b):
        total = dot(used, a, b)
        return te.compute((2,), lambda i: total[i] * factor)

    inputs = data((2, 256), 256)
    with pytest.raises(Mismatch):
        conform(tensors(scaled, 256, inputs), inputs, np.matmul, tensors(dot, 256, inputs))


def relu(x):
    return te.max(x, te.const(0, HALF))


def without_late_negatives(used, a):
    return reduced(8, used, lambda i, k: te.if_then_else(k < used - 8, a[i, k], relu(a[i, k])))


@pytest.mark.parametrize(
    ("kernel", "define", "reference"),
    [
        (over_rows(), over_rows(finish=relu), lambda a: np.maximum(a.sum(1), 0)),
        (over_rows(finish=te.abs), over_rows(), row_sums),
        (without_late_negatives, over_rows(), row_sums),
    ],
    ids=["no relu", "no sign", "lost negative terms"],
)
def test_a_fault_that_only_negative_numbers_show_fails(kernel, define, reference):
    inputs = data((8, 384))
    # One sum is negative, by less than its bound, and the bound on the others excludes zero.
    inputs[0][0] = random_data(384, HALF, -1, 0.9)
    right, wrong = (tensors(each, 384, inputs) for each in (define, kernel))
    assert conform(right, inputs, reference, right) == []
    for definition in (right, None):
        with pytest.raises(Mismatch):
            conform(wrong, inputs, reference, definition)


def test_a_term_that_one_row_takes_twice_is_found():
    def doubling(used, a):
        return reduced(8, used, lambda i, k: te.if_then_else((i == 5) & (k == 77), a[i, k] * 2, a[i, k]))

    inputs = data((8, 384))
    with pytest.raises(Mismatch, match=r"`a` was then set to 0 but at .*\[5, 77\]"):
        conform(tensors(doubling, 384, inputs), inputs, row_sums, tensors(over_rows(), 384, inputs))


def test_symbolic_sizes_and_the_outputs_for_the_tests_own_data():
    a, dev, (x,) = te.placeholder((te.var("n"), te.var("m")), HALF), cw.device("cpu"), data((3, 384))
    right, wrong = ([a, over_rows()(used, a)] for used in (a.shape[1], a.shape[1] - 1))
    (out,) = assert_conforms(cw.build(te.create_schedule(right[1].op), right, "cpu"), dev, [x], row_sums)
    np.testing.assert_allclose(out, x.sum(1, dtype="float64"), atol=1)
    with pytest.raises(Mismatch):
        conform(wrong, [x], row_sums, right)


def refusing(a):
    assert np.unique(a).size > 100
    return a.sum(1)


@pytest.mark.parametrize(
    "reference", [lambda *_: CASES["sum"][2][0].sum(1, dtype="float64"), lambda *_: CASES["sum"][2][0].sum(1), refusing]
)
def test_the_definition_speaks_for_a_reference_that_takes_no_other_data(reference):
    inputs = CASES["sum"][2]
    right, wrong = (tensors(over_rows(), used, inputs) for used in (384, 383))
    assert conform(right, inputs, reference) == conform(right, inputs, reference, right) == []
    with pytest.raises(Mismatch):
        conform(wrong, inputs, reference, right)


@pytest.mark.allow_weak("that is what it tests")
def test_a_stored_reference_that_is_a_term_from_the_definition_leaves_the_pass_weak():
    inputs = data((8, 384))
    (why,) = conform(tensors(over_rows(), 383, inputs), inputs, lambda *_: inputs[0].sum(1))
    assert "could hide a lost term among the 383 of `total`" in why


def weighted(used, w, x):
    return reduced(2, used, lambda i, k: w[i, k] * x[k])


def averaged(used, w, x, term=lambda w: w, root=lambda total: total):
    total, weight = weighted(used, w, x), reduced(2, used, lambda i, k: term(w[i, k]))
    return te.compute((2,), lambda i: total[i] / root(weight[i]))


def cosine(used, w, x):
    return averaged(used, w, x, lambda w: w * w, te.sqrt)


def until_zero(used, a):
    ends = reduced(2, used, lambda i, k: te.if_then_else(a[i, k] == 0, k.var, used), te.min)
    return reduced(2, used, lambda i, k: te.if_then_else(k < ends[i], a[i, k], te.const(0, HALF)))


def by_its_ends(used, a):
    total = over_rows()(used, a)
    return te.compute((2,), lambda i: total[i] - a[i, used - 1])


def by_its_largest(used, a):
    total, top = over_rows()(used, a), over_rows(reducer=te.max)(used, a)
    return te.compute((2,), lambda i: total[i] - top[i])


POSITIVE, X = data((2, 200), 200, low=0.1, high=1)
SHARES, UNIT = ((POSITIVE / np.linalg.norm(POSITIVE.astype(float), n, 1, True)).astype(HALF) for n in (1, 2))
OTHER_WAYS = {
    "positive": (over_rows(), over_rows(te.abs), [POSITIVE], lambda a: abs(a).sum(1)),
    "no zeros": (until_zero, over_rows(), [POSITIVE], row_sums),
    "sorted": (by_its_ends, by_its_largest, [np.sort(data((2, 200))[0])], lambda a: a.sum(1) - a.max(1)),
    "weights": (weighted, averaged, [SHARES, X], lambda w, x: w @ x / w.sum(1)),
    "weights in the reference": (averaged, averaged, [SHARES, X], np.matmul),
    "unit vectors": (weighted, cosine, [UNIT, X], lambda w, x: w @ x / np.linalg.norm(w, axis=1)),
    "unit vectors in the reference": (cosine, cosine, [UNIT, X], np.matmul),
    "scales each term": (
        over_rows(lambda x: x / 200),
        over_rows(finish=lambda s: s / 200),
        [POSITIVE],
        lambda a: a.mean(1),
    ),
    "a root that fails at zero": (
        over_rows(lambda x: x * te.rsqrt(x)),
        over_rows(te.sqrt),
        [POSITIVE],
        lambda a: np.sqrt(a).sum(1),
    ),
    "half a closure": (weighted, weighted, [POSITIVE, X], lambda w, _: (w @ X).astype(HALF)),
}


@pytest.mark.parametrize("name", OTHER_WAYS)
@pytest.mark.allow_weak("some are not right on other data")
def test_what_is_right_on_the_tests_own_kind_of_data_passes(name):
    kernel, define, inputs, reference = OTHER_WAYS[name]
    conform(tensors(kernel, 200, inputs), inputs, reference, None if kernel is define else tensors(define, 200, inputs))


def test_weights_that_add_up_to_one_do_not_excuse_a_lost_term():
    with pytest.raises(Mismatch):
        conform(tensors(weighted, 199, [SHARES, X]), [SHARES, X], np.matmul, tensors(weighted, 200, [SHARES, X]))


@pytest.mark.allow_weak("that is what it tests")
def test_integers_are_not_replaced_so_their_sum_in_float16_is_weak():
    inputs = [random_data((2, 200), "int8", 0, 100)]
    (why,) = conform(tensors(over_rows(lambda x: x.astype(HALF)), 200, inputs), inputs, row_sums)
    assert "none of its inputs can be replaced" in why


@pytest.mark.parametrize(
    ("x", "further"), [(random_data((4, 300)), 0), (integer_data((4, 8192)), 0), (random_data((4, 8192)), 1)]
)
def test_only_a_bound_that_could_hide_a_term_costs_a_further_run(x, further):
    class Inputs(Observer):
        def copying(self, array, host):
            seen.update([host.tobytes()] * (host.shape == x.shape))

    seen = set()
    with observing(Inputs()):
        conform(tensors(over_rows(), x.shape[1], [x]), [x], row_sums)
    assert len(seen) == 1 + further


def recurrence(used, x, w):
    h, k = te.placeholder(x.shape, HALF), te.reduce_axis((0, used))
    total = te.compute(x.shape, lambda t, j: te.sum(h[t - 1, k] * w[k, j], axis=k))
    first = te.compute((1, x.shape[1]), lambda _, j: x[0, j])
    return te.scan(first, te.compute(x.shape, lambda t, j: te.tanh(total[t, j] + x[t, j])), h)


def recurrence_reference(x, w):
    for t in range(1, len(x)):
        x[t] = np.tanh(x[t - 1] @ w + x[t])
    return x


def test_a_long_sum_in_a_scan_is_examined_too():
    inputs = [random_data((3, 128), HALF, 0.3, 0.5), random_data((128, 128), HALF, -0.01, 0.02)]
    # So small that the bound on this data hides it.
    inputs[1][-1] /= 64
    right, wrong = (tensors(recurrence, used, inputs) for used in (128, 127))
    assert conform(right, inputs, recurrence_reference) == []
    with pytest.raises(Mismatch, match="further run"):
        conform(wrong, inputs, recurrence_reference, right)
