"""Round to float16 by hand for NVIDIA's driver, where a kernel may widen what it has narrowed.

NVIDIA's compiler drops a conversion to float16 together with one that undoes it, though both are strict. A value that
is already rounded is right with the pair or without:

    float32(float16(x))    ->    float32(float16(x, with the bits that float16 lacks rounded off))
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.tir.accesses import buffers_written
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import reinterpret, select
from crosswarp.tir.dtype import FLOAT32
from crosswarp.tir.expr import Cast, Expr, Lane, Load
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import rewrite_exprs, walk_exprs

# As the bits of a float32.
_SIGN, _INFINITY = 0x80000000, 0x7F800000
_SMALLEST_NORMAL, _TOO_LARGE = 0x38800000, 0x47800000
_DROPPED = 13


def round_before_narrowing(kernel: Kernel, context: Context) -> Kernel:
    if not widens_float16_results(kernel) or context.capabilities["sound_float16_round_trips"]:
        return kernel

    def rule(expr: Expr) -> Expr:
        narrows = isinstance(expr, Cast) and expr.dtype.element == "float16"
        return Cast(rounded(expr.children[0]), expr.dtype) if narrows else expr

    return replace(kernel, body=rewrite_exprs(kernel.body, rule))


def widens_float16_results(kernel: Kernel) -> bool:
    written = {buffer.storage for buffer in buffers_written(kernel.body)}
    return any(_widens_a_result(expr, written) for expr in walk_exprs(kernel.body))


def _widens_a_result(expr: Expr, written: set[Buffer]) -> bool:
    if not isinstance(expr, Cast) or expr.value.dtype.element != "float16":
        return False
    source = expr.value.children[0] if isinstance(expr.value, Lane) else expr.value
    return not isinstance(source, Load) or source.buffer.storage in written


def rounded(value: Expr) -> Expr:
    """The float32 that equals the nearest float16, with ties to even."""
    bits = reinterpret(value, "uint32")
    size = bits & _SIGN - 1
    normal = (size + (1 << _DROPPED - 1) - 1 + (size >> _DROPPED & 1)) >> _DROPPED << _DROPPED
    # Beside 0.5, the steps of float32 are those of float16's denormals.
    steps = reinterpret(reinterpret(size, FLOAT32) + 0.5, "uint32") - 0x3F000000
    denormal = reinterpret(steps.astype(value.dtype) * 2.0**-24, "uint32")
    finite = select(size < _SMALLEST_NORMAL, denormal, select(normal < _TOO_LARGE, normal, _INFINITY))
    return reinterpret(select(size < _INFINITY, finite | bits & _SIGN, bits), FLOAT32)
