"""How floats are laid out in bits, for the types that a pass converts with integer arithmetic."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class FloatFormat:
    """A sign, then an exponent, then a fraction. An exponent of zero marks a denormal."""

    bits: int
    fraction: int
    bias: int
    specials: Literal["ieee", "fn", "fnuz"] = "ieee"
    """`fn` has no infinity, and all ones after the sign is NaN. In `fnuz` the only NaN takes the place of -0.0."""

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def largest(self) -> int:
        """The bits of the largest finite number."""
        return self.sign - 1 - {"ieee": 1 << self.fraction, "fn": 1, "fnuz": 0}[self.specials]

    @property
    def has_infinity(self) -> bool:
        return self.specials == "ieee"


NARROW_FLOATS = {
    "bfloat16": FloatFormat(16, 7, 127),
    "float8_e4m3fn": FloatFormat(8, 3, 7, "fn"),
    "float8_e5m2": FloatFormat(8, 2, 15),
    "float8_e4m3fnuz": FloatFormat(8, 3, 8, "fnuz"),
    "float8_e5m2fnuz": FloatFormat(8, 2, 16, "fnuz"),
}
"""The types of TIR that come from `ml_dtypes`, under its names. No device needs to know them."""
