"""Fused attention, rotary embedding and matrix products with weights of four bits."""

import numpy as np

from crosswarp_suites.entries import FLOATS, Entry, Input, cases


def attention(query, key, value, causal=False, scale=None):
    if query.ndim > 2:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or 1 / np.sqrt(query.dtype.type(query.shape[-1])))
    rows = []
    for position, row in enumerate(np.moveaxis(scores, -2, 0)):
        seen = slice(position + 1 if causal else None)
        weights = np.exp(row[..., None, seen] - row[..., None, seen].max(-1, keepdims=True, initial=-np.inf))
        rows.append(weights / weights.sum(-1, keepdims=True) @ value[..., seen, :])
    return np.concatenate(rows, -2) if rows else scores @ value


def rotary(x, cos, sin, interleaved=False):
    pairs = cos.shape[-1]
    first, second = (
        (np.s_[0 : 2 * pairs : 2], np.s_[1 : 2 * pairs : 2]) if interleaved else np.s_[:pairs, pairs : 2 * pairs]
    )
    result, a, b = x.copy(), x[..., first], x[..., second]
    result[..., first], result[..., second] = a * cos - b * sin, a * sin + b * cos
    return result


def dense_int4(x, packed, scales, zero_points=None, block=32):
    octets = packed.astype(packed.dtype.newbyteorder("<"), order="C").view(np.uint8)
    k = np.arange(x.shape[-1])
    levels = np.where(k % 2, octets[:, k // 2] // 16, octets[:, k // 2] % 16).astype(x.dtype)
    zeros = 8 if zero_points is None else zero_points.repeat(block, 1)[:, : x.shape[-1]]
    return x @ ((levels - zeros) * scales.repeat(block, 1)[:, : x.shape[-1]]).T


def entry(name, reference, dtypes, inputs, realistic, label="", further=(), weak_in=None, **options):
    sizes = {"realistic": realistic, "further": further, "weak_in": weak_in}
    return Entry(name, reference, dtypes, inputs, options=options, label=label, **sizes)


def fused(dtypes, inputs, realistic, label="", further=(), **options):
    return entry("fused_attention", attention, dtypes, inputs, realistic, label, further, **options)


LONG = {"long": "with so many features, the bound could hide one lost key of 4,099; the first entry would show it"}
ENTRIES = [
    # The last key raises the peak by more than an exponential could bear. Two blocks of queries go through three tiles.
    fused(
        FLOATS,
        ["4 n 3", Input("2 m 3", needle=(-1, 1, 900)), "2 m 5"],
        (256, 256),
        further=[(70, 67)],
        causal=True,
    ),
    fused(["float32"], ["2 2 n 64", "2 1 m 64", "1 1 m 64"], (128, 200), "shared_head", [(70, 67)], weak_in=LONG),
    fused(["float32"], ["n 160", Input("m 160", floats=(-3, 3)), "m 1"], (1, 1000), "wide", weak_in=LONG, scale=0.3),
    entry("rotary_embedding", rotary, FLOATS, ["n 2 m 7", "m 3", "n 1 m 3"], (8, 512)),
    entry("rotary_embedding", rotary, FLOATS, ["n m 64", "m 32", "m 32"], (12, 512), "interleaved", interleaved=True),
    entry("dense_int4", dense_int4, FLOATS, ["1 m", Input("n m/8", "int32"), "n m/32"], (512, 1024), "one_row"),
    entry("dense_int4", dense_int4, FLOATS, ["n m", Input("37 m/8", "uint32"), "37 m/32"], (128, 1024)),
    entry(
        "dense_int4",
        dense_int4,
        FLOATS,
        ["2 n m", Input("5 m/2", "uint8"), "5 m/12", Input("5 m/12", "uint8", integers=(0, 15))],
        (64, 960),
        "zero_points",
        block=12,
    ),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
