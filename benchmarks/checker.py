"""The checker beside Oclgrind's race detection, on one thread each, and the checker's memory at two buffer sizes.

    python benchmarks/checker.py

Each figure is taken in a fresh process, since Oclgrind replaces a process's OpenCL. The checker gets the text that
Oclgrind gets, and the same function as CUDA. benchmarks/cuda_files.py has the time of compiling.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

import crosswarp as cw
from crosswarp import tir
from crosswarp.checker.driver import EngineDriver
from crosswarp.tir.stmt import PrimFunc

TILE = 16
SMALL = (32, 256, 256)
FULL = (128, 1024, 1008)
SPEED_GOAL, MEMORY_GOAL = 100, 5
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


def sweep(style: str, count: int) -> PrimFunc:
    """All but `copy` write both buffers, and in `exchange` other threads read what is written."""
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (count,)), ib.argument("b", (count,))
    first, tx = ib.thread("blockIdx.x", count // 256) * 256, ib.thread("threadIdx.x", 256)
    if style != "copy":
        a[first + tx] += 1
    if style == "exchange":
        ib.emit(tir.storage_sync("shared"))
    b[first + tx] = a[first + (255 - tx if style == "exchange" else tx)] + 1
    return ib.function("sweep")


def engine(kind: str = "opencl") -> cw.Device:
    return cw.Device("checker", cw.Target(kind), EngineDriver())


def launch_seconds(runner: str, style: str, *shape: str) -> float:
    """Processor time for one launch, after another that leaves compiling out of it. It runs Oclgrind or a kind."""
    batch, depth, width = map(int, shape)
    dev = cw.device("opencl") if runner == "oclgrind" else engine(runner)
    if runner == "oclgrind" and "Oclgrind" not in dev.name:
        sys.exit(f"expected Oclgrind, but got {dev.name}")
    random = np.random.default_rng(0)
    x, w = (random.integers(-4, 5, (rows, depth)).astype(np.float32) for rows in (batch, width))
    module = cw.build(dense(style, batch, depth, width), None, cw.Target(dev.kind))
    arrays = cw.nd.array(x, dev), cw.nd.array(w, dev), cw.nd.empty((batch, width), "float32", dev)
    module(*arrays)
    dev.sync()
    start, launches = time.process_time(), 0
    while (seconds := time.process_time() - start) < 1:
        module(*arrays)
        dev.sync()
        launches += 1
    np.testing.assert_array_equal(arrays[2].numpy(), x @ w.T)
    return seconds / launches


def _status_mib(name: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0]) / 1024


def extra_mib(style: str, buffers_mib: str) -> float:
    """How far one launch raises the process's memory. It needs Linux, where the peak can be reset after compiling."""
    count, dev = int(buffers_mib) * MIB // 8, engine()
    module = cw.build(sweep(style, count), None, dev.target)
    ones = np.ones(count, np.float32)
    module(cw.nd.array(ones, dev), cw.nd.array(ones, dev))
    arrays = cw.nd.array(ones, dev), cw.nd.array(ones, dev)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_mib("VmRSS")
    module(*arrays)
    extra = _status_mib("VmHWM") - before
    np.testing.assert_array_equal(arrays[1].numpy(), 2 + (style != "copy"))
    return extra


def measure(*arguments: object, under: Sequence[str] = ()) -> float:
    # OpenBLAS's idle threads would spin on our clock, and glibc would keep one launch's memory for the next.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"MALLOC_MMAP_THRESHOLD_": "65536"} if arguments[0] == "memory" else {}
    command = [*under, sys.executable, __file__, *map(str, arguments)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment).stdout)


def _verdict(goal: int, is_met: bool) -> str:
    return f"(goal {goal}: {'met' if is_met else 'MISSED'})"


def main() -> None:
    if not shutil.which("oclgrind"):
        sys.exit("this benchmark needs Oclgrind: apt install oclgrind")
    oclgrind = ("oclgrind", "--data-races", "--uniform-writes", "--num-threads", "1")
    for style in ("plain", "tiled"):
        theirs = measure("time", "oclgrind", style, *SMALL, under=oclgrind)
        for kind in ("opencl", "cuda"):
            ours = measure("time", kind, style, *SMALL)
            print(f"{style} dense {SMALL}: checker on {kind} {ours:.3f} s, Oclgrind {theirs:.1f} s")
            print(f"  {theirs / ours:.0f} times as fast {_verdict(SPEED_GOAL, theirs / ours >= SPEED_GOAL)}")
            print(f"{style} dense {FULL}: checker on {kind} {measure('time', kind, style, *FULL):.2f} s")
    for style, size in product(("copy", "in-place", "exchange"), (8, 80)):
        ratio = measure("memory", style, size) / size
        print(
            f"{style}, buffers of {size} MiB: {ratio:.1f} times that more", _verdict(MEMORY_GOAL, ratio <= MEMORY_GOAL)
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["time", *rest]:
            print(launch_seconds(*rest))
        case ["memory", style, size]:
            print(extra_mib(style, size))
        case _:
            main()
