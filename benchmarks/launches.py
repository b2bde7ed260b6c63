"""What a call through `Module` costs beside the driver's bare launch, in time and in memory."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import crosswarp as cw
from benchmarks.contestants import WrongResult
from benchmarks.kernels import find_device
from benchmarks.race import US, Contestant, Missing, race, repeated
from benchmarks.results import Figure, Ratio, Result, Spread
from crosswarp import tir

LONG_RUN = 100_000
_QUEUED = 500
Launcher = tuple[Callable[[], object], Callable[[], object]]
"""One function launches, and the other waits."""


def _counter(dev: cw.Device) -> cw.Module:
    ib = tir.ir_builder.create()
    count = ib.argument("count", (1,), "int32")
    count[0] = count[0] + 1
    return cw.build(ib.function(), None, dev.target)


def _bare_cuda(dev: cw.Device, count: cw.nd.NDArray) -> Launcher:
    driver: Any = dev._driver
    kernel, arguments = driver.load(_counter(dev).kernels[0]), (np.uint64(count._memory.ptr),)
    return lambda: kernel((1,), (1,), arguments), driver._cupy.cuda.runtime.deviceSynchronize


def _bare_opencl(dev: cw.Device, count: cw.nd.NDArray) -> Launcher:
    import pyopencl as cl

    driver: Any = dev._driver
    module = _counter(dev)
    kernel, queue = driver.load(module.kernels[0]).kernel, driver._queue
    kernel.set_arg(0, count._memory.buffer)
    return lambda: cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,)), queue.finish


def _bare_vulkan(dev: cw.Device, count: cw.nd.NDArray) -> Launcher:
    """A command buffer with the same dispatch and no barrier, which goes straight to vkQueueSubmit."""
    from crosswarp.backends.vulkan.driver import recording
    from crosswarp.backends.vulkan.driver.api import ffi, lib
    from crosswarp.backends.vulkan.driver.context import Commands

    driver: Any = dev._driver
    module, queue = _counter(dev), driver._context._queue
    dispatches: Any = module.plan.prepare([count])[1]
    with mock.patch.object(Commands, "barrier"):
        commands = recording.record(driver._context, dispatches)
    return lambda: lib.vkQueueSubmit(queue, 1, commands.submission, ffi.NULL), lambda: lib.vkQueueWaitIdle(queue)


def launch_row(kind: str, queued: bool, gpu: bool = False) -> Result:
    result, launched = Result(), Counter[str]()
    dev, batch = find_device(kind, result), _QUEUED if queued else 1
    if gpu and dev.capabilities.device_class != "gpu":
        raise Missing("there is no GPU")
    module, bare = _counter(dev), "a bare launch"
    ours, theirs = (cw.nd.array(np.zeros(1, "int32"), dev) for _ in range(2))

    def contestant(name: str, launch: Callable[[], object], wait: Callable[[], object]) -> Contestant:
        def call() -> None:
            for _ in range(batch):
                launch()
            wait()
            launched[name] += batch

        call()
        turn = repeated(call).turn
        return Contestant(lambda: turn() / batch)

    launchers = {
        US: (lambda: module(ours), dev.sync),
        bare: {"cuda": _bare_cuda, "opencl": _bare_opencl, "vulkan": _bare_vulkan}[kind](dev, theirs),
    }
    race({name: contestant(name, *launcher) for name, launcher in launchers.items()}, {bare: 0.5}, result)
    # Without barriers, a GPU may overlap the bare launches and lose some of their counts.
    if ours.numpy()[0] != launched[US] or not 0 < theirs.numpy()[0] <= launched[bare]:
        raise WrongResult(f"counted {ours.numpy()[0]} and {theirs.numpy()[0]} launches of {dict(launched)}")
    return result


def _peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def memory_row(kind: str) -> Result:
    """The launches are never waited for, which is the hard case: the driver must not queue them without end."""
    result = Result()
    dev = find_device(kind, result)
    module, count = _counter(dev), cw.nd.array(np.zeros(1, "int32"), dev)
    module(count)
    dev.sync()
    try:
        # Compiling has left a high-water mark, under which a leak could hide.
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        raise Missing("this system cannot reset a process's peak memory") from None
    peaks = {}
    for launches in range(1, LONG_RUN + 1):
        module(count)
        if launches in (LONG_RUN // 100, LONG_RUN):
            peaks[f"after {launches:,} launches"] = _peak_bytes()
    if count.numpy()[0] != LONG_RUN + 1:
        raise WrongResult(f"counted {count.numpy()[0]} launches of {LONG_RUN + 1}")
    (early, before), (_, after) = peaks.items()
    result.figures = [Figure(name, Spread.of([peak]), "B") for name, peak in reversed(peaks.items())]
    result.ratios = [Ratio(early, Spread.of([before / after]), 0.99)]
    return result
