"""A fault for each judge. test_judges.py runs this file, and expects each `test_fault_*` to fail by its judge alone."""

import struct

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.backends.vulkan.driver.context import Commands
from crosswarp.backends.vulkan.driver.driver import VulkanDriver
from crosswarp.checker import checking
from crosswarp.checker.driver import EngineDriver


def reverse_twice(race=False):
    """Two kernels, each of which reverses 64 numbers through shared memory."""
    ib = tir.ir_builder.create()
    a, b, c = (ib.argument(name, (64,), "float32") for name in "abc")
    for source, result in [(a, b), (b, c)]:
        with ib.new_scope():
            tx = ib.thread("threadIdx.x", 64)
            tile = ib.allocate("float32", (64,), "tile", scope="shared")
            tile[tx] = source[tx]
            ib.emit(tir.storage_sync("shared"))
            result[tx] = tile[63 - tx]
            if race:
                tile[tx] = result[tx]
                ib.emit(tir.storage_sync("shared"))
                result[tx] = tile[63 - tx]
    return ib.function("reverse_twice")


def build(dev, race=False, **options):
    return cw.build(reverse_twice(race), None, dev.target, options=cw.BuildOptions(insert_barriers=False, **options))


def launch(dev, module):
    arrays = [cw.nd.array(np.arange(64, dtype="float32"), dev) for _ in range(3)]
    module(*arrays)


def build_with_words_replaced(dev, old, new):
    words = {kernel.source: kernel.spirv for kernel in build(dev).kernels}
    old, new = (struct.pack(f"<{len(each)}I", *each) for each in (old, new))
    assert all(old in binary for binary in words.values())
    build(dev, compile=lambda source: words[source].replace(old, new))


def only(target):
    return pytest.mark.parametrize("target", [target])


@only("vulkan")
def test_fault_spirv_val(target, dev):
    capability, shader, matrix = 2 << 16 | 17, 1, 0
    build_with_words_replaced(dev, [capability, shader], [capability, matrix])


@only("vulkan")
def test_fault_spirv_barriers(target, dev):
    acquire_release, workgroup_memory, uniform_memory = 0x8, 0x100, 0x40
    build_with_words_replaced(dev, [acquire_release | workgroup_memory], [acquire_release | uniform_memory])


@only("cuda")
def test_fault_nvrtc(target, dev):
    # Good CUDA for Clang.
    build(dev, postprocess=lambda source: source.replace("threadIdx.x", "__nvvm_read_ptx_sreg_tid_x()"))


@only("opencl")
def test_fault_oclgrind(target, dev):
    with checking(False):  # Or our own checker would keep the launch from the judge.
        launch(dev, build(dev, race=True))


@only("vulkan")
@pytest.mark.parametrize("time", range(12))  # The layer must not tire of one message.
def test_fault_vulkan_layers(target, dev, time, monkeypatch):
    monkeypatch.setattr(Commands, "barrier", lambda self: None)
    launch(dev, build(dev))


@only("cuda")
@pytest.mark.xfail(strict=False)
def test_excused(target, dev):
    test_fault_nvrtc(target, dev)


@pytest.mark.parametrize("broken", ["driver", "engine"])
def test_results_are_right(target, dev, broken, monkeypatch):
    """With the engine in the driver's place, only the engine's fault shows."""
    if broken == "driver":
        monkeypatch.setattr(VulkanDriver, "record", lambda self, dispatches: lambda: None)
    else:
        monkeypatch.setattr(EngineDriver, "launch", lambda self, dispatch: True)
    a, b, c = (cw.nd.array(np.arange(64, dtype="float32") * k, dev) for k in (1, 0, 0))
    build(dev)(a, b, c)
    assert c.numpy().tolist() == list(range(64))


def test_sound(target, dev):
    """Last, to show that an earlier complaint does not linger."""
    launch(dev, build(dev))
