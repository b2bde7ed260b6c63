"""What each tensor instruction computes, and how many cycles it takes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosswarp_npu.machine import INSTRUCTIONS

Array = NDArray[Any]

_LANES = 16
"""Of the vector unit, and along each side of the matrix unit."""
_DMA_BYTES_PER_CYCLE = 16
_LATENCY = {"dma": 32, "copy": 2, "vector": 4, "matrix": 8}
_SLOW = dict.fromkeys(("vector.exp", "vector.log", "vector.div"), 4)

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exp": np.exp,
    "log": np.log,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


def shapes_agree(name: str, output: Array, inputs: Sequence[Array]) -> bool:
    shapes = [each.shape for each in inputs if isinstance(each, np.ndarray)]
    if name.startswith("gemm"):
        a, b = shapes
        return len(a) == len(b) == 2 and a[1] == b[1] and output.shape == (a[0], b[0])
    return output.size == 1 if name.startswith("vector.sum") else all(shape == output.shape for shape in shapes)


def execute(name: str, output: Array, inputs: Sequence[Array]) -> None:
    """Inputs are converted to the output's type first. Integers wrap."""
    values = [each.astype(output.dtype) for each in inputs]
    operation = name.removesuffix(".acc").rpartition(".")[2]
    if operation == "gemm":
        result = values[0] @ values[1].T
    elif operation == "sum":
        result = values[0].sum(dtype=output.dtype)
    elif operation in _FUNCTIONS:
        result = _FUNCTIONS[operation](*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in values))
    else:
        (result,) = values
    output[...] = output + result if name.endswith(".acc") else result


def cycles(name: str, output: Array, inputs: Sequence[Array]) -> int:
    unit = INSTRUCTIONS[name].unit
    if unit == "dma":
        host = inputs[0] if name == "dma.load" else output
        run = _contiguous_run(host)
        steps = host.size // run * math.ceil(run * host.itemsize / _DMA_BYTES_PER_CYCLE) if host.size else 0
    elif unit == "matrix":
        tiles = math.prod(math.ceil(extent / _LANES) for extent in output.shape)
        steps = tiles * (inputs[0].shape[1] if name.startswith("gemm") else 1)
    else:
        steps = math.ceil(max(output.size, inputs[0].size) / _LANES) * _SLOW.get(name, 1)
    return _LATENCY[unit] + steps


def _contiguous_run(window: Array) -> int:
    """How many elements one burst can move."""
    run = 1
    for extent, stride in zip(reversed(window.shape), reversed(window.strides), strict=True):
        if extent > 1 and stride != run * window.itemsize:
            break
        run *= extent
    return run
