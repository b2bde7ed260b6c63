"""Scalar and vector types."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np

from crosswarp.errors import ArgumentError
from crosswarp.tir.float_formats import NARROW_FLOATS
from crosswarp.tir.limits import MOST_LANES

Kind = Literal["bool", "int", "uint", "float"]

SCALAR_NAMES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
)
"""NumPy's own."""
STORAGE_NAMES = (*NARROW_FLOATS, "float8_e8m0fnu")
"""The types of `ml_dtypes` that an array can hold. TIR lacks the last, so only a kernel from a file takes it."""
_TIR_NAMES = (*SCALAR_NAMES, *NARROW_FLOATS)
_KINDS: dict[str, Kind] = {"b": "bool", "i": "int", "u": "uint", "f": "float"}
_NAME = re.compile(rf"({'|'.join(_TIR_NAMES)})(?:x([1-9]\d*))?")


class DType(str):
    """A type such as `float32` or `int8x4`. It is its own name, so NumPy takes a scalar one as it is."""

    kind: Kind
    bits: int
    """Of one lane in memory, where a bool takes a byte."""
    lanes: int
    numpy: np.dtype[Any]
    """Of one lane."""

    _known: ClassVar[dict[str, DType]] = {}

    def __new__(cls, spelling: object) -> DType:
        name = _name(spelling)
        if (known := cls._known.get(name)) is not None:
            return known
        parsed = _NAME.fullmatch(name)
        if parsed is None:
            raise ArgumentError(
                f"unknown dtype {name!r}; the types are {', '.join(_TIR_NAMES)}, and vectors such as float32x4"
            )
        if parsed[2] == "1":
            return cls(parsed[1])
        if int(parsed[2] or 1) > MOST_LANES:
            raise ArgumentError(f"{name} has too many lanes; the limit is {MOST_LANES}")
        self = super().__new__(cls, name)
        is_narrow = parsed[1] in NARROW_FLOATS
        self.numpy = _from_ml_dtypes(parsed[1]) if is_narrow else np.dtype(parsed[1])
        self.kind = "float" if is_narrow else _KINDS[self.numpy.kind]
        self.bits = self.numpy.itemsize * 8
        self.lanes = int(parsed[2] or 1)
        cls._known[name] = self
        return self

    @property
    def element(self) -> DType:
        return self if self.lanes == 1 else DType(self.partition("x")[0])

    def with_lanes(self, lanes: int) -> DType:
        """The same element, in a vector of this width."""
        return self if lanes == self.lanes else DType(f"{self.element}x{lanes}")

    @property
    def nbytes(self) -> int:
        return self.bits // 8 * self.lanes

    @property
    def is_bool(self) -> bool:
        return self.kind == "bool"

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_narrow_float(self) -> bool:
        """Whether it is bfloat16 or an 8-bit float."""
        return self.element in NARROW_FLOATS

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def limits(self) -> tuple[int, int]:
        """The smallest and the largest value of an integer or bool type."""
        if self.kind == "int":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self.is_bool else (1 << self.bits) - 1


def array_dtype(spelling: object) -> DType:
    """As `DType`, but it takes all the `STORAGE_NAMES`."""
    name = _name(spelling)
    return _storage_dtype(str(name)) if name in STORAGE_NAMES and name not in NARROW_FLOATS else DType(spelling)


def _from_ml_dtypes(name: str) -> np.dtype[Any]:
    import ml_dtypes  # Late, since most programs never need it.

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@cache
def _storage_dtype(name: str) -> DType:
    made = str.__new__(DType, name)
    made.numpy = _from_ml_dtypes(name)
    made.kind, made.bits, made.lanes = "float", made.numpy.itemsize * 8, 1
    return made


def _name(spelling: Any) -> str:
    if isinstance(spelling, str):
        return spelling
    try:
        return str(spelling) if spelling is None else str(np.dtype(spelling).name)
    except (TypeError, ValueError):
        return repr(spelling)


BOOL = DType("bool")
INT32 = DType("int32")
INT64 = DType("int64")
FLOAT32 = DType("float32")
