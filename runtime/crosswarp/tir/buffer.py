"""Buffers: typed, shaped memory in a storage scope."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import ONE, Const, Expr

GLOBAL = "global"
SHARED = "shared"
LOCAL = "local"
SCOPES = (GLOBAL, SHARED, LOCAL)
"""Those that every target knows. A back end may add its own."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """Row-major memory. Two buffers are never the same, whatever their names."""

    name: str
    dtype: DType
    shape: tuple[Expr, ...]
    scope: str = GLOBAL
    view_of: Buffer | None = None
    """Set where a kernel sees a global buffer's bytes as another type, such as bools as bytes or floats as vectors."""

    @property
    def storage(self) -> Buffer:
        """The buffer that owns the memory."""
        return self if self.view_of is None else self.view_of.storage

    @property
    def is_partitioned(self) -> bool:
        """Whether it is known that in the kernel which writes it, no two threads touch the same element."""
        return False

    @property
    def joins_blocks(self) -> bool:
        """Whether several blocks may touch one element."""
        return self.scope == GLOBAL

    @property
    def size(self) -> Expr:
        """The number of elements."""
        size = self.constant_size
        if size is None:
            return math.prod(self.shape[1:], start=self.shape[0])
        return ONE if size == 1 else Const(size, DType("int32" if size < 2**31 else "int64"))

    @property
    def constant_size(self) -> int | None:
        extents = [int(extent) for extent in self.shape if isinstance(extent, Const)]
        return math.prod(extents) if len(extents) == len(self.shape) else None

    def repeated(self, count: Expr) -> Buffer:
        """A new buffer that holds this many copies, along a new first axis."""
        return Buffer(self.name, self.dtype, (count, *self.shape), self.scope)

    def dtype_at(self, indices: Sequence[Expr]) -> DType:
        """The type that a load or a store at these indices moves."""
        return self.dtype.with_lanes(self.dtype.lanes * max((index.dtype.lanes for index in indices), default=1))

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"
