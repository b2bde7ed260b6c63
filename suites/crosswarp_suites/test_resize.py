"""Resizing: nearest, linear and cubic, up and down."""

import math
from fractions import Fraction

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing
from crosswarp_suites.entries import EACH_WIDTH, FLOATS, Entry, cases

HALF = Fraction(1, 2)
ROUNDINGS = {
    "half_up": lambda p: math.floor(p + HALF),
    "half_down": lambda p: math.ceil(p - HALF),
    "down": math.floor,
    "up": math.ceil,
}


def positions(start, stop, size, alignment):
    """Where each element of the result lies in the source, and the step from one to the next."""
    length = stop - start
    step = (length - 1) / max(size - 1, 1) if alignment == "corners" else length / size
    first = start + (step - 1) / 2 if alignment == "half_pixel" else start
    return [first + i * step for i in range(size)], step


def triangle(d, a):
    return 1 - d


def keys(d, a):
    return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a)


def along_last(
    x,
    size,
    span,
    method,
    alignment,
    antialias=False,
    exclude_outside=False,
    rounding="half_up",
    cubic_coefficient=-0.75,
):
    y, length = np.zeros((*x.shape[:-1], size), x.dtype), x.shape[-1]
    if not (length and size):
        return y
    centres, step = positions(*map(Fraction, span or (0, length)), size, alignment)
    if method == "nearest":
        return x.take([ROUNDINGS[rounding](centre) for centre in centres], -1, mode="clip")
    shape, radius = (triangle, 1) if method == "linear" else (keys, 2)
    stretch = max(step, 1) if antialias else 1
    for i, centre in enumerate(centres):
        near = np.arange(math.floor(centre - radius * stretch) + 1, math.ceil(centre + radius * stretch))
        near = near[(near >= 0) & (near < length)] if exclude_outside else near
        # One division, so that a weight that can be exact is.
        gaps = abs(near * centre.denominator - centre.numerator).astype(x.dtype) * stretch.denominator
        weights = shape(gaps / (centre.denominator * stretch.numerator), cubic_coefficient)
        y[..., i] = (x.take(near, -1, mode="clip") * weights).sum(-1) / weights.sum()
    return y


def resize(x, sizes, method="linear", axes=None, alignment="half_pixel", box=None, **options):
    size = sizes(*x.shape)
    for axis, new, span in zip(axes or range(-len(size), 0), size, box or [None] * len(size), strict=True):
        x = along_last(x.swapaxes(axis, -1), new, span, method, alignment, **options).swapaxes(axis, -1)
    return x


def call(x, sizes, **options):
    return ops.resize(x, sizes(*x.shape), **options)


def entry(label, dtypes, shape, sizes, usual=(), **options):
    """`sizes` gives the new extents from those of the input."""
    options = {"sizes": sizes, **options}
    return Entry(
        "resize", resize, dtypes, [shape], options=options, label=label, call=call, realistic=(120, 160), usual=usual
    )


ENTRIES = [
    entry("", FLOATS, "2 n m", lambda c, h, w: (2 * h + 1, w // 2 + 3)),
    entry("corners", ["float32"], "n m 3", lambda h, w, c: (w + 2, 5), axes=(1, 0), alignment="corners"),
    entry("volume", ["float32"], "3 n m", lambda d, h, w: (4, h + 1, w + 2), alignment="asymmetric"),
    entry("antialias", FLOATS, "n m", lambda h, w: (h + 2, w // 3 + 1), antialias=True),
    entry("cubic", FLOATS, "2 n m", lambda c, h, w: (h + 4, w // 2 + 1), method="cubic"),
    entry(
        "cubic_antialias",
        ["float32"],
        "n m",
        lambda h, w: (3, 16),
        ["constant"],
        method="cubic",
        antialias=True,
        exclude_outside=True,
        cubic_coefficient=-0.5,
    ),
    entry("cubic_inside", ["float32"], "n m", lambda h, w: (3 * w,), method="cubic", exclude_outside=True),
    entry("box", ["float32"], "n m", lambda h, w: (9, 40), box=[(-0.75, 6.5), (Fraction(1, 3), 30)]),
    # The positions of this one need more than 32 bits.
    entry("fine_box", ["float32"], "n m", lambda h, w: (50,), box=[(2**-24, 36)], alignment="corners"),
    entry("nearest", EACH_WIDTH, "2 n m", lambda c, h, w: (3 * h, w // 2), method="nearest"),
    *(
        entry(
            f"nearest_{rounding}",
            ["float32"],
            "n m",
            lambda h, w: (2 * h, w + 3),
            method="nearest",
            alignment="asymmetric",
            rounding=rounding,
        )
        for rounding in ROUNDINGS
    ),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)


@pytest.mark.full
@pytest.mark.parametrize("symbolic", [False, True])
def test_positions_stay_exact_where_the_product_of_the_lengths_needs_more_than_32_bits(target, dev, symbolic):
    length = 70_001
    x = te.placeholder((te.var("n", "int64") if symbolic else length,), name="x")
    y = ops.resize(x, x.shape[0] + 2, "nearest")
    module = cw.build(ops.schedule([y], target), [x, y], target, name="resize")
    sources = (2 * np.arange(length + 2) + 1) * length // (2 * (length + 2))
    testing.assert_conforms(module, dev, [testing.random_data((length,))], lambda x: x[sources])
