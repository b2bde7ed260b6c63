"""Read other libraries' arrays, wherever they are, into the host's memory."""

import ctypes
from contextlib import suppress
from typing import Any

import numpy as np

from crosswarp.errors import ArgumentError
from crosswarp.tir.dtype import DType, array_dtype

HOST = (1, 0)
"""DLPack's name for the host's memory: a type of device, and an index."""

_CUDA_TYPES = (2, 13)  # A GPU's own memory, and managed memory.
_NARROW_FLOATS = {
    4: "bfloat16", 10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}  # fmt: skip
"""By DLPack's codes. NumPy reads and lends none of them."""
_UNSIGNED = 1
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}


def is_foreign(value: object) -> bool:
    """Whether it is an array of another library than NumPy."""
    protocols = "__dlpack__", "__cuda_array_interface__"
    return not isinstance(value, np.ndarray | type) and any(hasattr(value, each) for each in protocols)


def on_host(source: Any) -> np.ndarray[Any, Any]:
    """It may share memory with `source`, and has any layout."""
    try:
        return _read(source)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"cannot read this {type(source).__name__} as an array: {error}") from error


def _read(source: Any) -> np.ndarray[Any, Any]:
    if getattr(source, "requires_grad", False):  # PyTorch lends no tensor that autograd follows.
        source = source.detach()
    if not hasattr(source, "__dlpack_device__"):
        return _from_cuda(source) if hasattr(source, "__cuda_array_interface__") else np.asarray(source)
    place = source.__dlpack_device__()[0]
    if place == HOST[0]:
        # DLPack knows fewer types and byte orders than NumPy's own protocol.
        if hasattr(source, "__array__"):
            with suppress(TypeError):
                return np.asarray(source)
        try:
            return np.from_dlpack(source)
        except (BufferError, RuntimeError):
            return _AsUnsigned(source).read()
    if place in _CUDA_TYPES and _cupy() is not None:
        return _from_cuda(source)
    try:
        return np.from_dlpack(source, device="cpu")
    except (BufferError, TypeError) as error:
        way_out = "`pip install 'crosswarp[cuda]'`" if place in _CUDA_TYPES else "copy it to the host first"
        raise BufferError(f"it is on a device, and will not copy itself ({error}); {way_out}") from None


def lent_type(dtype: DType) -> np.dtype[Any]:
    """In which an array is handed to NumPy or CuPy, to be lent on."""
    return np.dtype(f"uint{dtype.bits}") if dtype.element in _NARROW_FLOATS.values() else dtype.numpy


def with_type(capsule: Any, dtype: DType) -> Any:
    """Gives a capsule of `lent_type` its true type."""
    for code, name in _NARROW_FLOATS.items():
        if name == dtype.element:
            _type_code(capsule).value = code
    return capsule


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.c_uint8.from_address(tensor + _CODE_OFFSETS[name])


class _AsUnsigned:
    """Hands NumPy a tensor of narrow floats as one of integers of the same size."""

    def __init__(self, source: Any) -> None:
        self._capsule = source.__dlpack__()
        code = _type_code(self._capsule)
        if (name := _NARROW_FLOATS.get(code.value)) is not None:
            code.value = _UNSIGNED
        self._name = name

    def __dlpack__(self, **options: object) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return HOST

    def read(self) -> np.ndarray[Any, Any]:
        array = np.from_dlpack(self)
        return array.view(array_dtype(self._name).numpy) if self._name else array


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
