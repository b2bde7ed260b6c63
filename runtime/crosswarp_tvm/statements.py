"""TVM's builder and statements, and the steps of its lowering that programs call by name."""

from typing import Any, NamedTuple, Self

import crosswarp as cw
from crosswarp import ScheduleError, te, tir
from crosswarp_tvm.arguments import missing, whole
from crosswarp_tvm.expressions import as_expr, node_class


def _is_zero(value: Any) -> bool:
    return isinstance(value, int) and value == 0


class IRBuilder(tir.ir_builder.IRBuilder):
    def scope_attr(self, node: Any, attr_key: str, value: Any) -> None:
        if attr_key.startswith("pragma_"):
            self.pragma(attr_key.removeprefix("pragma_"), value)
        elif attr_key not in ("thread_extent", "virtual_thread"):
            raise missing(f"scope_attr {attr_key!r}", ("thread_extent", "virtual_thread", "pragma_*"))
        elif not getattr(node, "thread_tag", ""):
            raise ScheduleError(f"{attr_key} is an attribute of a te.thread_axis, not of {node!r}")
        # TVM launches one block or thread where it is told 0.
        elif (position := self.thread(node.thread_tag, 1 if _is_zero(value) else whole(value))) is not node.var:
            self.emit(tir.Let(node.var, position))

    def for_range(  # type: ignore[override]
        self, begin: Any, end: Any, name: str = "i", dtype: str = "int32", kind: str = "serial", for_type: str = ""
    ) -> Any:
        return super().for_range(whole(begin), as_expr(whole(end)).astype(dtype), name, for_type or kind)

    def allocate(self, dtype: object, shape: Any, name: str = "buf", scope: str | None = None) -> Any:
        return super().allocate(dtype, whole(shape), name, scope or "local")

    def pointer(self, content_type: object, name: str = "ptr", scope: str = "") -> Any:
        """Memory that nothing provides, so a statement that uses it can be looked at, but not built."""
        return self.buffer_ptr(tir.Buffer(name, tir.DType(content_type), (te.var(f"{name}_size"),), scope or "global"))

    def likely(self, expr: Any) -> Any:
        return expr


class Range(NamedTuple):
    min: tir.Expr
    extent: tir.Expr

    @classmethod
    def from_min_extent(cls, min_value: Any, extent: Any) -> Self:
        return cls(as_expr(min_value), as_expr(extent))


def _with_attribute(node: Any, attr_key: str, value: Any, body: tir.Stmt) -> tir.Stmt:
    ib = IRBuilder()
    ib.scope_attr(node, attr_key, value)
    ib.emit(body)
    return ib.get()


def _is_prefetch(stmt: object) -> bool:
    return isinstance(stmt, tir.Pragma) and stmt.key == "prefetch"


def _has_attribute(stmt: object) -> bool:
    if isinstance(stmt, tir.For):
        return stmt.kind in (tir.LoopKind.THREAD, tir.LoopKind.VTHREAD)
    return isinstance(stmt, tir.Pragma) and not _is_prefetch(stmt)


def _prefetch(buffer: Any, bounds: Any) -> tir.Stmt:
    """A hint around no statement, which a build drops."""
    return tir.Pragma("prefetch", tuple(bounds), IRBuilder().get())


def _schedule_ops(sch: te.Schedule, dom_map: Any = None) -> tir.Stmt:
    inputs = [stage.op for stage in sch.stages if isinstance(stage.op, te.PlaceholderOp)]
    states = {state.op for stage in sch.stages for state in getattr(stage.op, "state_placeholder", ())}
    return cw.lower(sch, [tensor for op in (*inputs, *sch.outputs) if op not in states for tensor in op.outputs]).body


NODES: dict[str, Any] = {
    **{name: getattr(tir, name) for name in ("Allocate", "For", "Stmt", "Store", "While")},
    "AttrStmt": node_class("AttrStmt", _with_attribute, _has_attribute),
    "IfThenElse": tir.If,
    "Prefetch": node_class("Prefetch", _prefetch, _is_prefetch),
    "SeqStmt": tir.Seq,
}
SCHEDULE: dict[str, Any] = {"Buffer": tir.Buffer, "InferBound": te.infer_bounds, "ScheduleOps": _schedule_ops}
