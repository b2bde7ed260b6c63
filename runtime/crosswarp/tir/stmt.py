"""Statements, kernels and functions."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from crosswarp.members import extensible
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import FALSE, TRUE, Expr, Load, Var


class _Printable:
    def __repr__(self) -> str:
        from crosswarp.tir.printer import format_node

        return format_node(self)


class Stmt(_Printable):
    """Statements are immutable and compare by identity."""


@extensible()
@dataclass(frozen=True, eq=False, repr=False)
class Store(Stmt):
    """Indexed as `Load` is."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Let(Stmt):
    """Binds `var` for the rest of the enclosing `Seq`."""

    var: Var
    value: Expr


@extensible("__getitem__")
@dataclass(frozen=True, eq=False, repr=False)
class Seq(Stmt):
    """Build it with `seq`, which keeps it flat."""

    stmts: tuple[Stmt, ...]


class LoopKind(enum.Enum):
    """How a `For` runs its iterations."""

    SERIAL = "range"
    UNROLLED = "unrolled"
    VECTORIZED = "vectorized"
    PARALLEL = "parallel"
    VTHREAD = "vthread"
    THREAD = "threads"
    """The loop's variable is one of `THREAD_AXES`, and the loop is part of a launch."""


@dataclass(frozen=True, eq=False, repr=False)
class For(Stmt):
    """Runs `var` from 0 up to `extent`, which is evaluated once, before the loop."""

    var: Var
    extent: Expr
    body: Stmt
    kind: LoopKind = LoopKind.SERIAL


NOTHING = Seq(())


@extensible()
@dataclass(frozen=True, eq=False, repr=False)
class If(Stmt):
    """Either arm is a scope of its own."""

    condition: Expr
    then: Stmt
    otherwise: Stmt = NOTHING


@dataclass(frozen=True, eq=False, repr=False)
class While(Stmt):
    """Evaluates `condition` anew before each turn."""

    condition: Expr
    body: Stmt


@dataclass(frozen=True, eq=False, repr=False)
class Allocate(Stmt):
    """Uninitialized memory for the duration of `body`."""

    buffer: Buffer
    body: Stmt


@extensible()
@dataclass(frozen=True, eq=False, repr=False)
class Pragma(Stmt):
    """A note on `body` for the pass that knows `key`."""

    key: str
    value: object
    body: Stmt


DOUBLE_BUFFER = "double_buffer"
"""The key of a pragma around the statements that fill the buffers that are its value."""

SyncScope = Literal["warp", "shared", "global"]


@dataclass(frozen=True, eq=False, repr=False)
class Barrier(Stmt):
    """Waits for the warp, the block (`shared`) or the grid (`global`), and orders their accesses to shared memory."""

    scope: SyncScope
    fences_global: bool = False
    """Whether it orders their accesses to global memory as well. A grid barrier always does."""


AtomicOp = Literal["add", "min", "max", "and", "or", "xor", "exchange", "compare_exchange", "load", "store"]
MemoryScope = Literal["block", "device"]
MemoryOrder = Literal["relaxed", "acquire", "release", "acq_rel", "seq_cst"]


@dataclass(frozen=True, eq=False, repr=False)
class Atomic(Stmt):
    """Updates one element in one step, and binds `var`, as `Let` does, to what it held. A `store` binds nothing.

    It is a statement so that it happens once and in its place, which no expression promises.
    """

    var: Var
    op: AtomicOp
    buffer: Buffer
    indices: tuple[Expr, ...]
    operands: tuple[Expr, ...]
    """The value, if it takes one. Then for `compare_exchange`, the one whose bits the element must have."""
    scope: MemoryScope = "device"
    """The threads for which it is atomic, and for which it orders memory."""
    order: MemoryOrder = "relaxed"
    """As in C11. It covers both global and shared memory."""


@dataclass(frozen=True, eq=False, repr=False)
class Fence(Stmt):
    """Gives its order to the relaxed atomics around it, as in C11. It waits for nobody."""

    scope: MemoryScope
    order: MemoryOrder


@dataclass(frozen=True, eq=False)
class Reducer:
    """A commutative, associative way to combine tuples: `results` in terms of `left` and `right`."""

    left: tuple[Var, ...]
    right: tuple[Var, ...]
    results: tuple[Expr, ...]
    identity: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class AllReduce(Stmt):
    """Combines `values` over the threads that differ only in `axes`, and binds `results` in each, as `Let` does.

    Where `predicate` is false, a thread does not evaluate `values` and contributes the identity.
    """

    results: tuple[Var, ...]
    reducer: Reducer
    values: tuple[Expr, ...]
    axes: tuple[Var, ...]
    predicate: Expr = TRUE


@dataclass(frozen=True, eq=False, repr=False)
class Shuffle(Stmt):
    """Binds `var`, as `Let` does, to the `value` of lane `source` of this warp. The whole warp must run it.

    A vector must have a width that the language has.
    """

    var: Var
    value: Expr
    source: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Subgroup(Stmt):
    """Binds `var`, as `Let` does, to a vote, broadcast, reduction or scan among `width` consecutive threads.

    A thread that a guard keeps away, or that lies beyond the end of the block, offers `subgroups.neutral`.
    """

    var: Var
    op: str
    operands: tuple[Expr, ...]
    """The value, if it takes one. Then for `broadcast`, the lane."""
    width: int | None = None
    """None stands for the device's own."""
    word: int = 0
    """Which 32 lanes of a `ballot` it gives."""


@dataclass(frozen=True, eq=False)
class Window:
    """The elements of a buffer that lie whole numbers of `strides` from `start`, along each axis of `shape`."""

    start: Load
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    """In elements. A stride of zero repeats one."""

    @property
    def buffer(self) -> Buffer:
        return self.start.buffer


@dataclass(frozen=True, eq=False, repr=False)
class Instruction(Stmt):
    """An operation on windows and numbers that a back end defines, and lists in its `TargetKind.instructions`."""

    name: str
    outputs: tuple[Window, ...]
    inputs: tuple[Window | Expr, ...] = ()

    @property
    def windows(self) -> tuple[Window, ...]:
        """The outputs come first."""
        return tuple(each for each in (*self.outputs, *self.inputs) if isinstance(each, Window))


@dataclass(frozen=True, eq=False, repr=False)
class MultiplyAccumulate(Instruction):
    """`total += a @ b` on tiles in shared memory, by all the threads of a block together. Any may touch any element."""


MatrixUse = Literal["a", "b", "total"]


@dataclass(frozen=True, eq=False, repr=False)
class MatrixStep(Instruction):
    """What a `MultiplyAccumulate` becomes: a warp's matrix unit is to `load`, `multiply` or `store` fragments.

    A fragment is a window on local memory. The whole warp must run the step.
    """

    unit: str = ""
    """As the capability `matrix_units` spells it."""
    use: MatrixUse = "total"
    """Of the fragment that is loaded or stored."""


@dataclass(frozen=True, eq=False, repr=False)
class Kernel(_Printable):
    """What one launch runs in each thread. Its buffers and scalars are the host plan's own objects."""

    name: str
    buffers: tuple[Buffer, ...]
    scalars: tuple[Var, ...]
    grid: tuple[Expr, ...]
    """Blocks along x, y and z, in terms of `scalars`."""
    block: tuple[int, ...]
    """Threads along x, y and z."""
    allocations: tuple[Buffer, ...]
    """Its shared and local memory. The body holds no `Allocate`."""
    body: Stmt
    sizes: frozenset[Var] = frozenset()
    """The scalars that are never negative."""
    warp_size: int | None = None
    """Set where it is right only in full warps of this width, since it uses warp barriers or operations."""


@dataclass(frozen=True, eq=False, repr=False)
class Launch(Stmt):
    """A step of a host plan. It sees everything that earlier launches wrote."""

    kernel: Kernel


@dataclass(frozen=True, eq=False, repr=False)
class Require(Stmt):
    """A step of a host plan: the call is refused, before any launch, unless `condition` holds."""

    condition: Expr
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class LibraryCall(Stmt):
    """A step of a host plan: a function of the device's library, such as `cublas.matmul`, on whole global buffers."""

    name: str
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    options: tuple[tuple[str, bool | int | float | str], ...] = ()

    @property
    def library(self) -> str:
        return self.name.partition(".")[0]

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *self.inputs, *self.outputs


@dataclass(frozen=True, eq=False, repr=False)
class PrimFunc(_Printable):
    """Loops over buffers. Once lowered for a target, its body is a host plan.

    A host plan holds only `Launch`, `LibraryCall`, `Require`, `Allocate`, `Let`, `For`, `If` and `Seq`. It reads no
    memory.
    """

    name: str
    params: tuple[Buffer | Var, ...]
    body: Stmt

    @property
    def sizes(self) -> frozenset[Var]:
        """The variables that are bound from the shapes of arrays."""
        extents = (extent for param in self.params if isinstance(param, Buffer) for extent in param.shape)
        return frozenset(extent for extent in extents if isinstance(extent, Var))


def statements(stmt: Stmt) -> tuple[Stmt, ...]:
    """The statements of a `Seq`, or any other statement alone."""
    return stmt.stmts if isinstance(stmt, Seq) else (stmt,)


def seq(stmts: Iterable[Stmt]) -> Stmt:
    """The statements in turn, as one."""
    flat = tuple(inner for stmt in stmts for inner in statements(stmt))
    if not flat:
        return NOTHING
    return flat[0] if len(flat) == 1 else Seq(flat)


def guard(condition: Expr, stmt: Stmt) -> Stmt:
    if condition is FALSE or stmt is NOTHING:
        return NOTHING
    return stmt if condition is TRUE else If(condition, stmt)
