"""Refuse what the accelerator cannot run, in the user's terms: stray statements, wrong memories, full scratchpads."""

from crosswarp import ScheduleError, UnsupportedError, tir
from crosswarp.backends import Context, Instruction, Kernel, Window, buffers_used, walk_stmts
from crosswarp_npu.layout import layout
from crosswarp_npu.machine import COMPUTE, COPY, HOST, Machine, Operand, limit_name, violation


def check_program(kernel: Kernel, context: Context) -> Kernel:
    machine = Machine.of(context.capabilities)
    for stmt in walk_stmts(kernel.body):
        if isinstance(stmt, Instruction):
            _check_instruction(stmt, machine)
        elif isinstance(stmt, tir.Store):
            raise ScheduleError(_why_stray(stmt))
        elif not isinstance(stmt, tir.Seq | tir.For | tir.If | tir.Allocate | tir.Let):
            raise ScheduleError(f"npu has no instruction for `{stmt}`")
    _check_capacity(kernel, machine)
    return kernel


def _check_instruction(instruction: Instruction, machine: Machine) -> None:
    if len(instruction.outputs) != 1:
        raise ScheduleError(f"`{instruction.name}` takes one output, not {len(instruction.outputs)}")
    operands = []
    for each in (*instruction.outputs, *instruction.inputs):
        if isinstance(each, Window):
            if each.buffer.dtype.lanes > 1:
                raise UnsupportedError("vector_types", f"`{each.buffer!r}` holds vectors, and npu takes scalars")
            operands.append(Operand(each.buffer.name, each.buffer.scope, each.buffer.dtype, len(each.shape)))
        elif isinstance(each, tir.Const):
            operands.append(Operand(str(each)))
        else:
            raise ScheduleError(f"`{instruction.name}` takes windows and constants, not `{each}`")
    if (complaint := violation(instruction.name, operands, machine)) is not None:
        raise ScheduleError(complaint)


def _why_stray(store: tir.Store) -> str:
    if isinstance(store.value, tir.Load):
        return f"`{store}` is a copy with no `{COPY}` pragma; npu.load, npu.store and npu.mark add it"
    for buffer in buffers_used(store):
        if buffer.scope == HOST:
            return (
                f"`{store}` computes on `{buffer.name}` in host memory, and npu computes only on its scratchpads; "
                "stage it with npu.load or npu.store"
            )
    return f"`{store}` is not an instruction of npu; tensorize its stage, or mark it `{COMPUTE}`"


def _check_capacity(kernel: Kernel, machine: Machine) -> None:
    placed = layout(kernel)
    for count, each in enumerate(placed, 1):
        scope = each.buffer.scope
        if each.end > machine.capacity(scope):
            held = ", ".join(f"`{x.buffer!r}` ({x.size} bytes)" for x in each.rivals(placed[:count]))
            raise ScheduleError(
                f"{scope} overflows: it has {machine.capacity(scope)} bytes, and needs {each.end} for {held}. "
                f"Compute smaller tiles, use another scratchpad, or set -{limit_name(scope)}."
            )
