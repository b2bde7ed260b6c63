import subprocess
from dataclasses import replace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.backends.vulkan.emitter.audit import check_barriers
from crosswarp.build import assemble
from crosswarp.passes.context import Context, each_kernel
from crosswarp.passes.flatten import flatten
from crosswarp.passes.split_host_device import split_host_device
from crosswarp.passes.sync.lifetimes import forget_lifetimes
from crosswarp.tir.visit import map_kernels


@pytest.fixture
def vulkan():
    return cw.device("vulkan")


@pytest.fixture
def write():
    """Builds a kernel as it was written, so that no pass hides a node from the writer, and validates the module."""

    def write(ib, text="vulkan", warp_size=None, **options):
        func, target, options = ib.function(), cw.Target(text), cw.BuildOptions(**options)
        context = Context(target.kind.language, target.capabilities, options)
        plan = split_host_device(func, context)
        for step in (forget_lifetimes, flatten):
            plan = each_kernel(step)(plan, context)
        module = assemble(func, map_kernels(plan, lambda k: replace(k, warp_size=warp_size)), target, options)
        for kernel in module.kernels:
            command = ["spirv-val", "--target-env", "vulkan1.1", "-"]
            done = subprocess.run(command, input=kernel.spirv, capture_output=True)
            assert done.returncode == 0, done.stderr.decode()
            check_barriers(kernel.tir, kernel.spirv)
        return module

    return write


@pytest.fixture
def run(write, vulkan):
    """Gives the last argument after the call."""

    def run(ib, *args, **options):
        try:
            module = write(ib, vulkan.target, **options)
        except cw.UnsupportedError as error:
            pytest.xfail(str(error))
        on_device = [cw.nd.array(arg, vulkan) if isinstance(arg, np.ndarray) else arg for arg in args]
        module(*on_device)
        return on_device[-1].numpy()

    return run
