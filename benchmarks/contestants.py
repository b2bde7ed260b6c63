"""Make each library ready to do a piece of work, with its data in place, and verify what it gives."""

import ctypes
import ctypes.util
from collections.abc import Callable
from ctypes import c_float, c_size_t, c_void_p
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

import crosswarp as cw
from benchmarks.race import Contestant, Missing, repeated
from benchmarks.work import Array, Work


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Entry:
    call: Callable[[], object]
    """Does the work, and waits for it."""
    result: Callable[[], Array]
    version: str = ""


def verified(name: str, entry: Entry, work: Work, expected: Array) -> Contestant:
    entry.call()
    actual = entry.result()
    if actual.shape != expected.shape:
        raise WrongResult(f"{name} gave the shape {actual.shape}, not {expected.shape}")
    error, bound = np.abs(actual - expected).max(), work.tolerance * np.abs(expected).max()
    if not error <= bound:
        raise WrongResult(f"{name} is off by {error:.3g}, where {bound:.3g} is allowed")
    return repeated(entry.call, work.flops)


def _optional(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise Missing(f"`{module}` is not installed") from None


def crosswarp(work: Work, dev: cw.Device, shape: tuple[int, ...]) -> Entry:
    module = work.build(dev.target)
    arrays = [cw.nd.array(each, dev) for each in (*work.inputs, np.full(shape, 12345, work.out_dtype))]

    def call() -> None:
        module(*arrays)
        dev.sync()

    return Entry(call, arrays[-1].numpy)


def numpy(work: Work, dev: cw.Device, shape: tuple[int, ...]) -> Entry:
    libraries = [
        f"{each['internal_api']} {each['version']}, {each.get('architecture')} kernels, {each['num_threads']} threads"
        for each in threadpool_info()
        if each["user_api"] == "blas"
    ]

    def call() -> Array:
        return work.numpy(np, *work.inputs)

    return Entry(call, call, f"{np.__version__} ({'; '.join(libraries)})")


def tinygrad(work: Work, dev: cw.Device, shape: tuple[int, ...]) -> Entry:
    library, formula = _optional("tinygrad"), work.tinygrad
    if formula is None:
        raise Missing("this work is not written for it")
    try:
        device = library.Device["CL"]
    except Exception as error:
        raise Missing(f"it finds no OpenCL device ({error})") from None
    if device.device_name.strip() != dev.name:
        raise Missing(f"it runs on {device.device_name}, not on {dev.name}")
    tensors = [library.Tensor(each, device="CL").realize() for each in work.inputs]
    jitted = library.TinyJit(lambda *inputs: formula(*inputs).realize())

    def call() -> Any:
        out = jitted(*tensors)
        device.synchronize()
        return out

    # The JIT captures at the second call, and replays from the third.
    call(), call()
    return Entry(call, lambda: call().numpy(), f"{version('tinygrad')}, JIT, no search")


_ROW_MAJOR, _AS_IT_IS, _TRANSPOSED = 101, 111, 112


def clblast(work: Work, dev: cw.Device, shape: tuple[int, ...]) -> Entry:
    if work.clblast != "dense":
        raise Missing("it has no such operation")
    if (name := ctypes.util.find_library("clblast")) is None:
        raise Missing("libclblast is not installed (`apt install libclblast1`)")
    library, driver = ctypes.CDLL(name), dev._driver
    arrays = [cw.nd.array(each, dev) for each in (*work.inputs, np.zeros(shape, "float32"))]
    x, w, y = ((c_void_p(each._memory.buffer.int_ptr), c_size_t(0)) for each in arrays)
    rows, columns, depth, one = map(c_size_t, (*shape, work.inputs[0].shape[1], 1))
    alpha, beta = c_float(1), c_float(0)
    queue = ctypes.byref(c_void_p(driver._queue.int_ptr))  # type: ignore[attr-defined]
    function = library.CLBlastSgemv if shape[0] == 1 else library.CLBlastSgemm
    arguments = (
        (_AS_IT_IS, columns, depth, alpha, *w, depth, *x, one, beta, *y, one)
        if shape[0] == 1
        else (_AS_IT_IS, _TRANSPOSED, rows, columns, depth, alpha, *x, depth, *w, depth, beta, *y, columns)
    )

    def call(alive: object = arrays) -> None:
        if status := function(_ROW_MAJOR, *arguments, queue, None):
            raise Missing(f"it fails on this device, with status {status}")
        dev.sync()

    return Entry(call, arrays[-1].numpy, f"{name}, untuned")


def cupy(work: Work, dev: cw.Device, shape: tuple[int, ...]) -> Entry:
    """Its matrix products are cuBLAS's."""
    library = _optional("cupy")
    gpu = library.cuda.Device(_cuda_index(dev))
    gpu.use()
    inputs = [library.asarray(each) for each in work.inputs]

    def call() -> Array:
        out = work.numpy(library, *inputs)
        gpu.synchronize()
        return out

    return Entry(call, lambda: call().get(), library.__version__)


def pytorch(work: Work, dev: cw.Device, shape: tuple[int, ...]) -> Entry:
    """It has a fused kernel where NumPy's formula takes several."""
    library, formula = _optional("torch"), work.pytorch
    if formula is None:
        raise Missing("this work is not written for it")
    library.backends.cudnn.allow_tf32 = False  # That would be another computation, with 10 bits of precision.
    gpu = library.device("cuda", _cuda_index(dev))
    inputs = [library.asarray(each, device=gpu) for each in work.inputs]

    def call() -> Any:
        out = formula(library, *inputs)
        library.cuda.synchronize(gpu)
        return out

    return Entry(call, lambda: call().cpu().numpy(), f"{library.__version__}, eager, without TF32")


def _cuda_index(dev: cw.Device) -> int:
    if dev.kind != "cuda":
        raise Missing("it needs CUDA")
    return dev.target.device_index or 0


PEERS = {"NumPy": numpy, "CLBlast": clblast, "tinygrad": tinygrad, "CuPy": cupy, "PyTorch": pytorch}
