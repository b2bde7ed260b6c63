"""The CuPy driver, against a stand-in that notes what it is asked. Nothing here runs a kernel."""

import ctypes
import sys
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, tir
from crosswarp.backends.cuda import driver as cuda
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Dispatch
from crosswarp.runtime.observe import Observer, observing

PROPERTIES = {
    "name": b"Imagined GPU", "major": 8, "minor": 6, "warpSize": 32, "multiProcessorCount": 4,
    "maxThreadsPerBlock": 1024, "sharedMemPerBlock": 49152, "maxGridSize": (2**31 - 1, 65535, 65535),
    "totalGlobalMem": 2**33, "sharedMemPerBlockOptin": 101376,
}  # fmt: skip


class Failure(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


def failing(error):
    def fail(*args, **options):
        raise error

    return fail


class Pointer:
    def __init__(self, memory):
        self.memory, self.ptr = memory, memory.ctypes.data

    def __add__(self, offset):
        return Pointer(self.memory[offset:])

    def copy_from_host(self, address, size):
        ctypes.memmove(self.ptr, address, size)

    def copy_to_host(self, address, size):
        ctypes.memmove(address, self.ptr, size)


class Function:
    kernel = SimpleNamespace(ptr=1)
    max_dynamic_shared_size_bytes = 49152

    def __init__(self, path, name, cooperative):
        self.cubin, self.name, self.cooperative, self.launches = Path(path).read_bytes(), name, cooperative, []

    def __call__(self, grid, block, args, shared_mem=0):
        self.launches.append((grid, block, args))
        self.shared_mem = shared_mem


@pytest.fixture
def cupy(monkeypatch):
    def raw_module(*, path, enable_cooperative_groups):
        variables = defaultdict(lambda: Pointer(np.zeros(8, "uint8")))

        def get_function(name):
            function = Function(path, name, enable_cooperative_groups)
            function.variables = variables
            return function

        return SimpleNamespace(get_function=get_function, get_global=variables.__getitem__)

    fake = SimpleNamespace(
        RawModule=raw_module,
        ndarray=lambda shape, dtype, pointer: np.ndarray(shape, dtype, pointer.memory),
        matmul=np.matmul,
        cuda=SimpleNamespace(
            Device=nullcontext,
            device=SimpleNamespace(get_cublas_handle=lambda: 1),
            Stream=SimpleNamespace(null=nullcontext()),
            alloc=lambda size: Pointer(np.zeros(size, "uint8")),
            driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=lambda f, threads, shared: 128 // threads),
            texture=SimpleNamespace(
                ChannelFormatDescriptor=lambda *format: format,
                ResourceDescriptor=lambda restype, *, arr, chDesc, sizeInBytes: (arr.ctypes.data, chDesc, sizeInBytes),
                TextureDescriptor=lambda readMode: None,
                TextureObject=lambda resource, description: SimpleNamespace(ptr=hash(resource) % 2**64),
            ),
            runtime=SimpleNamespace(
                cudaChannelFormatKindSigned=0,
                cudaChannelFormatKindUnsigned=1,
                cudaChannelFormatKindFloat=2,
                cudaResourceTypeLinear=2,
                cudaReadModeElementType=0,
                cudaDevAttrCooperativeLaunch=95,
                deviceGetAttribute=lambda attribute, index: 1,
                deviceSynchronize=lambda: None,
                driverGetVersion=lambda: 13010,
                getDeviceCount=lambda: 2,
                getDeviceProperties=lambda index: PROPERTIES,
            ),
        ),
    )
    monkeypatch.setitem(sys.modules, "cupy", fake)
    monkeypatch.setattr(cuda, "_has_nvidia_driver", lambda: True)
    return fake


@pytest.fixture
def driver(cupy):
    return cuda.discover()[0]


def dispatch_of(driver, blocks, grid_barrier=False):
    ib = tir.ir_builder.create()
    out, value = ib.argument("out", (64 * blocks,), "int8"), ib.scalar("value", "int8")
    i = ib.thread("blockIdx.x", blocks) * 64 + ib.thread("threadIdx.x", 64)
    out[i] = value
    if grid_barrier:
        ib.emit(tir.storage_sync("global"))
        out[64 * blocks - 1 - i] += value
    (kernel,) = cw.build(ib.function(), None, "cuda -grid_barrier=1").kernels
    return Dispatch(kernel, driver.load(kernel), (blocks, 1, 1), (driver.allocate(64 * blocks),), (np.int8(-3),))


def test_a_kernel_from_a_file_keeps_its_symbol_and_the_order_of_its_parameters(driver, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(short n, int* a) { extern __shared__ int s[]; *a = s[n]; }")
    kernel = cw.load_kernel(tmp_path / "k.cu")
    array = cw.nd.empty(4, "int32", Device("cuda:0", cw.Target("cuda"), driver))
    with cw.checker.checking(False):
        kernel(2, (4, 8), 3, array, shared_bytes=256)
    (function,) = kernel._loaded.values()
    assert (function.name, function.shared_mem) == ("_Z1ksPi", 256)
    assert function.launches == [((2, 1, 1), (4, 8, 1), (3, array._memory.ptr))]


def test_all_that_the_stand_in_offers_is_in_the_real_cupy(cupy, monkeypatch):
    monkeypatch.undo()
    real = pytest.importorskip("cupy")

    def paths(space, *prefix):
        for name, member in vars(space).items():
            yield from paths(member, *prefix, name) if isinstance(member, SimpleNamespace) else [(*prefix, name)]

    pointer = [("cuda", "MemoryPointer", name) for name in ("ptr", "__add__", "copy_from_host", "copy_to_host")]
    kernel = [("RawModule", "get_function"), ("RawKernel", "kernel"), ("cuda", "Function", "ptr")]
    kernel += [("RawModule", "get_global"), ("RawKernel", "max_dynamic_shared_size_bytes")]
    for path in (*paths(cupy), *pointer, *kernel):
        assert reduce(getattr, path, real) is not None
    assert real.cuda.runtime.CUDARuntimeError(700).status == 700


def test_devices_are_described_by_their_properties(cupy):
    first, _ = cuda.discover()
    assert (first.name, first.emulated) == ("Imagined GPU", False)
    assert first.version.startswith("CUDA 13.1, NVRTC ")
    assert first.capabilities.max_resident_blocks == 4
    assert (first.capabilities.grid_barrier, first.capabilities.max_blocks_per_axis) == (True, 65535)


def test_cupy_is_not_imported_where_there_is_no_nvidia_driver(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", failing(OSError()))
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(cw.DeviceError, match=r"\(libcuda\) is not installed"):
        cuda.discover()


@pytest.mark.parametrize(("count", "message"), [(lambda: 0, "finds no GPU"), (failing(Failure(100)), "status 100")])
def test_a_driver_without_a_gpu_says_where_to_look(cupy, count, message):
    cupy.cuda.runtime.getDeviceCount = count
    with pytest.raises(cw.DeviceError, match=f"{message}.*nvidia-smi"):
        cuda.discover()


def test_a_driver_too_old_for_cupy_names_the_other_extra(cupy):
    cupy.cuda.runtime.getDeviceCount = failing(Failure(35))
    with pytest.raises(cw.DeviceError, match=r"too old.*pip install 'crosswarp\[cuda12\]'"):
        cuda.discover()


def test_the_compiler_is_chosen_for_the_gpu_and_its_driver(cupy, monkeypatch):
    def choose(arch, driver=None):
        raise cw.CompileError(f"none for {arch} and {driver}")

    monkeypatch.setattr(cuda.nvrtc, "choose", choose)
    monkeypatch.setattr("shutil.which", lambda *args, **options: None)
    cupy.cuda.runtime.driverGetVersion = lambda: 12040
    driver = cuda.discover()[0]
    assert driver.version == "CUDA 12.4, no NVRTC for sm_86"
    for build in (lambda: dispatch_of(driver, 1), lambda: cw.compile_cuda(""), lambda: cw.compile_cuda("", "sm_86")):
        with pytest.raises(cw.CompileError, match="none for sm_86 and 12"):
            build()
    with pytest.raises(cw.CompileError, match="none for sm_90 and None"):
        cw.compile_cuda("", "sm_90")


def test_without_cupy_it_says_what_to_install(cupy, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(cw.DeviceError, match=r"pip install 'crosswarp\[cuda\]'"):
        cuda.discover()


def test_a_view_is_written_at_its_offset(driver):
    whole, host = driver.allocate(4100), np.empty(4100, "uint8")
    driver.write(driver.view(whole, 4096, 4), np.array([1, 2, 3, 4], "uint8"))
    driver.read(whole, host)
    assert list(host[4095:]) == [0, 1, 2, 3, 4]


def test_memory_is_exported_only_once_the_device_has_finished(cupy, driver):
    (array,), events = arrays_on(driver, np.ones((2, 3))), []
    cupy.cuda.runtime.deviceSynchronize = lambda: events.append("sync")
    cupy.ndarray = lambda *layout: SimpleNamespace(
        __dlpack_device__=lambda: (2, 0), __dlpack__=lambda **options: events.append((layout, options))
    )
    assert array.__dlpack_device__() == (2, 0)
    array.__dlpack__(stream=7, max_version=(1, 0))
    assert events == ["sync", (((2, 3), "float32", array._memory), {"stream": -1, "max_version": (1, 0)})]


def test_a_launch_gets_our_own_cubin_and_exactly_typed_arguments(driver):
    dispatch = dispatch_of(driver, 3)
    driver.record([dispatch])()
    function = dispatch.loaded
    assert (function.name, function.cooperative) == ("main_kernel0", False)
    assert function.cubin == cuda.nvrtc.compile_cubin(dispatch.kernel.source, "sm_86").read_bytes()
    assert function.launches == [((3, 1, 1), (64, 1, 1), (dispatch.buffers[0].ptr, -3))]
    assert [type(arg) for arg in function.launches[0][2]] == [np.uint64, np.int8]
    with pytest.raises(cw.InternalError, match="no block"):
        driver.record([replace(dispatch, grid=(0, 1, 1))])


def test_a_cooperative_grid_must_fit_on_the_device_at_once(driver):
    fitting = dispatch_of(driver, 8, grid_barrier=True)
    driver.record([fitting])()
    assert fitting.loaded.cooperative
    with pytest.raises(cw.UnsupportedError, match="across 9 blocks, but `Imagined GPU` runs only 8"):
        driver.record([replace(fitting, grid=(3, 3, 1))])


def dense_with_cublas(x_shape, w_shape, with_bias=False):
    x, w = te.placeholder(x_shape, name="x"), te.placeholder(w_shape, name="w")
    bias = [te.placeholder(w_shape[-2:-1], name="bias")] * with_bias
    with cw.Target("cuda -libs=cublas") as target:
        y = ops.dense(x, w, *bias)
    return cw.build(ops.schedule([y], target), [x, w, *bias, y], target)


def arrays_on(driver, *arrays):
    dev = Device("cuda:0", cw.Target("cuda"), driver)
    return [cw.nd.array(np.asarray(each, "float32"), dev) for each in arrays]


def test_a_saved_module_calls_cublas_on_the_device_s_own_memory(driver, tmp_path):
    dense_with_cublas((2, te.var("rows"), 4), (5, 4)).save(tmp_path / "dense")
    module = cw.load_module(tmp_path / "dense")
    assert "product = cublas.matmul(x, w, transb=True)" in module.get_source("tir")
    x, w = np.arange(24).reshape(2, 3, 4), np.arange(20).reshape(5, 4)
    arrays = arrays_on(driver, x, w, np.zeros((2, 3, 5)))
    module(*arrays)
    assert (arrays[2].numpy() == x @ w.T).all()


def test_a_kernel_after_a_library_call_gets_its_result(cupy, driver, monkeypatch):
    events = []
    cupy.matmul = lambda a, b, out: events.append(("matmul", out.ctypes.data))
    arrays = arrays_on(driver, np.ones((3, 4)), np.ones((5, 4)), np.ones(5), np.ones((3, 5)))
    module = dense_with_cublas((3, 4), (5, 4), with_bias=True)
    assert [buffer.name for buffer in module.kernels[0].tir.buffers] == ["bias", "dense", "product"]
    monkeypatch.setattr(Function, "__call__", lambda self, grid, block, args: events.append(("kernel", args[2])))
    module(*arrays)
    assert events == [("matmul", events[0][1]), ("kernel", events[0][1])]


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("cudnn.conv", {}, cw.UnsupportedError, "needs the library cudnn, which Imagined GPU lacks"),
        ("cublas.gemv", {}, cw.ArgumentError, "no library function `cublas.gemv`; there are cublas.matmul"),
        ("cublas.matmul", {"alpha": 2}, cw.ArgumentError, "unexpected keyword argument 'alpha'"),
        ("cublas.matmul", {}, cw.ArgumentError, r"not float32\[2, 3\], float32\[2, 3\], float32\[2, 2\]"),
    ],
)
def test_a_library_call_that_cannot_be_made_is_refused(driver, name, options, error, message):
    a = te.placeholder((2, 3))
    out = te.extern((2, 2), [a, a], lambda ins, outs: tir.call_library(name, ins, outs, **options))
    module = cw.build(te.create_schedule(out.op), [a, out], "cuda")
    with pytest.raises(error, match=message):
        module(*arrays_on(driver, np.ones((2, 3)), np.ones((2, 2))))


def test_a_library_that_does_not_load_is_a_missing_capability(cupy, driver):
    cupy.cuda.device.get_cublas_handle = failing(ImportError("libcublas.so.13"))
    with pytest.raises(cw.UnsupportedError, match="libcublas.so.13") as caught:
        dense_with_cublas((1, 1), (1, 1))(*arrays_on(driver, [[1]], [[1]], [[0]]))
    assert caught.value.capability == "cublas"


def test_a_library_cannot_be_called_from_a_kernel():
    ib = tir.ir_builder.create()
    a = ib.argument("a", (2, 2))
    ib.thread("threadIdx.x", 2)
    ib.emit(tir.call_library("cublas.matmul", [a, a], [a]))
    with pytest.raises(cw.ScheduleError, match="called by the host, so it cannot be inside a kernel"):
        cw.build(ib.function(), None, "cuda")


def test_after_an_illegal_access_the_device_says_that_it_is_dead(cupy, driver):
    cupy.cuda.runtime.deviceSynchronize = failing(Failure(700))
    with pytest.raises(cw.DeviceError, match="could not finish its work: status 700"):
        driver.sync()
    with pytest.raises(cw.DeviceError, match="unusable until this process ends, after status 700"):
        driver.allocate(4)


def test_other_failures_leave_the_device_usable(cupy, driver, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cupy.cuda, "alloc", failing(MemoryError("out of memory")))
        with pytest.raises(cw.DeviceError, match="could not allocate 4 bytes: out of memory"):
            driver.allocate(4)
    cupy.RawModule = failing(Failure(209))
    with pytest.raises(cw.CompileError, match="refused kernel `main_kernel0`: status 209"):
        dispatch_of(driver, 1)
    assert driver.allocate(4).ptr


COUNTING = """
__device__ int calls;
__global__ void k(int* a, int spins) {
    for (volatile int i = 0; i < spins; i += 0) {}
    a[calls++] = 1;
}"""


@pytest.fixture
def watched(driver, tmp_path):
    """Gives a kernel's launch, what the GPU has been given, and what the checker has told of each."""

    def load(text, grid=1):
        (tmp_path / "k.cu").write_text(text)
        kernel = cw.load_kernel(tmp_path / "k.cu")
        array = cw.nd.empty(2, "int32", Device("cuda:0", cw.Target("cuda"), driver))
        return partial(kernel, grid, 1, array), lambda: len(next(iter(kernel._loaded.values())).launches), told

    told, observer = [], Observer()
    observer.checked = lambda device, launches, extent, reason: told.append((extent, reason))
    with observing(observer):
        yield load


def test_the_checker_runs_first_and_keeps_a_fault_from_the_gpu(watched):
    launch, given, told = watched(COUNTING)
    launch(0), launch(0)
    with pytest.raises(cw.KernelFault, match=r"out-of-bounds access on global `a\[2\]`"):
        launch(0)
    assert (given(), told) == (2, [("full", "")] * 3)


def test_a_launch_too_long_for_the_checker_goes_to_the_gpu_and_leaves_its_variables_unknown(watched, monkeypatch):
    launch, given, told = watched(COUNTING.replace("a[calls++] = 1", "atomicAdd(&calls, 1)"), grid=1000)
    monkeypatch.setenv("CROSSWARP_CHECK_BUDGET", "1000")
    launch(0), launch(0)
    assert (given(), [extent for extent, _ in told]) == (2, ["part", "none"])
    assert "raise CROSSWARP_CHECK_BUDGET" in told[0][1]
    assert "`__device__` variables" in told[1][1]


def test_an_endless_launch_is_kept_from_the_gpu(watched, monkeypatch):
    monkeypatch.setenv("CROSSWARP_CHECK_BLOCK_STEPS", "1e5")
    launch, given, _ = watched(COUNTING)
    with pytest.raises(cw.checker.Endless):
        launch(1)
    assert given() == 0


PASSING = """
struct Pair { int n; int* p; };
__constant__ int table[2];
__global__ void k(Pair pair, const int* none, cudaTextureObject_t texture) {
    extern __shared__ int room[];
    room[20000] = table[1];
    *(int2*)pair.p = {pair.n + room[20000], none ? 0 : tex1Dfetch<int>(texture, 0)};
}"""


def test_the_gpu_gets_structures_views_textures_first_values_and_its_shared_memory(driver, tmp_path):
    (tmp_path / "k.cu").write_text(PASSING)
    kernel = cw.load_kernel(tmp_path / "k.cu", constants={"table": [3, 4]})
    dev = Device("cuda:0", cw.Target("cuda").with_attrs(**driver.capabilities), driver)
    array, texels = (cw.nd.array(np.zeros(4, "int32"), dev) for _ in range(2))
    with cw.checker.checking():
        kernel(1, 1, (5, array[2:]), None, texels, shared_bytes=101376)
        with pytest.raises(cw.KernelFault, match="misaligned access on global `pair.p"):
            kernel(1, 1, (5, array[1:]), None, texels, shared_bytes=101376)
        with pytest.raises(cw.UnsupportedError, match="has 101376"):
            kernel(1, 1, (5, array), None, texels, shared_bytes=101377)
    (function,) = kernel._loaded.values()
    ((_, _, (pair, none, texture)),) = function.launches
    assert (pair.size, pair.view("uint64").tolist()) == (1, [5, array._memory.ptr + 8])
    assert (none, type(none), texture) == (0, np.uint64, hash((texels._memory.ptr, (32, 0, 0, 0, 0), 16)) % 2**64)
    assert function.variables["table"].memory.view("int32").tolist() == [3, 4]
    assert function.max_dynamic_shared_size_bytes == function.shared_mem == 101376
