"""Choices that a user can make for one build."""

from collections.abc import Callable
from dataclasses import dataclass

from crosswarp.argument_types import check_types
from crosswarp.errors import ArgumentError

ALLREDUCE_STRATEGIES = ("tree", "warp_sync", "shuffle")


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """Choices for one `cw.build`."""

    allreduce: str = "auto"
    """One of `tree`, `warp_sync` and `shuffle`, or `auto` for the best that the device can take."""
    fast_math: bool = False
    insert_barriers: bool = True
    auto_unroll_max_step: int = 0
    """Unrolls, unasked, the innermost loop nests that run at most this many statements."""
    unroll_explicit: bool = True
    """Whether unrolled loops are written out, or left to the device's compiler with a hint."""
    postprocess: Callable[[str], str] | None = None
    """Rewrites each kernel's source before it is compiled."""
    compile: Callable[[str], bytes] | None = None
    """Turns each kernel's source into the binary that the driver loads."""

    def __post_init__(self) -> None:
        check_types(type(self), vars(self).items())
        if self.allreduce not in ("auto", *ALLREDUCE_STRATEGIES):
            raise ArgumentError(
                f"unknown allreduce {self.allreduce!r}; choose from auto, {', '.join(ALLREDUCE_STRATEGIES)}"
            )
