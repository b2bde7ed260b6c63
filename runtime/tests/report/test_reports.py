import json
import shutil
from dataclasses import replace

import pytest

import crosswarp as cw
from crosswarp.cli import main
from crosswarp.discovery.survey import described
from crosswarp.engine.findings import Finding, Hint, Step, Touch
from crosswarp.report import DeviceInfo, Failure, Measurement, Report, Result, html, terminal
from crosswarp.report.compilations import Compilation, CompilerInfo
from crosswarp.report.findings import shown
from crosswarp.report.merge import merge
from crosswarp.report.model import Checks, KernelSource, Picture
from crosswarp.runtime.profile import fleet
from crosswarp.target.needs import Fit, Lack


def report_of(outcomes, name="llvmpipe", driver="22.3"):
    results = [
        Result(test, "dense", "vulkan:0", outcome.replace("idle", "passed"), launches=int(outcome != "idle"))
        for test, outcome in outcomes.items()
    ]
    return Report([DeviceInfo("vulkan:0", "vulkan", name, driver)], results)


def test_merging_keeps_other_devices_apart_and_the_worse_of_two_results():
    runs = [{"a": "passed", "b": "skipped"}, {"a": "failed", "b": "passed"}, {"a": "passed"}]
    merged = merge([*map(report_of, runs), report_of({"a": "passed"}, "SwiftShader")])
    assert [(each.nodeid, each.device, each.outcome) for each in merged.results] == [
        ("a", "vulkan:0", "failed"),
        ("a", "vulkan:0#2", "passed"),
        ("b", "vulkan:0", "passed"),
    ]
    assert merge([merged, merged]) == merged


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ({"a": "passed"}, {"a": "passed", "b": "xfailed"}, 0),
        ({"a": "failed"}, {"a": "passed"}, 0),
        ({"a": "failed"}, {"a": "failed"}, 0),
        ({"a": "passed"}, {"a": "xfailed"}, 1),
        ({"a": "passed"}, {"a": "idle"}, 1),
        ({"a": "passed"}, {}, 1),
        ({}, {"a": "crashed"}, 1),
    ],
)
def test_a_diff_fails_on_a_regression(tmp_path, old, new, status):
    report_of(old).save(tmp_path / "old.json")
    report_of(new, driver="26.2").save(tmp_path / "new.json")
    assert main(["report", "--diff", str(tmp_path / "old.json"), str(tmp_path / "new.json")]) == status


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1", "is not a report"),
        ('{"format": 2}', "upgrade crosswarp"),
        ('{"format": 1, "devices": [{"id": 3}], "results": []}', "report.devices[0].id cannot be 3"),
    ],
)
def test_a_bad_report_is_refused_with_its_fault(tmp_path, capsys, text, message):
    (tmp_path / "r.json").write_text(text)
    assert main(["report", str(tmp_path / "r.json")]) == 2
    assert message in capsys.readouterr().err


def test_a_report_of_format_1_opens_with_its_first_fields_alone_and_with_unknown_ones(tmp_path):
    result = {"nodeid": "a", "suite": "s", "device": "v:0", "outcome": "passed", "launches": 2, "later": 1}
    plain = {"format": 1, "devices": [{"id": "v:0", "kind": "v"}], "results": [result]}
    (tmp_path / "r.json").write_text(json.dumps(plain))
    assert Report.load(tmp_path / "r.json").results == [Result("a", "s", "v:0", "passed", launches=2)]


def test_a_launch_counts_as_checked_only_where_the_report_says_so():
    older, crashed, whole = (report_of({"a": "passed"}) for _ in range(3))
    crashed.results[0].checks, whole.results[0].checks = Checks(), Checks(1)
    assert "1 not checked: the report does not say whether it was" in terminal.render(merge([whole, older]))
    assert "1 not checked: its call did not finish" in terminal.render(merge([crashed, whole]))
    assert "not checked:" not in terminal.render(whole)


def test_an_allowance_is_unused_only_if_no_merged_run_used_it():
    first, second = report_of({"a": "passed"}), report_of({"b": "passed"})
    first.allowances, second.allowances = {"here": True, "nowhere": False}, {"here": False, "nowhere": False}
    assert terminal.render(merge([first, second])).endswith("allowances that matched nothing\n  nowhere")


def test_a_narrow_terminal_splits_the_table_and_cuts_nothing():
    text = terminal.render(merge(report_of({"a": "passed"}, f"[red]{i}") for i in range(6)), width=40)
    assert max(map(len, text.splitlines())) <= 40
    assert text.count("1 passed") == 12
    assert "[red]5" in text


def test_the_page_works_in_a_browser_and_keeps_text_as_text(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    markup = '</script><!--<img src=x>"&'
    report = report_of({f"good{i}": "passed" for i in range(30)}, name=markup)
    failure = Failure(markup, [KernelSource("k", markup)], [markup], Picture([2], [1, 1], [".x"]), markup, None, markup)
    measured = [Measurement(markup, 4, 3, "ULP")]
    report.results.append(Result(markup, markup, "vulkan:0", "failed", markup, measurements=measured, failure=failure))
    steps = tuple(
        Step(action, (x, 0, 0), (0, 0, 0), 3 + x, markup, markup) for x, action in enumerate(["write", "read"])
    )
    nearby = tuple(Touch(step, (0, 0, 0), (x, 0, 0), x - step, x - step) for step, x in [(0, 0), (0, 1), (1, 1)])
    race = Finding(
        "race", markup, 1, steps, markup, "shared", markup, 0, hints=(Hint("barrier", markup),), nearby=nearby
    )
    report.findings, report.allowances = [shown(race, "other")], {markup: False}
    lacks = [Lack("max_threads_per_block", 1024, 128)]
    report.devices.append(DeviceInfo("vulkan:simulated-phone", "vulkan", simulated=True))
    report.results[0].modules = [[Fit(markup, {"max_threads_per_block": 1024})]]
    xfail = Result("x", "s", "vulkan:simulated-phone", "xfailed", capability=lacks[0].capability, case="good0")
    report.results.append(replace(xfail, lacks=lacks, modules=[[Fit(markup, {}, lacks)]]))
    report.compilers = [CompilerInfo(markup, "1", markup)]
    report.compilations = [Compilation(markup, "1", markup, "0", "refused", markup, tests=["good0"])]
    (tmp_path / "r.html").write_text(html.render(report), "utf-8")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page, troubles, requests = browser.new_page(), [], []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert page.inner_text(".findings") == page.inner_text(".result .name") == markup
        assert page.text_content(".source") == markup + "\n"
        assert page.evaluate(
            "[...document.querySelector('canvas').getContext('2d').getImageData(1, 0, 1, 1).data]"
        ) == [224, 48, 62, 255]
        assert page.locator("#measurements .gauge .failed").count() == 1
        assert page.locator("#gaps td").all_inner_texts()[-2:] == ["passed", "threads 1024\xa0> 128"]
        assert page.locator("#kernels td").all_inner_texts()[1:] == [
            "vulkan:0",
            "max_threads_per_block = 1024 (has 128): vulkan:simulated-phone",
            "a block of at most 128 threads gains 1 device",
        ]
        assert page.inner_text("#compilers td.refused") == f"refused: {markup}"
        for words in ("good0", "max_threads_per_block phone"):
            page.fill("#gaps input", words)
            assert page.inner_text("#gaps .filter span") == "1 of 2"
        page.click(".finding summary")
        page.wait_for_selector(".touches")
        assert page.locator(".step pre, .hint, #unused p").all_inner_texts() == [markup] * 4
        assert page.locator(".touches td").all_inner_texts() == ["W", "", "R", "W"]
        assert page.locator(".touches .clash").all_inner_texts() == ["W", "R"]
        page.click(".cell[data-suite=dense]")
        assert page.inner_text("#shown") == "30 of 32 tests"
        page.click("#more")
        assert page.locator(".result").count() == 30
        page.fill("[name=text]", "GOOD2")
        assert page.inner_text("#shown") == "11 of 32 tests"
        assert (page.locator("img").count(), troubles, len(requests)) == (0, [], 1)

        # The whole fleet fits a window of 1,280 pixels with its scroll bar.
        report.devices += [described(cw.device(each.target)) for each in fleet()[2:]]
        (tmp_path / "fleet.html").write_text(html.render(report), "utf-8")
        page.set_viewport_size({"width": 1265, "height": 720})
        page.goto((tmp_path / "fleet.html").as_uri())
        assert page.evaluate("[...document.querySelectorAll('.scroll')].every((e) => e.scrollWidth <= e.clientWidth)")
        assert page.inner_text("#capabilities td[title='2147483647']") == "2³¹\xa0-\xa01"


def test_a_measurement_of_nan_is_the_worst_and_past_its_limit():
    report = report_of({"a": "passed"})
    report.results[0].measurements = [Measurement("exp", value, 3) for value in (1, float("nan"), 2)]
    assert '<span class="gauge"><i class="failed"' in html.render(report)
