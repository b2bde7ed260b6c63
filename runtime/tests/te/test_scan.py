import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.checker import checking
from crosswarp.runtime.observe import Observer, observing
from crosswarp_suites.programs import scans

STEPS = te.var("steps")


def run(module, kind, inputs, *shapes):
    """Gives the outputs and the number of launches."""
    dev, counts, counter = cw.device(kind), [], Observer()
    counter.launching = lambda module, args, device, launches: counts.append(launches)
    outputs = [cw.nd.empty(shape, inputs[0].dtype, dev) for shape in shapes]
    with observing(counter), checking():
        module(*(cw.nd.array(each, dev) for each in inputs), *outputs)
    return [each.numpy() for each in outputs], sum(counts)


def parts(step, first=1, width=4, name="scan"):
    X, state = te.placeholder((STEPS, width), "int32", "X"), te.placeholder((STEPS, width), "int32", "state")
    init = te.compute((first, width), lambda t, j: X[t, j], name="init")
    update = te.compute(X.shape, lambda t, j: step(X, state, t, j), name="update")
    return X, init, update, te.scan(init, update, state, name=name)


def previous(X, state, t, j):
    return state[t - 1, j] + X[t, j]


def on_cpu(X, out, data):
    return run(cw.build(te.create_schedule(out.op), [X, out], "cpu"), "cpu", [data], data.shape)[0][0]


@pytest.fixture
def data():
    return np.random.default_rng(0).integers(-9, 9, (6, 4), "int32")


def test_lstm_is_one_launch_that_races_without_its_grid_barrier():
    program, target = scans.lstm(8, blocks=2, rows=2, columns=4), "cuda -grid_barrier=1"
    inputs, sync = (
        [np.ones((3, 1, 4, 8), "float32"), np.ones((4, 8, 8), "float32")],
        "cooperative_groups::this_grid().sync();",
    )
    module = cw.build(*program, target)
    assert module.get_source().count(sync) == 1
    outputs, launches = run(module, "cuda", inputs, (3, 1, 8), (3, 1, 8))
    assert launches == 1
    broken = cw.build(*program, target, options=cw.BuildOptions(postprocess=lambda text: text.replace(sync, "")))
    findings = cw.check(broken, *inputs, *outputs, warp_size=32).findings
    assert ("race", "lstm_v0") in {(finding.kind, finding.buffer) for finding in findings}


def test_a_symbolic_grid_is_split_only_in_the_calls_where_it_is_too_large():
    width = te.var("width")
    X, init, update, out = parts(lambda X, state, t, j: state[t - 1, width - 1 - j] + X[t, j], width=width)
    s, blocks = te.create_schedule(out.op), te.thread_axis((0, width), "blockIdx.x")
    s[out].env_threads(blocks)
    for tensor in (init, update):
        s[tensor].bind(tensor.op.axis[1], blocks)
    module = cw.build(s, [X, out], "cuda -grid_barrier=1 -max_resident_blocks=3")
    for count, expected_launches in [(3, 1), (4, 5)]:
        expected = np.arange(5 * count, dtype="int32").reshape(5, count)
        (result,), launches = run(module, "cuda", [expected], expected.shape)
        for t in range(1, 5):
            expected[t] += expected[t - 1, ::-1]
        assert (result.tolist(), launches) == (expected.tolist(), expected_launches)


@pytest.mark.parametrize(("tag", "scope"), [(None, "local"), ("threadIdx.x", "shared"), ("blockIdx.x", "global")])
def test_a_stage_of_a_persistent_cell_lives_where_its_threads_can_share_it(tag, scope, data):
    X, state = te.placeholder((STEPS, 4), "int32", "X"), te.placeholder((STEPS, 4), "int32", "state")
    init = te.compute((1, 4), lambda t, j: X[t, j], name="init")
    doubled = te.compute(X.shape, lambda t, j: state[t - 1, j] * 2, name="doubled")
    update = te.compute(X.shape, lambda t, j: doubled[t, 3 - j] + X[t, j], name="update")
    s = te.create_schedule((out := te.scan(init, update, state)).op)
    axes = {name: te.thread_axis((0, 2), name) for name in ("blockIdx.x", "threadIdx.x")}
    s[out].env_threads(list(axes.values()))
    for tensor in (init, update):
        for loop, axis in zip(s[tensor].split(tensor.op.axis[1], 2), axes.values(), strict=True):
            s[tensor].bind(loop, axis)
    if tag:
        s[doubled].bind(s[doubled].split(doubled.op.axis[1], 2)[tag == "threadIdx.x"], axes[tag])
    assert f"{scope} doubled" in str(cw.lower(s, [X, out]))
    (result,), _ = run(cw.build(s, [X, out], "cuda -grid_barrier=1"), "cuda", [data], data.shape)
    for t in range(1, len(data)):
        data[t] += 2 * data[t - 1, ::-1]
    assert (result == data).all()


@pytest.mark.parametrize("steps", [1, 2, 6])
def test_an_init_of_two_steps_serves_a_second_order_recurrence(steps):
    X, _, _, out = parts(lambda X, state, t, j: state[t - 1, j] + state[t - 2, j], first=2)
    assert on_cpu(X, out, np.ones((steps, 4), "int32"))[:, 3].tolist() == [1, 1, 2, 3, 5, 8][:steps]


def test_a_guard_lets_a_step_look_further_back_than_the_init():
    X, _, _, out = parts(lambda X, state, t, j: state[t - 1, j] + te.if_then_else(t > 1, state[t - 2, j], 0))
    assert on_cpu(X, out, np.ones((6, 4), "int32"))[:, 0].tolist() == [1, 1, 2, 3, 5, 8]


def test_a_step_can_reduce_over_all_earlier_ones():
    def history(X, state, t, j):
        k = te.reduce_axis((0, t))
        return te.sum(state[k, j], axis=k)

    X, _, _, out = parts(history)
    assert on_cpu(X, out, np.ones((6, 4), "int32"))[:, 0].tolist() == [1, 1, 2, 4, 8, 16]


def test_scans_stack_and_feed_later_stages(data):
    X, _, _, lower = parts(previous)
    state = te.placeholder(X.shape, "int32")
    init, update = te.compute((1, 4), lower), te.compute(X.shape, lambda t, j: state[t - 1, j] + lower[t, j])
    upper = te.scan(init, update, state)
    out = te.compute(X.shape, lambda t, j: upper[t, j] - lower[t, j])
    assert (on_cpu(X, out, data) == data.cumsum(0).cumsum(0) - data.cumsum(0)).all()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda X, state, t, j: state[t, j], r"reads `state\[t, j\]`, which may not be computed yet"),
        (lambda X, state, t, j: state[X[t, j], j], "may not be computed yet"),
        (lambda X, state, t, j: state[t - 2, j], "at step 1 is before step 0; lengthen the init"),
        (lambda X, state, t, j: te.compute(X.shape, lambda u, i: state[u - 1, i])[t + 1, j], "may not be computed yet"),
        (lambda X, state, t, j: state[t - 1, j].astype("float32"), "does not match the state"),
        (
            lambda X, state, t, j: te.extern(4, [state], lambda _, outs: outs[0].vstore(0, 0), name="opaque")[j],
            "`opaque` is inside the cell",
        ),
    ],
)
def test_an_illegal_step_is_refused(step, message):
    with pytest.raises(cw.ScheduleError, match=message):
        parts(step)


def test_illegal_states_are_refused():
    state = te.placeholder((5,), name="state")
    init, update = te.compute((1,), lambda t: 0.0), te.compute((5,), lambda t: state[t - 1])
    for arguments, message in [
        (([init, init], update, state), "2 inits, 1 updates and 1 states"),
        ((te.compute((1,), lambda t: state[0]), update, state), "the init of scan `scan` reads a state"),
        ((te.compute((STEPS,), lambda t: 0.0), update, state), "a constant number of steps"),
        ((init, update, te.compute((5,), lambda t: 0.0)), "the state from te.placeholder"),
        ((init, te.compute((5,), lambda t: (state[t - 1], 1.0), name="pair")[0], state), "`pair.v1` is not"),
        ((init, update, 5), "the state of scan `scan` must be a tensor"),
    ]:
        with pytest.raises(cw.ScheduleError, match=message):
            te.scan(*arguments)


@pytest.mark.parametrize(
    ("misschedule", "message"),
    [
        (lambda s, out, update: s[update].compute_inline(), "needs `update` in memory"),
        (lambda s, out, update: s[update].set_scope("local"), "writes a state of scan `scan`"),
        (lambda s, out, update: s[out].split(out.op.scan_axis, 2), "is not from te.compute, so it cannot split"),
        (lambda s, out, update: s[out].bind(out.op.scan_axis, te.thread_axis("blockIdx.x")), "cannot bind"),
        (lambda s, out, update: s[out].env_threads(te.thread_axis("blockIdx.x")), "with a range"),
        (lambda s, out, update: s.cache_read(*out.op.state_placeholder, "shared", update), "give it env_threads"),
        (
            lambda s, out, update: s[s.cache_read(*out.op.state_placeholder, "local", update)].compute_at(
                s[out.op.init[0]], out.op.init[0].op.axis[0]
            ),
            "must be computed inside its steps",
        ),
    ],
)
def test_an_illegal_schedule_is_refused(misschedule, message):
    X, _, update, out = parts(previous)
    s = te.create_schedule(out.op)
    with pytest.raises(cw.ScheduleError, match=message):  # noqa: PT012
        misschedule(s, out, update)
        cw.lower(s, [X, out])


@pytest.mark.parametrize("shared", ["init", "state"])
def test_two_scans_cannot_share_their_parts(shared):
    X, init, _, first = parts(previous)
    state = first.op.state_placeholder[0] if shared == "state" else te.placeholder(X.shape, "int32")
    start = init if shared == "init" else te.compute((1, 4), lambda t, j: tir.const(1))
    second = te.scan(start, te.compute(X.shape, lambda t, j: state[t - 1, j] * 2), state, name="second")
    with pytest.raises(cw.ScheduleError, match="of its own"):
        cw.lower(te.create_schedule([first.op, second.op]), [X, first, second])


def test_persistent_scan_that_gathers_across_blocks(target, dev):
    X, h = te.placeholder((4, 64), name="X"), te.placeholder((4, 64), name="h")
    P = te.placeholder((64,), "int32", name="P")
    init = te.compute((1, 64), lambda t, j: X[0, j], name="init")
    update = te.compute((4, 64), lambda t, j: h[t - 1, P[j]] + X[t, j], name="update")
    H = te.scan(init, update, h)
    s = te.create_schedule(H.op)
    bx, tx = te.thread_axis((0, 2), "blockIdx.x"), te.thread_axis((0, 32), "threadIdx.x")
    s[H].env_threads([bx, tx])
    for tensor in (init, update):
        block, thread = s[tensor].split(tensor.op.axis[1], factor=32)
        s[tensor].bind(block, bx)
        s[tensor].bind(thread, tx)
    x, p = np.arange(256, dtype="float32").reshape(4, 64), np.arange(63, -1, -1, dtype="int32")
    expected = x.copy()
    for t in range(1, 4):
        expected[t] += expected[t - 1, p]
    out = cw.nd.empty((4, 64), "float32", dev)
    cw.build(s, [X, P, H], target)(cw.nd.array(x, dev), cw.nd.array(p, dev), out)
    np.testing.assert_array_equal(out.numpy(), expected)


@pytest.mark.parametrize("reach", [0, 1])
@pytest.mark.parametrize(("steps", "length"), [(STEPS, 6), (3, 3)], ids=["many steps", "one step"])
def test_splitting_the_time_axis_computes_no_later_step(reach, steps, length):
    X, state = te.placeholder((steps, 4), "int32", "X"), te.placeholder((steps, 4), "int32", "state")
    init = te.compute((2, 4), lambda t, j: X[t, j], name="init")
    last = te.compute(X.shape, lambda t, j: state[t - 1, j], name="last")
    doubled = te.compute(X.shape, lambda t, j: last[t, j] * 2, name="doubled")
    update = te.compute(X.shape, lambda t, j: doubled[t, j] + doubled[t - reach, j], name="update")
    H = te.scan(init, update, state)
    s = te.create_schedule(H.op)
    for tensor in (doubled, update):
        s[tensor].split(tensor.op.axis[0], 8)
    x = np.arange(4 * length, dtype="int32").reshape(length, 4)
    expected = x.copy()
    for t in range(2, length):
        expected[t] = 2 * expected[t - 1] + 2 * expected[t - 1 - reach]
    (result,), _ = run(cw.build(s, [X, H], "cuda"), "cuda", [x], x.shape)
    np.testing.assert_array_equal(result, expected)
