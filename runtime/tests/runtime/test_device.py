import subprocess
import sys
from dataclasses import replace

import pytest

import crosswarp as cw
from crosswarp.backends import cpu
from crosswarp.target import registry


def test_a_device_is_the_same_however_it_is_named():
    named = [cw.device("cpu"), cw.device("llvm"), cw.device("cpu:0"), cw.device("cpu -int8=0"), *cw.devices("cpu")]
    assert len(set(named)) == 1
    assert named[0].id == "cpu:0"
    assert (named[0].capabilities.int8, named[3].capabilities.int8) == (True, False)


def test_a_missing_index_lists_the_devices_that_there_are():
    with pytest.raises(cw.DeviceError, match=r"no device cpu:3; this machine has cpu:0 \("):
        cw.device("cpu", 3)
    with pytest.raises(cw.DeviceError, match="no device cpu:-1"):
        cw.device("cpu", -1)


def test_a_target_and_an_index_must_agree():
    with pytest.raises(cw.DeviceError, match="names device 0, but index 1"):
        cw.device("cpu:0", 1)


def finding(*drivers, stand_in=False):
    def discover():
        if not drivers:
            raise cw.DeviceError("install the stand-in" if stand_in else "install the driver")
        return drivers

    return replace(cpu.backend, discover=discover, stand_in=stand_in)


@pytest.mark.parametrize(("real", "found"), [(("gpu",), "gpu"), ((), "emulator")])
def test_a_stand_in_serves_only_where_there_is_no_device(monkeypatch, real, found):
    monkeypatch.setattr(registry, "registered", lambda: (finding("emulator", stand_in=True), finding(*real)))
    assert registry.discovered.__wrapped__(cpu.KIND)[0] == (found,)


def test_with_no_device_every_back_end_gives_its_reason(monkeypatch):
    monkeypatch.setattr(registry, "registered", lambda: (finding(), finding(stand_in=True)))
    monkeypatch.setattr(registry, "discovered", registry.discovered.__wrapped__)
    with pytest.raises(cw.DeviceError, match="no cpu device: install the driver; install the stand-in"):
        cw.device("cpu")


def test_naming_targets_loads_no_driver():
    script = (
        "import sys, crosswarp as cw\n"
        "for kind in ('cuda', 'opencl', 'vulkan', 'cpu'): cw.Target(kind).capabilities\n"
        "print(sorted({'cupy', 'pyopencl', 'vulkan'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
