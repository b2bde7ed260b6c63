"""CUDA's allowances, from "Mathematical Functions" in its Programming Guide, and from the instructions of the PTX ISA.

The guide has none for `norm` and `rnorm` of an array, and for `jn` and `yn` only at some orders. Those keep their
nearest results.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import pi

from crosswarp.engine.ir import BF16, F16, F32, Type
from crosswarp.engine.number import Number
from crosswarp.engine.ptx import floats, libdevice
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.formulas import ROUNDINGS
from crosswarp.engine.ptx.syntax import Opcode
from crosswarp.engine.worst.builder import Manner, WorstBuilder
from crosswarp.engine.worst.erring import Allowance, unless_prescribed

_STEPS = {
    "rsqrt": (2, 1), "cbrt": (1, 1), "rcbrt": (1, 1), "hypot": (3, 2), "rhypot": (2, 1), "norm3d": (3, 2),
    "rnorm3d": (2, 1), "norm4d": (3, 2), "rnorm4d": (2, 1), "exp": (2, 1), "exp2": (2, 1), "exp10": (2, 1),
    "expm1": (1, 1), "log": (1, 1), "log2": (1, 1), "log10": (2, 1), "log1p": (1, 1), "sin": (2, 2), "cos": (2, 2),
    "tan": (4, 2), "sinpi": (1, 2), "cospi": (1, 2), "asin": (2, 2), "acos": (2, 2), "atan": (2, 2), "atan2": (3, 2),
    "sinh": (3, 2), "cosh": (2, 1), "tanh": (2, 1), "asinh": (3, 3), "acosh": (4, 3), "atanh": (3, 2), "pow": (4, 2),
    "erf": (2, 2), "erfc": (4, 5), "erfinv": (2, 5), "erfcinv": (4, 6), "erfcx": (4, 4), "normcdf": (5, 5),
    "normcdfinv": (5, 8), "lgamma": (6, 4), "tgamma": (5, 10), "cyl_bessel_i0": (6, 6), "cyl_bessel_i1": (6, 6),
}  # fmt: skip
"""For float32, and for float64."""
_SINE = Allowance(absolute=2**-14.7, inside=(-2 * pi, 2 * pi, Allowance(absolute=2**-20.5)))


def _near_zero(absolute: float) -> Allowance:
    """Beyond pi the guide says only that the error is larger, so that of PTX's instruction is used."""
    inner = Allowance(absolute=2**-20.5, inside=(-pi, pi, Allowance(absolute=absolute)))
    return Allowance(absolute=2**-14.7, inside=(-2 * pi, 2 * pi, inner))


def _near_one(steps: int, absolute: float) -> Allowance:
    return Allowance(steps=steps, inside=(0.5, 2, Allowance(absolute=absolute)))


_FAST = {
    "exp": Allowance(steps=2, growth=1.173),
    "exp10": Allowance(steps=2, growth=2.97),
    "log": _near_one(3, 2**-21.41),
    "log2": _near_one(2, 2**-22),
    "log10": _near_one(3, 2**-24),
    "sin": _near_zero(2**-21.41),
    "cos": _near_zero(2**-21.19),
    "tanh": Allowance(relative=2**-11),
}
_BESSEL = Allowance(absolute=2.2e-6, inside=(-8, 8, Allowance(steps=9)))
_LIBRARY: dict[str, tuple[str, Allowance]] = {
    **{f"{name}f": (name, Allowance(steps=steps)) for name, (steps, _) in _STEPS.items()},
    **{name: (name, Allowance(steps=steps)) for name, (_, steps) in _STEPS.items()},
    **{f"fast_{name}f": (name, allowance) for name, allowance in _FAST.items()},
    **{f"{name}f": (name, _BESSEL) for name in ("j0", "j1", "y0", "y1")},
}
"""With the name of the same function of doubles."""
_INSTRUCTIONS: dict[tuple[str, Type], Allowance] = {
    ("div", F32): Allowance(steps=2),
    ("rcp", F32): Allowance(steps=1),
    ("sqrt", F32): Allowance(relative=2**-23),
    ("rsqrt", F32): Allowance(relative=2**-22.9),
    ("sin", F32): _SINE,
    ("cos", F32): _SINE,
    ("lg2", F32): Allowance(relative=2**-22, inside=(0.5, 2, Allowance(absolute=2**-22))),
    ("ex2", F32): Allowance(steps=2),
    ("ex2", F16): Allowance(relative=2**-9.9),
    ("ex2", BF16): Allowance(relative=2**-7),
    ("tanh", F32): Allowance(relative=2**-11),
    ("tanh", F16): Allowance(absolute=2**-10.987),
    ("tanh", BF16): Allowance(absolute=2**-8),
}
"""With `.approx` or `.full`."""


class WorstContext(Context):
    builder: WorstBuilder

    def __init__(self, width: int, architecture: int, seed: int) -> None:
        super().__init__(width, architecture, WorstBuilder(seed))

    def compute(self, op: Opcode, formula: Callable[..., Number], operands: Sequence[Number]) -> Number:
        if op.name in ("add", "sub", "mul") and not any(map(op.has, ROUNDINGS)):
            with self.builder.in_manner(Manner(may_fuse=True)):
                return formula(op, *operands)
        if (op.has("approx") or op.has("full")) and (allowance := _INSTRUCTIONS.get((op.name, operands[0].type))):
            exact = floats.APPROXIMATED.get(op.name) or partial(formula, op)
            return unless_prescribed(exact, operands[0].type, allowance, *operands)
        return formula(op, *operands)

    def call(self, name: str, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        if name in _LIBRARY:
            twin, allowance = _LIBRARY[name]
            return unless_prescribed(libdevice.FUNCTIONS[twin], operands[0].type, allowance, *operands, name=twin)
        match name, operands:
            case "fast_fdividef", _:
                return unless_prescribed(function, F32, _INSTRUCTIONS["div", F32], *operands)
            case "fast_tanf", [x]:
                return libdevice.apply(self, "fast_sinf", x) * (1 / libdevice.apply(self, "fast_cosf", x))
            case "fast_powf", [x, y]:
                return libdevice.apply(self, "exp2f", y * libdevice.apply(self, "fast_log2f", x))
        return function(*operands)
