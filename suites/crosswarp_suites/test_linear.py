"""Matrix products, attention, convolution and pooling."""

import itertools

import numpy as np

from crosswarp_suites.entries import FLOATS, Entry, Input, cases

PRODUCTS = (*FLOATS, "int32")


def matmul(a, b, out_dtype=None):
    return np.matmul(a, b, dtype=out_dtype)


def attention(query, key, value, mask=None, causal=False, scale=None):
    key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or 1 / np.sqrt(query.dtype.type(query.shape[-1])))
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True) @ value


def windows(x, size, stride=1, padding=0, dilation=1, ceil_mode=False, fill=0, beyond=0):
    """`[offset, batch, channel, *place]`: `fill` in the padding, and `beyond` past it."""
    rank = x.ndim - 2
    size, stride, dilation = (np.broadcast_to(each, rank) for each in (size, stride, dilation))
    sides = np.broadcast_to(padding, (rank, 2))
    padded = np.pad(x, [(0, 0), (0, 0), *sides], constant_values=fill)
    starts = []
    for extent, (before, after), span, step in zip(x.shape[2:], sides, (size - 1) * dilation + 1, stride, strict=True):
        room = extent + before + after - span + 1
        starts.append(np.arange(0, min(room + step - 1, extent + before) if ceil_mode else room, step))
    padded = np.pad(padded, [(0, 0), (0, 0), *((0, step) for step in stride)], constant_values=beyond)
    offsets = itertools.product(*map(range, size))
    return np.stack([padded[(..., *np.ix_(*map(np.add, starts, dilation * offset)))] for offset in offsets])


def conv(x, w, bias=None, groups=1, out_dtype=None, **geometry):
    x, w = (each.astype(out_dtype or each.dtype) for each in (x, w))
    patches = np.split(windows(x, w.shape[2:], **geometry), groups, 2)
    filters = np.split(w.reshape(*w.shape[:2], -1), groups)
    y = np.concatenate([np.einsum("knc...,fck->nf...", p, f) for p, f in zip(patches, filters, strict=True)], 1)
    return y if bias is None else y + bias.reshape(-1, *[1] * (x.ndim - 2))


def max_pool(x, size, stride=None, **geometry):
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return windows(x, size, stride or size, fill=lowest, beyond=lowest, **geometry).max(0)


def avg_pool(x, size, stride=None, count_include_pad=False, **geometry):
    counts = windows(np.ones_like(x), size, stride or size, fill=count_include_pad, **geometry).sum(0)
    return windows(x, size, stride or size, **geometry).sum(0) / counts


def entry(name, reference, dtypes, inputs, realistic, label="", usual=(), further=(), **options):
    return Entry(
        name, reference, dtypes, inputs, options=options, label=label, realistic=realistic, usual=usual, further=further
    )


ENTRIES = [
    entry(
        "dense",
        lambda x, w, bias: x @ w.T + bias,
        ["float32", "float64", "int32"],
        ["n m", "41 m", "41"],
        (128, 1024),
        usual=["long_rows"],
    ),
    # More than 32 rows and columns reach both halves of a tile.
    entry("matmul", matmul, PRODUCTS, ["2 n m", "2 m 37"], (128, 128)),
    entry("matmul", matmul, ["float32"], ["n m", "m 100"], (128, 512), "matrices"),
    entry("matmul", matmul, ["float32"], ["2 1 n m", "3 m n"], (64, 128), "broadcast"),
    entry("matmul", matmul, ["float32"], ["n m", "m"], (1000, 1024), "by_vector"),
    entry("matmul", matmul, ["float32"], ["m", "n m 3"], (100, 512), "of_vector"),
    entry("matmul", matmul, ["int8", "uint8"], ["n m", "m 6"], (128, 512), "wider", out_dtype="int32"),
    # The last key gives scores whose exponential overflows, and only a later query sees it.
    entry(
        "attention",
        attention,
        FLOATS,
        ["2 n 8", Input("2 m 8", needle=(-1, 1, 900)), "2 m 35"],
        (128, 128),
        further=[(45, 37)],
        causal=True,
    ),
    entry("attention", attention, ["float32"], ["4 n 5", "2 m 5", "2 m 5", "n m"], (64, 200), "added_mask", scale=0.25),
    entry("attention", attention, ["float32"], ["2 n 4", "1 m 4", "1 m 4", Input("m", "bool")], (64, 200), "bool_mask"),
    entry("conv", conv, PRODUCTS, ["n 4 m", "6 2 3", "6"], (8, 1000), groups=2, stride=2, padding=[(2, 1)]),
    entry("conv", conv, ["float32"], ["n 2 3 4 m", "3 2 2 3 2"], (2, 64), "3d", padding=1, dilation=(2, 1, 1)),
    entry("conv2d", conv, PRODUCTS, ["2 3 n m", "6 1 3 2", "6"], (112, 112), "depthwise", groups=3, padding=1),
    entry("conv2d", conv, PRODUCTS, ["1 16 n m", "32 16 3 3", "32"], (56, 56), usual=["constant"], padding=1),
    entry(
        "conv2d",
        conv,
        ["float32"],
        ["2 3 n m", "5 3 3 2"],
        (224, 224),
        "strided",
        stride=(2, 3),
        padding=[(0, 3), (2, 1)],
        dilation=(1, 2),
    ),
    entry("conv2d", conv, ["float32"], ["1 8 n m", "6 4 1 1"], (56, 56), "groups", groups=2),
    entry("conv2d", conv, ["int8"], ["1 4 n m", "5 4 2 2"], (56, 56), "wider", padding=1, out_dtype="int32"),
    entry("max_pool", max_pool, (*FLOATS, "int8"), ["2 3 n m"], (112, 112), size=3, stride=2, padding=1),
    entry(
        "max_pool",
        max_pool,
        ["float32", "uint8"],
        ["n 2 m"],
        (8, 1000),
        "ceil_mode",
        size=2,
        dilation=2,
        stride=3,
        padding=[(0, 1)],
        ceil_mode=True,
    ),
    entry(
        "avg_pool",
        avg_pool,
        FLOATS,
        ["1 2 n m"],
        (112, 112),
        size=(2, 3),
        stride=(1, 2),
        padding=[(1, 0), (1, 2)],
        ceil_mode=True,
    ),
    entry(
        "avg_pool",
        avg_pool,
        ["float32"],
        ["1 2 n m"],
        (112, 112),
        "with_padding",
        size=3,
        padding=1,
        ceil_mode=True,
        count_include_pad=True,
    ),
    entry("avg_pool", avg_pool, ["float32"], ["n 1 4 5 m"], (8, 64), "3d", size=2, dilation=(1, 2, 1)),
    entry(
        "global_max_pool",
        lambda x: x.max((2, 3), keepdims=True, initial=-np.inf),
        FLOATS,
        [Input("n 3 2 m", needle=(-9, -1, 5))],
        (64, 392),
    ),
    entry("global_avg_pool", lambda x: x.sum((2, 3), keepdims=True) / x[:1, :1].size, FLOATS, ["2 20 n m"], (56, 56)),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
