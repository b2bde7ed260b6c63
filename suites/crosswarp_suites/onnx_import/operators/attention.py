"""Attention with a softmax, and rotary embedding."""

import functools
import math

from crosswarp import ops
from crosswarp.te import Tensor
from crosswarp_suites.onnx_import.operators.values import (
    DTYPES,
    Body,
    Converter,
    counting,
    shape_of,
    widened,
)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x if x.ndim == 4 else ops.swapaxes(ops.reshape(x, (*shape_of(x)[:2], heads, -1)), 1, 2)


def _laid_out_like(y: Tensor, x: Tensor) -> Tensor:
    return y if x.ndim == 4 else ops.reshape(ops.swapaxes(y, 1, 2), (*shape_of(x)[:2], -1))


def _shared(x: Tensor, heads: int) -> Tensor:
    return ops.repeat(x, heads // shape_of(x)[1], 1)


def _scores(query: Tensor, key: Tensor, scale: float | None, precision: int | None) -> Tensor:
    """In the precision of the softmax, or in float32 if that is more."""
    _, heads, _, features = shape_of(query)
    products = ops.matmul(widened(query), ops.swapaxes(_shared(widened(key), heads), 2, 3))
    scores = ops.multiply(products, features**-0.5 if scale is None else scale)
    return ops.astype(scores, "float64") if DTYPES.get(precision or 0) == "float64" else scores


def _mixed(weights: Tensor, value: Tensor) -> Tensor:
    values = _shared(ops.astype(value, weights.dtype), shape_of(weights)[1])
    return ops.astype(ops.matmul(weights, values), value.dtype)


def _in_range(queries: int, keys: int, past: int, lengths: Tensor | None, left: int, right: int) -> Tensor | None:
    """Which keys the positions alone let each query see. A negative bound is none."""
    key, query, limits = counting(keys), ops.add(counting(queries, 1), past), []
    if lengths is not None:
        ends = ops.reshape(ops.astype(lengths, "int32"), (-1, 1, 1, 1))
        query = ops.add(query, ops.subtract(ends, queries))
        limits.append(ops.less(key, ends))
    if left >= 0:
        limits.append(ops.greater_equal(key, ops.subtract(query, left)))
    if right >= 0:
        limits.append(ops.less_equal(key, ops.add(query, right)))
    return functools.reduce(ops.logical_and, limits) if limits else None


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
    qk_matmul_output_mode: int = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    q, k, v = _by_head(query, q_num_heads), _by_head(key, kv_num_heads), _by_head(value, kv_num_heads)
    past = 0
    if past_key is not None and past_value is not None:
        k, v, past = ops.concatenate([past_key, k], 2), ops.concatenate([past_value, v], 2), shape_of(past_key)[2]
    keys, is_only_causal = shape_of(k)[2], bool(is_causal) and not past and left_window_size < 0
    is_only_causal &= mask is None and lengths is None
    seen = _in_range(shape_of(q)[2], keys, past, lengths, left_window_size, 0 if is_causal else right_window_size)
    if mask is None:
        mask = seen
    else:
        hidden = False if mask.dtype.is_bool else -math.inf
        mask = ops.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(0, keys - shape_of(mask)[-1])], constant_values=hidden)
        mask = mask if seen is None else ops.where(seen, mask, hidden)

    def unless_blind(y: Tensor) -> Tensor:
        """A query that sees no key gives zeros."""
        if mask is None or is_only_causal:
            return y
        return ops.where(ops.any(mask if mask.dtype.is_bool else ops.not_equal(mask, -math.inf), -1, True), y, 0)

    # `ops.attention` gives none of these steps, and has no cap.
    scores = _scores(q, k, scale, softmax_precision)
    logits = capped = ops.multiply(ops.tanh(ops.divide(scores, softcap)), softcap) if softcap else scores
    if mask is not None:
        logits = ops.where(mask, capped, -math.inf) if mask.dtype.is_bool else ops.add(capped, widened(mask))
    weights = unless_blind(ops.softmax(logits))
    if softcap or logits.dtype != widened(q).dtype:
        y = _mixed(weights, v)
    else:
        y = unless_blind(ops.attention(q, k, v, None if is_only_causal else mask, is_only_causal, scale))
    step = (scores, capped, logits, weights)[qk_matmul_output_mode]
    return _laid_out_like(y, query), k, v, ops.astype(step, q.dtype)


def _flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    scale: float | None = None,
    score_mod: Body | None = None,
    prob_mod: Body | None = None,
) -> Tensor:
    if not score_mod and not prob_mod:
        return ops.attention(query, key, value, scale=scale)
    scores = _scores(query, key, scale, None)
    weights = ops.softmax(score_mod(scores)[0] if score_mod else scores)
    return _mixed(prob_mod(weights)[0] if prob_mod else weights, value)


def _rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    """The width of the tables already says how many features turn."""
    cos, sin = (ops.expand_dims(each if positions is None else ops.take(each, positions, 0), 1) for each in (cos, sin))
    return _laid_out_like(ops.rotary_embedding(_by_head(x, num_heads), cos, sin, bool(interleaved)), x)


CONVERTERS: dict[str, Converter] = {
    "Attention": _attention,
    "FlexAttention": _flex_attention,
    "RotaryEmbedding": _rotary_embedding,
}
