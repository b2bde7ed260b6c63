"""`ops.schedule` on computations that are no single operator."""

import functools

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing, tir


def an_intermediate_that_is_an_output(x):
    peak = ops.max(x, 1, keepdims=True)
    shifted = ops.subtract(x, peak)
    return peak, shifted, ops.sum(shifted, 1)


def _peak(x):
    return x.max(1, keepdims=True, initial=-np.inf)


def rows_and_columns(x):
    return ops.add(ops.add(x, ops.sum(x, 0)), ops.sum(x, 1, keepdims=True))


def a_tuple_reducer(x):
    both = te.comm_reducer(lambda a, b: (a[0] + b[0], te.max(a[1], b[1])), lambda s, t: (0, te.min_value(t)))
    k = te.reduce_axis((0, x.shape[1]))
    return te.compute(x.shape[:1], lambda i: both((x[i, k], x[i, k]), axis=k))


def two_values_at_once(x):
    double, square = te.compute(x.shape, lambda i, j: (x[i, j] * 2, x[i, j] * x[i, j]))
    return te.compute(x.shape, lambda i, j: (double[i, j] + square[i, j], double[i, j] - square[i, j]))


def rank_0(x):
    return ops.add(ops.sum(x), 1)


def a_triangle(x):
    def total(i, j):
        k = te.reduce_axis((j, x.shape[1]))
        return te.sum(x[i, k], axis=k, where=x[i, k] > 0)

    return te.compute(x.shape, total)


def a_costly_row_read_twice(x):
    quotients = ops.floor_divide(ops.floor_divide(ops.floor_divide(ops.multiply(x, 99), 2), 3), 5)
    return ops.subtract(quotients, ops.sum(quotients, 1, keepdims=True))


def a_padded_reduction(x):
    return ops.pad(ops.sum(x, 1), (0, 3))


def a_transposed_row(x):
    return ops.transpose(ops.subtract(x, ops.sum(x, 1, keepdims=True)))


def many_inputs_to_one_stage(x):
    return functools.reduce(ops.add, [ops.sum(ops.add(x, i), 1) for i in range(3)])


def an_extern_stage(x):
    def reverse(ins, outs):
        builder = tir.ir_builder.create()
        with builder.for_range(0, x.shape[0]) as i:
            builder.buffer_ptr(outs[0])[i] = ins[0][x.shape[0] - 1 - i]
        return builder.get()

    return ops.add(te.extern(x.shape[:1], [ops.negative(ops.sum(x, 1))], reverse), 1)


def a_scan(x):
    steps = (4, x.shape[0])
    state, k = te.placeholder(steps, x.dtype), te.reduce_axis((0, x.shape[1]))
    init = te.compute((1, x.shape[0]), lambda _, i: te.const(1, x.dtype))
    total = te.compute(steps, lambda t, i: te.sum(te.min(state[t - 1, i], x[i, k]), axis=k))
    return ops.negative(te.scan(init, te.compute(steps, lambda t, i: total[t, i] + t), state))


def scanned(x):
    states = [np.ones(len(x))]
    for t in range(1, 4):
        states.append(np.minimum(states[-1][:, None], x).sum(1) + t)
    return -np.stack(states)


GRAPHS = {
    an_intermediate_that_is_an_output: lambda x: (_peak(x), x - _peak(x), (x - _peak(x)).sum(1)),
    rows_and_columns: lambda x: x + x.sum(0) + x.sum(1, keepdims=True),
    a_tuple_reducer: lambda x: (x.sum(1), _peak(x)[:, 0]),
    two_values_at_once: lambda x: (2 * x + x * x, 2 * x - x * x),
    rank_0: lambda x: x.sum() + 1,
    a_triangle: lambda x: np.maximum(x, 0)[:, ::-1].cumsum(1)[:, ::-1],
    a_costly_row_read_twice: lambda x: x * 99 // 30 - (x * 99 // 30).sum(1, keepdims=True),
    a_padded_reduction: lambda x: np.pad(x.sum(1), (0, 3)),
    a_transposed_row: lambda x: (x - x.sum(1, keepdims=True)).T,
    many_inputs_to_one_stage: lambda x: (3 * x + 3).sum(1),
    an_extern_stage: lambda x: 1 - x.sum(1)[::-1],
    a_scan: scanned,
}
USUAL = [
    (an_intermediate_that_is_an_output, "37x131"),
    (a_tuple_reducer, "symbolic"),
    (a_scan, "37x131"),
    (a_scan, "64x4"),
    (a_triangle, "symbolic"),
]
SHAPES = {
    "symbolic": [(37, 131), (1, 1), (0, 3), (3, 0)],
    "37x131": [(37, 131)],
    "64x4": [(64, 4)],
    "thin": [(1, 1), (1, 70)],
    "empty": [(5, 0), (5, 1)],
}
NO_TERMS = pytest.mark.allow_weak("every row of no terms has the same result")


@pytest.mark.parametrize(
    ("graph", "case"),
    [
        pytest.param(
            graph, case, marks=[pytest.mark.full] * ((graph, case) not in USUAL) + [NO_TERMS] * (case == "empty")
        )
        for graph in GRAPHS
        for case in SHAPES
    ],
)
def test_graph(target, dev, graph, case):
    @functools.cache
    def build(shape):
        x = te.placeholder(shape or (te.var("n"), te.var("m")), name="x")
        outputs = result if isinstance(result := graph(x), tuple) else (result,)
        return cw.build(ops.schedule(outputs, target), [x, *outputs], target, name=graph.__name__)

    for shape in SHAPES[case]:
        module = build(None if case == "symbolic" else shape)
        testing.assert_conforms(module, dev, [testing.integer_data(shape)], GRAPHS[graph], exact=True)
        # Sums of these do not fit float16. The scan multiplies them by a row's length at each step, past float32 too.
        if graph is not a_scan or shape[1] <= 4:
            large = testing.integer_data(shape, limit=2000)
            for data in (large, np.sort(large)):  # A sorted row ends in its maximum.
                testing.assert_conforms(module, dev, [data], GRAPHS[graph], exact=True)
