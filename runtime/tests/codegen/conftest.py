"""These tests hand the emitters kernels that already meet their contract, so that no pass hides what they print."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.backends.cuda.nvrtc import compile_cubin
from crosswarp.build import assemble
from crosswarp.passes.context import each_kernel
from crosswarp.passes.pipeline import lower
from crosswarp.passes.split_host_device import split_host_device
from crosswarp.passes.sync.lifetimes import forget_lifetimes


@pytest.fixture(params=["cuda", "opencl", "cpu"])
def device(request):
    return cw.device(request.param)


@pytest.fixture
def as_written():
    def build(ib, target, name="main"):
        func, target, options = ib.function(name), cw.Target(target), cw.BuildOptions()
        module = assemble(
            func, lower(func, target, options, (split_host_device, each_kernel(forget_lifetimes))), target, options
        )
        if target.kind.name == "cuda":
            for kernel in module.kernels:
                compile_cubin(kernel.source)
        return module

    return build


@pytest.fixture
def run(as_written, device):
    """Runs a builder's kernel on NumPy arrays and scalars, and gives back the arrays."""

    def call(ib, *values, name="main"):
        args = [
            cw.nd.empty(tuple(map(int, param.shape)), param.dtype, device).copyfrom(value)
            if isinstance(value, np.ndarray)
            else value
            for param, value in zip(ib.function().params, values, strict=True)
        ]
        as_written(ib, device.target, name)(*args)
        return [arg.numpy() for arg, value in zip(args, values, strict=True) if isinstance(value, np.ndarray)]

    return call


@pytest.fixture
def number_types(device):
    names = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    return [*names, "float32", *(name for name in ("float16", "float64") if device.capabilities[name])]
