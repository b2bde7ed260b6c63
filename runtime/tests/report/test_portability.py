import json

from crosswarp.report import DeviceInfo, Report, Result, summary, terminal
from crosswarp.report.merge import merge
from crosswarp.target.needs import Fit, lack_of

THREADS, SHARED = "max_threads_per_block", "max_shared_memory_per_block"
OFFERS = {
    "large": {THREADS: 1024, SHARED: 64, "float64": True},
    "phone": {THREADS: 256, SHARED: 32, "float64": False},
    "least": {THREADS: 128, SHARED: 16, "float64": False},
    "laptop": {THREADS: 512, SHARED: 32, "float64": True},
}


def run(**tests):
    """Each test is the needs of its modules, and ends at the first that a device cannot meet."""
    devices = [DeviceInfo(name, "vulkan", capabilities=offers, simulated=True) for name, offers in OFFERS.items()]
    results = []
    for test, modules in tests.items():
        for device, offers in OFFERS.items():
            results.append(result := Result(f"{test}[{device}]", "s", device, "passed", launches=1, case=test))
            for needs in modules:
                lacks = [lack for each in needs.items() if (lack := lack_of(*each, offers))]
                result.modules.append([Fit("k", needs, lacks)])
                if lacks:
                    result.outcome, result.capability, result.lacks = "xfailed", lacks[0].capability, lacks
                    break
    return Report(devices, results)


def gains(change):
    return [(step.at_most, sorted(step.devices), step.xfails) for step in change.steps]


def test_a_smaller_block_gains_only_the_devices_on_which_nothing_else_stands_in_the_way():
    (kernel,) = run(a=[{THREADS: 1024, SHARED: 20}])._portability().kernels
    assert (kernel.least, kernel.fits) == (["large"], 1)
    assert gains(kernel.change) == [(256, ["laptop", "phone"], 2), (512, ["laptop"], 1)]
    assert summary.gain_of(kernel) == "a block of at most 256 threads gains 2 devices (512 gains 1)"


def test_no_change_is_offered_where_each_device_lacks_two_things():
    found = run(a=[{THREADS: 512, "float64": True}])._portability()
    assert (found.kernels[0].least, found.kernels[0].change, found.changes) == (["laptop"], None, [])


def test_a_module_that_an_xfail_kept_from_running_still_stands_in_the_way():
    (change,) = run(a=[{THREADS: 1024}, {"float64": True}])._portability().changes
    assert gains(change) == [(512, ["laptop"], 1)]


def test_a_device_is_gained_only_if_all_its_tests_then_run():
    report = run(a=[{THREADS: 1024}], b=[{SHARED: 32}], c=[{THREADS: 1}])
    assert gains(report._portability().changes[0])[0] == (128, ["laptop", "phone"], 3)
    for result in report.results:
        if result.case == "c" and result.device in ("least", "laptop"):
            result.outcome = "failed"
    found = report._portability()
    assert gains(found.changes[0])[0] == (128, ["phone"], 3)
    assert (found.kernels[2].least, found.kernels[2].failed) == (["phone"], ["least", "laptop"])


def test_a_kernel_that_fails_wherever_it_runs_gains_nothing():
    report = run(a=[{THREADS: 1024}])
    report.results[0].outcome = "failed"
    found = report._portability()
    assert (found.kernels[0].least, found.kernels[0].change, found.changes) == ([], None, [])


def test_the_views_have_the_amounts_and_survive_saving(tmp_path):
    run(a=[{THREADS: 1024, SHARED: 20}], b=[{THREADS: 512}], c=[{THREADS: 1024}]).save(tmp_path / "r.json")
    text = terminal.render(merge([Report.load(tmp_path / "r.json")]), width=200)
    assert f"xfailed on phone (simulated)\n     3 needs {THREADS} = 512 to 1024 (has 256)" in text
    assert f"1 needs {THREADS} = 1024 (has 128), {SHARED} = 20 (has 16)" in text
    assert "least device: laptop (simulated)" in text
    plain = json.loads((tmp_path / "r.json").read_text())
    assert plain["portability"]["changes"][0]["steps"][0] == {
        "at_most": 128,
        "devices": ["phone", "laptop"],
        "xfails": 2 + 2 + 3,
    }
    assert all(device["emulated"] for device in plain["devices"])  # All that an earlier release knows of.
