"""Transposed convolution, against a reference that scatters each input over its window."""

import numpy as np

from crosswarp_suites.entries import FLOATS, Entry, cases


def conv_transpose(x, w, bias=None, stride=1, padding=0, output_padding=0, dilation=1, groups=1, out_dtype=None):
    x, w = (each.astype(out_dtype or each.dtype) for each in (x, w))
    rank, space, window = x.ndim - 2, np.array(x.shape[2:]), np.array(w.shape[2:])
    stride, dilation, extra = (np.broadcast_to(each, rank) for each in (stride, dilation, output_padding))
    before, after = np.broadcast_to(padding, (rank, 2)).T
    whole = np.maximum((space - 1) * stride + (window - 1) * dilation + 1 + extra, 0)
    y = np.zeros((len(x), w.shape[1] * groups, *whole), x.dtype)
    for part, inputs, filters in zip(np.split(y, groups, 1), np.split(x, groups, 1), np.split(w, groups), strict=True):
        for offset in np.ndindex(*window):
            reached = np.ix_(
                *(np.arange(n) * s + at for n, s, at in zip(space, stride, dilation * offset, strict=True))
            )
            part[..., *reached] += np.einsum("nc...,cf->nf...", inputs, filters[..., *offset])
    y = y[..., *map(slice, before, np.maximum(whole - after, 0))]
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def entry(label, dtypes, inputs, realistic, usual=(), **options):
    return Entry(
        "conv_transpose", conv_transpose, dtypes, inputs, options=options, label=label, realistic=realistic, usual=usual
    )


ENTRIES = [
    entry(
        "",
        (*FLOATS, "int32"),
        ["2 4 n m", "4 3 3 2", "6"],
        (28, 28),
        stride=(2, 1),
        padding=[(1, 0), (0, 2)],
        output_padding=(1, 0),
        dilation=(1, 2),
        groups=2,
    ),
    # More than 32 channels, and rows and columns of patches, reach both halves of a tile.
    entry("doubling", ["float32"], ["1 40 n m", "40 3 4 4", "3"], (28, 28), stride=2, padding=1),
    entry("1d", ["float32"], ["n 3 m", "3 2 5"], (8, 1000), stride=3, dilation=2, output_padding=2),
    entry("3d", ["float32"], ["n 2 2 3 m", "2 3 2 3 2"], (2, 64), stride=(1, 2, 3), padding=[(0, 1), (1, 1), (0, 0)]),
    entry("depthwise", ["float32"], ["2 3 n m", "3 1 2 3"], (56, 56), stride=2, groups=3),
    entry("wider", ["int8", "uint8"], ["1 4 n m", "4 2 2 2"], (28, 28), out_dtype="int32"),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
