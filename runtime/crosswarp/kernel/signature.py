"""How a kernel is called."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from crosswarp.kernel.places import ImageType, Place, own_places
from crosswarp.tir.accesses import buffers_written
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.dtype import STORAGE_NAMES, DType
from crosswarp.tir.expr import ONE, Expr, Var
from crosswarp.tir.stmt import Stmt

Role = Literal["array", "scalar", "shared"]
"""A `shared` parameter, such as a `__local` pointer in OpenCL, is given a size by the launch and takes no argument."""


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    role: Role
    dtype: DType
    written: bool = False
    shape: tuple[Expr, ...] | None = None
    """None for a bare pointer, which takes any shape and any number of lanes. An array of structures is bytes."""
    views: tuple[DType, ...] = ()
    """Other types that it takes, since the kernel declares its memory as those too."""
    nbytes: int = 0
    """Of a vector or a structure that is passed by value. `dtype` is a vector's element, or else uint8."""
    image: ImageType | None = None
    """If OpenCL takes the array as one, or CUDA as a `TEXTURE`. A shader's is in its `Place`."""
    is_sampler: bool = False
    members: tuple["Parameter", ...] = ()
    """Each number and pointer of what CUDA passes by value, named by its path: `.size.x`, `.rows[2]`."""
    offset: int = 0
    """Of a member."""
    inside: int | None = None
    """For a member that a call has given an array: the position of its structure among the parameters."""
    is_null: bool = False
    """For a pointer that a call has given None, which makes it a number."""

    def variable(self) -> Buffer | Var:
        """A new TIR object with its name and type, for code that keeps its data by those."""
        dtype = DType(f"uint{self.dtype.bits}") if self.dtype in STORAGE_NAMES else self.dtype
        return Var(self.name, dtype) if self.role == "scalar" else Buffer(self.name, dtype, (ONE,))


def written_by(body: Stmt) -> set[Buffer | Var]:
    return {buffer.storage for buffer in buffers_written(body)}


def parameters_of(variables: Iterable[Buffer | Var], written: Container[Buffer | Var]) -> tuple[Parameter, ...]:
    """Those of a function or a kernel in TIR."""
    return tuple(
        Parameter(each.name, "array", each.dtype, each.storage in written, each.shape)
        if isinstance(each, Buffer)
        else Parameter(each.name, "scalar", each.dtype)
        for each in variables
    )


@dataclass(frozen=True)
class Signature:
    name: str
    """As the source spells it, such as `reduce<float, 256>`."""
    symbol: str
    parameters: tuple[Parameter, ...]
    layout: tuple[Place, ...] | None = None
    """Where a shader from a file declares each parameter."""

    @cached_property
    def places(self) -> tuple[Place, ...]:
        """Of each parameter of a shader, be it from a file or our own."""
        if self.layout is not None:
            return self.layout
        scalars = (each.dtype for each in self.with_role("scalar"))
        return self.in_order(*own_places(len(self.with_role("array")), scalars))

    def places_of(self, role: Role) -> list[Place]:
        return [place for place, each in zip(self.places, self.parameters, strict=True) if each.role == role]

    def with_role(self, role: Role) -> list[Parameter]:
        return [each for each in self.parameters if each.role == role]

    def in_order(self, arrays: Iterable[Any], scalars: Iterable[Any], shared: Iterable[Any] = ()) -> tuple[Any, ...]:
        """A value for each parameter, from those of each role."""
        values = {"array": iter(arrays), "scalar": iter(scalars), "shared": iter(shared)}
        return tuple([next(values[each.role]) for each in self.parameters])
