"""Read other libraries' arrays, wherever they are, into the host's memory."""

from typing import Any

import numpy as np

from crosswarp.errors import ArgumentError

HOST = (1, 0)
"""DLPack's name for the host's memory: a type of device, and an index."""

_CUDA_TYPES = (2, 13)  # A GPU's own memory, and managed memory.


def on_host(source: Any) -> np.ndarray[Any, Any]:
    """It may share memory with `source`, and has any layout."""
    try:
        return _read(source)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"cannot read this {type(source).__name__} as an array: {error}") from error


def _read(source: Any) -> np.ndarray[Any, Any]:
    if not hasattr(source, "__dlpack_device__"):
        return _from_cuda(source) if hasattr(source, "__cuda_array_interface__") else np.asarray(source)
    place = source.__dlpack_device__()[0]
    if place == HOST[0]:
        # DLPack knows fewer types and byte orders than NumPy's own protocol.
        return np.asarray(source) if hasattr(source, "__array__") else np.from_dlpack(source)
    if place in _CUDA_TYPES and _cupy() is not None:
        return _from_cuda(source)
    try:
        return np.from_dlpack(source, device="cpu")
    except (BufferError, TypeError) as error:
        way_out = "`pip install 'crosswarp[cuda]'`" if place in _CUDA_TYPES else "copy it to the host first"
        raise BufferError(f"it is on a device, and will not copy itself ({error}); {way_out}") from None


def _cupy() -> Any:
    try:
        import cupy
    except ImportError:
        return None
    return cupy


def _from_cuda(source: Any) -> np.ndarray[Any, Any]:
    if (cupy := _cupy()) is None:
        raise BufferError("it is on a GPU, which takes CuPy; `pip install 'crosswarp[cuda]'`")
    foreign = hasattr(source, "__dlpack_device__") and not isinstance(source, cupy.ndarray)
    view = cupy.from_dlpack(source) if foreign else cupy.asarray(source)
    with view.device:
        # Neither protocol knows of a stream that has stopped being its producer's current one.
        view.device.synchronize()
        return np.asarray(view.get(order="A"))
