"""Schedule a whole computation: decide which tensors get a kernel, and fuse the others into those."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from crosswarp.backends.interface import backend_of
from crosswarp.errors import ArgumentError
from crosswarp.ops.schedules.elementwise import schedule_elementwise
from crosswarp.ops.schedules.planner import Planner
from crosswarp.ops.schedules.reduction import schedule_rows, split_long_reduction
from crosswarp.target.target import Target
from crosswarp.te.schedule import Schedule, create_schedule
from crosswarp.te.tensor import ComputeOp, Enclosure, ExternOp, Operation, Tensor
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import ONE, Expr
from crosswarp.tir.ir_builder import as_tuple
from crosswarp.tir.stmt import Stmt
from crosswarp.tir.visit import loads

_TEMPLATE, _KERNELS = "template", "kernels"

Write = Callable[[Tensor, Target], Stmt]
"""Gives the kernels that store a tensor, for a target."""


@dataclass(frozen=True)
class Template:
    """How an implementation wants its stages scheduled."""

    inner: Sequence[Tensor]
    """The stages that `apply` takes care of."""
    apply: Callable[[Schedule, Tensor], None]
    """Is given the tensor to store: the implementation's result, or the last element-wise operator on it."""

    @property
    def attrs(self) -> dict[str, Any]:
        """For the te.compute of the result, which must not be a reduction."""
        return {_TEMPLATE: self}


def with_kernels(result: Tensor, inputs: Sequence[Tensor], write: Write) -> Tensor:
    """Has `schedule` compute `result` from `inputs` by hand. Its definition still says what it means."""
    result.op.attrs[_KERNELS] = inputs, write
    return result


def enclosed(
    name: str, shape: tuple[Expr, ...], dtype: DType, inputs: Sequence[Tensor], enclosure: Enclosure, write: Write
) -> Tensor:
    """A tensor of integers for which te has no definition of a bearable cost, so that NumPy says what it means."""
    op = ExternOp(name, "", inputs, [(dtype, shape)])
    op.enclosure = enclosure
    return with_kernels(op.output(0), inputs, write)


def schedule(outs: Tensor | Sequence[Tensor], target: str | Target | None = None) -> Schedule:
    """A parallel schedule for any computation, whether it comes from `ops` or from te.compute.

    `outs` lists every tensor that is to be an output of the function. Others may never reach memory.
    """
    chosen = Target.current() if target is None else Target(target)
    if chosen is None:
        raise ArgumentError("ops.schedule needs a target, such as 'cuda' or dev.target")
    s = create_schedule(as_tuple(outs))
    if (own := backend_of(chosen.kind).schedule) is not None:
        own(s, chosen)
        return s
    for stage in s.stages:
        if _KERNELS in stage.op.attrs:
            inputs, write = stage.op.attrs[_KERNELS]
            stage._compute_by_hand(inputs, write(stage.op.output(0), chosen))
    chains = _template_chains(s, chosen)
    claims = [[*chain, *(tensor.op for tensor in template.inner)] for template, chain in chains]
    claimed = {op for ops in claims for op in ops}
    for stage in s.stages:
        if isinstance(stage.op, ComputeOp) and stage.op not in claimed:
            split_long_reduction(s, stage.op, chosen)
    plan = Planner(s, chosen, claims)
    for template, chain in chains:
        for op in chain[:-1]:
            s[op].compute_inline()
        template.apply(s, chain[-1].output(0))
    for op in plan.inlined:
        s[op].compute_inline()
    for group in plan.groups:
        if group.rows is None:
            schedule_elementwise(s, group.root, chosen)
        else:
            schedule_rows(s, group, chosen)
    return s


def _template_chains(s: Schedule, target: Target) -> list[tuple[Template, list[Operation]]]:
    """Each template, with its result and the element-wise operators on that which can share its kernel."""
    ops = [stage.op for stage in s.stages]
    readers: dict[Operation, list[Operation]] = defaultdict(list)
    for op in ops:
        for producer in dict.fromkeys(tensor.op for tensor in op.input_tensors):
            readers[producer].append(op)
    templates: dict[Operation, Template] = {op: op.attrs[_TEMPLATE] for op in ops if _TEMPLATE in op.attrs}
    taken = {*templates, *(tensor.op for template in templates.values() for tensor in template.inner)}
    chains = []
    for op, template in templates.items():
        chain = [op]
        while chain[-1] not in s.outputs and len(readers[chain[-1]]) == 1:
            (reader,) = readers[chain[-1]]
            fused = {*chain, reader, *(tensor.op for tensor in template.inner)}
            buffers = {tensor for each in fused for tensor in each.input_tensors if tensor.op not in fused}
            too_many = len(buffers) + reader.num_outputs > target.capabilities.max_buffers
            if reader in taken or too_many or not _follows(reader, chain[-1]):
                break
            chain.append(reader)
        taken.update(chain)
        chains.append((template, chain))
    return chains


def _follows(reader: Operation, producer: Operation) -> bool:
    """Whether each element of `reader` needs just the same element of `producer`."""
    if not isinstance(reader, ComputeOp) or reader.reduction is not None:
        return False
    (tensor,) = producer.outputs if producer.num_outputs == 1 else (None,)
    if tensor is None or [id(e) for e in tensor.shape] != [id(e) for e in reader.output(0).shape]:
        return False
    reads = [load for load in loads(*reader.body) if load.buffer is tensor]
    pairs = [pair for load in reads for pair in zip(load.indices, reader.axis, strict=True)]
    return all(index is axis.var or axis.range.extent is ONE for index, axis in pairs)
