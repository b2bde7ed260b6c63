"""The products that a device's matrix units take in one step, as the capability `matrix_units` lists them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from crosswarp.errors import ArgumentError
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.needs import Need
from crosswarp.tir.dtype import FLOAT32, INT32, DType
from crosswarp.tir.stmt import MatrixUse

TOTAL_TYPES = {"float16": FLOAT32, "bfloat16": FLOAT32, "int8": INT32}
"""In which a unit adds up the products of each type."""
_NEED = "matrix_units="
_UNIT = re.compile(rf"({'|'.join(TOTAL_TYPES)}):([1-9]\d*)x([1-9]\d*)x([1-9]\d*)")


class MatrixUnit(NamedTuple):
    """A warp adds `[rows, depth] @ [depth, columns]` to `[rows, columns]`."""

    dtype: str
    rows: int
    columns: int
    depth: int

    def __str__(self) -> str:
        return f"{self.dtype}:{self.rows}x{self.columns}x{self.depth}"

    @property
    def total(self) -> DType:
        return TOTAL_TYPES[self.dtype]

    def shape(self, use: MatrixUse) -> tuple[int, int]:
        return self.depth if use == "b" else self.rows, self.depth if use == "a" else self.columns


def parse_units(text: str) -> list[MatrixUnit]:
    """In the order in which the device prefers them."""
    units = []
    for item in filter(None, text.split(",")):
        if not (found := _UNIT.fullmatch(item)):
            raise ArgumentError(
                f"matrix_units lists items such as float16:16x8x16, of {', '.join(TOTAL_TYPES)}, not {item!r}"
            )
        units.append(MatrixUnit(found[1], *map(int, found.groups()[1:])))
    return units


def usable_units(capabilities: Capabilities) -> list[MatrixUnit]:
    """Those whose operands the device can keep in memory as they are. A bfloat16 is kept as its bits."""
    units = parse_units(capabilities.matrix_units)
    return [unit for unit in units if capabilities["int16" if unit.dtype == "bfloat16" else unit.dtype]]


def need_of(unit: str) -> Need:
    return Need(f"{_NEED}{unit}")


def units_needed(needs: Iterable[Need]) -> list[MatrixUnit]:
    names = (need.capability for need in needs)
    return parse_units(",".join(name.removeprefix(_NEED) for name in names if name.startswith(_NEED)))


def spell_units(units: Iterable[MatrixUnit]) -> str:
    return ",".join(map(str, dict.fromkeys(units)))


MMA_SINCE = {
    MatrixUnit("float16", 16, 8, 16): 80,
    MatrixUnit("float16", 16, 8, 8): 75,
    MatrixUnit("bfloat16", 16, 8, 16): 80,
    MatrixUnit("bfloat16", 16, 8, 8): 80,
    MatrixUnit("int8", 16, 8, 32): 80,
    MatrixUnit("int8", 16, 8, 16): 80,
    MatrixUnit("int8", 8, 8, 16): 75,
}
"""The shapes of PTX's `mma` that we use, each with the first architecture that has it."""


def mma_units(architecture: int) -> str:
    return spell_units(unit for unit, first in MMA_SINCE.items() if first <= architecture)
