"""The tags by which a schedule written for TOPI finds its way through a computation."""

import functools
from collections.abc import Callable
from typing import Any

from crosswarp import Target, te
from crosswarp_tvm.arguments import Function, as_tuple, renamed

ELEMWISE, BROADCAST, INJECTIVE, COMM_REDUCE = "elemwise", "broadcast", "injective", "comm_reduce"


def is_broadcast(tag: str) -> bool:
    return tag.startswith((ELEMWISE, BROADCAST))


def is_injective(tag: str) -> bool:
    return is_broadcast(tag) or tag.startswith(INJECTIVE)


def operations(values: Any) -> list[te.Operation]:
    """Those behind the tensors among these values, or in lists among them, each after those that it reads."""
    flat = (each for value in as_tuple(values) for each in as_tuple(value))
    pending = [each.op for each in flat if isinstance(each, te.Tensor)][::-1]
    done: dict[te.Operation, None] = {}
    while pending:
        if inputs := [tensor.op for tensor in pending[-1].input_tensors if tensor.op not in done]:
            pending += reversed(inputs)
        else:
            done[pending.pop()] = None
    return list(done)


def tagged(function: Function, tag: str, names: str = "") -> Function:
    """An operator that tags the stages it adds. `names` are TOPI's for its first parameters."""
    spelled = renamed(function, names)

    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        # Our products choose their implementation as they are defined. TOPI's need no target until they are scheduled.
        with Target.current() or Target("cpu -keys=generic"):
            result = spelled(*args, **named)
        for op in set(operations(result)) - set(operations([*args, *named.values()])):
            if isinstance(op, te.ComputeOp) and not op.tag:
                # Of an operator that reduces, the stages before and after the reduction can be inlined.
                op.tag = tag if op.reduce_axis or is_injective(tag) else BROADCAST
        return result

    return call


def traverse_inline(s: te.Schedule, final_op: te.Operation, callback: Callable[[te.Operation], None]) -> None:
    """Inlines the injective operations that lead to `final_op`, and calls back on each operation met, inputs first."""
    seen: set[te.Operation] = set()

    def visit(op: te.Operation) -> None:
        if op in seen or isinstance(op, te.PlaceholderOp):
            return
        seen.add(op)
        if is_injective(op.tag):
            if op not in s.outputs:
                s[op].compute_inline()
            for tensor in op.input_tensors:
                visit(tensor.op)
        callback(op)

    visit(final_op)
