import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing, tir
from crosswarp.backends.opencl import backend
from crosswarp.runtime import drivers
from crosswarp.runtime.drivers import opencl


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
    monkeypatch.delattr(drivers, "opencl")
    with pytest.raises(cw.DeviceError, match=r"pip install 'crosswarp\[opencl\]'"):
        backend.discover()


def test_subgroups_of_a_width_that_cannot_be_pinned_are_not_offered():
    offered = opencl.OpenCLDriver(
        Changed(extensions="cl_khr_subgroups cl_khr_subgroup_shuffle cl_khr_fp16")
    ).capabilities
    assert (offered.subgroup_barrier, offered.subgroup_shuffle, offered.thread_warp_size) == (False, False, 1)
    assert (offered.float16, offered.float64) == (True, False)


def test_any_width_that_can_be_pinned_is_offered(monkeypatch):
    monkeypatch.setattr(opencl, "_pinnable_widths", lambda device: (8, 16, 32))
    driver = opencl.OpenCLDriver(Changed())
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


def test_a_launch_that_the_driver_refuses_is_a_device_error():
    ib = tir.ir_builder.create()
    ib.argument("out", (2,))[ib.thread("threadIdx.x", 2)] = 1.0
    device = cw.device("opencl")
    options = cw.BuildOptions(postprocess=lambda source: source.replace("size(2, 1, 1)", "size(4, 1, 1)"))
    with pytest.raises(cw.DeviceError, match="launch kernel `main_kernel0`.*INVALID_WORK_GROUP_SIZE"):
        cw.build(ib.function(), None, device.target, options=options)(cw.nd.array(np.zeros(2, "float32"), device))


@pytest.mark.parametrize(
    ("given", "inside"), [({}, "1"), ({"POCL_AFFINITY": "0"}, "0"), ({"POCL_MAX_PTHREAD_COUNT": "1"}, None)]
)
def test_pocl_is_pinned_only_with_a_thread_for_every_core_and_children_do_not_inherit_it(monkeypatch, given, inside):
    from crosswarp.runtime.drivers.opencl import _pinning_pocl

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
