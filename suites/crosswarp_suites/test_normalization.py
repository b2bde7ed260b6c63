"""Softmax and the normalization layers."""

import numpy as np

from crosswarp import ops
from crosswarp_suites.entries import FLOATS, Entry, Input, cases

LOW_ROWS = (-205, -200, -50)
"""Only rows far below zero show what the search for a peak starts from, and only a far higher term that it was seen."""
LARGE = [Input(floats=(100, 108), needle=LOW_ROWS)]
"""The exponential of these overflows float32."""


def below_peak(x, axis):
    return x - x.max(axis, keepdims=True, initial=-np.inf)


def log_softmax(x, axis=-1):
    return below_peak(x, axis) - np.logaddexp.reduce(below_peak(x, axis), axis, keepdims=True)


def softmax(x, axis=-1):
    weights = np.exp(below_peak(x, axis))
    return weights / weights.sum(axis, keepdims=True)


def mean(x, axis):
    return x.sum(axis, keepdims=True) / np.ones_like(x).sum(axis, keepdims=True)


def layer_norm(x, scale=1, bias=0, axis=-1, eps=1e-5):
    centred = x - mean(x, axis)
    return centred / np.sqrt(mean(centred**2, axis) + eps) * scale + bias


def rms_norm(x, scale=1, axis=-1, eps=1e-5):
    return x / np.sqrt(mean(x**2, axis) + eps) * scale


def batch_norm(x, scale, bias, centre, variance):
    return (x - centre[:, None]) / np.sqrt(variance[:, None] + 1e-5) * scale[:, None] + bias[:, None]


def instance_norm(x, scale, bias):
    return layer_norm(x, scale[:, None, None], bias[:, None, None], (2, 3))


def group_norm(x, scale, bias, groups):
    grouped = x.reshape(len(x), groups, x.shape[1] // groups * x.shape[2])
    return layer_norm(grouped).reshape(x.shape) * scale[:, None] + bias[:, None]


ENTRIES = [
    Entry("softmax", softmax, FLOATS, LARGE, realistic=(1024, 1024), usual=["constant", "long_rows"]),
    Entry("softmax", softmax, FLOATS, options={"axis": 0}, label="columns"),
    Entry("softmax", softmax, ["float32"], ["n 3 m"], options={"axis": (1, 2)}, label="two_axes", realistic=(64, 500)),
    Entry("softmax", softmax, ["float32"], ["1 m"], label="one_row", realistic=(1, 100_000)),
    Entry("log_softmax", log_softmax, FLOATS, [Input(floats=(-120, 130), needle=LOW_ROWS)]),
    Entry("log_softmax", log_softmax, ["float32"], ["n 5 m"], options={"axis": 1}, label="middle", realistic=(8, 4096)),
    Entry("layer_norm", layer_norm, FLOATS, ["n m", "m", "m"], realistic=(1024, 1024)),
    Entry("layer_norm", layer_norm, ["float32"], ["n 2 m"], options={"axis": (1, 2), "eps": 0.5}, label="two_axes"),
    Entry("rms_norm", rms_norm, FLOATS, ["n m", "m"]),
    Entry("rms_norm", rms_norm, ["float32"], options={"axis": 0}, label="columns"),
    Entry("batch_norm", batch_norm, FLOATS, ["n 5 m", "5", "5", "5", Input("5", floats=(0.1, 3))], realistic=(8, 3136)),
    Entry("instance_norm", instance_norm, FLOATS, ["n 3 2 m", "3", "3"], realistic=(16, 1568)),
    Entry(
        "group_norm",
        group_norm,
        FLOATS,
        ["n 6 m", "6", "6"],
        options={"groups": 2},
        call=lambda x, scale, bias, groups: ops.group_norm(x, groups, scale, bias),
        realistic=(16, 784),
    ),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
