import pytest

import crosswarp as cw


@pytest.fixture
def cfg(tvm):
    return tvm.autotvm.task.space.FallbackConfigEntity()


@pytest.mark.parametrize(
    ("length", "limits", "size"),
    [(96, [-1, 8, 4], [3, 8, 4]), (45, [-1, 8, 4], [3, 5, 3]), (13, [-1, 4], [13, 1]), (24, [8, -1, 2], [1, 12, 2])],
)
def test_fallback_split_takes_the_largest_divisors_from_the_inside(cfg, length, limits, size):
    cfg.define_split("tile", cfg.axis(length), num_outputs=len(limits))
    cfg.fallback_split("tile", limits)
    assert cfg["tile"].size == size


@pytest.mark.parametrize(
    ("space", "size"),
    [
        ({}, [-1, 1, 1]),
        ({"filter": lambda split: split.size[-1] > 4}, [-1, 1, 6]),
        ({"filter": lambda split: split.size[-1] > 4, "policy": "power2"}, [-1, 1, 8]),
        ({"policy": "candidate", "candidate": [[2, 2, 3], [1, 4, 3]]}, [2, 2, 3]),
    ],
)
def test_a_split_starts_as_the_first_of_its_space(tvm, cfg, space, size):
    cfg.define_split("tile", tvm.reduce_axis((0, 12)), num_outputs=3, **space)
    assert cfg["tile"].size == size


def test_an_impossible_split_is_named(cfg):
    with pytest.raises(cw.ArgumentError, match="no split `tile` of 12"):
        cfg.define_split("tile", 12, num_outputs=2, filter=lambda split: split.size[-1] == 5)
    cfg.define_split("tile", 13, num_outputs=2)
    with pytest.raises(cw.ArgumentError, match="`tile` cannot split 13"):
        cfg.fallback_split("tile", [4, 4])


def test_a_template_applies_its_choices(tvm):
    autotvm = tvm.autotvm

    @autotvm.template("fill")
    def fill(n):
        A = tvm.compute((n,), lambda i: i, name="A")
        s, cfg = tvm.create_schedule(A.op), autotvm.get_config()
        outer, middle, inner = cfg.define_split("tile", A.op.axis[0], policy="candidate", candidate=[[-1, 3, 2]])
        cfg.define_reorder("order", [outer, middle, inner], policy="candidate", candidate=[[middle, outer, inner]])
        cfg.define_annotate("marks", [inner], policy="try_unroll")
        loops = cfg["order"].apply(s, A, cfg["tile"].apply(s, A, A.op.axis[0]))
        cfg["marks"].apply(s, A, loops[-1:], max_unroll=8)
        return [line.split()[-1] for line in str(tvm.lower(s, [A])).splitlines() if " for " in line]

    assert fill(24) == ["range(3):", "range(4):", "range(2):"]
    with autotvm.FallbackContext() as context:
        context.query(None, ("fill", 24))["marks"] = autotvm.task.space.AnnotateEntity(["unroll"])
        assert fill(24)[-1] == "unrolled(2):"
    assert fill(24)[-1] == "range(2):"


def test_a_schedule_gets_the_config_of_its_compute_from_the_current_context(tvm, cfg):
    autotvm, A = tvm.autotvm, tvm.placeholder((4,))

    @autotvm.register_topi_compute("scale")
    def scale(cfg, A):
        cfg.define_knob("factor", [int(A.shape[0]), 0])
        return A * 2

    class Tuned(autotvm.FallbackContext):
        def _query_inside(self, target, workload):
            assert (str(target), workload) == ("cuda", ("scale", ("TENSOR", (4,), "float32")))
            return cfg

    cfg["factor"] = autotvm.task.space.OtherOptionEntity(7)
    schedule = autotvm.register_topi_schedule("scale", lambda cfg, outs: cfg["factor"].val)
    with tvm.target.Target("cuda"):
        outs = [tvm.topi.nn.relu(scale(each)) for each in (A, tvm.placeholder((6,)))]
        assert [*map(schedule, outs)] == [4, 6]
        with Tuned():
            assert schedule([scale(A)]) == 7
        with pytest.raises(cw.ArgumentError, match="no compute of that name"):
            schedule([A + 1])


def doubling(tvm):
    """A template that only its process can import. One of its four candidates leaves half of the output unwritten."""

    @tvm.autotvm.template("double")
    def double(n):
        A, cfg = tvm.placeholder((n,), name="A"), tvm.autotvm.get_config()
        B = tvm.compute((n,), lambda i: tvm.sqrt(A[i]) * 2, name="B")
        s = tvm.create_schedule(B.op)
        cfg.define_split("tile", n, policy="candidate", candidate=[[-1, 2], [-1, 8]])
        cfg.define_knob("lazy", [False, True])
        outer, _ = cfg["tile"].apply(s, B, B.op.axis[0])
        if cfg["lazy"].val and cfg["tile"].size[1] == 8:
            s[B].set_store_predicate(outer < n // 16)
        return s, [A, B]

    return double


def test_a_tuner_tries_each_candidate_once_and_its_log_sets_the_template(tvm, tmp_path):
    autotvm, double, log, results = tvm.autotvm, doubling(tvm), tmp_path / "double.log", []
    task = autotvm.task.create("double", args=(64,), target="llvm")
    assert len(task.config_space) == 4
    tuner, option = autotvm.tuner.XGBTuner(task), autotvm.measure_option("local", autotvm.LocalRunner(timeout=120))
    callbacks = [autotvm.callback.log_to_file(log), lambda tuner, inputs, new: results.extend(new)]
    tuner.tune(1, option, callbacks=callbacks)
    assert len(results) == 1
    tuner.tune(10, option, callbacks=callbacks)
    assert sorted(each.error_no for each in results) == [0, 0, 0, autotvm.MeasureErrorNo.WRONG_ANSWER]
    best = min((each for each in results if not each.error_no), key=lambda each: each.costs[0]).record.config
    assert tuner.best_measure_pair[1].record.config == best
    with autotvm.apply_history_best(log) as history, tvm.target.Target("llvm") as target:
        double(64), double(32)
        tuned, other = (history.query(target, ("double", n)) for n in (64, 32))
    assert (tuned.is_fallback, other.is_fallback) == (False, True)
    assert (tuple(tuned["tile"].size), tuned["lazy"].val) == (best["tile"], best["lazy"])


def test_a_task_of_a_compute_and_its_schedule_declares_every_kind_of_space(tvm):
    autotvm = tvm.autotvm
    autotvm.register_topi_compute("negate", lambda cfg, A: -A)

    @autotvm.register_topi_schedule("negate")
    def schedule(cfg, outs):
        cfg.define_split("tile", outs[0].op.axis[0], num_outputs=2)
        cfg.define_reorder("order", outs[0].op.axis, policy="all")
        cfg.define_annotate("marks", outs[0].op.axis, policy="try_unroll_vec")
        return tvm.create_schedule(outs[0].op)

    task = autotvm.task.create("negate", [("TENSOR", (12, 4), "int32")], "llvm")
    assert {name: len(each) for name, each in task.config_space.knobs.items()} == {"tile": 6, "order": 2, "marks": 8}


def test_an_unknown_task_or_log_is_named(tvm, tmp_path):
    with pytest.raises(cw.ArgumentError, match="'triple' names no template"):
        tvm.autotvm.task.create("triple", (), "llvm")
    with pytest.raises(cw.ArgumentError, match="no tuning log .*absent.log"):
        tvm.autotvm.apply_history_best(tmp_path / "absent.log")
