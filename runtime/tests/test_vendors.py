"""The real compilers. Each test is skipped where its compiler is not installed, and most are only for --full."""

import pytest

import crosswarp as cw
from crosswarp import te, vendors

SOURCES = {
    "radv": (
        "glsl",
        """#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer Data { T a[]; };
        shared float tile[1024];
        void main() {
            uint id = gl_LocalInvocationID.x;
            float v[COUNT];
            LOADS
            tile[id * 16] = float(a[id]);
            barrier();
            STORES
        }""",
    ),
    "ocloc": (
        "opencl",
        """#ifdef cl_khr_fp64
        #pragma OPENCL EXTENSION cl_khr_fp64 : enable
        #endif
        __attribute__((reqd_work_group_size(64, 1, 1))) __kernel void k(__global T *a) {
            __local float tile[1024];
            int id = get_local_id(0);
            float v[COUNT];
            LOADS
            tile[id * 16] = a[id];
            barrier(CLK_LOCAL_MEM_FENCE);
            STORES
        }""",
    ),
    "ptxas": (
        "cuda",
        """__global__ void k(T *a) {
            __shared__ float tile[1024];
            int id = threadIdx.x;
            float v[COUNT];
            LOADS
            tile[id * 16] = a[id];
            __syncthreads();
            STORES
        }""",
    ),
}
SOURCES["metal"] = SOURCES["radv"]
EACH = ["radv", *(pytest.param(name, marks=pytest.mark.full) for name in ("ocloc", "ptxas", "metal"))]


@pytest.fixture
def vendor(request):
    try:
        (found,) = vendors.chosen([request.param])
    except cw.DeviceError as error:
        if request.config.getoption("crosswarp_full"):
            raise
        pytest.skip(str(error))
    yield found
    found.close()


def examined(vendor, live=1, element="float", block=64):
    """`live` values are held across the barrier."""
    language, text = SOURCES[vendor.name.partition(":")[0]]
    loads = "".join(
        f"v[{i}] = float(a[id + {64 * i}]);".replace("float(", "(" if language != "glsl" else "float(")
        for i in range(live)
    )
    stores = "".join(f"a[id + {64 * i}] = v[{live - 1 - i}] * tile[id];" for i in range(live))
    text = text.replace("LOADS", loads).replace("STORES", stores).replace("= 64)", f"= {block})")
    kernel = cw.load_source(text, language, defines={"COUNT": live, "T": element})
    (made,) = vendor.examine(kernel.bind(1, block).plan)
    return made


@pytest.mark.parametrize("vendor", EACH[:3], indirect=True)
def test_the_figures_follow_the_kernel(vendor):
    # None of these devices has 300 registers for a thread.
    small, large = examined(vendor), examined(vendor, live=300)
    assert (small.outcome, small.shared_bytes, small.spill_bytes) == ("compiled", 4 * 1024, 0)
    assert 0 < small.registers <= large.registers <= 256
    assert large.spill_bytes >= 4 * (300 - 256)


@pytest.mark.full
@pytest.mark.parametrize(
    ("vendor", "outcome"),
    [("metal", "unsupported"), ("ocloc:tgllp", "unsupported"), ("ocloc:skl", "compiled"), ("radv", "compiled")],
    indirect=["vendor"],
)
def test_a_type_that_the_device_lacks_is_named_once_and_is_no_refusal(vendor, outcome):
    made = examined(vendor, element="double")
    assert (made.outcome, list(map(str, made.lacks))) == (outcome, ["float64"] * (outcome == "unsupported"))


@pytest.mark.parametrize("vendor", ["radv"], indirect=True)
def test_a_module_for_another_width_is_lowered_again(vendor):
    a, k = te.placeholder((64,), name="a"), te.reduce_axis((0, 64), name="k")
    total = te.compute((1,), lambda i: te.sum(a[k], axis=k), name="total")
    s = te.create_schedule(total.op)
    s[total].bind(k, te.thread_axis("threadIdx.x"))
    module = cw.build(s, [a, total], "vulkan -thread_warp_size=8 -subgroup_barrier=1 -subgroup_shuffle=1")
    assert module.kernels[0].fixed_width == 8
    (made,) = vendor.examine(module.plan)
    assert (made.outcome, made.rebuilt, made.width) == ("compiled", True, 64)


def damaged(kind, **hooks):
    a = te.placeholder((1,), name="a")
    b = te.compute((1,), lambda i: a[i] * a[i], name="b")
    return cw.build(te.create_schedule(b.op), [a, b], kind, options=cw.BuildOptions(**hooks))


@pytest.mark.full
@pytest.mark.parametrize(
    ("vendor", "kind", "statement", "words"),
    [
        ("ocloc", "opencl", "no_such_name();", "no_such_name"),
        ("ptxas", "cuda", "no_such_name();", "NVRTC"),
        ("ptxas", "cuda", 'asm volatile("no_such_instruction;");', "ptxas"),
    ],
    indirect=["vendor"],
)
def test_a_refusal_of_text_has_the_compiler_s_words(vendor, kind, statement, words):
    module = damaged(kind, postprocess=lambda source: source.rstrip().removesuffix("}") + statement + "}")
    (made,) = vendor.examine(module.plan)
    assert made.outcome == "refused"
    assert words in made.message
    assert "no_such" in made.message


@pytest.mark.parametrize("vendor", [EACH[0], EACH[3]], indirect=True)
def test_an_instruction_that_does_not_exist_costs_only_its_kernel(vendor):
    good = damaged("vulkan")
    multiply, unknown = (5 << 16 | opcode for opcode in (133, 3999))  # OpFMul has five words.
    binary = good.kernels[0].spirv.replace(multiply.to_bytes(4, "little"), unknown.to_bytes(4, "little"))
    assert binary != good.kernels[0].spirv
    (made,) = vendor.examine(damaged("vulkan", compile=lambda source: binary).plan)
    assert made.is_fault
    assert [each.outcome for each in vendor.examine(good.plan)] == ["compiled"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("mali", "takes .*radv"), ("radv,", "not ''"), ("radv:-x", "not a device"), ("ptxas:ampere", "such as sm_90")],
)
def test_a_wrong_name_is_refused(text, message):
    with pytest.raises(cw.ArgumentError, match=message):
        vendors.chosen([text])


@pytest.mark.parametrize(("name", "package"), [("ocloc", "intel-opencl-icd"), ("metal", "spirv-cross")])
def test_a_missing_compiler_is_an_error_that_names_its_package(name, package, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(cw.DeviceError, match=f"{name}.*cannot be used.*{package}"):
        vendors.chosen([name])
