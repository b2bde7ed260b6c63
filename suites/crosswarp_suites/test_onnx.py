"""ONNX's node tests: inputs and expected outputs that we did not write."""

from functools import partial

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, testing
from crosswarp_suites.onnx_import import MISSING, is_function_body
from crosswarp_suites.onnx_import.departures import BEYOND_THE_BODY, ROUGHLY_STORED, WITHOUT_BOUND, is_among

if MISSING:
    pytest.skip(MISSING, allow_module_level=True)

BY_DEFAULT = {
    "add_bcast": "add",
    "argmax_keepdims_random_select_last_index": "argmax",
    "averagepool_2d_ceil": "averagepool",
    "conv_with_strides_and_asymmetric_padding": "conv",
    "gather_negative_indices": "gather",
    "gemm_all_attributes": "gemm",
    "mod_mixed_sign_int32": "mod",
    "reflect_pad": "pad",
    "slice_neg_steps": "slice",
    "softmax_large_number": "softmax",
    "depthtospace_example_expanded": "depthtospace",
    "rms_normalization_default_axis_expanded": "rmsnormalization",
}
"""Each with the module of ONNX's that makes it."""
OTHER_DATA = (
    testing.random_data,
    partial(testing.integer_data, limit=2),  # These tie.
    partial(testing.random_data, low=-205, high=-200),
    partial(testing.random_data, low=-900, high=1000),
)
"""ONNX's examples are a few plain numbers, which many a wrong kernel gets right. The default cases take these too."""
FULL = [pytest.mark.full, pytest.mark.allow_weak("the data is ONNX's own")]


def pytest_generate_tests(metafunc):
    """Loading the cases takes seconds, so collection does it only for --full."""
    names = [*BY_DEFAULT]
    if metafunc.config.getoption("crosswarp_full"):
        from crosswarp_suites.onnx_import.cases import catalogue

        names = sorted({*names, *catalogue().cases})
    names = [name for name in names if is_function_body(name) == (metafunc.function is test_function_body)]
    metafunc.parametrize("name", [pytest.param(name, marks=[] if name in BY_DEFAULT else FULL) for name in names])


def launch(module, dev, inputs, stored):
    outputs = [cw.nd.array(np.full_like(each, np.nan), dev) for each in stored]
    module(*(cw.nd.array(each, dev) for each in inputs), *outputs)
    return [each.numpy() for each in outputs]


def check(target, dev, name):
    from crosswarp_suites.onnx_import.cases import case_from, catalogue
    from crosswarp_suites.onnx_import.graph import import_model

    case = case_from(BY_DEFAULT[name], name) if name in BY_DEFAULT else catalogue().cases[name]
    with cw.Target(target):
        computation = import_model(case.model, case.inputs)
    inputs, outputs = computation.inputs, computation.outputs
    assert [str(each.dtype) for each in outputs] == [each.dtype.name for each in case.outputs]
    module = cw.build(ops.schedule(outputs, target), [*inputs, *outputs], target, name="graph")
    if is_among(name, WITHOUT_BOUND):
        results = launch(module, dev, inputs.values(), case.outputs)
    else:
        reference = case.evaluate if is_among(name, ROUGHLY_STORED) else lambda *_: case.outputs
        results = testing.assert_conforms(module, dev, [*inputs.values()], reference)
    # The derived bound follows our own formula, and so cannot tell that a formula is a poor one.
    if not is_among(name, BEYOND_THE_BODY):
        for result, stored in zip(results, case.outputs, strict=True):
            least = 2**-6 if stored.dtype.name == "bfloat16" else 0  # As in ONNX's own runner.
            testing.assert_allclose(result, stored, max(case.rtol, least), case.atol)
    if name in BY_DEFAULT:
        operator = case_from(BY_DEFAULT[name], name.removesuffix("_expanded"))  # A body may hold its sums to float32.
        for draw in OTHER_DATA:
            drawn = [draw(x.shape, x.dtype, seed=n) if x.dtype.kind == "f" else x for n, x in enumerate(case.inputs)]
            with cw.Target(target):
                data = [*import_model(case.model, drawn).inputs.values()]
            exact = operator.evaluate(*(x.astype("float64") if x.dtype.kind == "f" else x for x in drawn))
            testing.assert_conforms(module, dev, data, lambda *_, exact=exact: exact)


def test_operator(target, dev, name):
    check(target, dev, name)


def test_function_body(target, dev, name):
    check(target, dev, name)
