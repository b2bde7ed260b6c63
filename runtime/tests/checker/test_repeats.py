"""Equal launches run once, and no others do."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker.stand_in import stand_in
from crosswarp.engine import repeats
from crosswarp.runtime.cache import DIRECTORY_VARIABLE

KERNELS = """
kernel void gather(global int* out, global const int* values, global const int* places, int addend) {
    int i = get_global_id(0);
    out[places[i]] = values[i] + addend + get_local_id(0);
}
"""


@pytest.fixture(autouse=True)
def _nothing_known(monkeypatch):
    monkeypatch.setattr(repeats, "_recent", repeats._Recent())
    with repeats.reusing():
        yield


@pytest.fixture(scope="module")
def gather(tmp_path_factory):
    path = tmp_path_factory.mktemp("repeats") / "gather.cl"
    path.write_text(KERNELS)
    return cw.load_kernel(path)


def launch(gather, values=range(4), places=range(4), addend=10, block=4, first=0):
    """Gives whether the launch was reused, once its result has been held to NumPy's."""
    dev = stand_in(cw.device("opencl"))
    expected = np.full(5, first, "int32")
    out = cw.nd.array(expected, dev)
    given = cw.nd.empty((4,), "int32", dev) if values is None else cw.nd.array(np.array(values, "int32"), dev)
    gather(4 // block, block, out, given, cw.nd.array(np.array(places, "int32"), dev), addend)
    expected[list(places)] = np.array(values) + addend + np.arange(4) % block
    assert out.numpy().tolist() == expected.tolist()
    out.copyfrom(np.full(5, -1, "int32"))  # Which must not reach what was kept.
    return bool(dev._driver.reused)


def test_a_launch_is_reused_only_if_all_that_it_is_given_is_equal(gather):
    changes = [{}, {"values": [0, 1, 2, 4]}, {"places": [4, 1, 2, 3]}, {"addend": 11}, {"block": 2}, {"first": 7}]
    assert [launch(gather, **each) for each in changes * 3] == [False] * len(changes) + [True] * 2 * len(changes)


@pytest.mark.parametrize(("change", "kind"), [({"values": None}, "written"), ({"places": [0, 0, 2, 3]}, "race")])
def test_a_fault_is_found_each_time_though_equal_bytes_passed(gather, change, kind):
    launch(gather, values=[0] * 4)
    for _ in range(2):
        with pytest.raises(cw.KernelFault, match=kind):
            launch(gather, **{"values": [0] * 4} | change)


def test_a_reused_launch_counts_for_coverage(gather):
    seen = []
    for _ in range(2):
        with cw.checker.covering() as coverage:
            seen.append((launch(gather), coverage.files[0].lines[4]))
    assert seen == [(False, 4), (True, 4)]


def test_only_a_long_launch_outlives_its_process(gather, monkeypatch, tmp_path):
    def after_a_restart():
        monkeypatch.setattr(repeats, "_recent", repeats._Recent())
        return launch(gather)

    launch(gather)
    assert not after_a_restart()
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path))
    monkeypatch.setattr(repeats, "_STEPS_PER_ENTRY", -(10**6))
    assert [after_a_restart(), after_a_restart()] == [False, True]
