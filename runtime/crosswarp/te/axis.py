"""Axes: what a computation ranges over, and what a schedule splits, fuses and binds."""

from collections.abc import Sequence
from dataclasses import dataclass

from crosswarp.argument_types import checked
from crosswarp.errors import ScheduleError
from crosswarp.tir.construct import as_index, const
from crosswarp.tir.expr import THREAD_AXES, Expr, Index, Var
from crosswarp.tir.operand import ExprLike, Operand
from crosswarp.tir.simplify import simplify

VTHREAD = "vthread"


@dataclass(frozen=True, eq=False)
class Range:
    min: Expr
    extent: Expr


@dataclass(frozen=True, eq=False, repr=False)
class IterVar(Operand):
    """An axis of a computation, a loop of a stage or a thread axis. In an expression it stands for its position."""

    var: Var
    dom: Range | None = None
    """Absent where it follows from a split, a fusion or a binding."""
    reduces: bool = False
    thread_tag: str = ""

    @property
    def name(self) -> str:
        return self.var.name

    @property
    def range(self) -> Range:
        if self.dom is None:
            raise ScheduleError(f"axis `{self.name}` has no range of its own")
        return self.dom

    def as_expr(self) -> Expr:
        return self.var

    def __repr__(self) -> str:
        return self.name


def new_axis(name: str, extent: Expr, *, start: Expr | None = None, reduces: bool = False) -> IterVar:
    dom = Range(const(0, extent.dtype) if start is None else start.astype(extent.dtype), extent)
    return IterVar(Index(name, extent.dtype), dom, reduces)


def _as_range(dom: Sequence[ExprLike] | Range, name: str) -> Range:
    if isinstance(dom, Range):
        return dom
    if not isinstance(dom, Sequence) or len(dom) != 2:
        raise ScheduleError(f"the range of `{name}` is a pair (begin, end), not {dom!r}")
    begin, end = (as_index(bound, f"a bound of `{name}`") for bound in dom)
    return Range(begin, simplify(end - begin))


@checked
def reduce_axis(dom: Sequence[ExprLike] | Range, name: str = "rv") -> IterVar:
    """An axis to reduce over, from `dom[0]` up to `dom[1]`. The bounds may depend on the output's position."""
    bounds = _as_range(dom, name)
    return new_axis(name, bounds.extent, start=bounds.min, reduces=True)


@checked
def thread_axis(dom: str | Sequence[ExprLike] | None = None, tag: str = "", name: str = "") -> IterVar:
    """`blockIdx.x` to `threadIdx.z`, or `vthread`. Given a range, it can also take axes that are shorter."""
    tag = dom if isinstance(dom, str) else tag
    if tag != VTHREAD and tag not in THREAD_AXES:
        raise ScheduleError(f"unknown thread axis {tag!r}; the axes are {', '.join(THREAD_AXES)} and {VTHREAD}")
    bounds = None if dom is None or isinstance(dom, str) else _as_range(dom, tag)
    if bounds is not None and bounds.min is not const(0, bounds.min.dtype):
        raise ScheduleError(f"the range of {tag} must start at 0, not at {bounds.min}")
    return IterVar(Index(name or tag) if tag == VTHREAD else THREAD_AXES[tag], bounds, thread_tag=tag)
