"""Write the definitions of tensors into the expressions that read them."""

from collections.abc import Iterable

from crosswarp.errors import ScheduleError
from crosswarp.te.tensor import ComputeOp
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import Expr, Load
from crosswarp.tir.limits import MOST_INLINED_LEVELS, MOST_INLINED_READS
from crosswarp.tir.visit import rewriter, walk_exprs


class Inliner:
    def __init__(self) -> None:
        self._definitions: dict[Buffer, tuple[ComputeOp, int]] = {}
        self._levels: dict[Buffer, int] = {}

    def __contains__(self, tensor: Buffer) -> bool:
        return tensor in self._definitions

    def add(self, op: ComputeOp, value_index: int) -> None:
        """Producers first."""
        tensor = op.output(value_index)
        self._definitions[tensor] = op, value_index
        self._levels[tensor] = self._depth([op.body[value_index]])

    def _depth(self, exprs: Iterable[Expr]) -> int:
        """At most how deep they are once written out, found without writing them out."""
        depths: dict[Expr, int] = {}
        for expr in walk_exprs(*exprs):
            own = self._levels.get(expr.buffer, 1) if isinstance(expr, Load) else 1
            depths[expr] = own + max((depths[child] for child in expr.children), default=isinstance(expr, Load))
        return max(depths.values(), default=0)

    def written_out(self, exprs: Iterable[Expr], owner: str) -> list[Expr]:
        exprs, reads = list(exprs), 0

        def excess(what: str) -> ScheduleError:
            return ScheduleError(f"with the stages that it inlines, `{owner}` {what}; keep some of them in memory")

        # From the reader down, so that a chain of stages is written out once rather than once for each of its links.
        @rewriter
        def expand(expr: Expr) -> Expr:
            nonlocal reads
            if not (isinstance(expr, Load) and expr.buffer in self):
                return expr
            if (reads := reads + 1) > MOST_INLINED_READS:
                raise excess(f"reads them at more than {MOST_INLINED_READS} places")
            op, value_index = self._definitions[expr.buffer]
            return expand(op.element(value_index, expr.indices))

        if self._depth(exprs) > MOST_INLINED_LEVELS:
            raise excess(f"nests more than {MOST_INLINED_LEVELS} operations")
        return list(map(expand, exprs))
