"""Operators that carry a state along a sequence."""

from collections.abc import Callable, Sequence

from crosswarp import ops
from crosswarp.te import Tensor
from crosswarp_suites.onnx_import.operators.recurrence import recur
from crosswarp_suites.onnx_import.operators.values import Body, Converter, counting, filled, item, shape_of

Cell = Callable[..., Sequence[Tensor]]
"""Gives the new states from the input's share of the gates, the states, and one direction's other weights."""


def _scan(*inputs: Tensor, body: Body, num_scan_inputs: int) -> list[Tensor]:
    if inputs[0] is not None:
        return recur(body, inputs[:-num_scan_inputs], inputs[-num_scan_inputs:])
    # Opset 8 has a place for the lengths first, and a batch axis on everything.
    rows = [[item(each, row) for each in inputs[1:]] for row in range(shape_of(inputs[1])[0])]
    results = [_scan(*row, body=body, num_scan_inputs=num_scan_inputs) for row in rows]
    return [ops.stack(each) for each in zip(*results, strict=True)]


def _times(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return ops.add(ops.sum(ops.multiply(ops.expand_dims(x, -2), weights), -1), bias)


def _plain_cell(gates: Tensor, h: Tensor, *, r: Tensor, bias: Tensor) -> list[Tensor]:
    return [ops.tanh(ops.add(gates, _times(h, r, bias)))]


def _gated_cell(gates: Tensor, h: Tensor, *, r: Tensor, bias: Tensor) -> list[Tensor]:
    (first, last), (r_first, r_last), (b_first, b_last) = (
        ops.split(x, [2 * shape_of(h)[1]], axis) for x, axis in ((gates, 1), (r, 0), (bias, 0))
    )
    keep, reset = ops.split(ops.sigmoid(ops.add(first, _times(h, r_first, b_first))), 2, 1)
    new = ops.tanh(ops.add(last, _times(ops.multiply(reset, h), r_last, b_last)))
    return [ops.add(ops.multiply(ops.subtract(1, keep), new), ops.multiply(keep, h))]


def _memory_cell(
    gates: Tensor, h: Tensor, c: Tensor, *, r: Tensor, bias: Tensor, peepholes: Tensor | None = None
) -> list[Tensor]:
    sums = ops.split(ops.add(gates, _times(h, r, bias)), 4, 1)

    def gate(number: int, seen: Tensor) -> Tensor:
        if peepholes is None:
            return ops.sigmoid(sums[number])
        return ops.sigmoid(ops.add(sums[number], ops.multiply(ops.split(peepholes, 3)[number], seen)))

    c = ops.add(ops.multiply(gate(2, c), c), ops.multiply(gate(0, c), ops.tanh(sums[3])))
    return [ops.multiply(gate(1, c), ops.tanh(c)), c]


def _layer(cell: Cell, kinds_of_state: int) -> Converter:
    def one_way(
        x: Tensor, w: Tensor, bias: Tensor, present: Tensor | None, initial: Sequence[Tensor], **weights: Tensor
    ) -> list[Tensor]:
        """The last states, and all the outputs."""
        own_bias, state_bias = ops.split(bias, 2)

        def step(*values: Tensor) -> list[Tensor]:
            states, (gates, *counts) = values[:kinds_of_state], values[kinds_of_state:]
            new = cell(gates, *states, bias=state_bias, **weights)
            if not counts:
                return [*new, new[0]]
            kept = [ops.where(counts[0], a, b) for a, b in zip(new, states, strict=True)]
            return [*kept, ops.where(counts[0], kept[0], 0)]

        gates = ops.add(ops.matmul(x, ops.transpose(w)), own_bias)
        return recur(step, initial, [gates] if present is None else [gates, present])

    def convert(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        bias: Tensor | None = None,
        lengths: Tensor | None = None,
        h: Tensor | None = None,
        c: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        hidden_size: int,
        direction: str = "forward",
        layout: int = 0,
    ) -> list[Tensor]:
        def steps_first(value: Tensor) -> Tensor:
            return ops.swapaxes(value, 0, 1) if layout else value

        x = steps_first(x)
        (steps, batch, _), (ways, gates, _) = shape_of(x), shape_of(w)
        zeros = filled((ways, batch, hidden_size), 0, x.dtype)
        initial = [zeros if each is None else steps_first(each) for each in (h, c)[:kinds_of_state]]
        bias = filled((ways, 2 * gates), 0, x.dtype) if bias is None else bias
        present = None if lengths is None else ops.less(counting(steps, 2), ops.expand_dims(lengths, 1))
        results = []
        for way in range(ways):
            flipped = [0] if way or direction == "reverse" else []
            weights = {name: item(each, way) for name, each in (("r", r), ("peepholes", peepholes)) if each is not None}
            seen, states = None if present is None else ops.flip(present, flipped), [item(s, way) for s in initial]
            *last, y = one_way(ops.flip(x, flipped), item(w, way), item(bias, way), seen, states, **weights)
            results.append([ops.flip(y, flipped), *last])
        ys, *lasts = zip(*results, strict=True)
        y = ops.stack(ys, 1)
        return [ops.transpose(y, (2, 0, 1, 3)) if layout else y, *(steps_first(ops.stack(each)) for each in lasts)]

    return convert


def _linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    chunk_size: int = 64,
) -> list[Tensor]:
    """The rule follows from which of `decay` and `beta` are there."""
    batch, steps, _ = shape_of(query)
    heads, readers = v_num_heads or kv_num_heads, v_num_heads or q_num_heads

    def by_head(x: Tensor, own: int, wanted: int) -> Tensor:
        """`[step, batch, head, feature]`."""
        split = ops.reshape(ops.astype(x, "float32"), (batch, steps, own, shape_of(x)[2] // own))
        return ops.repeat(ops.swapaxes(split, 0, 1), wanted // own, 2)

    q, k, v = by_head(query, q_num_heads, readers), by_head(key, kv_num_heads, heads), by_head(value, heads, heads)
    given = {"k": ops.expand_dims(k, 4), "v": ops.expand_dims(v, 3)}
    if decay is not None:
        given["decay"] = ops.expand_dims(by_head(decay, heads, heads), 4)
    if beta is not None:
        given["beta"] = ops.expand_dims(by_head(beta, shape_of(beta)[2], heads), 4)

    def step(state: Tensor, *items: Tensor) -> list[Tensor]:
        now = dict(zip(given, items, strict=True))
        state, written = ops.multiply(ops.exp(now["decay"]), state) if "decay" in now else state, now["v"]
        if "beta" in now:
            recalled = ops.sum(ops.multiply(now["k"], state), 2, keepdims=True)
            written = ops.multiply(now["beta"], ops.subtract(written, recalled))
        return [ops.add(state, ops.multiply(now["k"], written))] * 2

    features, width = shape_of(k)[3], shape_of(v)[3]
    start = filled((batch, heads, features, width), 0, query.dtype) if past is None else past
    last, states = recur(step, [ops.astype(start, "float32")], [*given.values()])
    read = ops.sum(ops.multiply(ops.expand_dims(q, 4), ops.repeat(states, readers // heads, 2)), 3)
    y = ops.reshape(ops.swapaxes(ops.multiply(read, scale or features**-0.5), 0, 1), (batch, steps, readers * width))
    return [
        ops.astype(y, query.dtype),
        ops.astype(last, start.dtype),
        ops.astype(ops.swapaxes(states, 0, 1), start.dtype),
    ]


CONVERTERS: dict[str, Converter] = {
    "GRU": _layer(_gated_cell, 1),
    "LSTM": _layer(_memory_cell, 2),
    "LinearAttention": _linear_attention,
    "RNN": _layer(_plain_cell, 1),
    "Scan": _scan,
}
