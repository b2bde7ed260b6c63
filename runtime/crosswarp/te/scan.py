"""Recurrences along a tensor's first axis."""

from collections.abc import Sequence
from typing import Any

from crosswarp.argument_types import checked
from crosswarp.errors import ScheduleError
from crosswarp.te.axis import new_axis
from crosswarp.te.define import outputs_of
from crosswarp.te.reduction import Reduce
from crosswarp.te.tensor import ComputeOp, Operation, PlaceholderOp, ScanOp, Tensor, as_tensors, producers_first
from crosswarp.tir.bounds import Facts
from crosswarp.tir.construct import const, maximum
from crosswarp.tir.expr import TRUE, Const, Expr, IfThenElse, Var
from crosswarp.tir.simplify import prove, simplify
from crosswarp.tir.visit import loads, substitute, walk_exprs

Tensors = Tensor | Sequence[Tensor]


@checked
def scan(
    init: Tensors,
    update: Tensors,
    state_placeholder: Tensors,
    inputs: Tensors | None = None,
    name: str = "scan",
    tag: str = "",
) -> Any:
    """The states, whose first steps are `init` and whose later ones are `update`.

    `update` reads earlier steps through the placeholders. `inputs` need not be given: they are found.
    """
    inits, updates, states = (
        as_tensors(given, f"the {role} of scan `{name}`")
        for role, given in (("init", init), ("update", update), ("state", state_placeholder))
    )
    if not len(inits) == len(updates) == len(states) > 0:
        raise ScheduleError(f"scan `{name}` has {len(inits)} inits, {len(updates)} updates and {len(states)} states")
    if len({*inits, *updates, *states}) < 3 * len(states):
        raise ScheduleError(f"scan `{name}` needs a tensor of its own for each init, update and state")
    for first, later, state in zip(inits, updates, states, strict=True):
        _check_state(name, first, later, state)
        if first.shape[0] is not inits[0].shape[0] or state.shape[0] is not states[0].shape[0]:
            raise ScheduleError(f"in scan `{name}`, `{state.name}` and `{states[0].name}` differ in their steps")
    written = {*inits, *updates}
    for stray in (output for tensor in (*inits, *updates) for output in tensor.op.outputs if output not in written):
        raise ScheduleError(
            f"in scan `{name}`, all outputs of `{stray.op.name}` must be states, but `{stray.name}` is not"
        )
    start, steps = inits[0].shape[0], states[0].shape[0]
    # A symbolic extent may be negative, and the loop then empty. Left so, it shows that each step is within the state.
    later_steps = simplify(maximum(steps - start, 0) if isinstance(steps, Const) else steps - start)
    axis = new_axis(f"{name}.idx", later_steps, start=start)
    op = ScanOp(name, tag, axis, inits, updates, states)
    _check_causality(op)
    return outputs_of(op)


def _check_state(name: str, init: Tensor, update: Tensor, state: Tensor) -> None:
    kinds = (init, ComputeOp), (update, ComputeOp), (state, PlaceholderOp)
    if not all(isinstance(tensor.op, kind) for tensor, kind in kinds):
        raise ScheduleError(
            f"in scan `{name}`, init and update come from te.compute, and the state from te.placeholder"
        )
    if not state.shape:
        raise ScheduleError(f"in scan `{name}`, `{state.name}` has no axis to scan along")
    for tensor, skipped in ((init, 1), (update, 0)):
        pairs = zip(tensor.shape[skipped:], state.shape[skipped:], strict=False)
        if tensor.dtype is not state.dtype or tensor.ndim != state.ndim or any(a is not b for a, b in pairs):
            raise ScheduleError(f"in scan `{name}`, `{tensor!r}` does not match the state `{state!r}`")
    if not isinstance(init.shape[0], Const):
        raise ScheduleError(f"in scan `{name}`, `{init.name}` must cover a constant number of steps")


def cell_of(scan_op: ScanOp, order: Sequence[Operation], current: dict[Operation, Operation]) -> set[Operation]:
    """The operations, among `order` (producers first), that run in each step."""
    cell = {tensor.op for tensor in scan_op.update}
    states = {state.op for state in scan_op.state_placeholder}
    for op in order:
        if op is not scan_op and any(t.op in cell or t.op in states for t in current.get(op, op).input_tensors):
            cell.add(op)
    return cell


def _check_causality(scan_op: ScanOp) -> None:
    """A step may read states only at earlier steps, and other tensors of the cell no later than its own."""
    order = producers_first(tensor.op for tensor in scan_op.input_tensors)
    cell = cell_of(scan_op, order, {})
    if any(tensor.op in cell for tensor in scan_op.init):
        raise ScheduleError(f"the init of scan `{scan_op.name}` reads a state")
    guarded = any(map(_may_skip_reads, cell))
    time = scan_op.scan_axis
    now = time.range.min + time.var
    positions: dict[Operation, dict[Expr | None, None]] = {tensor.op: {now: None} for tensor in scan_op.update}
    for op in (op for op in reversed(order) if op in cell):
        if not isinstance(op, ComputeOp):
            raise ScheduleError(f"`{op.name}` is inside the cell of scan `{scan_op.name}`, so it must be a te.compute")
        for position in positions.get(op, {}):
            # A variable can be bounded only in terms of older ones, and the scan's own axis is the newest.
            own = {axis: axis.var.fresh() for axis in (*op.axis, *op.reduce_axis)}
            at: dict[Var, Expr] = {axis.var: var for axis, var in own.items()}
            if position is not None:
                at[op.axis[0].var] = position.astype(op.axis[0].var.dtype)
            facts = Facts().in_loop(time.var, time.range.extent)
            for axis, var in own.items():
                facts = facts.in_loop(var, substitute(axis.range.min + axis.range.extent, at))
            for load in loads(*op.exprs):
                assert isinstance(load.buffer, Tensor)
                step = simplify(substitute(load.indices[0], at), facts) if load.indices else None
                positions.setdefault(load.buffer.op, {})[step] = None
                is_state = load.buffer in scan_op.state_placeholder
                if step is None or not (is_state or load.buffer in scan_op.update):
                    continue
                read = f"in scan `{scan_op.name}`, `{op.name}` reads `{load}`"
                if not prove(now > step if is_state else now >= step, facts):
                    raise ScheduleError(f"{read}, which may not be computed yet")
                if not guarded and prove(substitute(step, {time.var: const(0, time.var.dtype)}) < 0, Facts()):
                    raise ScheduleError(f"{read}, which at step {time.range.min} is before step 0; lengthen the init")


def _may_skip_reads(op: Operation) -> bool:
    exprs = walk_exprs(*op.exprs) if isinstance(op, ComputeOp) else ()
    return any(isinstance(x, IfThenElse) or (isinstance(x, Reduce) and x.condition is not TRUE) for x in exprs)
