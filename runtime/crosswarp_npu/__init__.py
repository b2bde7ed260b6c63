"""`npu`, an emulated scratchpad accelerator. It joins crosswarp only as an outside back end can; see docs/npu.md."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from crosswarp import DeviceError
from crosswarp.backends import Backend, Driver, each_kernel, flatten, simplify_kernel
from crosswarp_npu import assembler, layout, operators
from crosswarp_npu.intrinsics import gemm, gemv, matrix, vector, vector_sum
from crosswarp_npu.legality import check_program
from crosswarp_npu.machine import KIND
from crosswarp_npu.microcode import listing, microcode
from crosswarp_npu.program import as_one_program
from crosswarp_npu.selection import select_instructions
from crosswarp_npu.staging import load, mark, store

if TYPE_CHECKING:
    from crosswarp_npu.simulator import Cycles

__all__ = ["backend", "cycles", "gemm", "gemv", "load", "mark", "matrix", "store", "vector", "vector_sum"]


def cycles() -> "Cycles":
    """Those of the latest launch: their `total`, and how long each unit was `busy`."""
    from crosswarp_npu.driver import SIMULATOR

    if SIMULATOR.latest is None:
        raise DeviceError("no launch has finished on npu (emulated), so there are no cycles to give")
    return SIMULATOR.latest


def _discover() -> Sequence[Driver]:
    from crosswarp_npu.driver import SIMULATOR

    return [SIMULATOR]


backend = Backend(
    KIND,
    assembler.emit,
    _discover,
    passes=(as_one_program, *map(each_kernel, (flatten, simplify_kernel, select_instructions, check_program))),
    needs=layout.needs,
    formats={
        "ir": lambda kernel: f"{kernel.tir}\n",
        "uop": lambda kernel: listing(microcode(kernel.tir)),
        "asm": lambda kernel: kernel.source,
    },
    schedule=operators.schedule,
    operators={"dense": operators.dense},
)
