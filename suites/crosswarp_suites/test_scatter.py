"""Operators that write to positions that indices give."""

import numpy as np

from crosswarp_suites.entries import EACH_WIDTH, SOME_NUMBERS, Entry, Input, cases

REDUCTIONS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def scattered(x, places, updates, reduction):
    """`places` has an array for each of the first axes of `x`."""
    result = x.copy()
    inside = np.all([(-extent <= place) & (place < extent) for place, extent in zip(places, x.shape, strict=False)], 0)
    places, updates = tuple(place[inside] for place in places), updates[inside]
    if reduction == "none":
        for *place, update in zip(*places, updates, strict=True):
            result[tuple(place)] = update
    else:
        REDUCTIONS[reduction].at(result, places, updates)
    return result


def scatter_elements(x, indices, updates, axis=0, reduction="none"):
    places = list(np.indices(indices.shape))
    places[axis] = indices.astype(np.int64)
    return scattered(x, places, updates, reduction)


def scatter_nd(x, indices, updates, reduction="none"):
    return scattered(x, list(np.moveaxis(indices.astype(np.int64), -1, 0)), updates, reduction)


def indices(shape, dtype="int32", low=-9):
    """Some lie beyond the ends, and half are one of two, which makes long runs of duplicates."""
    return Input(shape, dtype, integers=(low, 9), common=(2, 4))


def entry(name, dtypes, inputs, label="", usual=(), **options):
    reference = scatter_nd if name == "scatter_nd" else scatter_elements
    return Entry(
        name,
        reference,
        dtypes,
        inputs,
        options=options,
        label=label,
        further=[(2, 1300)],
        realistic=(16, 3000),
        usual=usual,
        by_default=False,
    )


def along_rows(reduction, dtypes, updates="n m", usual=()):
    inputs = ["n 7", indices("n m"), updates]
    return entry("scatter_elements", dtypes, inputs, reduction, usual, axis=1, reduction=reduction)


ENTRIES = [
    along_rows("add", SOME_NUMBERS, usual=["constant"]),
    along_rows("mul", ["float32", "int32"], Input(floats=(0.9, 1.1), common=(-1, 1, 1))),
    along_rows("min", ["float32", "int8"]),
    along_rows("max", ["float32", "uint32", "bool"]),
    entry("scatter_elements", EACH_WIDTH, ["m 3 n", indices("11 2 n", "int64"), "11 2 n"], "fewer_rows"),
    entry(
        "scatter_elements",
        ["float32"],
        ["n m", Input("n m", "uint32", integers=(0, 300)), "n m"],
        "many_places",
        axis=-1,
    ),
    entry("scatter_nd", EACH_WIDTH, ["5 7 n", indices("m 2"), "m n"]),
    entry("scatter_nd", ["float32", "int32"], ["7 2 3", indices("n m 1", "int8"), "n m 2 3"], "add", reduction="add"),
    entry("scatter_nd", ["float32"], ["n m", indices("40 2", "uint64", 0), "40"], "max", reduction="max"),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
