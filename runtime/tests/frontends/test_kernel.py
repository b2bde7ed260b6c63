from dataclasses import replace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.checker import count_traffic
from crosswarp.frontends import kernel as kernels
from crosswarp.frontends import opencl
from crosswarp.frontends.interface import FrontEnd
from crosswarp.target import registry

SCALE = "__kernel void scale(__global const int* x, __global int* y, int by) { y[0] = x[0] * by; }"


def scale(target):
    ib = tir.ir_builder.create()
    x, y = ib.argument("x", (1,), "int32"), ib.argument("y", (1,), "int32")
    y[0] = x[0] * ib.scalar("by", "int32")
    return cw.build(ib.function(), None, target)


def without(kind, monkeypatch):
    others = tuple(each for each in registry.registered() if each.kind.name != kind)
    monkeypatch.setattr(registry, "registered", lambda: others)


def test_a_compiled_kernel_and_one_from_a_file_are_described_alike(load):
    for module in (scale("opencl"), load(SCALE, name="k.cl").bind(1, 1)):
        for parameters in (module.plan.parameters, module.kernels[0].signature.parameters):
            assert [(each.name, each.role, str(each.dtype), each.written) for each in parameters] == [
                ("x", "array", "int32", False),
                ("y", "array", "int32", True),
                ("by", "scalar", "int32", False),
            ]


def test_a_kernel_from_a_file_still_tells_its_outline_as_tir(load):
    outline = load(SCALE, name="k.cl").bind(2, (3, 4)).kernels[0].tir
    assert [each.name for each in (*outline.buffers, *outline.scalars)] == ["x", "y", "by"]
    assert (tuple(map(int, outline.grid)), outline.block) == ((2, 1, 1), (3, 4, 1))


def test_a_kind_of_file_is_one_entry_in_the_table(load, monkeypatch):
    def read(request):
        return opencl.read(replace(request, defines={"KERNEL": "__kernel"}))

    monkeypatch.setitem(kernels.FRONT_ENDS, ".mine", FrontEnd(read))
    x, y = (cw.nd.array(np.int32([7]), cw.device("opencl")) for _ in range(2))
    load(SCALE.replace("__kernel", "KERNEL"), name="k.mine")(1, 1, x, y, 6)
    assert y.numpy().tolist() == [42]
    with pytest.raises(cw.ArgumentError, match=r"a \.mine file takes no defines"):
        load(SCALE, name="k.mine", defines={"N": 1})


def test_traffic_is_not_counted_for_a_kernel_from_a_file(load):
    with pytest.raises(cw.ArgumentError, match="`scale` is a kernel from a file"):
        count_traffic(load(SCALE, name="k.cl").bind(1, 1), np.int32([7]), np.int32([0]), 6)


def test_a_file_whose_back_end_is_missing_says_so(load, monkeypatch):
    without("opencl", monkeypatch)
    with pytest.raises(cw.DeviceError, match=r"k\.cl needs the opencl back end"):
        load(SCALE, name="k.cl")


def test_the_checker_says_when_it_needs_the_cuda_back_end(monkeypatch):
    without("cuda", monkeypatch)
    assert cw.check(scale("opencl"), np.int32([7]), np.int32([0]), 6)
    with pytest.raises(cw.DeviceError, match="the checker runs kernels as CUDA"):
        cw.check(scale("cpu"), np.int32([7]), np.int32([0]), 6)
