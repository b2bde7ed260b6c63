"""What `check` does with a shader: widths, orders, and arrays that share memory."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker import LimitExceeded

SUMS = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) buffer B { float b[]; };
layout(binding = 2) buffer C { uint c[]; };
layout(push_constant) uniform P { uint most; uint appends; };
shared float part[64];
void main() {
    uint t = gl_LocalInvocationID.x;
    float s = subgroupAdd(a[t]);
    if (subgroupElect()) part[gl_SubgroupID] = s;
    barrier();
    s = 0.0;
    for (uint i = 0; i < min(gl_NumSubgroups, most); i++) s += part[i];
    if (t == 0) { b[0] = s; c[1] = s > 0.0 ? 1 : 0; }
    if (appends == 1 && subgroupElect()) c[2 + atomicAdd(c[0], 1)] = t;
}"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(name, text):
        (path := tmp_path_factory.mktemp("widths") / name).write_text(text)
        return cw.load_kernel(path)

    return load


@pytest.fixture(scope="module")
def check_sum(load):
    module = load("sums.comp", SUMS).bind(1, 64)

    def check(values, most=64, appends=0, **options):
        outputs = np.zeros(1, "float32"), np.zeros(66, "uint32")
        return cw.check(module, np.float32(values), *outputs, most, appends, **options)

    return check


def test_a_result_that_depends_on_the_width_is_given_at_each(check_sum):
    result = check_sum(np.arange(1, 65), most=8)
    (finding,) = result.findings
    assert (finding.kind, finding.buffer, finding.element, finding.warp_size) == ("width_dependent", "b", 0, 4)
    assert finding.reason == f"it is {32 * 33 / 2} at width 4, but {64 * 65 / 2} at widths 8, 16, 32, 64"
    assert (finding.kernel, 4) in result.sources


def test_one_lost_term_in_a_thousand_parts_is_more_than_rounding(check_sum):
    assert not check_sum([*[1] * 60, 0, 0, 0, 0.06], most=15)


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_that_cancels_and_its_sign_differ_only_by_rounding(check_sum, seed):
    values = np.random.default_rng(seed).normal(size=64).astype("float32")
    values -= values.mean()
    assert len({np.cumsum(np.cumsum(values.reshape(-1, width), 1)[:, -1])[-1] for width in (4, 8, 16, 32, 64)}) > 1
    assert check_sum(values)


def test_an_output_that_depends_on_the_order_is_not_blamed_on_the_width(check_sum):
    assert check_sum(np.ones(64), appends=1)


@pytest.mark.parametrize("width", [1, 2, 128])
def test_any_width_can_be_asked_for(check_sum, width):
    result = check_sum(np.ones(64), warp_size=width)
    assert (result.findings, result.warp_sizes) == ((), (width,))


@pytest.fixture(scope="module")
def copy(load):
    text = "kernel void k(global const int* a, global int* b) { b[get_global_id(0)] = a[get_global_id(0)]; }"
    return load("copy.cl", text).bind(1, 8)


@pytest.mark.parametrize(("start", "races"), [(0, False), (3, True), (8, False)])
def test_slices_of_one_array_race_where_they_overlap(copy, start, races):
    whole = np.arange(16, dtype="int32")
    assert cw.check(copy, whole[:8], whole[start : start + 8])
    assert bool(cw.check(copy, whole[:8], whole[start : start + 8], alias=True)) != races
    assert whole.tolist() == list(range(16))


def test_what_cannot_be_laid_out_is_refused(copy):
    whole = np.arange(16, dtype="int32")
    with pytest.raises(cw.ArgumentError, match="`b` shares memory with another"):
        cw.check(copy, whole[:8], whole[::2], alias=True)
    with pytest.raises(LimitExceeded, match="4,194,304 MB of arrays; raise CROSSWARP_CHECK_MB"):
        cw.check(copy, np.broadcast_to(np.int32(0), 2**40), whole)


def test_a_fault_that_only_another_order_shows_is_found(load):
    text = "kernel void k(global int* n, global int* b) { if (atomic_inc(n) < get_group_id(0)) b[9] = 1; }"
    result = cw.check(load("ticket.cl", text).bind(2, 1), np.zeros(1, "int32"), np.zeros(4, "int32"))
    assert [finding.kind for finding in result.findings] == ["out_of_bounds"]
