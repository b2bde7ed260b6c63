import pytest

from benchmarks.estimated_bounds import FAULTS, RIGHT, outcomes, table


@pytest.mark.parametrize(
    ("kernel", "dtype", "data", "faults"),
    [
        ("gemv_accumulating", "float32", ["sorted", "two values"], FAULTS),
        ("gram_matrix", "float16", ["normal"], FAULTS),
        ("gelu", "float32", ["many scales"], FAULTS[:2]),
        ("quantize", "float32", ["normal"], FAULTS[:2]),
    ],
)
def test_right_kernels_pass_and_faulty_ones_fail(kernel, dtype, data, faults):
    found = list(outcomes(kernel, dtype, data, [256]))
    assert {each.verdict for each in found if each.way in RIGHT} == {"pass"}
    assert {(each.way, each.verdict) for each in found if each.way in FAULTS} == {(each, "fail") for each in faults}
    assert f"| Dropped term | {dtype} | {len(data)} | {len(data)} | 0 | 0 |" in table(found)
