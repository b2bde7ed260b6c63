"""Turn a function that makes one step of a recurrence into a `te.scan`.

The function is called once, on placeholders. Each tensor that it defines from those is then defined anew, with one
more axis for the step. So the number of kernels does not grow with the number of steps.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

from crosswarp import te
from crosswarp.te import Tensor
from crosswarp.tir import Expr, Load
from crosswarp_suites.onnx_import.operators.values import Body, computed, item, shape_of

Timed = Callable[..., Expr]
"""From a step and a position, gives an element."""


def _over_steps(given: Mapping[Tensor, Timed], steps: int) -> Callable[[Tensor], Timed]:
    """Gives any tensor's elements at each step, from those of the `given` ones."""

    @functools.cache
    def varies(tensor: Tensor) -> bool:
        return tensor in given or any(map(varies, tensor.op.input_tensors))

    @functools.cache
    def redefined(op: te.ComputeOp) -> Sequence[Tensor]:
        def element(step: Expr, *at: Expr) -> list[Expr]:
            # Expressions are interned, so each is its own key.
            done: dict[Expr, Expr] = {axis.var: i for axis, i in zip(op.axis, at, strict=True)}

            def moved(expr: Expr) -> Expr:
                if expr not in done:
                    children = [*map(moved, expr.children)]
                    if isinstance(expr, Load) and isinstance(expr.buffer, Tensor):
                        done[expr] = timed(expr.buffer)(step, *children)
                    else:
                        done[expr] = expr.with_children(children) if children else expr
                return done[expr]

            return [*map(moved, op.body)]

        results = te.compute((steps, *op.outputs[0].shape), element, name=op.name)
        return [results] if isinstance(results, Tensor) else list(results)

    def timed(tensor: Tensor) -> Timed:
        if tensor in given:
            return given[tensor]
        if not varies(tensor):
            return lambda step, *at: tensor(*at)
        assert isinstance(tensor.op, te.ComputeOp), f"`{tensor.name}` cannot be part of a step"
        return redefined(tensor.op)[tensor.value_index]

    return timed


def _shifted(timed: Timed, by: int) -> Timed:
    return lambda step, *at: timed(step + by, *at)


def recur(step: Body, initial: Sequence[Tensor], sequences: Sequence[Tensor]) -> list[Tensor]:
    """`step(*states, *items)` gives the new states, and then any outputs. `sequences` have the steps first.

    Gives the last states, and then each output of all the steps.
    """
    steps = shape_of(sequences[0])[0]
    before = [te.placeholder(each.shape, each.dtype, "before") for each in initial]
    items = [te.placeholder(each.shape[1:], each.dtype, "item") for each in sequences]
    results = step(*before, *items)
    after, outputs = results[: len(initial)], results[len(initial) :]
    read: dict[Tensor, Timed] = dict(zip(items, sequences, strict=True))

    states = [te.placeholder((steps + 1, *each.shape), each.dtype, "state") for each in initial]
    within = _over_steps(read | dict(zip(before, states, strict=True)), steps)
    starts = [computed("start", (1, *shape_of(each)), within(each)) for each in initial]
    updates = [computed("update", shape_of(s), _shifted(within(x), -1)) for s, x in zip(states, after, strict=True)]
    scanned = te.scan(starts, updates, states)
    histories: list[Tensor] = [scanned] if isinstance(scanned, Tensor) else list(scanned)

    # Once all the states are there, the steps' outputs do not wait for one another.
    read |= {x: _shifted(history, 1) for x, history in zip(after, histories, strict=True)}
    afterwards = _over_steps(read | dict(zip(before, histories, strict=True)), steps)
    stacked = [computed("outputs", (steps, *shape_of(each)), afterwards(each)) for each in outputs]
    return [*(item(history, steps) for history in histories), *stacked]
