"""Sampling an image at the positions of a grid."""

import numpy as np

from crosswarp_suites.entries import FLOATS, Entry, Input, cases
from crosswarp_suites.test_resize import keys, triangle

TIES = (-1.5, -1, -0.5, 0, 0.25, 0.5, 1, 3)
"""Edges, centres, and places half way between two elements."""


def unnormalized(coordinate, length, padding, align_corners):
    if padding == "reflection":
        rest = abs(np.fmod(coordinate, 4))
        coordinate = np.sign(coordinate) * np.select([rest <= 1, rest <= 3], [rest, 2 - rest], rest - 4)
    else:
        coordinate = np.clip(coordinate, -100, 100)
    return (coordinate + 1) / 2 * (length - 1) if align_corners else ((coordinate + 1) * length - 1) / 2


def grid_sample(x, grid, method="linear", padding="zeros", align_corners=False, cubic_coefficient=-0.75):
    space, margin = x.shape[2:], 4
    mode = {"zeros": "constant", "border": "edge", "reflection": "reflect" if align_corners else "symmetric"}[padding]
    padded = np.pad(x, [(0, 0), (0, 0), *[(margin, margin)] * len(space)], mode if all(space) else "constant")
    padded = np.moveaxis(padded, 1, -1)
    batch = np.arange(len(x)).reshape(-1, *[1] * (grid.ndim - 2))
    taps = []
    for axis, length in enumerate(space):
        position = unnormalized(grid[..., -1 - axis], length, padding, align_corners)
        if method == "nearest":
            places = [(np.round(position), position * 0 + 1)]
        else:
            shape, offsets = (triangle, (0, 1)) if method == "linear" else (keys, (-1, 0, 1, 2))
            places = [(at := np.floor(position) + k, shape(abs(position - at), cubic_coefficient)) for k in offsets]
        taps.append(
            [(np.clip(np.nan_to_num(at) + margin, 0, length + 2 * margin - 1).astype(int), w) for at, w in places]
        )

    def sample(*indices):
        if len(indices) == len(space):
            return padded[batch, *indices]
        return sum(weight[..., None] * sample(*indices, at) for at, weight in taps[len(indices)])

    return np.moveaxis(sample(), -1, 1)


def entry(label, dtypes, image, places, reach=1.3, usual=(), grid_dtype=None, **options):
    inputs = [image, Input(places, grid_dtype, floats=(-reach, reach), common=TIES)]
    return Entry(
        "grid_sample", grid_sample, dtypes, inputs, options=options, label=label, realistic=(96, 128), usual=usual
    )


ENTRIES = [
    entry("", FLOATS, "2 3 n m", "2 9 m 2"),
    entry("border", ["float32"], "2 2 n m", "2 n 7 2", padding="border", align_corners=True),
    entry("reflection", ["float32"], "2 2 n m", "2 5 m 2", 6, padding="reflection"),
    entry("line", ["float32"], "n 2 m", "n 3 m 1"),
    entry("volume", ["float32"], "1 2 3 n m", "1 4 5 m 3"),
    entry("wider_grid", ["float16"], "2 2 n m", "2 5 m 2", grid_dtype="float32"),
    entry("nearest", FLOATS, "2 2 n m", "2 5 m 2", method="nearest"),
    entry("nearest_reflection", ["float32"], "2 2 n m", "2 5 m 2", 6, method="nearest", padding="reflection"),
    entry("cubic", FLOATS, "1 2 n m", "1 5 m 2", method="cubic", cubic_coefficient=-0.5),
    entry("cubic_border", ["float32"], "n 2 m", "n 40 1", method="cubic", padding="border"),
    entry("cubic_edges", ["float32"], "n 2 m", "n 40 1", 6, method="cubic", padding="reflection"),
    entry(
        "cubic_centres",
        ["float32"],
        "n 2 m",
        "n 40 1",
        6,
        ["constant"],
        method="cubic",
        padding="reflection",
        align_corners=True,
    ),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
