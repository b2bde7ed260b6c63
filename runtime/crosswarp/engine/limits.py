"""How much the engine does before it gives up. Each limit is raised by a variable of the environment."""

import os
from dataclasses import dataclass

from crosswarp.errors import ArgumentError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Limit:
    variable: str
    default: int

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable, "").strip() or str(self.default)
        try:
            number = int(float(text))
        except (ValueError, OverflowError):
            number = 0
        if number < 1:
            raise ArgumentError(f"{self.variable} must be a positive number, such as {self.default}, not {text!r}")
        return min(number, 2**62)

    def unless_default(self, other: int) -> int:
        return self.value if os.environ.get(self.variable, "").strip() else other

    @property
    def advice(self) -> str:
        return f"raise {self.variable}, which is {self.value:,}"


BLOCK_STEPS = Limit("CROSSWARP_CHECK_BLOCK_STEPS", 2_000_000_000)
LAUNCH_STEPS = Limit("CROSSWARP_CHECK_LAUNCH_STEPS", 500_000_000_000)
MEGABYTES = Limit("CROSSWARP_CHECK_MB", 4096)
INSTRUCTIONS = Limit("CROSSWARP_CHECK_INSTRUCTIONS", 500_000)
"""Of a kernel, once its calls are inlined and its vectors are taken apart."""
BUDGET = Limit("CROSSWARP_CHECK_BUDGET", 200_000_000)
"""The steps of a launch that is checked on its way to a driver. A longer one is checked on a sample of its blocks."""
THREADS = Limit("CROSSWARP_CHECK_THREADS", usable_cores())
"""How many share the blocks of a long launch."""
