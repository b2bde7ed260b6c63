"""The checker beside Oclgrind's race detection, beside itself on two cores, and beside PoCL; and its memory.

    python -m benchmarks.checker [oclgrind] [cores] [attention] [memory]

Each figure is taken in a fresh process, since Oclgrind replaces a process's OpenCL. The checker gets the text that
Oclgrind gets, and the same function as CUDA. benchmarks/cuda_files.py has the time of compiling.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import numpy as np

import crosswarp as cw
from benchmarks import work
from crosswarp import tir
from crosswarp.checker.driver import EngineDriver
from crosswarp.checker.stand_in import stand_in
from crosswarp.engine import limits
from crosswarp.tir.stmt import PrimFunc

ROOT = Path(__file__).parents[1]
TILE = 16
SMALL = (32, 256, 256)
FULL = (128, 1024, 1008)
SPEED_GOAL, CORES_GOAL, ATTENTION_GOAL, MEMORY_GOAL = 500, 1.7, 50, 3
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


def _seconds(module: cw.Module, arrays: Sequence[cw.nd.NDArray], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        module(*arrays)
        arrays[0].device.sync()
    return (time.perf_counter() - start) / calls


def _in_turns(first: Callable[[], float], second: Callable[[], float]) -> tuple[float, float, float]:
    """The median of each one's seconds, and of the ratios in five rounds, after one that leaves compiling out."""
    rounds = [(first(), second()) for _ in range(6)][1:]
    a, b, ratio = map(statistics.median, zip(*((a, b, a / b) for a, b in rounds), strict=True))
    return a, b, ratio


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
    environment |= {"MALLOC_MMAP_THRESHOLD_": "65536"} if arguments[0] == "extra" else {limits.THREADS.variable: "1"}
    command = [*under, sys.executable, "-m", "benchmarks.checker", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment, cwd=ROOT)
    return float(done.stdout)


def _verdict(goal: float, is_met: bool) -> str:
    return f"(goal {goal}: {'met' if is_met else 'MISSED'})"


def beside_oclgrind() -> None:
    if not shutil.which("oclgrind"):
        sys.exit("this benchmark needs Oclgrind: apt install oclgrind")
    oclgrind = ("oclgrind", "--data-races", "--uniform-writes", "--num-threads", "1")
    for style in ("plain", "tiled"):
        theirs = measure("time", "oclgrind", style, *SMALL, under=oclgrind)
        for kind in ("opencl", "cuda"):
            ours = measure("time", kind, style, *SMALL)
            print(f"{style} dense {SMALL}: checker on {kind} {ours:.4f} s, Oclgrind {theirs:.1f} s")
            print(f"  {theirs / ours:.0f} times as fast {_verdict(SPEED_GOAL, theirs / ours >= SPEED_GOAL)}")


def on_two_cores() -> None:
    batch, depth, width = FULL
    x, w = work.whole_numbers((batch, depth), (width, depth))
    expected = x @ w.T
    for style in ("plain", "tiled"):
        module, dev = cw.build(dense(style, *FULL), None, "opencl"), engine()

        def on(cores: int, module: cw.Module = module, dev: cw.Device = dev) -> float:
            os.environ[limits.THREADS.variable] = str(cores)
            arrays = cw.nd.array(x, dev), cw.nd.array(w, dev), cw.nd.empty((batch, width), "float32", dev)
            seconds = _seconds(module, arrays)
            np.testing.assert_array_equal(arrays[2].numpy(), expected)
            del os.environ[limits.THREADS.variable]
            return seconds

        one, two, ratio = _in_turns(lambda: on(1), lambda: on(2))
        print(f"{style} dense {FULL}: {one:.2f} s on one core, {two:.2f} s on two")
        print(f"  {ratio:.2f} times as fast {_verdict(CORES_GOAL, ratio >= CORES_GOAL)}")


def beside_pocl() -> None:
    """The checker runs every block of the very module that the driver runs."""
    layer, dev = work.attention(12, 1024, 64, True), cw.device("opencl")
    module, expected = layer.build(dev.target), layer.expected()
    ours, theirs = (
        [*(cw.nd.array(each, place) for each in layer.inputs), cw.nd.empty(expected.shape, "float32", place)]
        for place in (stand_in(dev), dev)
    )
    checked, run, ratio = _in_turns(lambda: _seconds(module, ours), lambda: _seconds(module, theirs, 10))
    for arrays in (ours, theirs):
        np.testing.assert_allclose(arrays[-1].numpy(), expected, 0, layer.tolerance * abs(expected).max())
    print(f"causal attention of 12 heads and 1,024 tokens: checker {checked:.2f} s, {dev.name} {run:.4f} s")
    print(f"  {ratio:.0f} times as long {_verdict(ATTENTION_GOAL, ratio <= ATTENTION_GOAL)}")


def memory() -> None:
    for style, size in product(("copy", "in-place", "exchange"), (8, 80)):
        ratio = measure("extra", style, size) / size
        print(f"{style}, buffers of {size} MiB: {ratio:.2f} times that", _verdict(MEMORY_GOAL, ratio <= MEMORY_GOAL))


PARTS = {"oclgrind": beside_oclgrind, "cores": on_two_cores, "attention": beside_pocl, "memory": memory}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["time", *rest]:
            print(launch_seconds(*rest))
        case ["extra", style, size]:
            print(extra_mib(style, size))
        case names if set(names) <= PARTS.keys():
            for name in names or PARTS:
                PARTS[name]()
        case _:
            sys.exit(__doc__)
