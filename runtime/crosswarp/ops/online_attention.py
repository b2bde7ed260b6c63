"""Attention in one kernel, which goes through the keys once and never stores the scores.

Each query keeps the peak of its scores so far, the sum of its weights and the weighted sum of the values. When the peak
rises, both sums shrink. Scores are in base two and the peak is rounded up to a whole number, so the sums shrink by a
power of two, which is exact. However often that happens, the kernel rounds no more than the plain definition does.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real

import numpy as np

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.by_hand import Builder, up_to
from crosswarp.ops.fusion import with_kernels
from crosswarp.ops.linear import check_attention, heads_a_group
from crosswarp.ops.schedules.machine import block_threads, has_wide_vectors, known, power_of_two_above, vector_lanes
from crosswarp.ops.shapes import Position, Shape, broadcast_read, broadcast_shape, define, widened, working_type
from crosswarp.passes.legalize.functions import floats
from crosswarp.target.target import Target
from crosswarp.tir.construct import ceildiv, minimum, select
from crosswarp.tir.dtype import INT32, DType
from crosswarp.tir.expr import ONE, TRUE, ZERO, Expr
from crosswarp.tir.stmt import Stmt

_MOST_FEATURES = 512
"""A query's features and sums are a thread's own."""
_KEYS = 32
"""In a tile."""
_HEIGHT = 4
"""Rows of sums that a CPU keeps in registers."""

Term = Callable[[Expr, Expr, Expr], Expr]
Finish = Callable[[Expr, Expr, Expr], None]


def _shrink(old: Expr, new: Expr) -> Expr:
    """`2**(old - new)`, exactly."""
    least = 2 * int(np.finfo(old.dtype.numpy).minexp)
    return floats.scale(te.const(1, old.dtype), select(old - new > least, old - new, least).astype(INT32))


@dataclass(frozen=True, eq=False)
class _Attention:
    query: te.Tensor
    key: te.Tensor
    value: te.Tensor
    batch: Shape
    causal: bool
    scale: float
    """In base two."""

    @property
    def dtype(self) -> DType:
        return working_type(self.query.dtype)

    @property
    def features(self) -> tuple[int, int]:
        return known(self.key.shape[-1], 0), known(self.value.shape[-1], 0)

    @property
    def lowest(self) -> Expr:
        """The first peak. It is finite, so that a score of minus infinity has the weight zero."""
        return te.const(np.finfo(self.dtype.numpy).min)

    def read(self, x: te.Tensor, head: Position, row: Expr, feature: Expr) -> Expr:
        if (group := heads_a_group(x, self.query)) > 1:
            head = (*head[:-1], head[-1] // group)
        return widened(broadcast_read(x, (*head, row, feature)))

    def sees(self, query: Expr, key: Expr) -> Expr:
        return key <= query if self.causal else TRUE

    def keys_before(self, stop: Expr) -> Expr:
        """How many the queries before `stop` see."""
        return minimum(self.key.shape[-2], stop) if self.causal else self.key.shape[-2]

    def result(self, mixed: Expr, total: Expr) -> Expr:
        return select(self.key.shape[-2] > 0, mixed / total, mixed).astype(self.query.dtype)

    def define(self) -> te.Tensor:
        rows, keys = (*self.batch, self.query.shape[-2]), self.key.shape[-2]
        d, j = te.reduce_axis((0, self.key.shape[-1]), name="d"), te.reduce_axis((0, keys), name="j")

        def score(at: Position) -> Expr:
            *head, query, key = at
            return te.sum(self.read(self.query, head, query, d.var) * self.read(self.key, head, key, d.var), axis=d)

        def mix(at: Position) -> Expr:
            *head, query, feature = at
            term = weights(*head, query, j) * self.read(self.value, head, j.var, feature)
            return te.sum(term, axis=j, where=self.sees(query, j.var))

        scores = define("scores", (*rows, keys), score)
        logits = define(
            "logits", scores.shape, lambda at: select(self.sees(*at[-2:]), scores(*at) * self.scale, -math.inf)
        )
        peak = define("peak", rows, lambda at: te.max(logits(*at, j), axis=j))
        weights = define("weights", scores.shape, lambda at: te.exp2(logits(*at) - te.ceil(peak(*at[:-1]))))
        total = define("total", rows, lambda at: te.sum(weights(*at, j), axis=j))
        mixed = define("mixed", (*rows, self.value.shape[-1]), mix)
        return define("fused_attention", mixed.shape, lambda at: self.result(mixed(*at), total(*at[:-1])))

    def write(self, out: te.Tensor, target: Target) -> Stmt:
        return self._query_a_lane(out, target) if has_wide_vectors(target) else self._query_a_thread(out, target)

    def _query_a_thread(self, out: te.Tensor, target: Target) -> Stmt:
        """Tiles of keys and values pass through shared memory, and a query's features and sums stay in registers."""
        ib, queries, (depth, width) = Builder(), self.query.shape[-2], self.features
        threads = block_threads(target, min(max(power_of_two_above(known(queries, 64)), 32), 64))
        room = target.capabilities.max_shared_memory_per_block // ((depth + width) * self.dtype.nbytes)
        tile = max(min(_KEYS, room), 1)
        with ib.kernel(ceildiv(queries, threads), self.batch, threads) as (part, head):
            own = part * threads + ib.rank
            q, mixed = ib.allocate(self.dtype, depth, "q"), ib.allocate(self.dtype, width, "mixed")
            keys = ib.allocate(self.dtype, (tile, depth), "keys", "shared")
            values = ib.allocate(self.dtype, (tile, width), "values", "shared")
            with ib.for_range(0, depth, "d", "unroll") as d:
                q[d] = self.read(self.query, head, minimum(own, queries - 1), d)
            with ib.for_range(0, width, "e", "unroll") as e:
                mixed[e] = 0
            peak, total = ib.cell("peak", self.lowest), ib.cell("total", te.const(0, self.dtype))
            stop = self.keys_before((part + 1) * threads)
            with ib.for_range(0, ceildiv(stop, tile), "tile") as number:
                start = number * tile
                for copy, source, size in ((keys, self.key, depth), (values, self.value, width)):
                    with ib.each(up_to(stop - start, tile) * size) as i:
                        copy[i] = self.read(source, head, start + i // size, i % size)
                with ib.for_range(0, up_to(self.keys_before(own + 1) - start, tile), "j") as j:
                    score = ib.cell("score", q[0] * keys[j, 0])
                    with ib.for_range(1, depth, "d", "unroll") as d:
                        score[0] += q[d] * keys[j, d]
                    logit = ib.let("logit", score[0] * self.scale)
                    with ib.if_scope(logit > peak[0]):
                        shrink = ib.let("shrink", _shrink(peak[0], te.ceil(logit)))
                        peak[0] = te.ceil(logit)
                        total[0] *= shrink
                        with ib.for_range(0, width, "e", "unroll") as e:
                            mixed[e] *= shrink
                    weight = ib.let("weight", te.exp2(logit - peak[0]))
                    total[0] += weight
                    with ib.for_range(0, width, "e", "unroll") as e:
                        mixed[e] += weight * values[j, e]
            with ib.if_scope(own < queries), ib.for_range(0, width, "e", "unroll") as e:
                ib.buffer_ptr(out)[*head, own, e] = self.result(mixed[e], total[0])
        return ib.get()

    def _query_a_lane(self, out: te.Tensor, target: Target) -> Stmt:
        """Both products multiply vectors of queries by single numbers, so nothing is packed or reduced across lanes."""
        ib, queries, (depth, width) = Builder(), self.query.shape[-2], self.features
        lanes = vector_lanes(target, self.dtype)
        most = 4 if target.capabilities.vector_bytes >= 64 else 2
        size = lanes * max(min(most, -(-known(queries, 1024) // lanes)), 1)
        padded = -(-width // _HEIGHT) * _HEIGHT

        @contextmanager
        def in_lanes(rows: Expr | int = 1, kind: str = "serial") -> Iterator[tuple[Expr, Expr]]:
            with ib.for_range(0, rows, "row", kind) as row, ib.for_range(0, size, "lane", "vectorize") as lane:
                yield row, lane

        def products(
            rows: Expr | int,
            first: Callable[[Expr, Expr], Expr],
            spans: Sequence[tuple[Expr, Expr, Term]],
            store: Finish,
        ) -> None:
            """`first(row, lane)` plus each `term(row, step, lane)`, a few rows at a time."""
            with ib.for_range(0, ceildiv(rows, _HEIGHT), "rows") as group:
                sums = ib.allocate(self.dtype, (_HEIGHT, size), "sums")
                with in_lanes(_HEIGHT, "unroll") as (row, lane):
                    sums[row, lane] = first(group * _HEIGHT + row, lane)
                for begin, end, term in spans:
                    with ib.for_range(begin, end, "step") as step, in_lanes(_HEIGHT, "unroll") as (row, lane):
                        sums[row, lane] += term(group * _HEIGHT + row, step, lane)
                with in_lanes(_HEIGHT, "unroll") as (row, lane):
                    store(group * _HEIGHT + row, lane, sums[row, lane])

        with ib.kernel(ceildiv(queries, size), self.batch, 1) as (part, head):
            first = part * size
            q, weights, mixed = (
                ib.allocate(self.dtype, (rows, size), name)
                for name, rows in (("q", depth), ("weights", _KEYS), ("mixed", padded))
            )
            peak, top, shrink, total = (ib.allocate(self.dtype, size, x) for x in ("peak", "top", "shrink", "total"))
            with ib.for_range(0, size, "lane") as lane, ib.for_range(0, depth, "d") as d:
                q[d, lane] = self.read(self.query, head, minimum(first + lane, queries - 1), d)
            with in_lanes(padded) as (e, lane):
                mixed[e, lane] = 0
            with in_lanes() as (_, lane):
                peak[lane], top[lane], total[lane] = self.lowest, self.lowest, 0
            stop = self.keys_before(first + size)
            with ib.for_range(0, ceildiv(stop, _KEYS), "tile") as number:
                start = number * _KEYS
                count = up_to(stop - start, _KEYS)

                def score_term(j: Expr, d: Expr, lane: Expr) -> Expr:
                    return q[d, lane] * self.read(self.key, head, minimum(start + j, stop - 1), d)

                def store_logit(j: Expr, lane: Expr, score: Expr) -> None:
                    # A row past the last key is that key again, which cannot raise the peak.
                    weights[j, lane] = select(self.sees(first + lane, start + j), score * self.scale, -math.inf)
                    top[lane] = select(weights[j, lane] > top[lane], weights[j, lane], top[lane])

                def value_term(e: Expr, j: Expr, lane: Expr) -> Expr:
                    return weights[j, lane] * self.read(self.value, head, start + j, minimum(e, width - 1))

                def seen_term(e: Expr, j: Expr, lane: Expr) -> Expr:
                    """A weight of zero would let NaN through."""
                    return select(self.sees(first + lane, start + j), value_term(e, j, lane), 0)

                zero = te.const(0, self.dtype)
                products(count, lambda j, lane: zero, [(ZERO, ONE * depth, score_term)], store_logit)
                with in_lanes() as (_, lane):
                    shrink[lane] = _shrink(peak[lane], te.ceil(top[lane]))
                    peak[lane] = te.ceil(top[lane])
                    total[lane] *= shrink[lane]
                with in_lanes(count) as (j, lane):
                    weights[j, lane] = te.exp2(weights[j, lane] - peak[lane])
                    total[lane] += weights[j, lane]
                by_all = up_to(self.keys_before(first + 1) - start, _KEYS)
                spans = [(ZERO, by_all, value_term), *[(by_all, count, seen_term)] * self.causal]
                products(
                    width,
                    lambda e, lane: mixed[e, lane] * shrink[lane],
                    spans,
                    lambda e, lane, sum: ib.emit(mixed.vstore((e, lane), sum)),
                )
            with ib.for_range(0, up_to(queries - first, size), "lane") as lane, ib.for_range(0, width, "e") as e:
                ib.buffer_ptr(out)[*head, first + lane, e] = self.result(mixed[e, lane], total[lane])
        return ib.get()


def fused_attention(
    query: te.Tensor, key: te.Tensor, value: te.Tensor, causal: bool = False, scale: float | None = None
) -> te.Tensor:
    """`attention` without a mask, as one kernel that needs no memory for the scores.

    The numbers of features must be constants up to 512. With `causal`, later keys and values have no effect on a
    query, even if they are NaN.
    """
    check_attention("fused_attention", query, key, value)
    for operand in (key, value):
        if not 1 <= known(operand.shape[-1], 0) <= _MOST_FEATURES:
            raise ArgumentError(
                f"fused_attention takes a constant number of features from 1 to {_MOST_FEATURES}, unlike "
                f"`{operand!r}`; ops.attention takes any"
            )
    if scale is not None and not isinstance(scale, Real):
        raise ArgumentError(f"the scale of fused_attention is a number, not {scale!r}")
    heads = [(*x.shape[:-3], ONE) if heads_a_group(x, query) > 1 else x.shape[:-2] for x in (query, key, value)]
    factor = known(key.shape[-1], 1) ** -0.5 if scale is None else float(scale)
    batch = broadcast_shape("fused_attention", heads)
    problem = _Attention(query, key, value, batch, bool(causal), factor * math.log2(math.e))
    return with_kernels(problem.define(), [query, key, value], problem.write)
