import subprocess
import sys

import numpy as np
import onnx
import pytest

import crosswarp as cw
from crosswarp import ops
from crosswarp_suites import test_onnx
from crosswarp_suites.onnx_import import is_function_body
from crosswarp_suites.onnx_import.cases import catalogue
from crosswarp_suites.onnx_import.departures import BEYOND_THE_BODY, ROUGHLY_STORED, WITHOUT_BOUND, is_among
from crosswarp_suites.onnx_import.folding import known_values
from crosswarp_suites.onnx_import.graph import import_model
from crosswarp_suites.onnx_import.operators import CONVERTERS
from crosswarp_suites.onnx_import.scope import why_unsupported

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def model(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> graph {text}')


def run(text, *data):
    """The outputs, and the arrays that went to the device."""
    dev = cw.device("cpu")
    with dev.target:
        computation = import_model(model(text), data)
    tensors = [*computation.inputs, *computation.outputs]
    module = cw.build(ops.schedule(computation.outputs, dev.target), tensors, dev.target)
    outputs = [cw.nd.empty([int(size) for size in each.shape], each.dtype, dev) for each in computation.outputs]
    module(*(cw.nd.array(each, dev) for each in computation.inputs.values()), *outputs)
    return [each.numpy() for each in outputs], [*computation.inputs.values()]


def test_only_what_decides_a_shape_is_known_at_import():
    graph = model("""(float[2, 3] x, int64[1] rows, int64[1] more) => (float[3, 2] y, int64[1] z) {
        size = Size(x)
        columns = Div(size, rows)
        shape = Concat<axis = 0>(rows, columns)
        y = Reshape(x, shape)
        z = Add(more, columns)
    }""").graph
    assert known_values(graph) == {"rows", "size", "columns", "shape"}


def test_an_input_of_one_element_is_still_data_on_the_device():
    (y,), inputs = run("(float[2, 3] x, float low) => (float[2, 3] y) { y = Clip(x, low) }", X, np.array(1, "float32"))
    np.testing.assert_array_equal(y, np.maximum(X, 1))
    assert [each.shape for each in inputs] == [(2, 3), ()]


def test_a_folded_array_goes_to_the_device_after_the_inputs():
    (y,), inputs = run(
        "(float[2, 3] x) => (float[2, 3] y) { c = Constant<value = float[3] {1, 2, 4}>() y = Mul(c, x) }", X
    )
    np.testing.assert_array_equal(y, X * [1, 2, 4])
    assert [each.shape for each in inputs] == [(2, 3), (3,)]


def test_outputs_that_are_an_input_or_each_other_are_copied():
    text = "(float[2, 3] x) => (float[2, 3] a, float[2, 3] b, float[2, 3] c) { a = Identity(x) b = Neg(x) c = Sum(b) }"
    np.testing.assert_array_equal(run(text, X)[0], [X, -X, -X])


def branching(then, otherwise):
    branches = f"then_branch = a () => (t) {{ {then} }}, else_branch = b () => (e) {{ {otherwise} }}"
    return f"(float[2, 3] x, bool c) => (float[2, 3] y) {{ y = If(c) <{branches}> }}"


@pytest.mark.parametrize(("condition", "expected"), [(True, -X), (False, abs(X))])
def test_a_branch_is_chosen_at_import_and_computed_on_the_device(condition, expected):
    (y,), inputs = run(branching("t = Neg(x)", "e = Abs(x)"), X, np.array(condition))
    np.testing.assert_array_equal(y, expected)
    assert [each.shape for each in inputs] == [(2, 3)]


def test_a_branch_that_leaves_only_constants_cannot_pass():
    with pytest.raises(ValueError, match="nothing for the device"):
        run(branching("s = Shape(x) t = ConstantOfShape(s)", "e = Abs(x)"), X, np.array(True))


def test_a_scan_reads_its_states_its_items_and_the_graph_around_it():
    text = """(float[3] start, float[2, 3] x, float[3] w) => (float[3] last, float[2] y) {
        last, y = Scan(start, x) <num_scan_inputs = 1, body = step (old, item) => (new, total) {
            scaled = Mul(old, w)
            new = Add(scaled, item)
            change = Sub(new, old)
            total = ReduceSum<keepdims = 0>(change)
        }>
    }"""
    start, w = np.array([[1, 2, 3], [2, -1, 3]], "float32")
    states = np.array([start, start * w + X[0], (start * w + X[0]) * w + X[1]])
    (last, y), _ = run(text, start, X, w)
    np.testing.assert_array_equal(last, states[-1])
    np.testing.assert_array_equal(y, np.diff(states, axis=0).sum(1))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(float[2] x) => (float[2] y) { y = Relu(x) }", None),
        ("(float[2] x) => (int64[1, n] y) { a = Relu(x) y = NonZero(a) }", "operator NonZero"),
        ("(float[2] x) => (float[2] y) { y = other.Relu(x) }", "operator Relu"),
        ("(int4[2] x) => (int4[2] y) { y = Identity(x) }", "type int4"),
        (branching("t = NonZero(x)", "e = Neg(x)"), "operator NonZero"),
        (branching("t = Shape(x)", "e = Size(x)"), "nothing to launch: the result is known at import"),
        ("(float[2] x) => (float[2] y) { a = Cast<to = 8>(x) y = Cast<to = 1>(a) }", "type string"),
        ("(seq(float[2]) x) => (seq(float[2]) y) { y = Identity(x) }", "type sequence"),
        ("(float[2] x) => (float[2] y) { y = Relu<unheard = 1>(x) }", "option Relu.unheard"),
        ('(float[2] x, bool t) => (float[2] y) { y = Dropout(x, "", t) }', "option Dropout.training_mode"),
        (
            "(float[2] x) => (int64[1] y) { s = Shape(x) y = Neg(s) }",
            "nothing to launch: the result is known at import",
        ),
        ("(float[0] x) => (float[0] y) { y = Relu(x) }", "nothing to launch: the result is empty"),
    ],
)
def test_what_is_out_of_scope_is_named(text, reason):
    assert why_unsupported(model(text).graph) == reason


def test_the_scope_has_not_shrunk():
    found = catalogue()
    bodies = sum(map(is_function_body, found.cases))
    assert len(found.cases) - bodies >= 1317, found.describe()
    assert bodies >= 592, found.describe()
    assert found.operators == set(CONVERTERS)


def test_every_case_is_in_scope_or_counted_once():
    found = catalogue()
    names = [*found.cases, *(name for each in found.unsupported.values() for name in each)]
    assert sorted(f"test_{name}" for name in names) == sorted(
        test.name for test in onnx.backend.test.loader.load_model_tests(kind="node")
    )
    assert f"{len(found.unsupported['operator Unique'])}  operator Unique\n          unique_" in found.describe(True)


def matching(patterns):
    return {name: case for name, case in catalogue().cases.items() if is_among(name, patterns)}


def test_departures_name_cases_in_scope_and_leave_each_a_check():
    assert all(matching([pattern]) for pattern in (*ROUGHLY_STORED, *WITHOUT_BOUND, *BEYOND_THE_BODY))
    assert not matching(BEYOND_THE_BODY).keys() & matching([*ROUGHLY_STORED, *WITHOUT_BOUND]).keys()


def test_outputs_that_are_called_rough_differ_from_those_of_onnx_itself_in_float64():
    for name, case in matching(ROUGHLY_STORED).items():
        exact = case.evaluate(*(x.astype("float64") if "float" in x.dtype.name else x for x in case.inputs))
        assert any((a.astype(b.dtype) != b).any() for a, b in zip(exact, case.outputs, strict=True)), name


def test_onnx_itself_misses_its_tolerance_on_the_older_bodies_of_log_softmax():
    for name, case in matching([pattern for pattern in BEYOND_THE_BODY if "logsoftmax" in pattern]).items():
        assert not np.allclose(case.evaluate(*case.inputs), case.outputs, case.rtol, case.atol), name


@pytest.mark.parametrize(
    ("name", "operator", "wrong"),
    [
        ("add_bcast", "Add", lambda a, b: ops.multiply(ops.add(a, b), 1.00001)),
        ("mvn_zero_variance", "MeanVarianceNormalization", lambda x, axes: x),
        ("softplus_expanded_ver29", "Log1p", lambda x: ops.multiply(ops.log1p(x), 1.00001)),
        ("logsoftmax_small_log_probability_float32_axis_0_expanded", "Sub", lambda a, b: ops.subtract(b, a)),
        # Within the bound that follows from its own formula, so only ONNX's tolerance can tell.
        (
            "logsoftmax_small_log_probability_float32_axis_0",
            "LogSoftmax",
            lambda x, axis: ops.log(ops.softmax(x, axis)),
        ),
    ],
)
def test_a_wrong_operator_fails_its_case(monkeypatch, name, operator, wrong):
    dev = cw.device("cpu")
    test_onnx.check(dev.target, dev, name)
    monkeypatch.setitem(CONVERTERS, operator, wrong)
    with pytest.raises(AssertionError, match="elements are wrong"):
        test_onnx.check(dev.target, dev, name)


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120)


COLLECT = "pytest.main(['--pyargs', 'crosswarp_suites.test_onnx', '--targets=cpu', '--co', '-qq', '-rs'])"


def test_collecting_the_default_slice_does_not_load_onnx():
    output = python(f"import sys, pytest; {COLLECT}; print('onnx' in sys.modules)").stdout
    assert "test_onnx.py: 12" in output
    assert output.endswith("False\n")


def test_without_onnx_the_suite_is_skipped_and_says_how_to_get_it():
    output = python(f"import sys, pytest; sys.modules['onnx'] = None; {COLLECT}").stdout
    assert "SKIPPED" in output
    assert "pip install 'crosswarp[onnx]'" in output
