"""The accelerator: its memories, its types and its instructions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from crosswarp import ArgumentError, UnsupportedError
from crosswarp.backends import Capabilities, Language, TargetKind

HOST = "global"
BUFFERS = ("buffer0", "buffer1", "buffer2", "buffer3")
ACC = "acc"
SCRATCHPADS = (*BUFFERS, ACC)

COPY, COMPUTE = "copy", "compute"
"""The pragmas that turn a loop nest into an instruction."""

_TYPES = (("float16", "float32"), ("int8", "int16"), ("int8", "int32"))


@dataclass(frozen=True)
class Machine(Capabilities):
    """Every type up to 32 bits can be copied. Only `narrow` and `wide` can be computed with."""

    device_class: str = "accelerator"
    int64: bool = False
    float64: bool = False
    max_threads_per_block: int = 1
    max_shared_memory_per_block: int = 0

    narrow: str = "float16"
    wide: str = "float32"
    cores: int = 4
    max_buffer0_bytes: int = 64 * 1024
    max_buffer1_bytes: int = 64 * 1024
    max_buffer2_bytes: int = 64 * 1024
    max_buffer3_bytes: int = 64 * 1024
    max_acc_bytes: int = 16 * 1024

    def __post_init__(self) -> None:
        if (self.narrow, self.wide) not in _TYPES:
            pairs = "; ".join(f"-narrow={narrow} -wide={wide}" for narrow, wide in _TYPES)
            raise ArgumentError(f"npu cannot widen {self.narrow} to {self.wide}; choose from {pairs}")
        if self.cores < 1:
            raise ArgumentError("npu needs at least one core")

    @staticmethod
    def of(capabilities: Capabilities) -> "Machine":
        assert isinstance(capabilities, Machine)
        return capabilities

    def capacity(self, scope: str) -> int:
        return int(self[limit_name(scope)])

    def require_type(self, dtype: str, who: str, wide_only: bool = False) -> None:
        if dtype != self.wide and (wide_only or dtype != self.narrow):
            offered = f"sums products in {self.wide}" if wide_only else f"has {self.narrow} and {self.wide}"
            raise UnsupportedError(f"{dtype}_arithmetic", f"{who} computes in {dtype}, but this npu {offered}")


def limit_name(scope: str) -> str:
    return f"max_{scope}_bytes"


class Form(NamedTuple):
    """Where an instruction's operands may live. Each instruction has one output."""

    unit: str
    output: tuple[str, ...]
    inputs: tuple[tuple[str, ...], ...]
    max_rank: int = 2


IMMEDIATE = "an immediate"
_VALUE = (*BUFFERS, IMMEDIATE)
UNARY = ("exp", "log")
BINARY = ("add", "sub", "mul", "div", "min", "max")

INSTRUCTIONS = {
    "dma.load": Form("dma", BUFFERS, ((HOST,),), 4),
    "dma.store": Form("dma", (HOST,), (BUFFERS,), 4),
    "buffer.copy": Form("copy", BUFFERS, (BUFFERS,), 4),
    "acc.copy": Form("copy", SCRATCHPADS, (SCRATCHPADS,), 4),
    "fill": Form("vector", SCRATCHPADS, ((IMMEDIATE,),)),
    **{f"vector.{name}": Form("vector", BUFFERS, (BUFFERS,)) for name in (*UNARY, "convert", "sum", "sum.acc")},
    **{f"vector.{name}": Form("vector", BUFFERS, (_VALUE, _VALUE)) for name in BINARY},
    "matrix.add": Form("matrix", SCRATCHPADS, (BUFFERS, BUFFERS)),
    "matrix.mul": Form("matrix", SCRATCHPADS, (BUFFERS, BUFFERS)),
    "gemm": Form("matrix", SCRATCHPADS, (BUFFERS, BUFFERS)),
    "gemm.acc": Form("matrix", (ACC,), (BUFFERS, BUFFERS)),
}


class Operand(NamedTuple):
    """What is known of one before the program runs."""

    name: str
    scope: str = IMMEDIATE
    dtype: str = ""
    rank: int = 0


def violation(name: str, operands: Sequence[Operand], machine: Machine) -> str | None:
    """Why there is no such instruction. The compiler asks, and so does the simulator, which trusts no program."""
    form = INSTRUCTIONS[name]
    if len(operands) != 1 + len(form.inputs):
        return f"`{name}` takes one output and {len(form.inputs)} inputs, not {len(operands)} operands"
    moves = form.unit in ("dma", "copy")
    for operand, scopes in zip(operands, (form.output, *form.inputs), strict=True):
        if operand.scope == HOST and not moves:
            return f"`{name}` would compute on `{operand.name}` in host memory; copy it to or from a scratchpad"
        if operand.scope not in scopes:
            where = "host memory" if operand.scope == HOST else operand.scope
            return f"`{operand.name}` is in {where}, and `{name}` takes that operand in {' or '.join(scopes)}"
        if operand.rank > form.max_rank:
            return f"`{name}` takes windows of up to {form.max_rank} axes, and `{operand.name}` has {operand.rank}"
    output = operands[0]
    if moves:
        differ = output.dtype != operands[1].dtype
        return f"`{name}` cannot convert {operands[1].dtype} to {output.dtype}" if differ else None
    for operand in (each for each in operands if each.scope != IMMEDIATE):
        machine.require_type(operand.dtype, f"`{name}` on `{operand.name}`", operand is output and "gemm" in name)
    if name in ("vector.exp", "vector.log", "vector.div") and not output.dtype.startswith("float"):
        return f"`{name}` takes floats, not {output.dtype}"
    return None


# The vector unit works in float64 and rounds once, so it is off by that rounding and by NumPy's own error.
_LANGUAGE = Language("npu", has_threads=False, ulp_limits={"div": (0.5, 0.5), "exp": (0.501, 1), "log": (0.501, 1)})
KIND = TargetKind("npu", (), Machine(), _LANGUAGE, scopes=SCRATCHPADS, instructions=tuple(INSTRUCTIONS))
