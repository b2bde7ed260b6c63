"""Call some functions lane by lane, for a driver that gets their vector forms wrong.

In PoCL 3.1 one huge lane spoils the small ones: `sin((float4)(1e-3f, 1, 1, 3e38f)).x` is 0.008. Its vector fmod gives
NaN where the quotient overflows, and its vector pow is wrong at the ends of float64.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.expand_functions import expand_functions
from crosswarp.tir.expr import Call
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import walk_exprs

_SPOILED = ("sin", "cos", "tan", "fmod", "pow")


def expand_functions_for_driver(kernel: Kernel, context: Context) -> Kernel:
    if not context.capabilities["sound_vector_functions"]:
        context = replace(context, language=replace(context.language, lane_by_lane=_SPOILED))
    return expand_functions(kernel, context)


def calls_vector_functions(kernel: Kernel) -> bool:
    calls = (expr for expr in walk_exprs(kernel.body) if isinstance(expr, Call) and expr.dtype.lanes > 1)
    return any(call.name.removeprefix("native.") in _SPOILED for call in calls)
