"""The text of one `mma`."""

import itertools
from collections.abc import Sequence

from crosswarp.target.matrix_units import MatrixUnit

_TYPES = {"float16": "f32.f16.f16.f32", "bfloat16": "f32.bf16.bf16.f32", "int8": "s32.s8.s8.s32"}


def mma_lines(unit: MatrixUnit, total: Sequence[str], a: Sequence[str], b: Sequence[str]) -> list[str]:
    """For these registers of each fragment."""
    numbers = itertools.count()
    sums, left, right = (f"{{{', '.join(f'%{next(numbers)}' for _ in each)}}}" for each in (total, a, b))
    name = f"mma.sync.aligned.m{unit.rows}n{unit.columns}k{unit.depth}.row.col.{_TYPES[unit.dtype]}"
    kind = "f" if unit.total.is_float else "r"
    return [
        f'asm volatile("{name} {sums}, {left}, {right}, {sums};"',
        "    : " + ", ".join(f'"+{kind}"({each})' for each in total),
        "    : " + ", ".join(f'"r"({each})' for each in (*a, *b)) + ");",
    ]
