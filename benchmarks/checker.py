"""The checker beside Oclgrind's race detection, on one thread each, and the checker's memory at two buffer sizes.

    python benchmarks/checker.py

Each figure is taken in a fresh process, since Oclgrind replaces a process's OpenCL and peak memory never falls.
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence

import numpy as np

import crosswarp as cw
from crosswarp import tir
from crosswarp.checker import checking
from crosswarp.checker.driver import EmulatedDriver
from crosswarp.tir.stmt import PrimFunc

TILE = 16
SMALL = (32, 256, 256)
FULL = (128, 1024, 1008)
GOAL = 100
MIB = 2**20


def dense(style: str, batch: int, depth: int, width: int) -> PrimFunc:
    ib = tir.ir_builder.create()
    x, w, y = ib.argument("x", (batch, depth)), ib.argument("w", (width, depth)), ib.argument("y", (batch, width))
    by, bx = ib.thread("blockIdx.y", batch // TILE), ib.thread("blockIdx.x", width // TILE)
    ty, tx = ib.thread("threadIdx.y", TILE), ib.thread("threadIdx.x", TILE)
    row, column = by * TILE + ty, bx * TILE + tx
    total = ib.allocate("float32", (1,), "total")
    total[0] = 0
    if style == "plain":
        with ib.for_range(0, depth, "k") as k:
            total[0] += x[row, k] * w[column, k]
    else:
        xs, ws = (ib.allocate("float32", (TILE, TILE), name, "shared") for name in ("xs", "ws"))
        with ib.for_range(0, depth // TILE, "tile") as tile:
            xs[ty, tx], ws[ty, tx] = x[row, tile * TILE + tx], w[bx * TILE + ty, tile * TILE + tx]
            ib.emit(tir.storage_sync("shared"))
            with ib.for_range(0, TILE, "k") as k:
                total[0] += xs[ty, k] * ws[tx, k]
            ib.emit(tir.storage_sync("shared"))
    y[row, column] = total[0]
    return ib.function("dense")


def emulator() -> cw.Device:
    """Even where there is a GPU."""
    return cw.Device("cuda:0", cw.Target("cuda"), EmulatedDriver())


def launch_seconds(runner: str, style: str, *shape: str) -> float:
    """Processor time for one launch, after another that leaves compiling out of it."""
    batch, depth, width = map(int, shape)
    dev = cw.device("opencl") if runner == "oclgrind" else emulator()
    if runner == "oclgrind" and "Oclgrind" not in dev.name:
        sys.exit(f"expected Oclgrind, but got {dev.name}")
    random = np.random.default_rng(0)
    x, w = (random.integers(-4, 5, (rows, depth)).astype(np.float32) for rows in (batch, width))
    module = cw.build(dense(style, batch, depth, width), None, dev.target)
    arrays = cw.nd.array(x, dev), cw.nd.array(w, dev), cw.nd.empty((batch, width), "float32", dev)
    with checking(runner == "checker"):
        module(*arrays)
        dev.sync()
        start, launches = time.process_time(), 0
        while (seconds := time.process_time() - start) < 1:
            module(*arrays)
            dev.sync()
            launches += 1
    np.testing.assert_array_equal(arrays[2].numpy(), x @ w.T)
    return seconds / launches


def extra_mib(buffers_mib: str) -> float:
    """How far one checked launch raises the peak, when it touches every float32 of two buffers."""
    count = int(buffers_mib) * MIB // 8
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (count,)), ib.argument("b", (count,))
    i = ib.thread("blockIdx.x", count // 256) * 256 + ib.thread("threadIdx.x", 256)
    b[i] = a[i] + 1
    dev = emulator()
    module = cw.build(ib.function(), None, dev.target)
    ones = np.ones(count, np.float32)
    arrays = cw.nd.array(ones, dev), cw.nd.array(ones, dev)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with checking(True):
        module(*arrays)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def measure(*arguments: object, under: Sequence[str] = ()) -> float:
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # Its idle threads would spin on our clock.
    command = [*under, sys.executable, __file__, *map(str, arguments)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment).stdout)


def main() -> None:
    if not shutil.which("oclgrind"):
        sys.exit("this benchmark needs Oclgrind: apt install oclgrind")
    oclgrind = ("oclgrind", "--data-races", "--uniform-writes", "--num-threads", "1")
    for style in ("plain", "tiled"):
        ours = measure("time", "checker", style, *SMALL)
        theirs = measure("time", "oclgrind", style, *SMALL, under=oclgrind)
        verdict = "met" if theirs / ours >= GOAL else "MISSED"
        print(f"{style} dense {SMALL}: checker {ours:.3f} s, Oclgrind {theirs:.1f} s")
        print(f"  {theirs / ours:.0f} times as fast (goal {GOAL}: {verdict})")
    for style in ("plain", "tiled"):
        plain, checked = (measure("time", runner, style, *FULL) for runner in ("emulator", "checker"))
        print(f"{style} dense {FULL}: unchecked {plain:.2f} s, checked {checked:.2f} s")
    for size in (8, 80):
        extra = measure("memory", size)
        print(f"buffers of {size} MiB: {extra:.0f} MiB more while checked, {extra / size:.1f} times the buffers")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["time", *rest]:
            print(launch_seconds(*rest))
        case ["memory", size]:
            print(extra_mib(size))
        case _:
            main()
