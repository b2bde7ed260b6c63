"""Where the PTX manual puts each element of a matrix, and the products that it has.

A layout takes a lane's group `g`, its place `t` in that, and the number `i` of an element in the lane's fragment. It
gives the row and the column.
"""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from runtime.tests.instructions import exact
from runtime.tests.instructions.forms import spellings, width_of

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f32": np.float32, "f64": np.float64}
FLOATS |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
_OF_A = {
    (8, 4, 64): lambda g, t, i: (g, t),
    (8, 16, 8): lambda g, t, i: (g, 4 * t + i),
    (8, 32, 4): lambda g, t, i: (g, 8 * t + i),
    (8, 128, 1): lambda g, t, i: (g, 32 * t + i),
    (16, 4, 32): lambda g, t, i: (g + 8 * i, t),
    (16, 4, 64): lambda g, t, i: (g + 8 * i, t),
    (16, 8, 16): lambda g, t, i: (g + 8 * (i >= 2), 2 * t + i % 2),
    (16, 8, 32): lambda g, t, i: (g + 8 * (i % 2), t + 4 * (i >= 2)),
    (16, 8, 64): lambda g, t, i: (g + 8 * (i % 2), t + 4 * (i >= 2)),
    (16, 16, 16): lambda g, t, i: (g + 8 * (i in (2, 3, 6, 7)), 2 * t + i % 2 + 8 * (i >= 4)),
    (16, 16, 64): lambda g, t, i: (g + 8, 2 * i - 2 + t) if i % 2 else (g, 2 * i + t),
    (16, 16, 8): lambda g, t, i: (g + 8 * (i >= 4), 4 * t + i % 4),
    (16, 32, 4): lambda g, t, i: (g + 8 * (i >= 8), 8 * t + i % 8),
    (16, 32, 8): lambda g, t, i: (g + 8 * (i % 8 >= 4), 4 * t + i % 4 + 16 * (i >= 8)),
    (16, 64, 4): lambda g, t, i: (g + 8 * (i % 16 >= 8), 8 * t + i % 8 + 32 * (i >= 16)),
    (16, 128, 1): lambda g, t, i: (g + 8 * (i >= 32), 32 * t + i % 32),
    (16, 256, 1): lambda g, t, i: (g + 8 * (i % 64 >= 32), 32 * t + i % 32 + 128 * (i >= 64)),
}
"""By m, k and the bits of an element."""
_OF_B = {
    **dict.fromkeys([(4, 32), (4, 64), (8, 32), (8, 64), (16, 64)], lambda g, t, i: (t + 4 * i, g)),
    **dict.fromkeys([(8, 16), (16, 16)], lambda g, t, i: (2 * t + i % 2 + 8 * (i >= 2), g)),
    **dict.fromkeys([(16, 8), (32, 8)], lambda g, t, i: (4 * t + i % 4 + 16 * (i >= 4), g)),
    **dict.fromkeys([(32, 4), (64, 4)], lambda g, t, i: (8 * t + i % 8 + 32 * (i >= 8), g)),
    **dict.fromkeys([(128, 1), (256, 1)], lambda g, t, i: (32 * t + i % 32 + 128 * (i >= 32), g)),
}
_OF_QUADS = {
    "a.row": lambda g, t, i: (t + 4 * (g >= 4), i),
    "a.col": lambda g, t, i: (i + 4 * (g >= 4), t),
    "b.row": lambda g, t, i: (t, i + 4 * (g >= 4)),
    "b.col": lambda g, t, i: (i, t + 4 * (g >= 4)),
    "f16": lambda g, t, i: (t + 4 * (g >= 4), i),
    "f32": lambda g, t, i: ((t & 1) + (i & 2) + 4 * (g >= 4), (i & 4) + (t & 2) + (i & 1)),
}


class Product(NamedTuple):
    m: int
    n: int
    k: int
    types: tuple[str, ...]
    """Of D, A, B and C."""
    option: str
    architecture: int
    layouts: tuple[str, ...] = ("row", "col")

    @property
    def shape(self):
        return f"m{self.m}n{self.n}k{self.k}"

    @property
    def count(self):
        """Volta's instruction makes four products."""
        return 4 if (self.k, self.types[1]) == (4, "f16") else 1

    def layout_of(self, position):
        """For `mma`."""
        bits = width_of(self.types[1])
        if self.count == 4:
            return _OF_QUADS[(self.types[0], f"a.{self.layouts[0]}", f"b.{self.layouts[1]}", self.types[3])[position]]
        if position in (0, 3):
            return lambda g, t, i: (g + 8 * (i >= 2), 2 * t + i % 2)
        return _OF_A[self.m, self.k, bits] if position == 1 else _OF_B[self.k, bits]

    def matrices(self, has_edges):
        """D, A, B and C. Every sum is exact in any order, so that a GPU must agree."""
        generator, shapes = (
            np.random.default_rng([self.k, has_edges]),
            [(self.m, self.k), (self.k, self.n), (self.m, self.n)],
        )
        a, b, c = (
            _drawn(generator, type, (self.count, *shape), has_edges)
            for type, shape in zip(self.types[1:], shapes, strict=True)
        )
        with np.errstate(invalid="ignore"):
            pairs = a[:, :, :, None], b[:, None]
            d = c + (np.bitwise_xor if "xor" in self.option else np.multiply)(*pairs).sum(2)
        if self.types[1] == "tf32":
            a = np.where(a == 0, a, a * (1 + 2.0**-14))  # The last 13 bits do not count.
        return (d.clip(*exact.limits("s32")) if self.option == "satfinite" else d), a, b, c


def _drawn(generator, type, shape, has_edges):
    if type in FLOATS:
        found = generator.integers(-4, 5, shape) / (2 if has_edges else 1)
        if has_edges:
            found[0, 1, 2], found[0, 3, 1] = np.nan, 0 if type == "e4m3" else -np.inf
        return found
    low, high = exact.limits(type)
    if has_edges:  # A sum that saturates does not come back.
        return generator.choice([low, low + 9, high - 9, high] if type == "s32" else [0, high], shape)
    return generator.integers(max(low, -1000), min(high, 1000) + 1, shape)


def encoded(values, type):
    """As bytes along the last axis, with the first element in the lowest bits."""
    if type in FLOATS:
        return np.ascontiguousarray(values).astype(FLOATS[type]).view("uint8")
    bits = values[..., None] >> np.arange(width_of(type)) & 1
    return np.packbits(bits.reshape(*values.shape[:-1], -1).astype("uint8"), axis=-1, bitorder="little")


def fragments(product, position, matrices):
    """The elements of each lane."""
    layout, count = product.layout_of(position), matrices.size // 32
    places = [
        [(lane // 4 % product.count, *layout(lane // 4, lane % 4, i)) for i in range(count)] for lane in range(32)
    ]
    return np.array([[matrices[place] for place in lane] for lane in places])


def _products(shapes, sums, factors, options="-", architecture=80, layouts=(("row", "col"),)):
    for shape in shapes:
        for total, *words in spellings(sums, options):
            for left, right in factors:
                for each in layouts:
                    yield Product(*shape, (total, left, right, total), "".join(words), architecture, each)


def _twice(types):
    return [(each, each) for each in types.split()]


_LAYOUTS = spellings("row col", "row col")
MMA = [
    *_products([(8, 8, 4)], "f16 f32", _twice("f16"), architecture=75, layouts=_LAYOUTS),
    Product(8, 8, 4, ("f32", "f16", "f16", "f16"), "", 75),
    *_products([(16, 8, 8), (16, 8, 16)], "f16 f32", _twice("f16")),
    *_products([(16, 8, 8), (16, 8, 16)], "f32", _twice("bf16")),
    *_products([(16, 8, 4), (16, 8, 8)], "f32", _twice("tf32")),
    *_products([(16, 8, 16), (16, 8, 32)], "f16 f32", spellings("e4m3 e5m2", "e4m3 e5m2"), architecture=89),
    *_products([(8, 8, 4)], "f64", _twice("f64"), "- rn rz rm rp"),
    *_products([(16, 8, 4), (16, 8, 8), (16, 8, 16)], "f64", _twice("f64"), architecture=90),
    *_products([(8, 8, 16), (16, 8, 16), (16, 8, 32)], "s32", spellings("s8 u8", "s8 u8"), "- satfinite"),
    *_products([(8, 8, 32), (16, 8, 32), (16, 8, 64)], "s32", spellings("s4 u4", "s4 u4"), "- satfinite"),
    *_products([(8, 8, 128), (16, 8, 128), (16, 8, 256)], "s32", _twice("b1"), "and.popc xor.popc"),
]
_WIDE = [(16, 16, 16), (8, 32, 16), (32, 8, 16)]
WMMA = [
    *_products(_WIDE, "f16 f32", _twice("f16"), architecture=75, layouts=_LAYOUTS),
    *(Product(16, 16, 16, (d, "f16", "f16", c), "", 75) for d, c in (("f16", "f32"), ("f32", "f16"))),
    *_products(_WIDE, "f32", _twice("bf16"), layouts=_LAYOUTS),
    *_products(_WIDE, "s32", _twice("s8 u8"), "- satfinite", 75, _LAYOUTS),
    *_products([(16, 16, 8)], "f32", _twice("tf32"), layouts=_LAYOUTS),
    *_products([(8, 8, 4)], "f64", _twice("f64"), "- rz", layouts=_LAYOUTS),
    *_products([(8, 8, 32)], "s32", _twice("s4 u4"), "- satfinite", 75),
    *_products([(8, 8, 128)], "s32", _twice("b1"), "and.popc xor.popc"),
]
