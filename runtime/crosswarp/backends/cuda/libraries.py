"""The library functions that a host plan can call on an NVIDIA GPU, through CuPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from crosswarp.errors import ArgumentError, UnsupportedError


def _matmul(cupy: Any, *arrays: Any, transa: bool = False, transb: bool = False) -> Callable[[], object]:
    """`out = a @ b` over the last two axes, for floats of one type. Leading axes broadcast."""
    try:
        cupy.cuda.device.get_cublas_handle()
    except (ImportError, RuntimeError) as error:
        remedy = "`pip install nvidia-cublas`, or `nvidia-cublas-cu12` for CUDA 12"
        raise UnsupportedError("cublas", f"cuBLAS cannot be loaded ({error}); {remedy}") from None
    layouts = ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)
    misfit = ArgumentError(f"cublas.matmul takes two matrices and their product, in one float type, not {layouts}")
    if len(arrays) != 3 or any(x.ndim < 2 or x.dtype.kind != "f" or x.dtype != arrays[0].dtype for x in arrays):
        raise misfit
    a, b, out = (x.swapaxes(-1, -2) if flip else x for x, flip in zip(arrays, (transa, transb, False), strict=True))
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise misfit from None
    if a.shape[-1] != b.shape[-2] or out.shape != (*batch, a.shape[-2], b.shape[-1]):
        raise misfit
    return partial(cupy.matmul, a, b, out=out)


FUNCTIONS: dict[str, Callable[..., Callable[[], object]]] = {"cublas.matmul": _matmul}
"""Each takes CuPy, an array for each buffer and the call's options. It checks them, and gives what makes the call."""
