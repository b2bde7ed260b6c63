"""Write a kernel by hand.

ib = tir.ir_builder.create()
a, b = ib.argument("a", (64,), "float32"), ib.argument("b", (64,), "float32")
tx = ib.thread("threadIdx.x", 64)
tile = ib.allocate("float32", (64,), "tile", scope="shared")
tile[tx] = a[tx]
ib.emit(tir.storage_sync("shared"))
b[tx] = tile[63 - tx]
reverse = ib.function("reverse")
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from crosswarp.argument_types import checked
from crosswarp.errors import ScheduleError
from crosswarp.members import extensible
from crosswarp.tir.atomics import make_atomic, make_fence
from crosswarp.tir.buffer import GLOBAL, LOCAL, Buffer
from crosswarp.tir.construct import as_condition, as_expr, as_index, broadcast, const
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import FALSE, THREAD_AXES, THREAD_IDX, Const, Expr, Index, Load, Ramp, Scalar, Var
from crosswarp.tir.limits import shape_excess
from crosswarp.tir.operand import ExprLike, Operand
from crosswarp.tir.polynomial import is_index
from crosswarp.tir.stmt import (
    NOTHING,
    Allocate,
    AllReduce,
    Barrier,
    For,
    If,
    Let,
    LibraryCall,
    LoopKind,
    MultiplyAccumulate,
    Pragma,
    PrimFunc,
    Reducer,
    Stmt,
    Store,
    While,
    Window,
    seq,
)
from crosswarp.tir.subgroups import make_subgroup
from crosswarp.tir.tiles import make_product, transposed
from crosswarp.tir.visit import check_depth, own_exprs

__all__ = ["BufferView", "IRBuilder", "create"]

Indices = ExprLike | Sequence[ExprLike]

_LOOP_KINDS = {
    "serial": LoopKind.SERIAL,
    "unroll": LoopKind.UNROLLED,
    "vectorize": LoopKind.VECTORIZED,
    "parallel": LoopKind.PARALLEL,
    "vthread": LoopKind.VTHREAD,
}


def as_tuple(items: Any) -> tuple[Any, ...]:
    return tuple(items) if isinstance(items, Sequence) else (items,)


def as_shape(extents: Indices, owner: str) -> tuple[Expr, ...]:
    shape = tuple(as_index(extent, f"an extent of `{owner}`") for extent in as_tuple(extents))
    constants = [int(extent) for extent in shape if isinstance(extent, Const)]
    if any(extent < 0 for extent in constants):
        raise ScheduleError(f"the shape {shape} of `{owner}` has a negative extent")
    if excess := shape_excess(len(shape), constants):
        raise ScheduleError(f"`{owner}` {excess}")
    if math.prod(constants) >= 2**31:
        return tuple(extent.astype("int64") if isinstance(extent, Const) else extent for extent in shape)
    return shape


@extensible()
@dataclass(frozen=True, eq=False)
class BufferView:
    """A buffer, or a window on its last axes, to index. One that a builder made can be assigned to."""

    buffer: Buffer
    origin: tuple[Expr, ...] | None = None
    """Where the window starts, on every axis of the buffer."""
    emit: Callable[[Stmt], None] | None = field(default=None, repr=False)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    def _indices(self, where: Indices, lanes: int = 1) -> tuple[Expr, ...]:
        name, rank = self.buffer.name, len(self.buffer.shape)
        indices = [as_index(index, f"an index of `{name}`") for index in as_tuple(where)]
        if len(indices) > max(rank, 1) or (self.origin is None and len(indices) not in (1, rank)):
            raise ScheduleError(f"`{name}` has {rank} axes, but is given {len(indices)} indices")
        if self.origin is not None:
            padded = [const(0)] * (rank - len(indices)) + indices
            indices = [start + index for start, index in zip(self.origin, padded[len(padded) - rank :], strict=True)]
        if lanes > 1:
            indices[-1] = Ramp(indices[-1], const(1, indices[-1].dtype), lanes)
        return tuple(indices)

    def vload(self, begin: Indices, dtype: object = None) -> Expr:
        """The element at `begin`, or with a vector `dtype` as many as it has lanes."""
        wanted = self.dtype if dtype is None else DType(dtype)
        if wanted.element is not self.dtype.element:
            raise ScheduleError(f"cannot load {wanted} from `{self.buffer.name}`, which holds {self.dtype}")
        return Load(self.buffer, self._indices(begin, wanted.lanes // self.dtype.lanes))

    def vstore(self, begin: Indices, value: ExprLike) -> Stmt:
        """The statement that stores `value` at `begin`, or from there on if it is a vector."""
        stored = as_expr(value) if isinstance(value, Operand) else const(value, self.dtype)
        indices = self._indices(begin)
        if stored.dtype.lanes > self.buffer.dtype_at(indices).lanes:
            indices = self._indices(begin, stored.dtype.lanes // self.dtype.lanes)
        if stored.dtype.element is not self.dtype.element:
            raise ScheduleError(f"cannot store {stored.dtype} in `{self.buffer.name}`, which holds {self.dtype}")
        return Store(self.buffer, indices, broadcast(stored, self.buffer.dtype_at(indices).lanes))

    def window(self, shape: Indices, begin: Indices = ()) -> Window:
        """For `multiply_accumulate` or an `Instruction`: this many elements along the last axes, from `begin`."""
        extents, axes = as_shape(shape, self.buffer.name), self.buffer.shape
        strides = [math.prod(axes[axis + 1 :], start=const(1)) for axis in range(len(axes))]
        start = Load(self.buffer, self._indices(as_tuple(begin) or (0,) * len(axes)))
        return Window(start, extents, tuple(([const(0)] * len(extents) + strides)[len(axes) :]))

    def __getitem__(self, where: Indices) -> Expr:
        return self.vload(where)

    def __setitem__(self, where: Indices, value: ExprLike) -> None:
        if self.emit is None:
            raise ScheduleError(f"to assign to `{self.buffer.name}`, take it through a builder's buffer_ptr")
        self.emit(self.vstore(where, value))

    __iter__ = None  # Indexing never runs out, so Python must not iterate by it.


Tile = BufferView | Window


class ReducerFactory(Protocol):
    """What `te.sum`, `te.max` and `te.comm_reducer` give."""

    def for_types(self, dtypes: Sequence[DType]) -> Reducer: ...


def storage_sync(scope: str) -> Barrier:
    """A barrier for the warp, the block (`shared`) or the whole grid (`global`)."""
    match scope:
        case "warp" | "shared" | "global":
            return Barrier(scope)
    raise ScheduleError(f"unknown sync scope {scope!r}; the scopes are warp, shared and global")


@checked
def thread_allreduce(
    reducer: ReducerFactory, values: Indices, axes: Indices, where: ExprLike = True, name: str = "total"
) -> AllReduce:
    """A statement that reduces over thread axes. Once it is emitted, its `.results` hold in every thread."""
    if not hasattr(reducer, "for_types"):
        raise ScheduleError(f"an allreduce takes a reducer, such as te.sum, not {reducer!r}")
    sources = tuple(map(as_expr, as_tuple(values)))
    over = [axis for axis in map(as_expr, as_tuple(axes)) if isinstance(axis, Var) and axis in set(THREAD_IDX)]
    if not over or len(set(over)) != len(as_tuple(axes)):
        raise ScheduleError(f"an allreduce runs over distinct threadIdx axes, not over {axes}")
    dtypes = [source.dtype for source in sources]
    results = tuple(Var(name, dtype) for dtype in dtypes)
    return AllReduce(results, reducer.for_types(dtypes), sources, tuple(over), as_condition(where))


@checked
def multiply_accumulate(
    total: Tile, a: Tile, b: Tile, transpose_a: bool = False, transpose_b: bool = False
) -> MultiplyAccumulate:
    """A statement in which the threads of a block together add `a @ b` to `total`, on matrix units if it can.

    Each tile is a buffer of two axes in shared memory, or a `window` of one. Products and sums are in the total's type.
    """
    sums, left, right = map(_as_tile, (total, a, b))
    return make_product(sums, transposed(left) if transpose_a else left, transposed(right) if transpose_b else right)


def _as_tile(tile: object) -> Window:
    if isinstance(tile, BufferView) and tile.origin is None:
        return tile.window(tile.buffer.shape)
    if not isinstance(tile, Window):
        raise ScheduleError(f"multiply_accumulate takes whole buffers, or windows from their `window`, not {tile!r}")
    return tile


def call_library(
    name: str, inputs: Sequence[BufferView], outputs: Sequence[BufferView], **options: bool | int | float | str
) -> LibraryCall:
    """A statement, outside any kernel, in which a library of the device fills `outputs`."""
    if not isinstance(name, str) or not all(name.partition(".")):
        raise ScheduleError(f"a library function is named like 'cublas.matmul', not {name!r}")
    reads, writes = as_tuple(inputs), as_tuple(outputs)
    for view in (*reads, *writes):
        if not isinstance(view, BufferView) or view.origin is not None or view.buffer.scope != GLOBAL:
            raise ScheduleError(f"`{name}` takes whole global buffers, such as te.extern hands out, not {view!r}")
    for key, value in options.items():
        if not isinstance(value, int | float | str):
            raise ScheduleError(f"the option `{key}` of `{name}` must be a number or a string, not {value!r}")
    return LibraryCall(name, tuple(x.buffer for x in reads), tuple(x.buffer for x in writes), tuple(options.items()))


class IRBuilder:
    """Collects statements in order. Get one with `create`."""

    def __init__(self) -> None:
        self._params: list[Buffer | Var] = []
        # For each open scope, its statements, and the wrappers that enclose the rest of it.
        self._scopes: list[list[Stmt | Callable[[Stmt], Stmt]]] = [[]]

    @checked
    def argument(self, name: str, shape: Indices, dtype: object = "float32") -> BufferView:
        """Adds an array to the function's parameters."""
        buffer = Buffer(name, DType(dtype), as_shape(shape, name))
        self._params.append(buffer)
        return self.buffer_ptr(buffer)

    @checked
    def scalar(self, name: str, dtype: object = "int32") -> Var:
        """Adds a number to the function's parameters."""
        var = Scalar(name, DType(dtype))
        self._params.append(var)
        return var

    def buffer_ptr(self, buffer: Buffer | BufferView) -> BufferView:
        """A view whose assignments this builder emits."""
        if not isinstance(buffer, Buffer | BufferView):
            raise ScheduleError(f"buffer_ptr takes a buffer, such as te.extern hands out, not {buffer!r}")
        return replace(buffer if isinstance(buffer, BufferView) else BufferView(buffer), emit=self.emit)

    def emit(self, stmt: Stmt) -> None:
        """Adds a statement to the current scope."""
        if not isinstance(stmt, Stmt):
            raise ScheduleError(f"only a statement can be emitted, not {stmt!r}")
        check_depth(own_exprs(stmt), "a statement")
        self._scopes[-1].append(stmt)

    @checked
    def allocate(self, dtype: object, shape: Indices, name: str = "buf", scope: str = LOCAL) -> BufferView:
        """Memory for the rest of the current scope. Allocate `global` memory outside any kernel."""
        buffer = Buffer(name, DType(dtype), as_shape(shape, name), scope)
        self._scopes[-1].append(lambda body: Allocate(buffer, body))
        return self.buffer_ptr(buffer)

    @checked
    def let(self, name: str, value: ExprLike) -> Var:
        """Evaluates `value` here, once. A load that is not bound like this happens wherever it is used."""
        bound = as_expr(value)
        var = (Index if is_index(bound) else Var)(name, bound.dtype)
        self.emit(Let(var, bound))
        return var

    @checked
    def atomic(
        self,
        op: str,
        buffer: Buffer | BufferView,
        index: Indices,
        value: ExprLike | None = None,
        *,
        expected: ExprLike | None = None,
        scope: str | None = None,
        order: str = "relaxed",
        name: str = "old",
    ) -> Expr:
        """Updates an element of global or shared memory in one step, here and once. Gives what it held before.

        `op` is `add`, `min`, `max`, `and`, `or`, `xor`, `exchange`, `compare_exchange` (with `expected`), `load` or
        `store` (which gives `value`). `scope` is `block` or `device`, and `order` one of C11's, such as `acq_rel`.
        """
        if not isinstance(buffer, Buffer | BufferView):
            raise ScheduleError(f"an atomic takes a buffer and then an index, not {buffer!r}")
        view = self.buffer_ptr(buffer)
        given = [each for each in (value, expected) if each is not None]
        if value is None and given:
            raise ScheduleError(f"an atomic {op} of `{view.buffer.name}` is given `expected`, but no value")
        operands = tuple(as_expr(each) if isinstance(each, Operand) else const(each, view.dtype) for each in given)
        atomic = make_atomic(name, op, view.buffer, view._indices(index), operands, scope, order)
        self.emit(atomic)
        return operands[0] if op == "store" else atomic.var

    @checked
    def fence(self, order: str = "acq_rel", scope: str = "device") -> None:
        """Gives this order to the relaxed atomics around it, for the threads of the `block` or the `device`."""
        self.emit(make_fence(order, scope))

    @checked
    def subgroup(
        self,
        op: str,
        value: ExprLike | None = None,
        lane: ExprLike | None = None,
        *,
        width: int | None = None,
        word: int = 0,
        name: str | None = None,
    ) -> Var:
        """Combines `value` among each `width` consecutive threads, here and once. The default width is the device's.

        `op` is `any`, `all`, `ballot` (32 lanes to a `word`), `broadcast` (from `lane`), or `reduce_`, `inclusive_` or
        `exclusive_` before `add`, `mul`, `min`, `max`, `and`, `or` or `xor`. `size` and `lane` take no value.
        """
        self.emit(stmt := make_subgroup(name, op, value, lane, width, word))
        return stmt.var

    def multiply_accumulate(
        self, total: Tile, a: Tile, b: Tile, transpose_a: bool = False, transpose_b: bool = False
    ) -> None:
        """Emits `tir.multiply_accumulate`."""
        self.emit(multiply_accumulate(total, a, b, transpose_a, transpose_b))

    @checked
    def thread(self, tag: str, extent: ExprLike) -> Var:
        """Runs the rest of the current scope once for each `blockIdx.*`, `threadIdx.*` or `vthread`."""
        if tag != "vthread" and tag not in THREAD_AXES:
            raise ScheduleError(f"unknown thread axis {tag!r}; the axes are {', '.join(THREAD_AXES)} and vthread")
        var, kind = (Index(tag), LoopKind.VTHREAD) if tag == "vthread" else (THREAD_AXES[tag], LoopKind.THREAD)
        count = as_index(extent, f"the extent of {tag}").astype(var.dtype)
        self._scopes[-1].append(lambda body: For(var, count, body, kind))
        return var

    @checked
    def pragma(self, key: str, value: object = True) -> None:
        """Applies to the rest of the current scope."""
        self._scopes[-1].append(lambda body: Pragma(key, value, body))

    @contextmanager
    def _scope(self, close: Callable[[Stmt], Stmt]) -> Iterator[None]:
        self._scopes.append([])
        try:
            yield
        finally:
            body = _assemble(self._scopes.pop())
        self.emit(close(body))

    @contextmanager
    def new_scope(self) -> Iterator[None]:
        """Ends the threads and allocations opened inside it, so that another kernel can follow."""
        with self._scope(lambda body: body):
            yield

    @contextmanager
    @checked
    def for_range(self, begin: ExprLike, end: ExprLike, name: str = "i", kind: str = "serial") -> Iterator[Expr]:
        """Gives the position of a loop whose kind is `serial`, `unroll`, `vectorize`, `parallel` or `vthread`."""
        if kind not in _LOOP_KINDS:
            raise ScheduleError(f"loop `{name}` has the unknown kind {kind!r}; the kinds are {', '.join(_LOOP_KINDS)}")
        start = as_index(begin, f"the start of `{name}`")
        if start.reads_memory:
            start = self.let(f"{name}_start", start)
        extent = as_index(end, f"the end of `{name}`") - start
        var = Index(name, extent.dtype)
        with self._scope(lambda body: For(var, extent, body, _LOOP_KINDS[kind])):
            yield var + start

    @contextmanager
    def while_loop(self, condition: ExprLike) -> Iterator[None]:
        """Repeats what is emitted inside while the condition holds. Its loads happen anew before each turn."""
        test = as_condition(condition)
        if not test.reads_memory and test is not FALSE:
            raise ScheduleError(
                f"the condition `{test}` of a while loop reads no memory, so no turn can change it. Keep the loop's "
                "state in a buffer from `allocate`, and store to that in the loop"
            )
        with self._scope(lambda body: While(test, body)):
            yield

    @contextmanager
    def if_scope(self, condition: ExprLike) -> Iterator[None]:
        """What is emitted inside runs only where the condition holds."""
        test = as_condition(condition)
        with self._scope(lambda body: If(test, body)):
            yield

    @contextmanager
    def else_scope(self) -> Iterator[None]:
        """The other arm of the `if_scope` just before it."""
        branch = self._scopes[-1].pop() if self._scopes[-1] else None
        if not isinstance(branch, If) or branch.otherwise is not NOTHING:
            raise ScheduleError("else_scope must come right after an if_scope")
        with self._scope(lambda body: replace(branch, otherwise=body)):
            yield

    def get(self) -> Stmt:
        """All that was emitted."""
        if len(self._scopes) > 1:
            raise ScheduleError("the builder is still inside a `with` block")
        return _assemble(self._scopes[0])

    @checked
    def function(self, name: str = "main") -> PrimFunc:
        """A function for `cw.build`, whose parameters are in the order in which they were added."""
        return PrimFunc(name, tuple(self._params), self.get())


def _assemble(items: list[Stmt | Callable[[Stmt], Stmt]]) -> Stmt:
    later: list[Stmt] = []
    for item in reversed(items):
        later = [*later, item] if isinstance(item, Stmt) else [item(seq(reversed(later)))]
    return seq(reversed(later))


def create() -> IRBuilder:
    """An empty builder."""
    return IRBuilder()
