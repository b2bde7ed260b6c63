"""Reductions over any axes, and running sums and products."""

import numpy as np

from crosswarp_suites.entries import FLOATS, NUMBERS, SOME_NUMBERS, Entry, Input, cases

NEAR_ONE = [Input(floats=(0.9, 1.1), needle=(1, 1, 3))]
"""So that long products stay finite. Those of random integers wrap to zero."""
OFF_CENTRE = [Input(floats=(99, 101))]
"""A variance taken as the mean of squares less the squared mean would cancel here."""
RARE = [Input(integers=(0, 40), needle=(1, 40, 0))]


def highest_last(shape="n m"):
    return [Input(shape, needle=(0, 0, 9))]


def lowest_last(shape="n m"):
    return [Input(shape, needle=(5, 9, 0))]


def own_type(function):
    return lambda x, **options: function(x, **{"dtype": "int32" if x.dtype == bool else x.dtype, **options})


def limit(x, largest):
    if x.dtype.kind in "fb":
        return largest if x.dtype == bool else np.inf if largest else -np.inf
    return np.iinfo(x.dtype).max if largest else np.iinfo(x.dtype).min


def smallest(x, **options):
    return np.min(x, initial=limit(x, True), **options)


def largest(x, **options):
    return np.max(x, initial=limit(x, False), **options)


def mean(x, axis=None, keepdims=False):
    return x.sum(axis, np.result_type(x, 1.0), keepdims=keepdims) / np.ones(x.shape).sum(axis, keepdims=keepdims)


def variance(x, axis=None, keepdims=False, ddof=0):
    squares = ((x - mean(x, axis, True)) ** 2).sum(axis, keepdims=keepdims)
    return squares / np.maximum(np.ones(x.shape).sum(axis, keepdims=keepdims) - ddof, 0)


def position(function):
    def reference(x, axis=None, keepdims=False, select_last_index=False, dtype="int64"):
        if select_last_index:
            return (x.shape[axis] - 1 - function(np.flip(x, axis), axis, keepdims=keepdims)).astype(dtype)
        return function(x, axis, keepdims=keepdims).astype(dtype)

    return reference


def running(function, identity):
    def reference(x, axis=None, exclusive=False, reverse=False):
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        terms = np.concatenate([np.full_like(x[:1], identity), x[:-1]]) if exclusive else x
        return np.moveaxis(own_type(function)(terms, axis=0)[:: -1 if reverse else 1], 0, axis)

    return reference


def entry(name, reference, dtypes=FLOATS, inputs=("n m",), label="", least=(0, 0), usual=(), further=(), **options):
    return Entry(
        name, reference, dtypes, inputs, options=options, label=label, least=least, usual=usual, further=further
    )


ENTRIES = [
    entry("sum", own_type(np.sum), (*NUMBERS, "bool"), usual=["long_rows"], axis=-1),
    entry("sum", own_type(np.sum), SOME_NUMBERS, label="all", usual=["realistic"]),
    entry("sum", own_type(np.sum), SOME_NUMBERS, label="columns", usual=["constant"], axis=0, keepdims=True),
    entry("sum", own_type(np.sum), ["float32", "int32"], ["3 n 2 m"], label="apart", axis=(3, 0)),
    entry("sum", own_type(np.sum), ["float32"], label="no_axis", axis=()),
    entry("sum", own_type(np.sum), ["int8", "bool"], label="wider", axis=1, dtype="int64"),
    entry("prod", own_type(np.prod), SOME_NUMBERS, NEAR_ONE, axis=0),
    entry("min", smallest, (*SOME_NUMBERS, "bool"), lowest_last()),
    entry("min", smallest, SOME_NUMBERS, lowest_last(), label="rows", axis=1),
    entry("max", largest, (*NUMBERS, "bool"), highest_last(), axis=1, keepdims=True),
    entry("max", largest, ["float32", "int8"], highest_last("n m 3"), label="middle", axis=1),
    entry("any", np.any, ["bool", "int32", "float32"], highest_last(), axis=0),
    entry("all", np.all, ["int32", "float32"], RARE, axis=1),
    entry("all", np.all, ["bool"], lowest_last("n 3 m"), label="middle", axis=1),
    entry("mean", mean, axis=1),
    entry("mean", mean, ["int32", "uint8"], [Input(integers=(0, 200))], label="of_integers", axis=0),
    entry("var", variance, FLOATS, OFF_CENTRE, axis=1),
    entry("var", variance, ["float32", "float64"], label="all", least=(1, 2), ddof=1),
    entry("std", lambda x, **options: np.sqrt(variance(x, **options)), least=(2, 0), axis=0, keepdims=True, ddof=1),
    entry("norm", lambda x, axis: np.sqrt((x * x).sum(axis)), axis=1),
    entry("norm", lambda x, axis, ord: np.abs(x).sum(axis), label="1", axis=0, ord=1),
    entry("logsumexp", np.logaddexp.reduce, FLOATS, [Input(floats=(-120, 130), needle=(-205, -200, -50))], axis=1),
    entry("argmin", position(np.argmin), SOME_NUMBERS, lowest_last(), least=(1, 0), axis=0, dtype="int32"),
    entry("argmin", position(np.argmin), ["float32"], label="last", least=(0, 1), axis=1, select_last_index=True),
    entry(
        "argmax",
        position(np.argmax),
        (*SOME_NUMBERS, "bool"),
        highest_last(),
        least=(0, 1),
        usual=["long_rows"],
        axis=1,
        dtype="int32",
    ),
    entry("argmax", position(np.argmax), ["float32", "int8"], highest_last(), label="all", least=(1, 1), keepdims=True),
    entry("argmax", position(np.argmax), ["float32"], label="last", least=(1, 0), axis=0, select_last_index=True),
    # Its third level joins runs of 1,024.
    entry("cumsum", running(np.cumsum, 0), (*SOME_NUMBERS, "bool"), further=[(2, 3100)], axis=1),
    entry("cumsum", running(np.cumsum, 0), ["float32", "int32"], label="all"),
    entry("cumsum", running(np.cumsum, 0), ["float32"], label="backwards", axis=0, exclusive=True, reverse=True),
    entry("cumprod", running(np.cumprod, 1), SOME_NUMBERS, [Input("n 5 m", floats=(-2, 2))], axis=1, exclusive=True),
    entry("cumprod", running(np.cumprod, 1), ["float32"], NEAR_ONE, label="rows", axis=1),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
