import os
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing, tir
from crosswarp.backends import opencl as opencl_backend
from crosswarp.backends.opencl import backend
from crosswarp.backends.opencl import driver as opencl


class Changed:
    """The first real device, with other answers to some queries."""

    def __init__(self, **answers):
        self._real = cw.device("opencl")._driver._device
        vars(self).update(answers)

    def __getattr__(self, name):
        return getattr(self._real, name)


def fail():
    raise cl.LogicError("clGetDeviceIDs failed")


def platform(*devices):
    return SimpleNamespace(get_devices=lambda: devices)


def test_gpus_come_first_and_a_broken_platform_hides_no_other(monkeypatch):
    def named(name, kind):
        return platform(Changed(name=name, type=kind, platform=SimpleNamespace(name=name)))

    cpu, gpu = cl.device_type.CPU, cl.device_type.GPU
    platforms = [named("b", cpu), SimpleNamespace(get_devices=fail), named("z", gpu), platform(), named("a", cpu)]
    for order in (platforms, platforms[::-1]):
        monkeypatch.setattr(cl, "get_platforms", lambda order=order: order)
        found = [(driver.name, driver.capabilities.device_class) for driver in opencl.discover()]
        assert found == [("z", "gpu"), ("a", "cpu"), ("b", "cpu")]


@pytest.mark.parametrize("platforms", [fail, list, lambda: [SimpleNamespace(get_devices=fail)]])
def test_without_a_device_it_says_what_to_install(monkeypatch, platforms):
    monkeypatch.setattr(cl, "get_platforms", platforms)
    with pytest.raises(cw.DeviceError, match="apt install pocl-opencl-icd"):
        backend.discover()


def test_without_pyopencl_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    monkeypatch.delitem(sys.modules, opencl.__name__)
    monkeypatch.delattr(opencl_backend, "driver")
    with pytest.raises(cw.DeviceError, match=r"pip install 'crosswarp\[opencl\]'"):
        backend.discover()


def test_subgroups_of_a_width_that_cannot_be_pinned_are_not_offered():
    offered = opencl.OpenCLDriver(
        Changed(extensions="cl_khr_subgroups cl_khr_subgroup_shuffle cl_khr_fp16", half_fp_config=0)
    ).capabilities
    assert (offered.subgroup_barrier, offered.subgroup_shuffle, offered.thread_warp_size) == (False, False, 1)
    assert (offered.float16, offered.float64) == (True, False)


def test_any_width_that_can_be_pinned_is_offered(monkeypatch):
    monkeypatch.setattr(opencl, "_pinnable_widths", lambda device: (8, 16, 32))
    driver = opencl.OpenCLDriver(Changed(extensions="cl_intel_subgroups cl_intel_required_subgroup_size"))
    offered = [driver.offers(replace(driver.capabilities, thread_warp_size=n)).thread_warp_size for n in (8, 32, 64)]
    assert offered == [8, 32, 16]


def test_two_recordings_of_a_scan_each_launch_with_their_own_arguments():
    device = cw.device("opencl")
    x, state = te.placeholder((4, 8)), te.placeholder((4, 8))
    init, step = te.compute((1, 8), lambda _, i: x[0, i]), te.compute((4, 8), lambda t, i: state[t - 1, i] + x[t, i])
    y = te.scan(init, step, state, inputs=[x])
    module = cw.build(ops.schedule([y], device.target), [x, y], device.target)
    pairs = [[cw.nd.empty((4, 8), "float32", device) for _ in "xy"] for _ in range(2)]
    for seed, turn in enumerate((0, 1, 0, 0, 1)):
        data = testing.integer_data((4, 8), seed=seed)
        pairs[turn][0].copyfrom(data)
        module(*pairs[turn])
        np.testing.assert_array_equal(pairs[turn][1].numpy(), data.cumsum(0))


def test_floats_that_do_not_keep_to_ieee_754_are_named():
    config = cl.device_fp_config
    device = Changed(
        extensions="cl_khr_fp16",
        half_fp_config=config.ROUND_TO_ZERO,
        single_fp_config=config.ROUND_TO_NEAREST | config.INF_NAN,
    )
    offered = opencl.OpenCLDriver(device).capabilities
    assert offered.round_to_even_widths == offered.signed_zero_inf_nan_widths == "32,64"
    assert offered.denormal_widths == "64"


@pytest.mark.parametrize(("version", "offered"), [("OpenCL 2.0 any", False), ("OpenCL 3.0 any", True)])
def test_the_integer_dot_product_needs_the_language_that_declares_it(version, offered):
    device = Changed(extensions="cl_khr_integer_dot_product", version=version)
    assert opencl.OpenCLDriver(device).capabilities.integer_dot_product is offered


def test_a_loader_that_cannot_be_opened_costs_only_the_subgroups(monkeypatch):
    device = Changed(extensions="cl_intel_subgroups cl_intel_required_subgroup_size")
    monkeypatch.setattr(opencl.ctypes, "CDLL", mock.Mock(side_effect=OSError))
    assert not opencl.OpenCLDriver(device).capabilities.subgroup_shuffle


@pytest.fixture(autouse=True)
def _unwatched():
    """The checker reads each call's arrays first, and that wait would hide a driver's mistakes of order."""
    with cw.checker.checking(False):
        yield


@pytest.fixture(params=["compiled", "by hand"])
def fill(request, tmp_path):
    """Fills an array with ones from one block, and gives its sum."""

    def run(threads):
        out = cw.nd.array(np.zeros(threads, "float32"), cw.device("opencl"))
        if request.param == "compiled":
            ib = tir.ir_builder.create()
            ib.argument("out", (threads,))[ib.thread("threadIdx.x", threads)] = 1.0
            cw.build(ib.function(), None, "opencl")(out)
        else:
            (tmp_path / "k.cl").write_text("kernel void k(global float* out) { out[get_local_id(0)] = 1; }")
            cw.load_kernel(tmp_path / "k.cl")(1, threads, out)
        return out.numpy().sum()

    return run


@pytest.fixture
def limit_of_64(monkeypatch):
    real = cl.Kernel.get_work_group_info

    def answer(kernel, query, device):
        return 64 if query == cl.kernel_work_group_info.WORK_GROUP_SIZE else real(kernel, query, device)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", answer)


class OutOfResources(cl.Error):
    code = cl.status_code.OUT_OF_RESOURCES

    def __str__(self):
        return "OUT_OF_RESOURCES"


def test_a_block_past_the_kernels_own_limit_is_unsupported(fill, limit_of_64):
    assert fill(64) == 64
    with pytest.raises(cw.UnsupportedError, match="max_threads_per_block = 128, .* has 64 for this kernel"):
        fill(128)


def test_nvidias_limit_counts_only_when_a_sound_device_refuses_the_launch(fill, limit_of_64, monkeypatch):
    driver = cw.device("opencl")._driver
    monkeypatch.setattr(cl.Device, "vendor_id", 0x10DE)
    assert fill(128) == 128
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", mock.Mock(side_effect=OutOfResources))
    with pytest.raises(cw.UnsupportedError, match="has 64 for this kernel"):
        fill(128)
    with pytest.raises(cw.DeviceError, match="launch kernel.*OUT_OF_RESOURCES"):
        fill(64)
    monkeypatch.setattr(driver, "sync", mock.Mock(side_effect=cw.DeviceError("dead")))
    with pytest.raises(cw.DeviceError, match="dead"):
        fill(128)


def test_a_block_that_the_source_rules_out_is_a_mistake_and_no_limit(tmp_path, limit_of_64):
    (tmp_path / "k.cl").write_text("__attribute__((reqd_work_group_size(64, 1, 1))) kernel void k(global int* a) {}")
    with pytest.raises(cw.ArgumentError, match=r"reqd_work_group_size.*64.*128"):
        cw.load_kernel(tmp_path / "k.cl")(1, 128, cw.nd.empty(1, "int32", cw.device("opencl")))


def test_a_block_past_the_limit_of_one_axis_is_unsupported(tmp_path, monkeypatch):
    (tmp_path / "k.cl").write_text("kernel void k(global int* a) {}")
    monkeypatch.setitem(cw.device("opencl")._driver.describe().facts, "CL_DEVICE_MAX_WORK_ITEM_SIZES", (1024, 1024, 64))
    with pytest.raises(cw.UnsupportedError, match=r"at most \(1024, 1024, 64\)"):
        cw.load_kernel(tmp_path / "k.cl")(1, (1, 1, 128), cw.nd.empty(1, "int32", cw.device("opencl")))


def test_local_memory_in_the_source_and_from_the_launch_count_together(tmp_path):
    device = cw.device("opencl")
    half = device.capabilities.max_shared_memory_per_block // 2
    (tmp_path / "k.cl").write_text(f"""kernel void k(global int* a, local int* given) {{
        local int own[{half // 4}];
        own[a[0]] = 3; given[a[0]] = 4;
        barrier(CLK_LOCAL_MEM_FENCE);
        a[0] = own[a[1]] + given[a[1]];
    }}""")
    kernel, a = cw.load_kernel(tmp_path / "k.cl"), cw.nd.array(np.zeros(2, "int32"), device)
    kernel(1, 1, a, shared_bytes=half // 2)
    assert a.numpy()[0] == 7
    with pytest.raises(cw.UnsupportedError, match="CL_KERNEL_LOCAL_MEM_SIZE"):
        kernel(1, 1, a, shared_bytes=half + 1024)


@pytest.mark.parametrize(
    ("given", "inside"), [({}, "1"), ({"POCL_AFFINITY": "0"}, "0"), ({"POCL_MAX_PTHREAD_COUNT": "1"}, None)]
)
def test_pocl_is_pinned_only_with_a_thread_for_every_core_and_children_do_not_inherit_it(monkeypatch, given, inside):
    from crosswarp.backends.opencl.driver import _pinning_pocl

    monkeypatch.setattr(os, "environ", dict(given))
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 3})
    with _pinning_pocl():
        assert os.environ.get("POCL_AFFINITY") == inside
    assert os.environ == given


def test_a_log_that_ignores_line_directives_is_given_the_users_lines():
    source = '#define N 4\n#line 1 "a.cl"\none\n#line 7 "b.h"\nseven\neight\n'
    log = "<kernel>:1:2: error\n<kernel>:3:8: error\n<kernel>:6:1: note"
    assert opencl._with_own_lines(log, source) == "<kernel>:1:2: error\na.cl:1:8: error\nb.h:8:1: note"


def test_calls_that_nobody_waits_for_do_not_pile_up(monkeypatch):
    device, waits = cw.device("opencl"), []
    ib = tir.ir_builder.create()
    count = ib.argument("count", (1,), "int32")
    count[0] = count[0] + 1
    module, array = cw.build(ib.function(), None, device.target), cw.nd.array(np.zeros(1, "int32"), device)
    monkeypatch.setattr(device._driver, "sync", lambda: waits.append(None))
    for _ in range(2 * opencl.MOST_IN_FLIGHT):
        module(array)
    assert (len(waits), array.numpy()[0]) == (2, 2 * opencl.MOST_IN_FLIGHT)
