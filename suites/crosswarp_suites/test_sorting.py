"""Sorting and top-k."""

import numpy as np

from crosswarp import ops
from crosswarp_suites.entries import NUMBERS, SOME_NUMBERS, Entry, Input, cases

TIES = (0.0, -0.0, 1, np.nan, -np.nan, np.inf, -np.inf)
SEVERAL_TILES = [(2, 1025), (1, 4500)]


def argsort(x, axis=-1, descending=False, dtype="int64"):
    if axis is None:
        x, axis = x.ravel(), 0
    if descending:
        # Of reversed data, and reversed again, so that equal elements keep their order.
        return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    return np.argsort(x, axis, kind="stable")


def sort(x, axis=-1, descending=False):
    ascending = np.sort(x, axis)
    return np.flip(ascending, axis) if descending else ascending


def top_k(x, k, axis=-1, largest=True, dtype="int64"):
    return [np.take(each(x, axis, largest), np.arange(k), axis) for each in (sort, argsort)]


def entry(name, reference, dtypes, shape="n m", label="", least=(0, 0), usual=(), **options):
    further = [size[::-1] for size in SEVERAL_TILES] if options.get("axis") == 0 else SEVERAL_TILES
    return Entry(
        name,
        reference,
        dtypes,
        # With many NaN or infinities, those would be all that top-k gives.
        [Input(shape, common=TIES[:3] if name == "top_k" else TIES)],
        options=options,
        label=label,
        least=least,
        further=further,
        realistic=(16, 5000),
        exact=True,
        usual=usual,
        by_default=False,
    )


def likeliest(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return top_k(weights / weights.sum(-1, keepdims=True), 3)


ENTRIES = [
    entry("argsort", argsort, (*NUMBERS, "bool"), dtype="int32"),
    entry("argsort", argsort, ["float32", "uint32"], "n 2 m", "descending", axis=0, descending=True),
    entry("sort", sort, SOME_NUMBERS),
    entry("sort", sort, ["float32"], label="flat", axis=None, descending=True),
    entry("top_k", top_k, SOME_NUMBERS, usual=["long_rows"], least=(0, 13), k=13, dtype="int32"),
    entry("top_k", top_k, ["float32"], "n m 2", "smallest", least=(0, 1), k=1, axis=1, largest=False),
    entry("top_k", top_k, ["int32"], "1 m", "more_than_a_tile", least=(0, 1100), k=1100),
    # The order of computed floats depends on their rounding, which the derived bound must allow for.
    Entry(
        "top_k",
        likeliest,
        ["float32"],
        [Input("n m 9", floats=(-4, 4))],
        label="of_softmax",
        call=lambda x: ops.top_k(ops.softmax(x), 3, dtype="int32"),
        realistic=(16, 100),
        special=False,
    ),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
