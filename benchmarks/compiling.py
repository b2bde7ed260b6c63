"""The compiler's own time, and what the cache saves of a run of the suites."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import crosswarp as cw
from benchmarks import contestants, work
from benchmarks.contestants import WrongResult, verified
from benchmarks.kernels import find_device
from benchmarks.race import US, Contestant, compare, race
from benchmarks.results import Result
from crosswarp import ops, te

_CACHE_VARIABLES = ("CROSSWARP_CACHE_DIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR")
_names = (f"cold{number}" for number in itertools.count())
"""No cache has seen a function of this name."""


@contextmanager
def _empty_caches() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, dict.fromkeys(_CACHE_VARIABLES, folder)):
        yield


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _builder(inputs: list[te.Tensor], out: te.Tensor, target: cw.Target) -> Callable[[], cw.Module]:
    return lambda: cw.build(ops.schedule([out], target), [*inputs, out], target, next(_names))


@_empty_caches()
def lowering_row() -> Result:
    """A driver may put off part of its compiling until the first launch, so that counts, less a second launch."""
    result, dense = Result(), work.dense(128, 1024, 1000)
    dev, expected = find_device("opencl", result), dense.expected()
    (implementation,) = (each for each in ops.implementations("dense") if each.name == "dense_large_batch.gpu")

    def builder() -> Callable[[], cw.Module]:
        inputs = [te.placeholder(each.shape, name=name) for each, name in zip(dense.inputs, "xw", strict=True)]
        with dev.target:
            return _builder(inputs, implementation.compute(*inputs), dev.target)

    def compiling() -> float:
        module = builder()()
        entry = contestants.crosswarp(work.Work(dense.inputs, 0, lambda _: module, dense.numpy), dev, expected.shape)
        return _seconds(entry.call) - _seconds(partial(verified, US, entry, dense, expected))

    compiling()  # The driver's compiler starts up once.
    driver = "the driver's compiler"
    return race({US: Contestant(lambda: _seconds(builder())), driver: Contestant(compiling)}, {driver: 1}, result)


@_empty_caches()
def stages_row() -> Result:
    """Each stage reads the last twice, so a compiler that copies what it inlines takes exponential time."""
    result = Result()
    dev = find_device("opencl", result)

    def builder(stages: int) -> Callable[[], cw.Module]:
        x = y = te.placeholder((1024,), name="x")
        for stage in range(stages):
            y = te.compute(x.shape, partial(lambda last, i: te.max(last(i) + 1, x(i) - last(i)), y), name=f"y{stage}")
        return _builder([x], y, dev.target)

    def per_stage(stages: int) -> Contestant:
        module, (data,) = builder(stages)(), work.whole_numbers((1024,))
        expected, arrays = data, [cw.nd.array(data, dev) for _ in range(2)]
        for _ in range(stages):
            expected = np.maximum(expected + 1, data - expected)
        module(*arrays)
        if len(module.kernels) != 1 or not np.array_equal(arrays[1].numpy(), expected):
            raise WrongResult(f"{stages} stages gave a wrong result, or were not fused into one kernel")
        return Contestant(lambda: _seconds(builder(stages)) / stages)

    return race({"a stage of 200": per_stage(200), "a stage of 20": per_stage(20)}, {"a stage of 20": 0.8}, result)


@_empty_caches()
def suite_row() -> Result:
    """One cold run and one warm one of a bare `pytest`, which takes every core in this checkout."""
    seconds, counts = {}, set()
    for name in ("a cold cache", "a warm cache"):
        start = time.perf_counter()
        command = [sys.executable, "-m", "pytest", "-q", "--color=no", "-p", "no:cacheprovider"]
        run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
        seconds[name] = [time.perf_counter() - start]
        counts.add(tuple(re.findall(r"\d+ passed", run.stdout)[-1:]))
        if run.returncode or len(counts) > 1:
            raise WrongResult(f"the suites failed, or passed other tests, with {name}:\n{run.stdout[-2000:]}")
    return compare(dict(reversed(seconds.items())), {}, {"a cold cache": 3}, Result())
