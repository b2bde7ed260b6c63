"""Arguments as CUDA programs pass them: on the emulated device, in `check`, and in a saved module."""

import ml_dtypes
import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker import checking

pytestmark = pytest.mark.usefixtures("emulator")

KERNELS = r"""
struct Size { short rows; double scale; };
struct Job { const int* in; Size size; int* outs[2]; };
__global__ void job(Job job, float4 v) {
    int value = job.in[threadIdx.x] * job.size.scale + job.size.rows + v.x * v.w;
    for (int* out : job.outs) if (out) out[threadIdx.x] = value;
}
__global__ void optional(int* y, const int* bias, int must) { *y = bias || must ? *bias : 7; }
__global__ void pointers(const int* p, const int* end, int* out, int at) {
    out[0] = (size_t)p % 16, out[1] = p == end, out[2] = end - p, out[3] = p < end, out[4] = p[at];
    if (at == 3) *(int4*)out = *(const int4*)p;
}
__global__ void fetch(cudaTextureObject_t reals, cudaTextureObject_t pairs, float* out) {
    int i = threadIdx.x - 1;
    out[threadIdx.x] = tex1Dfetch<float>(reals, i) + tex1Dfetch<short2>(pairs, i).y;
}
__global__ void dynamic(int* out, int last) {
    extern __shared__ int room[];
    room[last] = last;
    *out = room[last];
}
__device__ int turns;
__global__ void report() {
    char own[] = "own";
    turns++;
    printf("%d %5.2f|%-4s|%.2s %lld %x %c%% %*d\n", -turns, 1.5, "ab", own, 1ll << 40, 255u, 'z', 3, 7);
}
"""
SIZE = np.dtype([("rows", "i2"), ("scale", "f8")], align=True)
JOB = np.dtype([("in", "O"), ("size", SIZE), ("outs", "O", 2)], align=True)
FLOAT4 = np.array((2, 0, 0, 3), "f4,f4,f4,f4")[()]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    (path := tmp_path_factory.mktemp("arguments") / "k.cu").write_text(KERNELS)
    return lambda entry: cw.load_kernel(path, entry)


def on_device(*arrays, target="cuda"):
    return [cw.nd.array(each, cw.device(target)) for each in arrays]


def ints(count=8):
    return np.arange(count, dtype="int32")


def kinds(result):
    return [(finding.kind, finding.buffer, finding.element) for finding in result.findings]


def record(source, first, second):
    made = np.zeros((), JOB)
    made["in"].reshape(1)[0], made["size"] = source, (100, 2.0)
    made["outs"][0], made["outs"][1] = first, second
    return made[()]


@pytest.mark.parametrize("form", ["record", "tuple", "dict", "saved"])
def test_a_structure_holds_numbers_and_arrays(load, form, tmp_path):
    module = load("job").bind(1, 8)
    if form == "saved":
        module.save(tmp_path / "job")
        module = cw.load_module(tmp_path / "job")
    source, *outs = on_device(ints(), ints(), ints())
    for out in outs:  # The second call must not be taken for the first.
        job = {
            "tuple": (source, (100, 2.0), [None, out]),
            "dict": {"size": {"rows": 100, "scale": 2.0}, "outs": (None, out), "in": source},
        }
        module(job.get(form, record(source, None, out)), (2, 0, 0, 3) if form in job else FLOAT4)
        assert out.numpy().tolist() == (2 * ints() + 106).tolist()


def test_a_finding_names_the_member_that_holds_the_array(load):
    module = load("job").bind(1, 8)
    assert cw.check(module, record(ints(), ints(), None), FLOAT4)
    assert kinds(cw.check(module, record(ints(), ints(), ints(7)), FLOAT4)) == [("out_of_bounds", "job.outs[1]", 7)]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (np.zeros((), "i8,i2,f8,i8,i8")[()], "has 40 bytes, but this NumPy record has 34; .*align=True"),
        (np.ones((), "i8,i8,f8,i8,i8")[()], "`job.in` is a pointer"),
        (np.zeros((), "i8,i8,i8,i8,i8")[()], "`job.size.scale` is float64, but this record has int64"),
        (np.zeros((), "i8,O,f8,i8,i8")[()], "no pointer at byte 8"),
        ((None, (1, 2)), "`job` has 3 parts"),
        ((None, (2**15, 2), (None, None)), "`job.size.rows`.* does not fit in int16"),
        ((np.zeros(8), (1, 2), (None, None)), "`job.in` of `job` must be int32"),
        (3, "must be a NumPy record of 40 bytes"),
    ],
)
def test_a_structure_that_does_not_fit_is_refused(load, job, message):
    with pytest.raises(cw.ArgumentError, match=message):
        cw.check(load("job").bind(1, 8), job, FLOAT4)


def test_none_is_a_null_pointer(load):
    kernel, (y, bias) = load("optional"), on_device(ints(1), ints(1) + 3)
    for given, expected in ((None, 7), (bias, 3)):
        kernel(1, 1, y, given, 0)
        assert y.numpy()[0] == expected
    (finding,) = cw.check(kernel.bind(1, 1), ints(1), None, 1).findings
    assert (finding.kind, finding.reason) == ("out_of_bounds", "the pointer is null")
    with pytest.raises(cw.ArgumentError, match="`must` of `optional` must be a number"):
        kernel(1, 1, y, None, None)


@pytest.mark.parametrize(("start", "stop", "other"), [(1, 8, 1), (2, 5, 5), (4, 8, 6), (3, 8, 8), (5, 8, 0)])
def test_views_of_one_array_have_the_addresses_that_a_gpu_gives(load, start, stop, other):
    whole, out = on_device(ints(), ints())
    load("pointers")(1, 1, whole[start:stop], whole[other:], out, 0)
    assert out.numpy()[:5].tolist() == [4 * start % 16, start == other, other - start, start < other, start]


def test_a_view_keeps_its_bounds_and_its_alignment_in_a_check(load):
    module, whole = load("pointers").bind(1, 1), ints(16)
    assert cw.check(module, whole[4:], whole, ints(), 3)
    assert kinds(cw.check(module, whole[1:], whole, ints(), 3)) == [("misaligned", "p", 0)]
    assert kinds(cw.check(module, on_device(whole)[0][1:], whole, ints(), 3)) == [("misaligned", "p", 0)]
    assert kinds(cw.check(module, whole[1:], whole, ints(), -1)) == [("out_of_bounds", "p", -1)]
    assert kinds(cw.check(module, whole[1:3], whole, ints(), 2)) == [("out_of_bounds", "p", 2)]
    assert cw.check(module, whole[1:3], whole[3:], ints(), 2, alias=True)


@pytest.mark.parametrize("rows", [0, slice(0, 4, 2), (slice(None), slice(None)), slice("a")])
def test_only_a_plain_slice_is_a_view(rows):
    with pytest.raises(cw.ArgumentError, match="only a slice of its first axis"):
        on_device(ints())[0][rows]


def test_a_texture_reads_its_array_and_zeros_beyond_it(load):
    reals, pairs = np.float32([0.5, 1.5, 2.5]), np.int16([[1, -10], [2, -20]])
    *textures, out = on_device(reals, pairs, np.ones(5, "float32"))
    load("fetch")(1, 5, *textures, out)
    assert out.numpy().tolist() == [0, 0.5 - 10, 1.5 - 20, 2.5, 0]
    with checking(), pytest.raises(cw.KernelFault, match="race on global"):
        load("fetch")(1, 5, out, textures[1], out)


@pytest.mark.parametrize(("arch", "kib"), [("", 163), ("-arch=sm_75", 64), ("-arch=sm_90", 227)])
def test_dynamic_shared_memory_goes_up_to_the_architectures_limit(load, arch, kib):
    kernel, (out,) = load("dynamic"), on_device(ints(1), target=f"cuda {arch}")
    kernel(1, 1, out, 256 * kib - 1, shared_bytes=1024 * kib)
    assert out.numpy()[0] == 256 * kib - 1
    with pytest.raises(cw.KernelFault, match=rf"out-of-bounds access on shared `room\[{256 * kib}\]`"):
        kernel(1, 1, out, 256 * kib, shared_bytes=1024 * kib)
    with pytest.raises(cw.ArgumentError if kib == 227 else cw.UnsupportedError, match="shared"):
        kernel(1, 1, out, 0, shared_bytes=1024 * kib + 4)


def test_a_check_leaves_out_an_architecture_with_too_little_shared_memory(load):
    result = cw.check(load("dynamic").bind(1, 1, shared_bytes=100_000), ints(1), 0)
    assert (bool(result), result.architectures, list(result.left_out)) == (True, ("sm_80", "sm_90"), ["sm_75"])
    assert "not checked for sm_75: kernel `dynamic` needs 100000 bytes" in str(result)


def test_a_kernel_with_no_array_prints_once_and_keeps_its_variables(load, capsys):
    kernel, line = load("report"), "-{}  1.50|ab  |ow 1099511627776 ff z%   7\n"
    kernel(1, 1), kernel(1, 1)
    assert cw.check(kernel.bind(1, 1))
    assert capsys.readouterr().out == "".join(map(line.format, (1, 2, 1)))
    assert "race" in {finding.kind for finding in cw.check(kernel.bind(1, 2)).findings}


def test_narrow_floats_are_arrays_of_ml_dtypes(tmp_path):
    (path := tmp_path / "k.cu").write_text("""#include <cuda_bf16.h>
    #include <cuda_fp8.h>
    __global__ void k(const __nv_fp8_e4m3* a, const __nv_fp8_e5m2* b, __nv_bfloat16 scale, __nv_bfloat16* out) {
        out[threadIdx.x] = (float(a[threadIdx.x]) + float(b[threadIdx.x])) * float(scale);
    }""")
    cw.load_kernel(path).bind(1, 3).save(tmp_path / "saved")
    module = cw.load_module(tmp_path / "saved")
    a, b = np.array([0.5, -3, 448], ml_dtypes.float8_e4m3fn), np.array([1, 0.25, 1024], ml_dtypes.float8_e5m2)
    *inputs, out = on_device(a, b, np.zeros(3, ml_dtypes.bfloat16))
    module(*inputs, ml_dtypes.bfloat16(2), out)
    assert (out.numpy().dtype, out.numpy().tolist()) == (ml_dtypes.bfloat16, [3, -5.5, 2944])
    with pytest.raises(cw.ArgumentError, match="`out` of `k` must be bfloat16.* but is float16"):
        module(*inputs, 2, *on_device(np.zeros(3, "float16")))
    with pytest.raises(cw.ArgumentError, match="unknown dtype 'float8_e8m0fnu'"):
        cw.te.placeholder((3,), "float8_e8m0fnu")


def test_atomic_sums_of_bfloat16_race_only_with_plain_accesses(tmp_path):
    (path := tmp_path / "k.cu").write_text("""#include <cuda_bf16.h>
    __global__ void k(__nv_bfloat16* sums, int resets) {
        __nv_bfloat16 one = 1.0f;
        atomicAdd((__nv_bfloat162*)sums, {one, one});
        atomicAdd(sums + 2, one);
        if (resets && !threadIdx.x) sums[2] = one;
    }""")
    module, zeros = cw.load_kernel(path).bind(2, 8), np.zeros(3, ml_dtypes.bfloat16)
    [sums] = on_device(zeros)
    with cw.checker.checking():
        module(sums, 0)
        with pytest.raises(cw.KernelFault, match="race"):
            module(*on_device(zeros), 1)
    assert sums.numpy().tolist() == [16, 16, 16]


def test_a_parameter_of_ptx_takes_whatever_has_its_size(tmp_path):
    (path := tmp_path / "k.ptx").write_text(""".version 8.0
    .target sm_80
    .address_size 64
    .visible .entry k(.param .u64 out, .param .u64 none, .param .u32 whole, .param .b32 real) {
        .reg .b64 %a, %b;
        .reg .b32 %x, %y, %z;
        ld.param.u64 %a, [out];
        ld.param.u64 %b, [none];
        ld.param.u32 %x, [whole];
        ld.param.b32 %y, [real];
        cvt.u32.u64 %z, %b;
        st.global.v4.b32 [%a], {%x, %y, %z, %z};
    }""")
    (out,) = on_device(ints(4))
    cw.load_kernel(path)(1, 1, out, None, -5, 1.0)
    assert out.numpy().tolist() == [-5, 0x3F800000, 0, 0]
    assert kinds(cw.check(cw.load_kernel(path).bind(1, 1), ints(3), 0, 2**32 - 1, 0)) == [("out_of_bounds", "out", 3)]
