"""Recurrences: an LSTM, a plain RNN and a cumulative sum, each for any number of steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crosswarp import te, tir
from crosswarp_suites.programs import Array, Program


def _lstm_cell(hidden: int, batch: int) -> tuple[te.Schedule, list[te.Tensor], tuple[Any, ...]]:
    """A schedule in which only the gates are inlined, its arguments, and the tensors of a step."""
    steps = te.var("steps")
    shape = (steps, batch, hidden)
    Xi2h = te.placeholder((steps, batch, 4, hidden), name="Xi2h")
    Wh2h = te.placeholder((4, hidden, hidden), name="Wh2h")
    h, c = te.placeholder(shape, name="h"), te.placeholder(shape, name="c")
    init_h = te.compute((1, batch, hidden), lambda t, i, j: 0.0, name="init_h")
    init_c = te.compute((1, batch, hidden), lambda t, i, j: 0.0, name="init_c")
    k = te.reduce_axis((0, hidden), name="k")
    h2h = te.compute(Xi2h.shape, lambda t, i, x, j: te.sum(h[t - 1, i, k] * Wh2h[x, j, k], axis=k), name="h2h")
    gates = te.compute(Xi2h.shape, lambda *at: Xi2h[at] + h2h[at], name="gates")

    def gate(x: int, activation: Callable[..., tir.Expr], name: str) -> Any:
        return te.compute(shape, lambda t, i, j: activation(gates[t, i, x, j]), name=name)

    admit, candidate = gate(0, te.sigmoid, "admit"), gate(1, te.tanh, "candidate")
    keep, show = gate(2, te.sigmoid, "keep"), gate(3, te.sigmoid, "show")
    next_c = te.compute(
        shape, lambda t, i, j: keep[t, i, j] * c[t - 1, i, j] + admit[t, i, j] * candidate[t, i, j], name="next_c"
    )
    next_h = te.compute(shape, lambda *at: show[at] * te.tanh(next_c[at]), name="next_h")
    update_h = te.compute(shape, lambda *at: next_h[at], name="update_h")
    update_c = te.compute(shape, lambda *at: next_c[at], name="update_c")
    all_h, all_c = te.scan([init_h, init_c], [update_h, update_c], [h, c], name="lstm")

    s = te.create_schedule(all_h.op)
    for tensor in (gates, admit, candidate, keep, show):
        s[tensor].compute_inline()
    return s, [Xi2h, Wh2h, all_h, all_c], (h, c, init_h, init_c, h2h, next_h, next_c, update_h, update_c)


def lstm(hidden: int = 576, blocks: int = 24, rows: int = 8, columns: int = 24, batch: int = 1) -> Program:
    """One persistent kernel, of `blocks` blocks of `rows` x `columns` threads. A row sums one part of each gate."""
    s, args, (h, c, init_h, init_c, h2h, next_h, next_c, update_h, update_c) = _lstm_cell(hidden, batch)
    (_, Wh2h, all_h, _), (k,) = args, h2h.op.reduce_axis
    bx = te.thread_axis((0, blocks), "blockIdx.x")
    ty, tx = te.thread_axis((0, rows), "threadIdx.y"), te.thread_axis((0, columns), "threadIdx.x")
    scan = s[all_h]
    scan.env_threads([bx, ty, tx])

    shared_h, shared_c = s.cache_read(h, "shared", [h2h]), s.cache_read(c, "shared", [next_c])
    weights = s.cache_read(Wh2h, "local", [h2h])
    s[weights].compute_at(scan, tx)
    s[weights].unroll(weights.op.axis[0])
    s[weights].unroll(weights.op.axis[2])
    s[shared_h].compute_at(scan, scan.op.scan_axis)
    s[shared_c].compute_at(scan, scan.op.scan_axis)
    row, column = s[shared_h].split(s[shared_h].split(shared_h.op.axis[2], factor=rows * columns)[1], nparts=rows)
    s[shared_h].bind(row, ty)
    s[shared_h].bind(column, tx)

    parts = s.rfactor(h2h, s[h2h].split(k, nparts=rows)[0])
    s[h2h].bind(s[h2h].op.reduce_axis[0], ty)
    s[parts].compute_at(s[h2h], s[h2h].op.reduce_axis[0])

    for tensor in (init_h, init_c, update_h, update_c):
        _spread(s[tensor], tensor.op.axis[2], bx, tx)
    for tensor in (next_h, next_c, update_h, update_c):
        s[tensor].set_store_predicate(ty.equal(0))
    return s, args


def lstm_in_vectors(hidden: int = 576, lanes: int = 16, batch: int = 1) -> Program:
    """For a CPU: a block is one thread, which has a vector of units and sums each one's gates a vector at a time."""
    s, args, (_, _, init_h, init_c, h2h, next_h, next_c, update_h, update_c) = _lstm_cell(hidden, batch)
    bx = te.thread_axis((0, -(-hidden // lanes)), "blockIdx.x")
    s[args[2]].env_threads([bx])
    for tensor in (init_h, init_c, update_h, update_c):
        block, unit = s[tensor].split(tensor.op.axis[2], factor=lanes)
        s[tensor].bind(block, bx)
        s[tensor].vectorize(unit)
    for tensor in (next_h, next_c):
        s[tensor].vectorize(tensor.op.axis[2])

    # A vector of sums is folded into four before its lanes are added, which shortens the chain of additions.
    parts, folded = (
        s.rfactor(h2h, s[h2h].split(s[h2h].op.reduce_axis[0], factor=width)[1], factor_axis=4)
        for width in (lanes, min(lanes, 4))
    )
    *_, gate, unit = s[h2h].op.axis
    s[h2h].reorder(unit, gate)
    s[h2h].unroll(gate)
    s[h2h].unroll(s[h2h].op.reduce_axis[0])
    for stage in (s[parts], s[folded]):
        stage.compute_at(s[h2h], unit)
        *_, own_gate, own_unit, lane = stage.op.axis
        stage.reorder(own_unit, *stage.op.reduce_axis, own_gate, lane)
        stage.unroll(own_gate)
        stage.vectorize(lane)
    s[folded].unroll(s[folded].op.reduce_axis[0])
    return s, args


def lstm_reference(Xi2h: Array, Wh2h: Array) -> tuple[Array, Array]:
    h, c = np.zeros((2, *Xi2h[:, :, 0].shape), Xi2h.dtype)
    for t in range(1, len(Xi2h)):
        gates = Xi2h[t].swapaxes(0, 1) + h[t - 1] @ Wh2h.swapaxes(1, 2)
        admit, _, keep, show = 1 / (1 + np.exp(-gates))
        c[t] = keep * c[t - 1] + admit * np.tanh(gates[1])
        h[t] = show * np.tanh(c[t])
    return h, c


def rnn(hidden: int, blocks: int, threads: int, persistent: bool) -> Program:
    """`h[t] = tanh(X[t] + W @ h[t - 1])`, from a given `h[0]`. Unless it is persistent, each step is a launch."""
    steps = te.var("steps")
    X, W = te.placeholder((steps, hidden), name="X"), te.placeholder((hidden, hidden), name="W")
    start, h = te.placeholder((hidden,), name="start"), te.placeholder((steps, hidden), name="h")
    init = te.compute((1, hidden), lambda t, j: start[j], name="init")
    k = te.reduce_axis((0, hidden), name="k")
    product = te.compute(X.shape, lambda t, j: te.sum(W[j, k] * h[t - 1, k], axis=k), name="product")
    update = te.compute(X.shape, lambda t, j: te.tanh(X[t, j] + product[t, j]), name="update")
    states = te.scan(init, update, h, name="rnn")

    s = te.create_schedule(states.op)
    bx, tx = te.thread_axis((0, blocks), "blockIdx.x"), te.thread_axis((0, threads), "threadIdx.x")
    _spread(s[init], init.op.axis[1], bx, tx)
    s[product].compute_at(s[update], _spread(s[update], update.op.axis[1], bx, tx))
    if persistent:
        s[states].env_threads([bx, tx])
    return s, [X, W, start, states]


def rnn_reference(X: Array, W: Array, start: Array) -> Array:
    h = np.empty_like(X)
    h[:1] = start
    for t in range(1, len(X)):
        h[t] = np.tanh(X[t] + W @ h[t - 1])
    return h


def cumulative_sum(persistent: bool, threads: int = 32, dtype: str = "float32") -> Program:
    """Down each column. No thread reads what another wrote, so the persistent kernel needs no barrier."""
    steps, width = te.var("steps"), te.var("width")
    X, total = te.placeholder((steps, width), dtype, name="X"), te.placeholder((steps, width), dtype, name="total")
    init = te.compute((1, width), lambda t, j: X[0, j], name="init")
    update = te.compute(X.shape, lambda t, j: total[t - 1, j] + X[t, j], name="update")
    totals = te.scan(init, update, total, name="totals")

    s = te.create_schedule(totals.op)
    bx = te.thread_axis((0, (width + threads - 1) // threads), "blockIdx.x")
    tx = te.thread_axis((0, threads), "threadIdx.x")
    for tensor in (init, update):
        block, thread = s[tensor].split(tensor.op.axis[1], factor=threads)
        s[tensor].bind(block, bx)
        s[tensor].bind(thread, tx)
    if persistent:
        s[totals].env_threads([bx, tx])
    return s, [X, totals]


def _spread(stage: te.Stage, axis: te.IterVar, blocks: te.IterVar, threads: te.IterVar) -> te.IterVar:
    """Gives the loop over a thread's own elements."""
    block, rest = stage.split(axis, nparts=blocks.range.extent)
    thread, own = stage.split(rest, nparts=threads.range.extent)
    stage.bind(block, blocks)
    stage.bind(thread, threads)
    return own
