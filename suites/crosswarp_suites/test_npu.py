"""Programs for the scratchpad accelerator. Each prints its IR, micro-operations, assembly and cycles: run with -s."""

import numpy as np

import crosswarp as cw
import crosswarp_npu as npu
from crosswarp import te, testing

# No other device has these scopes and instructions, so elsewhere there is nothing to collect.
__test__ = testing.device_enabled("npu")

INTEGERS, FLOATS = "npu -narrow=int8 -wide=int16", "npu -narrow=float16 -wide=float32"
in_both_types = testing.parametrize_targets(INTEGERS, FLOATS)
in_floats = testing.parametrize_targets(FLOATS)


def types(dev):
    return dev.capabilities.narrow, dev.capabilities.wide


def run(dev, s, inputs, outputs, reference, uses, data=None):
    """Holds the program to NumPy, and to the instructions that it is meant to show. Gives its cycles."""
    module = cw.build(s, [*inputs, *outputs], dev.target)
    for fmt in ("ir", "uop", "asm"):
        print(f"--- {fmt}\n{module.get_source(fmt)}")
    assert set(uses.split()) <= {line.split()[0] for line in module.get_source("asm").splitlines()}
    # Whole numbers sum exactly, so no dropped term can hide in the bound on a sum of floats.
    generated = (
        [make(tuple(map(int, x.shape)), x.dtype, seed=seed) for seed, x in enumerate(inputs)]
        for make in (testing.integer_data, testing.random_data)
    )
    for values in data or generated:
        testing.assert_conforms(module, dev, values, reference)
        print(npu.cycles())
    return npu.cycles()


def widened(function, wide):
    """Integers are summed exactly and then wrap, as the wide type does."""
    if wide.startswith("float"):
        return function
    return lambda *arrays: function(*(x.astype(np.int64) for x in arrays)).astype(wide)


def in_vectors(s, tensor, op, length=16, **options):
    _, inner = s[tensor].split(s[tensor].op.axis[-1], length)
    s[tensor].tensorize(inner, npu.vector(op, length, tensor.dtype, **options))


@in_both_types
def test_transpose_and_retile(dev):
    a = te.placeholder((24, 32), types(dev)[0], name="a")
    turned = te.compute((32, 24), lambda i, j: a[j, i], name="turned")
    tiled = te.compute((4, 6, 8, 4), lambda x, y, i, j: turned[x * 8 + i, y * 4 + j], name="tiled")
    flat = te.compute((4, 192), lambda x, i: tiled[x, i // 32, i // 4 % 8, i % 4], name="flat")
    s = te.create_schedule(flat.op)
    npu.load(s, a, "buffer0", turned)
    for tensor, scope in ((turned, "buffer1"), (tiled, "buffer0")):
        s[tensor].set_scope(scope)
        npu.mark(s[tensor])
    npu.mark(s[flat])

    def reference(a):
        return a.T.reshape(4, 8, 6, 4).transpose(0, 2, 1, 3).reshape(4, 192)

    run(dev, s, [a], [flat], reference, "dma.load buffer.copy dma.store")


def tiled_gemm(dev, shape, tile, cores):
    (narrow, wide), (m, n, depth) = types(dev), shape
    a, b = te.placeholder((m, depth), narrow, name="a"), te.placeholder((n, depth), narrow, name="b")
    k = te.reduce_axis((0, depth), name="k")
    c = te.compute((m, n), lambda i, j: te.sum(a[i, k].astype(wide) * b[j, k].astype(wide), axis=k), name="c")
    s = te.create_schedule(c.op)
    rows, columns, _, _ = s[c].tile(*c.op.axis, *tile[:2])
    if cores > 1:
        s[c].bind(s[c].split(rows, nparts=cores)[0], te.thread_axis("blockIdx.x"))
    total = npu.store(s, c, "acc", "buffer2", at=columns)
    step, within = s[total].split(k, tile[2])
    s[total].reorder(step, *total.op.axis, within)
    s[total].tensorize(total.op.axis[0], npu.gemm(*tile, narrow, wide))
    npu.load(s, a, "buffer0", total, at=(total, step))
    npu.load(s, b, "buffer1", total, at=(total, step))
    return run(dev, s, [a, b], [c], widened(lambda a, b: a @ b.T, wide), "fill gemm.acc acc.copy")


shape, tile = testing.parameters(((64, 48, 128), (16, 16, 32)), ((32, 15, 21), (4, 5, 7)))


@in_both_types
def test_tiled_gemm_on_one_core_and_on_four(dev, shape, tile):
    one, four = (tiled_gemm(dev, shape, tile, cores) for cores in (1, 4))
    assert four.busy["matrix"] == one.busy["matrix"]
    assert 3.5 < one.total / four.total < 4.5


@in_both_types
def test_matrix_times_vector(dev):
    narrow, wide = types(dev)
    w, x = te.placeholder((16, 64), narrow, name="w"), te.placeholder((64,), narrow, name="x")
    k = te.reduce_axis((0, 64), name="k")
    y = te.compute((16,), lambda i: te.sum(w[i, k].astype(wide) * x[k].astype(wide), axis=k), name="y")
    s = te.create_schedule(y.op)
    total = npu.store(s, y, "buffer2")
    npu.load(s, w, "buffer0", total)
    npu.load(s, x, "buffer1", total)
    s[total].tensorize(total.op.axis[0], npu.gemv(16, 64, narrow, wide))
    run(dev, s, [w, x], [y], widened(np.matmul, wide), "gemm")


dtype = testing.parameter("float16", "float32")


def pointwise(name, function, *operands):
    return te.compute(operands[0].shape, lambda *at: function(*(x[at] for x in operands)), name=name)


@in_floats
def test_exp_log_tanh_and_sigmoid_from_one_build(dev, dtype):
    x = te.placeholder((64,), dtype, name="x")
    e, logarithm = pointwise("e", te.exp, x), pointwise("logarithm", te.log, x)
    e_plus_1 = pointwise("e_plus_1", lambda v: v + 1, e)
    logistic = pointwise("logistic", lambda u, v: u / v, e, e_plus_1)
    twice = pointwise("twice", lambda v: v + v, x)
    e2 = pointwise("e2", te.exp, twice)
    below, above = pointwise("below", lambda v: v + -1, e2), pointwise("above", lambda v: v + 1, e2)
    ratio = pointwise("ratio", lambda u, v: u / v, below, above)
    results = {"exp": e, "log": logarithm, "tanh": ratio, "sigmoid": logistic}
    outputs = [pointwise(name, lambda v: v, result) for name, result in results.items()]

    s = te.create_schedule(outputs)
    npu.load(s, x, "buffer0", [e, logarithm, twice])
    for tensor, op, immediate in [
        *((each, "exp", None) for each in (e, e2)),
        *((each, "div", None) for each in (logistic, ratio)),
        *((each, "add", 1) for each in (e_plus_1, above)),
        (below, "add", -1),
        (twice, "add", None),
        (logarithm, "log", None),
    ]:
        s[tensor].set_scope("buffer1")
        in_vectors(s, tensor, op, immediate=immediate)
    for output in outputs:
        npu.mark(s[output])

    def reference(x):
        return np.exp(x), np.log(x), np.tanh(x), 1 / (1 + np.exp(-x))

    data = [[testing.random_data(64, dtype, low, 4)] for low in (0.01, -4)]
    run(dev, s, [x], outputs, reference, "vector.exp vector.log vector.add vector.div", data)


def normalized(dev, x, steps, reference):
    """`steps` are the stages that lead to the weights, with their operations. Each row is divided by its sum."""
    weights = steps[-1][0]
    k = te.reduce_axis((0, x.shape[1]), name="k")
    total = te.compute(x.shape[:1], lambda i: te.sum(weights[i, k], axis=k), name="total")
    y = te.compute(x.shape, lambda i, j: weights[i, j] / total[i], name="y")
    s = te.create_schedule(y.op)
    row = y.op.axis[0]
    quotient = npu.store(s, y, "buffer3", at=row)
    in_vectors(s, quotient, "div", broadcast=True)
    npu.load(s, x, "buffer0", steps[0][0], at=(y, row))
    for tensor, op, immediate in steps:
        in_vectors(s, tensor, op, immediate=immediate)
    s[total].tensorize(s[total].split(k, 16)[1], npu.vector_sum(16, x.dtype))
    for tensor in (*(step[0] for step in steps), total):
        s[tensor].set_scope("buffer1")
        s[tensor].compute_at(s[y], row)
    run(dev, s, [x], [y], lambda x: reference(x) / reference(x).sum(axis=1, keepdims=True), "vector.sum.acc vector.div")


@in_floats
def test_sigmoid_normalized_by_its_sum(dev, dtype):
    x = te.placeholder((3, 32), dtype, name="x")
    e = pointwise("e", te.exp, x)
    e_plus_1 = pointwise("e_plus_1", lambda v: v + 1, e)
    sigmoid = pointwise("sigmoid", lambda u, v: u / v, e, e_plus_1)
    normalized(dev, x, [(e, "exp", None), (e_plus_1, "add", 1), (sigmoid, "div", None)], lambda x: 1 / (1 + np.exp(-x)))


@in_floats
def test_softmax(dev, dtype):
    x = te.placeholder((5, 48), dtype, name="x")
    normalized(dev, x, [(pointwise("e", te.exp, x), "exp", None)], np.exp)


@in_both_types
def test_conv2d_as_gemm(dev):
    narrow, wide = types(dev)
    image, kernel = te.placeholder((8, 18, 32), narrow, name="image"), te.placeholder((3, 3, 24, 32), narrow, name="k")
    dy, dx, channel = (te.reduce_axis((0, n), name=name) for name, n in (("dy", 3), ("dx", 3), ("channel", 32)))

    def window_sum(y, x, f):
        product = image[y + dy, x + dx, channel].astype(wide) * kernel[dy, dx, f, channel].astype(wide)
        return te.sum(product, axis=[dy, dx, channel])

    out = te.compute((6, 16, 24), window_sum, name="out")
    s = te.create_schedule(out.op)
    total = npu.store(s, out, "acc", "buffer2", at=out.op.axis[0])
    y, x, f = total.op.axis
    s[total].reorder(y, dy, dx, x, f, channel)
    s[total].tensorize(x, npu.gemm(16, 24, 32, narrow, wide))
    npu.load(s, image, "buffer0", total, at=(total, dy))
    npu.load(s, kernel, "buffer1", total)

    def reference(image, kernel):
        return np.einsum("yxcij,ijfc->yxf", np.lib.stride_tricks.sliding_window_view(image, (3, 3), (0, 1)), kernel)

    run(dev, s, [image, kernel], [out], widened(reference, wide), "gemm.acc")


@in_both_types
def test_matrix_add_and_widening_multiply(dev):
    narrow, wide = types(dev)
    a, b = (te.placeholder((16, 48), narrow, name=name) for name in "ab")
    total = pointwise("total", lambda u, v: u + v, a, b)
    product = pointwise("product", lambda u, v: u.astype(wide) * v.astype(wide), a, b)
    s = te.create_schedule([total, product])
    adding, multiplying = npu.store(s, total, "buffer2"), npu.store(s, product, "acc", "buffer3")
    npu.load(s, a, "buffer0", [adding, multiplying])
    npu.load(s, b, "buffer1", [adding, multiplying])
    for tensor, op in ((adding, "add"), (multiplying, "mul")):
        s[tensor].tensorize(s[tensor].tile(*tensor.op.axis, 8, 16)[2], npu.matrix(op, 8, 16, narrow, tensor.dtype))

    def reference(a, b):
        return widened(np.add, narrow)(a, b), widened(np.multiply, wide)(a, b)

    run(dev, s, [a, b], [total, product], reference, "matrix.add matrix.mul acc.copy")


@in_both_types
def test_rnn_as_a_scan(dev):
    (narrow, wide), steps, size, features = types(dev), te.var("steps"), 16, 32
    x = te.placeholder((steps, features), narrow, name="x")
    w, u = te.placeholder((size, features), narrow, name="w"), te.placeholder((size, size), wide, name="u")
    b, state = te.placeholder((size,), wide, name="b"), te.placeholder((steps, size), wide, name="state")
    j, k = te.reduce_axis((0, features), name="j"), te.reduce_axis((0, size), name="k")
    wx = te.compute(state.shape, lambda t, i: te.sum(w[i, j].astype(wide) * x[t, j].astype(wide), axis=j), name="wx")
    uh = te.compute(state.shape, lambda t, i: te.sum(u[i, k] * state[t - 1, k], axis=k), name="uh")
    both = pointwise("both", lambda p, q: p + q, wx, uh)
    first = te.compute((1, size), lambda t, i: te.const(0, wide), name="first")
    update = te.compute(state.shape, lambda t, i: both[t, i] + b[i], name="update")
    h = te.scan(first, update, state, name="h")

    s = te.create_schedule(h.op)
    npu.mark(s[npu.store(s, first, "buffer3")], "compute")
    biased = npu.store(s, update, "buffer3")
    for weights, reader in ((w, wx), (u, uh), (b, biased)):
        npu.load(s, weights, "buffer0", reader)
    for vector, reader in ((x, wx), (state, uh)):
        npu.load(s, vector, "buffer1", reader, at=(h, h.op.scan_axis))
    add = npu.vector("add", size, wide)
    products = {wx: npu.gemv(size, features, narrow, wide), uh: npu.gemv(size, size, wide, wide)}
    for tensor, intrinsic in {**products, both: add, biased: add}.items():
        s[tensor].set_scope("buffer2")
        s[tensor].compute_at(s[h], h.op.scan_axis)
        s[tensor].tensorize(tensor.op.axis[1], intrinsic)

    def reference(x, w, u, b):
        h = np.zeros((len(x), size), u.dtype)
        for t in range(1, len(x)):
            h[t] = w.astype(u.dtype) @ x[t] + u @ h[t - 1] + b
        return h

    layouts = [((size, features), narrow), ((size, size), wide), ((size,), wide)]
    weights = [testing.random_data(*layout, seed=1) for layout in layouts]
    if wide == "float32":
        weights[1] /= np.float32(size**0.5)
    data = [[testing.random_data((count, features), narrow), *weights] for count in (2, 9)]
    run(dev, s, [x, w, u, b], [h], widened(reference, wide), "fill gemm vector.add", data)
