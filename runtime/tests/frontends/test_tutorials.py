"""The kernels of examples/kernels. The plugin checks every launch, so a finding fails the test."""

from pathlib import Path

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing
from crosswarp.backends.cuda import nvrtc

pytestmark = testing.parametrize_targets("cuda")

WEIGHTS = np.array([1, -2, 3, 0.5, 5, 6, -7], "float32")


@pytest.fixture
def load(examples):
    """Each kernel must also be one that NVIDIA's compiler takes, under the symbol that the driver will ask for."""

    def load_and_compile(file, entry=None, **options):
        kernel = cw.load_kernel(examples / file, entry, **options)
        cubin = nvrtc.compile_cubin(kernel._entry.code((1, 1, 1)).source).read_bytes()
        assert f".text.{kernel._entry.signature.symbol}\0".encode() in cubin
        return kernel

    return load_and_compile


def cited(finding):
    """The file, action and text of each step, which must be that of the line that it names."""
    for step in finding.steps:
        assert Path(step.file).read_text().split("\n")[step.line - 1].strip() == step.text
    return {(Path(step.file).name, step.action, step.text) for step in finding.steps}


def test_matmul(load, dev):
    m, n, k = 20, 35, 37
    a, b, r = te.placeholder((m, k), name="A"), te.placeholder((k, n), name="B"), te.reduce_axis((0, k))
    c = te.compute((m, n), lambda i, j: te.sum(a[i, r] * b[r, j], axis=r))
    inputs = [testing.random_data((m, k)), testing.random_data((k, n), seed=1), m, n, k]
    definition = [a, b, c, *map(te.var, "MNK")]
    module = load("matmul.cu").bind((3, 2), (16, 16))
    testing.assert_conforms(module, dev, inputs, lambda a, b, *sizes: a @ b, definition=definition)


@pytest.mark.usefixtures("emulator")
def test_a_matmul_without_its_second_barrier_races_on_both_tiles(load, dev):
    ones = cw.nd.array(np.ones((32, 32), "float32"), dev)
    with pytest.raises(cw.KernelFault) as fault:
        load("matmul.cu", defines={"FORGET_BARRIER": 1})(
            (2, 2), (16, 16), ones, ones, cw.nd.empty(1024, dev=dev), 32, 32, 32
        )
    assert {(each.kind, each.buffer) for each in fault.value.findings} == {("race", "As"), ("race", "Bs")}
    for finding in fault.value.findings:
        (_, _, read), (_, _, write) = sorted(cited(finding))
        assert read.endswith("sum += As[ty][k] * Bs[k][tx];")
        assert write.startswith(f"{finding.buffer}[ty][tx] =")


def test_tree_reduction(load, dev):
    kernel = load("reduce.cu", "sumTree<double>")
    module = kernel.bind(3, 128, shared_bytes=128 * 8)
    inputs = [testing.integer_data(300, "float64"), 300]
    testing.assert_conforms(module, dev, inputs, lambda x, n: np.add.reduceat(x, [0, 128, 256]), exact=True)
    short = kernel.bind(1, 128, shared_bytes=127 * 8)
    (finding,) = cw.check(short, inputs[0], np.zeros(1), 300).findings
    assert (finding.kind, finding.scope, finding.steps[0].thread) == ("out_of_bounds", "shared", (127, 0, 0))


def test_the_warp_synchronous_reduction_races_in_the_included_file(load, dev):
    module = load("reduce.cu", "sumWarpSynchronous<128>").bind(2, 128)
    findings = cw.check(module, np.ones(256, "float32"), np.zeros(2, "float32"), 256).findings
    line = "for (int stride = 32; stride > 0; stride >>= 1) partial[tid] += partial[tid + stride];"
    assert [(each.kind, each.buffer) for each in findings] == [("race", "partial")]
    assert cited(findings[0]) == {("warp.cuh", "read", line), ("warp.cuh", "write", line)}


def test_shuffle_reduction(load, dev):
    data, total = testing.integer_data((500, 4)), cw.nd.array(np.zeros(1, "float32"), dev)
    load("reduce.cu", "sumShuffle")(3, 64, cw.nd.array(data, dev), total, 500)
    assert total.numpy() == data.sum()


def test_last_block_reduction(load, dev):
    kernel = load("reduce.cu", "sumLastBlock")
    for blocks in (70, 3):
        data, total = testing.integer_data(blocks * 64 - 5), cw.nd.empty(1, dev=dev)
        kernel(blocks, 64, cw.nd.array(data, dev), cw.nd.empty(blocks, dev=dev), total, data.size)
        assert total.numpy() == data.sum()


def test_the_last_block_reduction_races_without_its_fence(examples, dev):
    module = cw.load_kernel(examples / "reduce.cu", "sumLastBlock", defines={"FORGET_FENCE": 1}).bind(4, 64)
    findings = cw.check(module, np.ones(256, "float32"), np.zeros(4, "float32"), np.zeros(1, "float32"), 256).findings
    assert {(each.kind, each.buffer) for each in findings} == {("race", "ofBlock")}
    assert "a fence is missing" in findings[0].reason


def test_histogram(load, dev):
    data, counts = np.random.default_rng(0).integers(0, 256, 5000, "uint8"), cw.nd.array(np.zeros(256, "uint32"), dev)
    load("histogram.cu")(5, 96, cw.nd.array(data, dev), counts, data.size)
    np.testing.assert_array_equal(counts.numpy(), np.bincount(data, minlength=256))


def test_scan(load, dev):
    module = load("scan.cu").bind(3, 64, shared_bytes=512, outputs=["out"])
    testing.assert_conforms(module, dev, [testing.integer_data((3, 128), "int32")], lambda x: x.cumsum(1) - x)


def test_transpose(load, dev):
    module = load("transpose.cu", "transpose<half>").bind((3, 2), (32, 8))
    testing.assert_conforms(
        module, dev, [testing.random_data((40, 70), "float16"), 40, 70], lambda x, *_: x.T, exact=True
    )


def test_stencil(load, dev):
    module = load("stencil.cu", constants={"weights": WEIGHTS}).bind(3, 64)
    inputs = [testing.integer_data(150), 150]
    testing.assert_conforms(module, dev, inputs, lambda x, n: np.correlate(x, WEIGHTS, "same"), exact=True)


def test_softmax(load, dev):
    x = te.placeholder((5, 300), name="x")
    module, inputs = load("softmax.cu").bind(5, 96), [testing.random_data((5, 300), low=-9, high=9), 300]

    def reference(x, width):
        return np.exp(x) / np.exp(x).sum(1, keepdims=True)

    testing.assert_conforms(module, dev, inputs, reference, definition=[x, ops.softmax(x), te.var("width")])
