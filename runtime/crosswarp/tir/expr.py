"""Expressions: immutable, typed and free of side effects.

Nodes are interned, so two expressions of the same structure are one object: compare them with `is`, and use them
freely as keys. A common subexpression is shared, which makes an expression a graph, so walks over it memoize.
Constructors take their fields by position and check nothing. `construct` coerces and folds; `verify` checks.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from crosswarp.errors import ScheduleError
from crosswarp.tir.dtype import BOOL, INT32, DType
from crosswarp.tir.operand import Operand

if TYPE_CHECKING:
    from crosswarp.tir.buffer import Buffer

_interned: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_serials = itertools.count()


class _Interning(type):
    def __call__(cls, *fields: Any) -> Any:
        # 0.0 equals -0.0 and NaN differs from itself, so a constant goes by its spelling.
        key = (cls, repr(fields[0]), fields[1]) if cls is Const else (cls, *fields)
        node = _interned.get(key)
        if node is None:
            node = _interned[key] = super().__call__(*fields)
        return node


class Expr(Operand):
    """A typed value. Python's operators build more, `==` too; to ask for the same expression, use `is`."""

    if TYPE_CHECKING:

        @property
        def dtype(self) -> DType: ...

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return self

    def as_expr(self) -> Expr:
        return self

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset().union(*(child.variables for child in self.children))

    @cached_property
    def reads_memory(self) -> bool:
        return isinstance(self, Load) or any(child.reads_memory for child in self.children)

    def __bool__(self) -> bool:
        match self:
            case Const(value):
                return bool(value)
            case Compare("==" | "!=" as op, a, b) if _comparable_now(a, b):
                return (a is b) == (op == "==")
        raise ScheduleError(
            f"`{self}` has no value until the kernel runs, so Python's `if`, `and`, `or` and `not` cannot test it. "
            "Use te.if_then_else, te.all or te.any."
        )

    def __repr__(self) -> str:
        from crosswarp.tir.printer import format_expr

        return format_expr(self)


def _comparable_now(a: Expr, b: Expr) -> bool:
    """Shapes may be compared while a computation is being defined. Elements and positions may not."""
    if a is b or (isinstance(a, Var) and isinstance(b, Var) and not (isinstance(a, Index) or isinstance(b, Index))):
        return True
    return not (a.reads_memory or b.reads_memory or any(isinstance(v, Index) for v in a.variables | b.variables))


@dataclass(frozen=True, eq=False, repr=False)
class Var(Expr):
    """A value with a name. Two variables are never the same, whatever their names."""

    name: str
    dtype: DType = INT32
    serial: int = field(default_factory=_serials.__next__, init=False)
    """Orders variables the same way in every process."""

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset((self,))

    def fresh(self) -> Var:
        return type(self)(self.name, self.dtype)


class Scalar(Var):
    """A parameter of a function: a size bound from an array's shape, or a number that the caller passes."""


class Index(Var):
    """The position in a loop or along an axis."""


class Builtin(Index):
    """A thread's own position, which the device supplies."""

    def fresh(self) -> Var:
        return self


BLOCK_IDX = tuple(Builtin(f"blockIdx.{axis}") for axis in "xyz")
THREAD_IDX = tuple(Builtin(f"threadIdx.{axis}") for axis in "xyz")
WARP_IDX = Builtin("warpIdx")
"""The warp's number in its block. Only in kernels that have a `warp_size`."""
LANE_IDX = Builtin("laneIdx")
"""The thread's number in its warp. Only in kernels that have a `warp_size`."""
THREAD_AXES = {axis.name: axis for axis in (*BLOCK_IDX, *THREAD_IDX)}


@dataclass(frozen=True, eq=False, repr=False)
class Const(Expr, metaclass=_Interning):
    """A scalar whose Python value is exactly representable in its type."""

    value: int | float
    dtype: DType

    def __index__(self) -> int:
        if isinstance(self.value, float):
            raise TypeError(f"{self} is not an integer")
        return int(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)


@dataclass(frozen=True, eq=False, repr=False)
class Cast(Expr, metaclass=_Interning):
    """NumPy's `astype`."""

    value: Expr
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.value,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Cast(children[0], self.dtype.with_lanes(children[0].dtype.lanes))


@dataclass(frozen=True, eq=False, repr=False)
class Reinterpret(Expr, metaclass=_Interning):
    """The same bits as another type of the same width and lanes."""

    value: Expr
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.value,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Reinterpret(children[0], self.dtype.with_lanes(children[0].dtype.lanes))


@dataclass(frozen=True, eq=False, repr=False)
class Binary(Expr, metaclass=_Interning):
    """One of `operations.BINARY`, on two operands of one type."""

    op: str
    a: Expr
    b: Expr

    @cached_property
    def dtype(self) -> DType:
        return self.a.dtype

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.a, self.b

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Binary(self.op, *children)


@dataclass(frozen=True, eq=False, repr=False)
class Compare(Expr, metaclass=_Interning):
    """One of `operations.COMPARISONS`, on two operands of one type."""

    op: str
    a: Expr
    b: Expr

    @property
    def dtype(self) -> DType:
        return BOOL.with_lanes(self.a.dtype.lanes)

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.a, self.b

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Compare(self.op, *children)


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Expr, metaclass=_Interning):
    """What `Select` and `IfThenElse` share."""

    condition: Expr
    then: Expr
    otherwise: Expr

    @cached_property
    def dtype(self) -> DType:
        return self.then.dtype

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.condition, self.then, self.otherwise

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return type(self)(*children)


class Select(Choice):
    """Evaluates both arms and picks lane by lane. The condition has as many lanes as the arms."""


class IfThenElse(Choice):
    """Evaluates only the chosen arm, so the condition can guard a load. The condition is a scalar."""


@dataclass(frozen=True, eq=False, repr=False)
class Call(Expr, metaclass=_Interning):
    """One of `operations.FUNCTIONS`, or after legalization a function of the target's own, named `native.*`."""

    name: str
    args: tuple[Expr, ...]
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Call(self.name, tuple(children), self.dtype.with_lanes(children[-1].dtype.lanes))


@dataclass(frozen=True, eq=False, repr=False)
class Load(Expr, metaclass=_Interning):
    """One index for each axis, or a single flat one. Vector indices gather a vector."""

    buffer: Buffer
    indices: tuple[Expr, ...]

    @cached_property
    def dtype(self) -> DType:
        return self.buffer.dtype_at(self.indices)

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.indices

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Load(self.buffer, tuple(children))


@dataclass(frozen=True, eq=False, repr=False)
class Ramp(Expr, metaclass=_Interning):
    """The vector `base, base + stride, ...`."""

    base: Expr
    stride: Expr
    lanes: int

    @property
    def dtype(self) -> DType:
        return self.base.dtype.with_lanes(self.lanes)

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.base, self.stride

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Ramp(children[0], children[1], self.lanes)


@dataclass(frozen=True, eq=False, repr=False)
class Broadcast(Expr, metaclass=_Interning):
    """A scalar in every lane."""

    value: Expr
    lanes: int

    @property
    def dtype(self) -> DType:
        return self.value.dtype.with_lanes(self.lanes)

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.value,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Broadcast(children[0], self.lanes)


@dataclass(frozen=True, eq=False, repr=False)
class Pack(Expr, metaclass=_Interning):
    """A vector of the given scalars."""

    elements: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:
        return self.elements[0].dtype.with_lanes(len(self.elements))

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.elements

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Pack(tuple(children))


@dataclass(frozen=True, eq=False, repr=False)
class Lane(Expr, metaclass=_Interning):
    """One scalar of a vector."""

    vector: Expr
    lane: int

    @property
    def dtype(self) -> DType:
        return self.vector.dtype.element

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.vector,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Lane(children[0], self.lane)


TRUE = Const(True, BOOL)
FALSE = Const(False, BOOL)
ZERO = Const(0, INT32)
ONE = Const(1, INT32)
