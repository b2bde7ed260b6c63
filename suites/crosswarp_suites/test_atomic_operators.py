"""Operators whose blocks work together through atomics: histograms and the single-pass scan."""

import functools

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing
from crosswarp_suites.entries import FLOATS, SOME_NUMBERS, Entry, Input, cases
from crosswarp_suites.test_reduction import running

ON_EDGES = (-1, 0, 0.25, 1, np.nan)


def histogram(x, bins, range=None):
    return np.histogram(x[~np.isnan(x)], bins, range)[0]


def cumsum(x, patience=None, **options):
    return running(np.cumsum, 0)(x, **options)


def entry(name, reference, dtypes, x, label, size, options):
    """The default run takes rows of 4,099 elements, which need several blocks."""
    usual = [] if label else ["long_rows"]
    sizes = {"further": [size], "realistic": size}
    return Entry(name, reference, dtypes, [x], options=options, label=label, usual=usual, by_default=False, **sizes)


def counted(dtypes, x, label="", **options):
    return entry("histogram", histogram, dtypes, x, label, (3, 3000), options)


def scanned(dtypes, label="", size=(2, 9300), **options):
    """Rows of ten tiles pass two that publish a running total."""
    return entry("single_pass_cumsum", cumsum, dtypes, Input(), label, size, options)


ENTRIES = [
    counted(FLOATS, Input(common=ON_EDGES), bins=8, range=(-1, 1)),
    counted(["float32"], Input(), "inexact_edges", bins=7, range=(-0.7, 0.9)),
    counted(["uint8"], Input(), "bytes", bins=256, range=(0, 256)),
    counted(["int32", "int64"], Input(integers=(-12, 30)), "uneven", bins=7, range=(-10, 21)),
    counted(["uint32"], Input(), "whole_type", bins=5, range=(0, 2**32 - 1)),
    # Too many for shared memory.
    Entry(
        "histogram",
        histogram,
        ["int32"],
        [Input("n 9", integers=(0, 5000))],
        options={"bins": 5000, "range": (0, 5000)},
        label="many_bins",
    ),
    Entry(
        "histogram",
        lambda x, edges: histogram(x, np.sort(edges)),
        ["float32", "int8"],
        ["n 9", "m"],
        label="edges",
        call=lambda x, edges: ops.histogram(x, ops.sort(edges)),
        least=(0, 2),
        special=False,
        realistic=(1000, 100),
    ),
    scanned((*SOME_NUMBERS, "bool"), axis=1),
    scanned(["float32", "int32"], "alone", (2, 3100), axis=1, patience=0),
    scanned(["float32"], "all", (3, 2000)),
    scanned(["float32"], "backwards", (5200, 2), axis=0, exclusive=True, reverse=True),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)


@functools.cache
def _build(target, patience):
    x = te.placeholder((te.var("n"),), name="x")
    y = ops.single_pass_cumsum(x, patience=patience)
    return cw.build(ops.schedule([y], target), [x, y], target, name=f"patience_{patience}")


@pytest.mark.full
@pytest.mark.parametrize("length", [9300, pytest.param(100_000, marks=pytest.mark.large)])
def test_a_scan_has_the_same_bits_if_no_other_block_is_waited_for(target, dev, length):
    x = testing.random_data(length)
    (alone,) = testing.assert_conforms(_build(target, 0), dev, [x], np.cumsum)
    (together,) = testing.assert_conforms(_build(target, 32), dev, [x], np.cumsum)
    assert alone.tobytes() == together.tobytes()
