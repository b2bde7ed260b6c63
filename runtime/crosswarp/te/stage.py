"""How one operation is computed: its loops, their place and its storage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from crosswarp.argument_types import checked
from crosswarp.errors import ScheduleError
from crosswarp.members import extensible
from crosswarp.te.axis import VTHREAD, IterVar
from crosswarp.te.intrinsic import TensorIntrin
from crosswarp.te.relations import Fuse, Relation, Split
from crosswarp.te.tensor import ComputeOp, ExternOp, Operation, PlaceholderOp, ScanOp, Tensor, tensors_read
from crosswarp.tir.buffer import GLOBAL
from crosswarp.tir.construct import as_condition, as_index
from crosswarp.tir.dtype import INT32, INT64
from crosswarp.tir.expr import TRUE, Const, Expr, Index, Scalar
from crosswarp.tir.ir_builder import as_tuple
from crosswarp.tir.operand import ExprLike
from crosswarp.tir.stmt import LoopKind, Stmt


@extensible("split", "bind")
class Stage:
    """Get one with `schedule[tensor]`."""

    op: Any
    """The operation as this schedule computes it. `cache_read`, `cache_write` and `rfactor` replace it."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.origin_op = op
        self.leaf_iter_vars: list[IterVar] = []
        """Its loops, the outermost first."""
        if isinstance(op, ComputeOp):
            self.leaf_iter_vars = [*op.axis, *op.reduce_axis]
        elif isinstance(op, ScanOp):
            self.leaf_iter_vars = [op.scan_axis]
        self.scope = ""
        self._relations: list[Relation] = []
        self._added_loops: list[IterVar] = []
        self._kinds: dict[IterVar, LoopKind] = {}
        self._threads: dict[IterVar, IterVar] = {}
        self._pragmas: dict[IterVar, list[tuple[str, object]]] = {}
        self._intrinsic: tuple[IterVar, TensorIntrin] | None = None
        self._attachment: tuple[Stage, IterVar] | None = None
        self._inlined = False
        self._store_predicate: Expr = TRUE
        self._double_buffered = False
        self._alignments: dict[int, tuple[int, int]] = {}

    @property
    def name(self) -> str:
        return self.origin_op.name

    def __repr__(self) -> str:
        return f"<Stage {self.name}: {', '.join(axis.name for axis in self.leaf_iter_vars)}>"

    def _compute_by_hand(self, inputs: Sequence[Tensor], body: Stmt) -> None:
        """Its tensors are written by `body`, and whatever else they are defined by is not computed."""
        self.op = ExternOp(self.name, self.op.tag, inputs, [])
        self.op.outputs, self.op.body, self.leaf_iter_vars = self.origin_op.outputs, body, []

    def _error(self, complaint: str) -> ScheduleError:
        return ScheduleError(f"stage `{self.name}` {complaint}")

    def _depth(self, axis: IterVar, action: str) -> int:
        for depth, leaf in enumerate(self.leaf_iter_vars):
            if leaf is axis:
                return depth
        if not isinstance(axis, IterVar):
            raise self._error(f"cannot {action} {axis!r}, which is not an axis")
        loops = ", ".join(f"`{leaf.name}`" for leaf in self.leaf_iter_vars) or "none"
        raise self._error(
            f"cannot {action} `{axis.name}`, which is another stage's axis, or was split or fused. Its loops: {loops}."
        )

    def _require_compute(self, action: str) -> None:
        if not isinstance(self.op, ComputeOp):
            raise self._error(f"is not from te.compute, so it cannot {action}")

    def _is_marked(self, axis: IterVar) -> bool:
        tensorized = self._intrinsic is not None and self._intrinsic[0] is axis
        return tensorized or axis in self._kinds or axis in self._pragmas

    def _replace(self, old: Sequence[IterVar], new: Sequence[IterVar], action: str) -> None:
        self._require_compute(action)
        depths = [self._depth(axis, action) for axis in old]
        for axis in old:
            if self._is_marked(axis):
                raise self._error(f"cannot {action} `{axis.name}` after it was bound or marked; {action} it first")
        if depths != list(range(depths[0], depths[0] + len(old))):
            raise self._error(
                f"cannot {action} `{old[0].name}` and `{old[1].name}`, which are not adjacent in that order"
            )
        self.leaf_iter_vars[depths[0] : depths[-1] + 1] = new

    def split(
        self, parent: IterVar, factor: ExprLike | None = None, nparts: ExprLike | None = None
    ) -> tuple[IterVar, IterVar]:
        """An outer and an inner loop: `factor` is the extent of the inner one, `nparts` that of the outer."""
        self._depth(parent, "split")
        given = [count for count in (factor, nparts) if count is not None]
        if len(given) != 1:
            raise self._error(f"splits `{parent.name}` by `factor` or by `nparts`: give exactly one")
        count = as_index(given[0], f"the split of `{parent.name}` in stage `{self.name}`")
        if (isinstance(count, Const) and count.value < 1) or not all(isinstance(v, Scalar) for v in count.variables):
            raise self._error(f"cannot split `{parent.name}` by {count}, which is not a positive size")
        if isinstance(count, Const) and count.value > parent.var.dtype.limits[1]:
            raise self._error(f"cannot split `{parent.name}` by {count}, which does not fit in {parent.var.dtype}")
        outer, inner = (
            IterVar(Index(f"{parent.name}.{part}", parent.var.dtype), reduces=parent.reduces)
            for part in ("outer", "inner")
        )
        self._replace([parent], [outer, inner], "split")
        self._relations.append(Split(parent, outer, inner, count, fixes_inner=factor is not None))
        return outer, inner

    def fuse(self, *args: IterVar) -> IterVar:
        """One loop for adjacent ones. With no axes it adds an outermost loop of one iteration."""
        if not args:
            self._require_compute("fuse")
            self._added_loops.append(IterVar(Index("single")))
            self.leaf_iter_vars.insert(0, self._added_loops[-1])
            return self.leaf_iter_vars[0]
        for axis in args:
            self._depth(axis, "fuse")
        outer = args[0]
        for inner in args[1:]:
            if outer.reduces != inner.reduces:
                raise self._error(f"cannot fuse `{outer.name}` and `{inner.name}`: only one is a reduction axis")
            dtype = INT64 if INT64 in (outer.var.dtype, inner.var.dtype) else INT32
            fused = IterVar(
                Index(f"{outer.name.removesuffix('.fused')}.{inner.name}.fused", dtype), None, outer.reduces
            )
            self._replace([outer, inner], [fused], "fuse")
            self._relations.append(Fuse(outer, inner, fused))
            outer = fused
        return outer

    def reorder(self, *args: IterVar) -> None:
        """Puts these loops, in this order, into the places that they hold now."""
        self._require_compute("reorder")
        depths = [self._depth(axis, "reorder") for axis in args]
        for axis, depth in zip(args, depths, strict=True):
            if depths.count(depth) > 1:
                raise self._error(f"is given `{axis.name}` twice to reorder")
        for depth, axis in zip(sorted(depths), args, strict=True):
            self.leaf_iter_vars[depth] = axis

    def tile(
        self, x_parent: IterVar, y_parent: IterVar, x_factor: ExprLike, y_factor: ExprLike
    ) -> tuple[IterVar, IterVar, IterVar, IterVar]:
        """Gives `x.outer, y.outer, x.inner, y.inner`, nested in that order."""
        x_outer, x_inner = self.split(x_parent, x_factor)
        y_outer, y_inner = self.split(y_parent, y_factor)
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    def _mark(self, axis: IterVar, kind: LoopKind, action: str) -> None:
        self._require_compute(action)
        self._depth(axis, action)
        if axis.reduces and kind in (LoopKind.VECTORIZED, LoopKind.PARALLEL, LoopKind.VTHREAD):
            raise self._error(f"cannot {action} the reduction axis `{axis.name}` so; rfactor it first")
        if axis in self._threads or self._kinds.setdefault(axis, kind) is not kind:
            state = self._threads[axis].thread_tag if axis in self._threads else self._kinds[axis].value
            raise self._error(f"cannot {action} `{axis.name}`, which is already {state}")

    def bind(self, ivar: IterVar, thread_ivar: IterVar) -> None:
        """Spreads a loop over a `te.thread_axis`. A reduction axis on `threadIdx` becomes an allreduce."""
        self._depth(ivar, "bind")
        tag = getattr(thread_ivar, "thread_tag", "")
        if not tag:
            raise self._error(f"can bind `{ivar.name}` only to a te.thread_axis, not to {thread_ivar!r}")
        if ivar.reduces and tag.startswith("blockIdx"):
            raise self._error(f"cannot bind the reduction axis `{ivar.name}` to {tag}; rfactor it first")
        for other, thread in self._threads.items():
            if thread.thread_tag == tag != VTHREAD:
                raise self._error(f"cannot bind `{ivar.name}` to {tag}, which `{other.name}` is bound to")
        self._mark(ivar, LoopKind.VTHREAD if tag == VTHREAD else LoopKind.THREAD, "bind")
        self._threads[ivar] = thread_ivar

    def env_threads(self, threads: IterVar | Sequence[IterVar]) -> None:
        """Opens these threads around a scan, which makes all its steps one persistent kernel."""
        if not isinstance(self.op, ScanOp) or self._threads:
            raise self._error("cannot take env_threads: only a scan can, and only once")
        for thread in as_tuple(threads):
            if getattr(thread, "thread_tag", "") in ("", VTHREAD) or thread.dom is None:
                raise self._error(
                    f"needs block and thread axes with a range for env_threads, and `{thread}` is not one"
                )
            self.leaf_iter_vars.insert(-1, thread)
            self._threads[thread], self._kinds[thread] = thread, LoopKind.THREAD

    def unroll(self, var: IterVar) -> None:
        """Writes the loop out, if its extent is a constant."""
        self._mark(var, LoopKind.UNROLLED, "unroll")

    def vectorize(self, var: IterVar) -> None:
        """Runs the loop's iterations as the lanes of vectors."""
        self._mark(var, LoopKind.VECTORIZED, "vectorize")

    def parallel(self, var: IterVar) -> None:
        """The outermost parallel loops of a kernel that binds no block become its blocks; others run in turn."""
        self._mark(var, LoopKind.PARALLEL, "parallelize")

    @checked
    def pragma(self, var: IterVar, pragma_type: str, pragma_value: object = None) -> None:
        """Sets `auto_unroll_max_step` or `unroll_explicit` for the loop, or what a back end knows."""
        self._depth(var, "annotate")
        self._pragmas.setdefault(var, []).append((pragma_type, pragma_value))

    def tensorize(self, var: IterVar, tensor_intrin: TensorIntrin) -> None:
        """Replaces this loop and those inside it with the intrinsic, which must compute the same."""
        self._require_compute("tensorize")
        self._depth(var, "tensorize")
        if not isinstance(tensor_intrin, TensorIntrin):
            raise self._error(f"can tensorize `{var.name}` only with a te.decl_tensor_intrin, not {tensor_intrin!r}")
        self._intrinsic = var, tensor_intrin

    def compute_at(self, parent: Stage, scope: IterVar) -> None:
        """Computes, inside that loop of `parent`, only what one iteration needs."""
        self._require_compute("be computed at another")
        if not isinstance(parent, Stage) or parent is self:
            raise self._error(f"can be computed only at another stage, such as s[tensor], not at {parent!r}")
        parent._depth(scope, f"hold `{self.name}` at")
        self._attachment, self._inlined = (parent, scope), False

    def compute_inline(self) -> None:
        """Writes its expression into its readers, and stores nothing."""
        self._require_compute("be inlined")
        if self.op.reduction is not None:
            raise self._error("is a reduction, which cannot be inlined; use compute_at")
        self._attachment, self._inlined = None, True

    def compute_root(self) -> None:
        """Computes all of it before its readers, as by default."""
        self._attachment, self._inlined = None, False

    @checked
    def set_scope(self, scope: str) -> None:
        """`global`, `shared` or `local`. Unless it is set, it follows from where the stage is computed."""
        if isinstance(self.op, PlaceholderOp) and scope not in ("", GLOBAL):
            raise self._error(f"is an input, so it cannot live in {scope}; use cache_read")
        self.scope = scope

    def set_store_predicate(self, predicate: ExprLike) -> None:
        """Only threads for which this holds store. Without one, a single writer is chosen where several would."""
        self._require_compute("take a store predicate")
        condition = as_condition(predicate)
        for tensor in tensors_read(condition):
            if not isinstance(tensor.op, PlaceholderOp):  # Stages are ordered and bounded by their bodies alone.
                raise self._error(f"cannot test `{tensor.name}` in its store predicate, which can read only inputs")
        self._store_predicate = condition

    def double_buffer(self) -> None:
        """Computes the next iteration's values while this one's are read, in twice the memory."""
        self._require_compute("be double-buffered")
        self._double_buffered = True

    @checked
    def storage_align(self, axis: IterVar, factor: int, offset: int) -> None:
        """Pads the storage so that the stride of `axis` is `offset` modulo `factor`, as against bank conflicts."""
        self._require_compute("align its storage")
        position = next((i for i, root in enumerate(self.op.axis[:-1]) if root is axis), None)
        if position is None or int(factor) < 1:
            raise self._error(
                f"cannot align `{axis}` to {factor}: take a positive factor, and any op.axis but the last"
            )
        self._alignments[position] = int(factor), int(offset) % int(factor)
