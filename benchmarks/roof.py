"""Measure what the machine can do at best: multiply-adds on registers, and reads of a working set."""

from collections.abc import Callable, Sequence

import numpy as np

import crosswarp as cw
from benchmarks.race import repeated, settle
from benchmarks.results import Result, rate
from crosswarp import te
from crosswarp.ops.schedules.elementwise import bind_flat
from crosswarp.ops.schedules.machine import known
from crosswarp.tir.expr import Expr

_SUMS = 12
"""Independent ones, enough to hide the latency of an addition."""


def _best_seconds(
    dev: cw.Device, inputs: Sequence[te.Tensor], shape: tuple[int, int, int], steps: int, term: Callable[..., Expr]
) -> float:
    """Of `out[block, sum, lane]`, the total of `term` over the steps. A lane is a thread on a GPU."""
    k = te.reduce_axis((0, steps), name="k")
    out = te.compute(shape, lambda block, i, lane: te.sum(term(block, k, i, lane), axis=k), name="out")
    s = te.create_schedule(out.op)
    registers = s[s.cache_write(out, "local")]
    block, i, lane = s[out].op.axis
    registers.reorder(*registers.op.reduce_axis, *registers.op.axis)
    registers.unroll(registers.op.axis[1])
    s[out].unroll(i)
    if dev.kind == "cpu":
        s[out].parallel(block)
        s[out].vectorize(lane)
        registers.vectorize(registers.op.axis[2])
    else:
        s[out].reorder(block, lane, i)
        block = bind_flat(s[out], s[out].fuse(block, lane), shape[2])
    registers.compute_at(s[out], block)
    module = cw.build(s, [*inputs, out], dev.target)
    arrays = [cw.nd.array(np.ones([known(n, 0) for n in each.shape], "float32"), dev) for each in (*inputs, out)]

    def call() -> None:
        module(*arrays)
        dev.sync()

    settle()
    seconds = min(repeated(call).turn() for _ in range(5))
    assert (arrays[-1].numpy() == steps).all()
    return seconds


def _extents(dev: cw.Device) -> tuple[int, int]:
    return (240, dev.capabilities.vector_bytes // 4) if dev.kind == "cpu" else (2048, 256)


def peak_flops(dev: cw.Device) -> float:
    (blocks, lanes), steps = _extents(dev), 4096
    x, y = te.placeholder((steps,), name="x"), te.placeholder((blocks, _SUMS, lanes), name="y")
    seconds = _best_seconds(dev, [x, y], (blocks, _SUMS, lanes), steps, lambda b, k, i, lane: x(k) * y(b, i, lane))
    return 2 * blocks * _SUMS * lanes * steps / seconds


def bandwidth(dev: cw.Device, nbytes: int) -> float:
    """For a working set of this size, which may lie in a cache."""
    (blocks, lanes), sums = _extents(dev), 4
    steps = max(nbytes // (4 * blocks * sums * lanes), 1)
    data = te.placeholder((blocks, sums, steps, lanes), name="data")
    seconds = _best_seconds(dev, [data], (blocks, sums, lanes), steps, lambda b, k, i, lane: data(b, i, k, lane))
    return 4 * blocks * steps * sums * lanes / seconds


def add_roof(result: Result, dev: cw.Device, flops: float, nbytes: int, passes: int) -> None:
    """Names the tighter of the two limits, and our share of it. A CPU driver is held to what C code reaches."""
    try:
        machine = cw.device("cpu") if dev.capabilities.device_class == "cpu" else dev
    except cw.DeviceError as error:
        result.missing["the machine's peak"] = str(error)
        return
    reading = bandwidth(machine, nbytes)
    limits = {rate(reading, "B"): passes * nbytes / reading}
    if flops:
        peak = peak_flops(machine)
        limits[rate(peak, "FLOP")] = flops / peak
    result.roof = max(limits, key=limits.__getitem__)
    result.share_of_roof = limits[result.roof] / result.figures[0].value.median
