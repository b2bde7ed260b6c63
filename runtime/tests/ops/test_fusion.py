"""Which tensors get a kernel. The suites check what the kernels compute."""

import functools

import pytest

import crosswarp as cw
from crosswarp import ops, te

KINDS = ["cuda", "cpu"]
SMALL_DEVICE = (
    "vulkan -max_threads_per_block=128 -max_shared_memory_per_block=16384 -max_buffers=4 -max_loop_iterations=65535"
)


def kernels(text, function, *shapes):
    inputs = [te.placeholder(shape, name=f"x{i}") for i, shape in enumerate(shapes)]
    with cw.Target(text):
        y = function(*inputs)
    return cw.build(ops.schedule(y, text), [*inputs, y], text).kernels


def by_hand(x):
    k = te.reduce_axis((0, x.shape[1]))
    total = te.compute(x.shape[:1], lambda i: te.sum(abs(x[i, k]), axis=k))
    return te.compute(x.shape, lambda i, j: x[i, j] / total[i])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(64, 256), (te.var("n"), te.var("m"))], ids=["constant", "symbolic"])
@pytest.mark.parametrize("function", [ops.softmax, ops.layer_norm, by_hand])
def test_a_row_wise_chain_is_one_kernel(kind, shape, function):
    assert len(kernels(kind, function, shape)) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_few_long_reductions_take_two_stages(kind):
    assert len(kernels(kind, ops.sum, (1000, 1000))) == 2
    assert len(kernels(kind, lambda x: ops.sum(x, 1), (1000, 1000))) == 1


def test_cheap_stages_and_views_share_a_kernel():
    assert len(kernels("cuda", lambda x, y: ops.relu(ops.add(ops.transpose(ops.exp(x)), y)), (8, 9), (8,))) == 1


def test_a_costly_producer_is_not_computed_for_each_reader():
    first, second = kernels("cuda", lambda x, w: ops.matmul(ops.exp(x), w), (64, 64), (64, 64))
    assert "exp" in first.source
    assert "expf" not in second.source
    assert len(kernels("cuda", lambda x, y: ops.add(x, ops.exp(y)), (64, 64), (64,))) == 2


def test_softmax_keeps_the_exponentials_of_a_row():
    (kernel,) = kernels("cuda", ops.softmax, (64, 256))
    assert kernel.source.count("expf(") == 1


def test_threads_share_a_long_row_but_not_a_column():
    assert "__sync" in kernels("cuda", lambda x: ops.sum(x, 1), (2048, 2048))[0].source
    assert "__sync" not in kernels("cuda", lambda x: ops.sum(x, 0), (2048, 2048))[0].source


def test_aligned_elements_move_in_vectors():
    assert "float4" in kernels("cuda", ops.add, (64, 256), (256,))[0].source


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda *xs: functools.reduce(ops.add, xs), [(9,)] * 9),
        (lambda *xs: ops.concatenate(xs), [(9,)] * 9),
        (ops.batch_norm, [(2, 3, 4), *[(3,)] * 4]),
        (ops.softmax, [(64, 8192)]),
        (lambda x: ops.sum(x, 0), [(100_000, 2048)]),
        (lambda x: ops.sum(x, 1), [(32, 10_000_000)]),
    ],
    ids=["many_terms", "many_parts", "batch_norm", "wide_row", "tall_column", "long_row"],
)
def test_a_schedule_fits_a_small_device(function, shapes):
    assert kernels(SMALL_DEVICE, function, *shapes)


def test_a_schedule_needs_a_target():
    with pytest.raises(cw.ArgumentError, match="needs a target"):
        ops.schedule(ops.exp(te.placeholder((3,))))


def test_a_convolution_copies_rows_before_a_cpu_packs_them():
    first, *_ = kernels("cpu", ops.conv2d, (1, 8, 34, 34), (64, 8, 3, 3))
    assert "padded" in first.source


@pytest.mark.parametrize("kind", ["cuda", "opencl -device_class=cpu"])
def test_symbolic_axes_are_walked_as_one_without_a_remainder(kind):
    (kernel,) = kernels(kind, ops.negative, (te.var("n"), te.var("m")))
    assert "%" not in kernel.source
