import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crosswarp as cw
from crosswarp import te, tir

SIZES = pytest.mark.parametrize("n", [60, te.var("n")], ids=["constant", "symbolic"])


def lower(A, body, length, cached=False):
    B = te.compute((length,), body, name="B")
    s = te.create_schedule(B.op)
    block, thread = s[B].split(B.op.axis[0], 32)
    s[B].bind(block, te.thread_axis("blockIdx.x"))
    s[B].bind(thread, te.thread_axis("threadIdx.x"))
    if cached:
        s[s.cache_read(A, "local", [B])].compute_at(s[B], thread)
    return cw.lower(s, [A, B], target="cuda")


def window(A, i, where):
    k = te.reduce_axis((-1, 2), "k")
    return te.sum(A[i + k], axis=k, where=where(i + k))


STRAY = {
    "past the end": lambda A, n, i: A[i + 1],
    "before the start": lambda A, n, i: A[i - 1],
    "reversed": lambda A, n, i: A[n - i],
    "always": lambda A, n, i: A[n],
    "guard on the wrong side": lambda A, n, i: te.if_then_else(i >= 0, A[i + 1], 0),
    "select guards nothing": lambda A, n, i: tir.select(i + 1 < n, A[i + 1], 0),
    "guarded only once": lambda A, n, i: A[i + 1] + te.if_then_else(i + 1 < n, A[i + 1], 0),
    "guard one short": lambda A, n, i: te.if_then_else(i + 1 <= n, A[i + 1], 0),
    "window": lambda A, n, i: window(A, i, lambda at: at >= 0),
}

RIGHT = {
    "guarded": lambda A, n, i: te.if_then_else(i + 1 < n, A[i + 1], 0),
    "guarded by the other arm": lambda A, n, i: te.if_then_else(i.equal(0), 0, A[i - 1]),
    "guarded by data": lambda A, n, i: te.if_then_else(A[i] > 0, A[i + 1], 0),
    "clamped": lambda A, n, i: A[te.min(i + 1, n - 1)],
    "wrapped": lambda A, n, i: A[(i + 1) % n],
    "right for some sizes": lambda A, n, i: A[40],
    "window": lambda A, n, i: window(A, i, lambda at: te.all(at >= 0, at < n)),
}


@SIZES
@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("read", STRAY)
def test_a_read_outside_a_tensor_is_refused(n, read, cached):
    A = te.placeholder((n,), name="A")
    with pytest.raises(cw.ScheduleError, match=r"`B` reads `A\[.*\]` out of bounds"):
        lower(A, lambda i: STRAY[read](A, n, i), n, cached)


@SIZES
@pytest.mark.parametrize("read", RIGHT)
def test_a_read_that_may_be_right_is_lowered(n, read):
    A = te.placeholder((n,), name="A")
    assert "A[" in str(lower(A, lambda i: RIGHT[read](A, n, i), n))


def test_the_error_gives_the_position():
    A = te.placeholder((4, 8), name="A")
    with pytest.raises(cw.ScheduleError, match=r"at i = 7 an index is 8, and the array is `A: float32\[4, 8\]`"):
        lower(A, lambda i: A[0, i + 1], 8)


@pytest.mark.parametrize(("length", "refused"), [(7, False), (8, True)])
def test_an_inlined_stage_counts_only_where_it_is_read(length, refused):
    A = te.placeholder((8,), name="A")
    shifted = te.compute((8,), lambda i: A[i + 1], name="shifted")
    B = te.compute((length,), lambda i: shifted[i], name="B")
    s = te.create_schedule(B.op)
    s[shifted].compute_inline()
    assert is_refused(s, [A, B]) == refused


def is_refused(source, args=None):
    try:
        cw.lower(source, args, target="cuda")
    except cw.ScheduleError as error:
        if "out of bounds" not in str(error):
            raise
        return True
    return False


@SIZES
@pytest.mark.parametrize(("shift", "refused"), [(0, False), (1, True), (-1, True)])
def test_a_hand_written_read_under_a_tail_guard(n, shift, refused):
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (n,)), ib.argument("b", (n,))
    i = ib.let("i", ib.thread("blockIdx.x", (n + 31) // 32) * 32 + ib.thread("threadIdx.x", 32))
    with ib.if_scope(i < n):
        b[i] = a[i + shift]
    assert is_refused(ib.function()) == refused


@pytest.mark.parametrize(("length", "refused"), [(16, False), (15, True)])
def test_every_lane_of_a_vector_counts(length, refused):
    ib = tir.ir_builder.create()
    a, b, tx = ib.argument("a", (length,)), ib.argument("b", (16,)), ib.thread("threadIdx.x", 4)
    b[tx * 4] = a.vload(tx * 4, "float32x4")
    assert is_refused(ib.function()) == refused


@settings(max_examples=150)
@given(st.integers(-3, 4), st.integers(-3, 4), st.integers(-4, 9), st.integers(1, 30), st.integers(0, 9), st.booleans())
def test_it_is_refused_exactly_when_enumeration_finds_a_stray_read(a, b, c, modulus, limit, wraps):
    def index(tx, k):
        return (tx * a + k * b + c) % modulus if wraps else tx * a + k * b + c

    ib = tir.ir_builder.create()
    x, y, tx = ib.argument("x", (16,)), ib.argument("y", (6,)), ib.thread("threadIdx.x", 6)
    with ib.for_range(0, 3) as k:
        with ib.if_scope(tx + k >= limit):
            y[tx] = 0.0
        with ib.else_scope():
            y[tx] = x[index(tx, k)]
    stray = any(t + k < limit and not 0 <= index(t, k) < 16 for t in range(6) for k in range(3))
    assert is_refused(ib.function()) == stray
