"""The emulator computes what CUDA computes."""

import signal
from dataclasses import replace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker import Endless
from crosswarp.checker.emulator import EmulatedDriver
from crosswarp.engine import limits

on_and_off = pytest.mark.parametrize("checking", [False, True])


def test_it_says_that_it_is_emulated():
    driver = EmulatedDriver()
    assert driver.emulated
    assert "emulated" in driver.name
    assert "emulated" in driver.version
    assert driver.capabilities.device_class == "gpu"


@pytest.mark.parametrize(("wanted", "offered"), [(4, 4), (64, 64), (2, 32), (128, 32)])
def test_it_offers_the_widths_that_it_can_run(wanted, offered):
    capabilities = cw.Target(f"cuda -thread_warp_size={wanted}").capabilities
    assert EmulatedDriver().offers(capabilities).thread_warp_size == offered


def test_without_a_compiler_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CROSSWARP_CLANG", raising=False)
    with pytest.raises(cw.DeviceError, match="apt install clang"):
        EmulatedDriver()


def test_a_compile_error_shows_the_line(launch):
    with pytest.raises(cw.CompileError, match=r"kernel.cu:5.*nonsense"):
        launch("nonsense();", "")


def test_each_thread_knows_its_position(launch):
    out = np.zeros((2, 3, 4, 3, 2, 5, 6), np.uint32)
    body = """
    unsigned* at = out + 6 * (cg::grid_group().thread_rank());
    at[0] = blockIdx.z, at[1] = blockIdx.y, at[2] = blockIdx.x, at[3] = threadIdx.z, at[4] = threadIdx.y;
    at[5] = threadIdx.x;"""
    assert not launch(body, "unsigned* out", out, grid=(4, 3, 2), block=(5, 2, 3))
    np.testing.assert_array_equal(out, np.moveaxis(np.indices(out.shape[:-1]), 0, -1))


@on_and_off
def test_shared_and_private_values_survive_every_barrier(launch, checking):
    body = """
    __shared__ int tile[70];
    int t = threadIdx.x, own = blockIdx.x * 1000 + t;
    for (int step = 0; step < 3; step++) {
      tile[t] = own;
      ring[blockIdx.x * 70 + t] = own;
      cg::this_grid().sync();
      own += tile[69 - t] + ring[(blockIdx.x + 1) % 3 * 70 + t];
      __syncwarp();
      __syncthreads();
      cg::this_grid().sync();
    }
    out[blockIdx.x * 70 + t] = own;"""
    ring, out = np.zeros((2, 3, 70), np.int32)
    options = {"grid": 3, "block": 70, "checking": checking}
    assert not launch(body, "int* ring, int* out", ring, out, **options)
    expected = np.arange(3)[:, None] * 1000 + np.arange(70)
    for _ in range(3):
        expected = expected + expected[:, ::-1] + np.roll(expected, -1, 0)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("width", [4, 8, 16, 32, 64])
def test_shuffles_and_votes_follow_the_warp_width(launch, width):
    body = """
    int t = threadIdx.x;
    double* row = out + 7 * t;
    row[0] = __shfl_sync(~0ull, t + 0.5, 2);
    row[1] = __shfl_up_sync(~0ull, t, 1);
    row[2] = __shfl_down_sync(~0ull, t, 3);
    row[3] = __shfl_xor_sync(~0ull, t, 1);
    row[4] = __shfl_sync(~0ull, t, 1, 2);
    row[5] = __popcll(__ballot_sync(~0ull, t % 4 == 0)) + __any_sync(~0ull, t == 0) + __all_sync(~0ull, t < 64);
    row[6] = __syncthreads_count(t < 5);"""
    out, t = np.zeros((128, 7)), np.arange(128)
    assert not launch(body, "double* out", out, block=128, warp_size=width)
    lane = t % width
    up, down = np.where(lane < 1, t, t - 1), np.where(lane + 3 < width, t + 3, t)
    votes = width // 4 + (t < width) + (t < 64)
    np.testing.assert_array_equal(out.T, [t - lane + 2.5, up, down, t ^ 1, t | 1, votes, np.full(128, 5)])


def test_half_conversions_round_as_numpy_does(launch):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        ties = (wide + np.roll(wide, 1)) / 2
        inputs = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
        inputs[-4:] = 65519.996, 65520, 1e30, 1e-40
        expected = inputs.astype(np.float16)
    narrowed, widened = np.zeros_like(expected), np.zeros_like(inputs)
    body = "int i = blockIdx.x * 256 + threadIdx.x; h[i] = __float2half(x[i]); y[i] = __half2float(h[i]);"
    launch(body, "float* x, __half* h, float* y", inputs, narrowed, widened, grid=1024, block=256, checking=False)
    np.testing.assert_array_equal(narrowed, expected)
    np.testing.assert_array_equal(widened, expected.astype(np.float32))


@on_and_off
def test_scalars_vectors_and_math_have_cuda_meanings(launch, checking):
    body = """
    out[0] = __dp4a(v[0], v[1], 7);
    out[1] = double(small + big) + __half2float(h) + flag;
    out[2] = expf(x) + exp(double(x)) + rsqrtf(x) + min(small, 2) + __popc(0xf0f0u);"""
    v, out = np.array([[1, -2, 3, -128], [5, 6, -7, -128]], np.int8), np.zeros(3)
    scalars = np.int8(-3), np.int64(2**40), np.float16(0.5), np.True_, np.float32(0.25)
    params = "char4* v, double* out, signed char small, long long big, __half h, bool flag, float x"
    assert not launch(body, params, v, out, *scalars, block=1, checking=checking)
    assert out[:2].tolist() == [5 - 12 - 21 + 128 * 128 + 7, 2**40 - 3 + 1.5]
    assert out[2] == pytest.approx(2 * np.exp(0.25) + 2 - 3 + 8, rel=1e-7)


@on_and_off
def test_a_signal_ends_an_endless_kernel_and_the_device_lives_on(launch, checking):
    def time_out(*_):
        raise TimeoutError

    def spin(turns):
        body = "for (volatile long long i = 0; i < turns; i = i + 1) {}\nout[threadIdx.x] = 1;"
        return launch(body, "int* out, long long turns", out, np.int64(turns), checking=checking)

    out = np.zeros(32, np.int32)
    spin(1)
    # A timer of processor time fires only once the kernel is really running.
    before = signal.signal(signal.SIGVTALRM, time_out)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(TimeoutError):
            spin(2**62)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    out[:] = 0
    assert not spin(1)
    assert out.all()


@pytest.fixture
def load(emulator, tmp_path):
    def kernel_of(text):
        (tmp_path / "k.cu").write_text(text)
        return cw.load_kernel(tmp_path / "k.cu")

    return kernel_of


def test_nvidias_own_grid_barrier_orders_blocks_that_fit_on_the_device(load):
    kernel = load("""#include <cooperative_groups.h>
    __global__ void k(int* a, int is_careful) {
        auto grid = cooperative_groups::this_grid();
        for (int turn = 0; turn < 2; turn++) {
            grid.sync();
            int next = a[(grid.thread_rank() + 2) % 6];
            if (is_careful) grid.sync();
            a[grid.thread_rank()] = next;
        }
        grid.sync();
    }""")
    a = cw.nd.array(np.arange(6, dtype="int32"), cw.device("cuda"))
    with cw.checker.checking():
        kernel(3, 2, a, 1)
        assert a.numpy().tolist() == [4, 5, 0, 1, 2, 3]
        with pytest.raises(cw.KernelFault, match="race on global `a"):
            kernel(3, 2, a, 0)
    with pytest.raises(cw.UnsupportedError, match="1048576 threads at once"):
        kernel(1024, 1024, a, 1)


LAX = """__global__ void k(int* a, int n, int turns) {
    __shared__ int unwritten[2][2];
    int unset, t = threadIdx.x;
    if (t) __syncthreads(); else __syncthreads();
    for (int turn = 0; turn < turns; turn++) a[0] = unwritten[0][t + 1] + unset + (n + 2147483647);
    a[n] = 7;
}"""


def test_with_checking_off_only_what_ends_a_launch_is_raised(load):
    kernel, a = load(LAX), cw.nd.array(np.zeros(2, "int32"), cw.device("cuda"))
    with cw.checker.checking(False):
        kernel(1, 2, a, 1, 1)
        assert a.numpy()[1] == 7
        with pytest.raises(cw.KernelFault) as raised:
            kernel(1, 2, a, 2, 1)
    assert [finding.kind for finding in raised.value.findings] == ["out_of_bounds"]


def test_its_steps_are_limited_only_if_the_user_asks(load, monkeypatch):
    kernel, a = load(LAX), cw.nd.array(np.zeros(2, "int32"), cw.device("cuda"))
    monkeypatch.setattr(limits, "BLOCK_STEPS", replace(limits.BLOCK_STEPS, default=1000))
    with cw.checker.checking(False):
        kernel(1, 2, a, 1, 1000)
        monkeypatch.setenv("CROSSWARP_CHECK_BLOCK_STEPS", "1000")
        with pytest.raises(Endless):
            kernel(1, 2, a, 1, 1000)
