"""What a pass is, and what it may consult."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps

from crosswarp.target.capabilities import Capabilities
from crosswarp.target.language import Language
from crosswarp.target.options import BuildOptions
from crosswarp.tir.stmt import Kernel, PrimFunc
from crosswarp.tir.visit import map_kernels


@dataclass(frozen=True)
class Context:
    """All that a pass may consult."""

    language: Language
    capabilities: Capabilities
    """Read one only where it matters: devices share a build if they agree on all that was read."""
    options: BuildOptions


Pass = Callable[[PrimFunc, Context], PrimFunc]


def each_kernel(change: Callable[[Kernel, Context], Kernel]) -> Pass:
    """The pass that applies `change` to every kernel of a host plan."""

    @wraps(change)
    def run(func: PrimFunc, context: Context) -> PrimFunc:
        return map_kernels(func, lambda kernel: change(kernel, context))

    return run
