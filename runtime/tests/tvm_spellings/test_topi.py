"""Each case is a call as a program would write it, beside NumPy's way to the same result."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import crosswarp as cw
from crosswarp.conformance.interpreter import Interpreter
from crosswarp.conformance.rounding import Rounding
from crosswarp_tvm.layers import IMAGE, NN
from crosswarp_tvm.operators import TOP

_random = np.random.default_rng(0)
SHAPES = {"x": (2, 3, 4), "y": (2, 3, 4), "m": (3, 4), "v": (4,), "u": (4,), "image": (2, 4, 5, 6), "w": (3, 4, 2, 3)}
SHAPES |= {"halves": (6, 2, 2, 3), "each": (4, 2, 2, 3), "volume": (1, 2, 3, 4, 4), "cube": (2, 2, 2, 2, 2)}
DATA = {name: _random.uniform(-2, 2, shape).astype("float32") for name, shape in SHAPES.items()}
DATA |= {
    "p": _random.uniform(0.1, 0.9, 4).astype("float32"),
    "i": np.int32([[-7, 7, 0, 5], [2, -1, 9, -3]]),
    "j": np.int32([2, 3, 1, 4]),
    "at": np.int32([[1, 0, 1], [2, 2, 0]]),
    "grid": np.float32([[[[-1, -0.5, 0]], [[1, 1, 1]]]] * 2),
    "b": np.array([[True, False, True, False], [True, True, False, False]]),
}


def windows(x, size, widths, stride=1, dilation=1, outside=0.0):
    rank = len(size)
    padded = np.pad(x, [(0, 0), (0, 0), *widths], constant_values=outside)
    view = sliding_window_view(padded, [(each - 1) * dilation + 1 for each in size], range(2, 2 + rank))
    return view[(..., *[slice(None, None, stride)] * rank, *[slice(None, None, dilation)] * rank)]


def conv(x, w, widths, stride=1, dilation=1, groups=1):
    places, taps = "xyz"[: w.ndim - 2], "rst"[: w.ndim - 2]
    pairs = zip(
        np.split(windows(x, w.shape[2:], widths, stride, dilation), groups, 1), np.split(w, groups), strict=True
    )
    return np.concatenate([np.einsum(f"nc{places}{taps},fc{taps}->nf{places}", *pair) for pair in pairs], 1)


def spread(x, w, stride, cuts, extra=0):
    """A transposed convolution is a plain one, of the inputs set `stride` apart, with the window reversed."""
    apart = np.zeros((*x.shape[:2], *((n - 1) * stride + 1 for n in x.shape[2:])), x.dtype)
    apart[(..., *[slice(None, None, stride)] * len(cuts))] = x
    widths = [(k - 1 - before, k - 1 - after + extra) for k, (before, after) in zip(w.shape[2:], cuts, strict=True)]
    return conv(apart, np.flip(w, range(2, w.ndim)).swapaxes(0, 1), widths)


def updated(x, index, values, combine=lambda old, new: new):
    result = x.copy()
    for place in np.ndindex(np.broadcast(*index).shape):
        at = tuple(each[place] for each in np.broadcast_arrays(*index))
        result[at] = combine(result[at], values[place])
    return result


def between(x, positions):
    return np.apply_along_axis(lambda row: np.interp(positions, range(len(row)), row), -1, x).astype(x.dtype)


erf = np.vectorize(math.erf, "f")


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standard(x, axis, epsilon):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


SAME_IN_NUMPY = {
    "p": "acos asin asinh atan atanh cos cosh exp log log2 log10 sin sinh sqrt tan tanh",
    "x": "abs ceil floor isfinite isinf isnan negative round sign trunc transpose",
    "x, m": "add subtract multiply divide maximum minimum greater less",
    "i, j": "floor_divide power left_shift right_shift equal not_equal greater_equal less_equal bitwise_and bitwise_or "
    "bitwise_xor",
    "b, j > 2": "logical_and logical_or logical_xor",
    "b": "logical_not bitwise_not",
    "x, (0, 2), keepdims=True": "max min",
    "x, 1": "sum prod cumsum cumprod",
    "b, 0": "all any",
}
CASES = {
    **{
        f"{name}({arguments.replace('j > 2', 'greater(j, 2)')})": f"np.{name}({arguments})"
        for arguments, names in SAME_IN_NUMPY.items()
        for name in names.split()
    },
    "acosh(p + 1)": "np.acosh(p + 1)",
    "erf(x)": "erf(x)",
    "fast_erf(x)": "erf(x)",
    "fast_exp(x) + fast_tanh(y)": "np.exp(x) + np.tanh(y)",
    "rsqrt(p) - sigmoid(v)": "p**-0.5 - 1 / (1 + np.exp(-v))",
    "(1 - -x / m) * 2": "(1 + x / m) * 2",
    "identity(x).astype('int32')": "x.astype('int32')",
    "cast(i, 'float32')": "np.float32(i)",
    "reinterpret(x, 'int32')": "x.view('int32')",
    "clip(x, a_min=-1, a_max=0.5)": "x.clip(-1, 0.5)",
    "divide(i, j)": "np.int32(i / j)",
    "mod(lhs=i, rhs=j)": "np.fmod(i, j)",
    "floor_mod(i, j)": "i % j",
    "where(b, x=i, y=j)": "np.where(b, i, j)",
    "full((3, 1), 'float32', 2) + full_like(v, 3)": "np.full((3, 4), 5, 'float32')",
    "elemwise_sum([x, y, x])": "x + y + x",
    "broadcast_to(v, (2, 4))": "np.stack([v, v])",
    "sum(data=x)": "x.sum()",
    "argmax(x, axis=1)": "np.int32(x.argmax(1))",
    "argmin(b, 1, True, True)": "np.int32([[3], [3]])",
    "cumsum(j, 0, 'int64', True)": "np.cumsum(j) - j",
    "expand_dims(m, 1, 2)": "m[:, None, None]",
    "expand_dims(m, -1, num_newaxis=2)": "m[..., None, None]",
    "squeeze(reshape(m, newshape=(1, 12, 1)), 0)": "m.reshape(12, 1)",
    "flip(x)": "x[::-1]",
    "concatenate((x, y), 1)": "np.concatenate((x, y), 1)",
    "stack((x, y), 1)": "np.stack((x, y), 1)",
    "split(x, [1], 2)[1]": "x[..., 1:]",
    "repeat(m, 2, 1)": "m.repeat(2, 1)",
    "tile(m, (2, 1))": "np.tile(m, (2, 1))",
    "trilu(m, 1, True) - trilu(m, 0, False)": "np.triu(m, 1) - np.tril(m)",
    "strided_slice(x, [1, 2], [2, 0, 3], [1, -1])": "x[1:2, 2:0:-1, :3]",
    "take(m, i)": "m.take(i, mode='clip')",
    "take(m, i, 1, mode='wrap')": "m.take(i, 1, mode='wrap')",
    "gather(m, 0, at)": "m[at, np.arange(3)]",
    "gather_nd(x, at)": "x[at[0], at[1]]",
    "one_hot(i, 2, -1, 8, 1, 'float32')": "np.float32(np.where(i[:, None] == np.arange(8)[:, None], 2, -1))",
    "sort(m, 0, False)": "np.sort(m, 0)[::-1]",
    "argsort(m)": "np.float32(m.argsort())",
    "topk(m, 2)[1]": "(-m).argsort()[:, :2]",
    "topk(m, 0, 0, 'values', True)": "np.sort(m, 0)",
    "scatter(i, at, at * 5, 1)": "updated(i, (np.arange(2)[:, None], at), at * 5)",
    "scatter_add(i, at, at, 1)": "updated(i, (np.arange(2)[:, None], at), at, np.add)",
    "scatter_nd(x, at, m, 'add')": "updated(x, at, m, np.add)",
    "nn.conv1d_transpose_ncw(x, transpose(y, (1, 0, 2)), 2, (1, 0), 'float32', 1)": (
        "spread(x, y.swapaxes(0, 1), 2, [(1, 0)], 1)"
    ),
    "nn.conv2d_transpose_nchw(image, each, (2, 2), (0, 1, 1, 2), None, (0, 0))": (
        "spread(image, each, 2, [(0, 1), (1, 2)])"
    ),
    "nn.conv3d_transpose_ncdhw(volume, cube, 1, 'VALID', None, 0)": "spread(volume, cube, 1, [(0, 0)] * 3)",
    "topi.image.resize1d(x, [8])": "between(x, np.arange(8) / 2 - 0.25)",
    "topi.image.resize2d(image, (2, 3), 'NHWC', 'nearest_neighbor', 'asymmetric')": "image[:, ::2][:, :, [0, 1, 3]]",
    "topi.image.resize3d(volume, (3, 4, 3), 'NCDHW', 'nearest_neighbor', 'align_corners', out_dtype='float64')": (
        "np.float64(volume[..., [0, 2, 3]])"
    ),
    "topi.image.grid_sample(image, grid)": "between(image[:, :, -1:], [0, 1.25, 2.5])",
    "matmul(m, m, transp_a=True)": "m.T @ m",
    "nn.dense(m, weight=nn.relu(m), bias=sum(m, 1))": "m @ m.clip(0).T + m.sum(1)",
    "nn.batch_matmul(x, y)": "x @ y.mT",
    "nn.leaky_relu(x, 0.25)": "np.where(x > 0, x, x / 4)",
    "nn.prelu(image, v)": "np.where(image > 0, image, image * v[:, None, None])",
    "nn.bias_add(x, v, -1)": "x + v",
    "nn.flatten(x)": "x.reshape(2, 12)",
    "nn.softmax(x, 1)": "softmax(x, 1)",
    "nn.fast_softmax(x)": "softmax(x, -1)",
    "nn.log_softmax(m)": "np.log(softmax(m, 1))",
    "nn.pad(m, [1, 0], [0, 2], 3.0)": "np.pad(m, [(1, 0), (0, 2)], constant_values=3)",
    "nn.mirror_pad(m, [1, 2], mode='REFLECT')": "np.pad(m, [(1, 1), (2, 2)], 'reflect')",
    "nn.conv2d(image, w, 2, (0, 1, 2, 3), 1)": "conv(image, w, [(0, 2), (1, 3)], 2)",
    "nn.conv2d_nchw(image, w, 1, 'SAME', 1)": "conv(image, w, [(1, 0), (1, 1)])",
    "nn.conv2d_nhwc(transpose(image, (0, 2, 3, 1)), transpose(w, (2, 3, 1, 0)), 1, (1, 0), 2)": (
        "conv(image, w, [(1, 1), (0, 0)], 1, 2).transpose(0, 2, 3, 1)"
    ),
    "nn.group_conv2d_nchw(image, halves, 1, 'VALID', 1, 2)": "conv(image, halves, [(0, 0)] * 2, groups=2)",
    "nn.depthwise_conv2d_nchw(image, each, 1, 1, 1)": "conv(image, each.reshape(8, 1, 2, 3), [(1, 1)] * 2, groups=4)",
    "nn.conv1d_ncw(x, y, strides=2, padding=(3, 1))": "conv(x, y, [(3, 1)], 2)",
    "nn.conv3d_ncdhw(volume, cube, 1, 1, 1)": "conv(volume, cube, [(1, 1)] * 3)",
    "nn.pool1d(x, [2], [1], [2], [0, 0], 'max')": "np.maximum(x[..., :2], x[..., 2:])",
    "nn.pool2d(image, [2, 3], [2, 2], [1, 1], [1, 0, 0, 2], 'avg')": (
        "windows(image, (2, 3), [(1, 0), (0, 2)], 2).mean((4, 5))"
    ),
    "nn.pool3d(volume, [2] * 3, [1] * 3, [1] * 3, [0] * 6, 'max')": (
        "windows(volume, [2] * 3, [(0, 0)] * 3).max((5, 6, 7))"
    ),
    "nn.pool(image, [2, 2], [2, 2], [1] * 4, 'avg', count_include_pad=False)": (
        "np.nanmean(windows(image, (2, 2), [(1, 1)] * 2, 2, outside=np.nan), (4, 5))"
    ),
    "nn.global_pool(image, 'avg', 'NHWC')": "image.mean((1, 2), keepdims=True)",
    "nn.layer_norm(x, v, u, [2], epsilon=0.5)": "standard(x, 2, 0.5) * v + u",
    "nn.rms_norm(x, v, [2], 0.5)": "x / np.sqrt((x * x).mean(2, keepdims=True) + 0.5) * v",
    "nn.batch_norm(m, v, u, u, p, 1, 0.5)[0]": "(m - u) / np.sqrt(p + 0.5) * v + u",
    "nn.instance_norm(image, v, u, [2, 3], 0.5)": "(standard(image, (2, 3), 0.5).T * v[:, None] + u[:, None]).T",
    "nn.group_norm(m, v, u, 2, 1, [], 0.5)": "standard(m.reshape(3, 2, 2), 2, 0.5).reshape(3, 4) * v + u",
}


@pytest.fixture
def tensors(tvm):
    return {name: tvm.placeholder(array.shape, array.dtype, name) for name, array in DATA.items()}


@pytest.mark.parametrize("call", CASES)
def test_an_operator_takes_topi_s_arguments(tvm, tensors, call):
    """The definition is interpreted. That its schedules keep its meaning is for the suites to show."""
    out, expected = eval(call, vars(tvm.topi) | tensors | {"topi": tvm.topi}), eval(CASES[call], globals() | DATA)
    data = {tensors[name]: array for name, array in DATA.items()}
    (interval,) = Interpreter(data, Rounding("cuda")).intervals([out])
    assert (out.dtype, interval.low.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose((interval.low + interval.high) / 2, expected, rtol=1e-5, atol=1e-5)
    else:
        np.testing.assert_array_equal([interval.low, interval.high], [expected] * 2)


def test_shapes_that_do_not_broadcast_are_refused_under_the_operator_s_name(tensors):
    with pytest.raises(cw.ArgumentError, match="^divide cannot broadcast"):
        tensors["m"] / tensors["i"]


def test_a_cast_of_an_expression_is_an_expression(tvm):
    assert tvm.tir.log2(tvm.topi.math.cast(tvm.te.var("n"), "float32")).dtype == "float32"


def test_every_operator_has_a_case():
    called = {name for call in CASES for name in compile(call, "", "eval").co_names}
    assert not {*TOP, *NN, *IMAGE} - called


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("take(m, i, batch_dims=1)", "batch_dims"),
        ("argsort(m, j)", "valid_count"),
        ("strided_slice(m, [0], [1], slice_mode='size')", "slice_mode 'size'"),
        ("nn.conv2d(image, w, 1, 0, 1, 'HWCN')", "'HWCN'"),
        ("nn.global_pool(image, 'max', 'NCHW4c')", "'NCHW4c'"),
        ("nn.group_norm(x, v, u, 2, 2, [1])", "axis 2"),
    ],
)
def test_an_option_that_we_lack_is_named(tvm, tensors, call, named):
    with pytest.raises(cw.ArgumentError, match=named):
        eval(call, vars(tvm.topi) | tensors)


@pytest.mark.parametrize(
    ("call", "schedule"),
    [
        ("flip(x)", "testing.get_injective_schedule('vulkan')(out)"),
        ("argmax(x, axis=1)", "cuda.schedule_reduce(out)"),
        ("topk(m, 2)[1]", "cuda.schedule_topk(out)"),
        ("nn.softmax(x, 1)", "gpu.schedule_softmax([out])"),
        ("nn.global_pool(image, 'avg', 'NHWC')", "generic.schedule_pool(out, 'NHWC')"),
        ("nn.conv2d_nchw(image, w, 1, 'SAME', 1)", "cuda.schedule_conv2d_nchw([out])"),
        ("nn.dense(m, weight=nn.relu(m), bias=sum(m, 1))", "hls.schedule_dense([out])"),
    ],
)
def test_a_schedule_runs(tvm, tensors, run, call, schedule):
    names = [name for name in compile(call, "", "eval").co_names if name in DATA]
    out = eval(call, vars(tvm.topi) | tensors)
    with tvm.target.Target("vulkan"):
        s = eval(schedule, vars(tvm.topi) | {"out": out})
    actual = run(s, [*map(tensors.get, names), out], "vulkan", *map(DATA.get, names))
    np.testing.assert_allclose(actual, eval(CASES[call], globals() | DATA), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "key"), [("opencl -device=mali", "mali"), ("opencl -device=bifrost", "bifrost"), ("cuda", "gpu")]
)
def test_dispatch_finds_the_nearest_dense(tvm, tensors, text, key):
    names = ("generic", "gpu", "mali", "bifrost", "rocm")
    chosen = tvm.topi.testing.dispatch(text, {name: (name, getattr(tvm.topi, name)) for name in names})
    assert chosen[0] == key
    with tvm.target.Target(text):
        out = chosen[1].dense(tensors["m"], tensors["m"])
        assert "allreduce" in str(tvm.lower(chosen[1].schedule_dense(out), [tensors["m"], out]))


def test_traverse_inline_stops_at_what_is_not_injective(tvm, tensors):
    topi, m, met = tvm.topi, tensors["m"], []
    before = topi.exp(m)
    untagged = tvm.compute((3, 3), lambda i, j: m[i, j])
    biased = topi.nn.dense(before, m, tvm.placeholder((3,)))
    out = topi.nn.relu(topi.transpose(biased) + untagged)
    s = tvm.create_schedule(out.op)
    topi.utils.traverse_inline(s, out.op, lambda op: met.append(op.tag))
    assert met == ["dense", "broadcast", "injective", "", "broadcast", "elemwise"]
    assert [s[each]._inlined for each in (before, untagged, biased, out)] == [False, False, True, False]
