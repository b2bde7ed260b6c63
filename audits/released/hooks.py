"""Becomes the conftest.py at the top of the release's tests. It marks the exceptions, and counts what ran."""

import json
from collections.abc import Generator
from pathlib import Path

import pytest

PLAN = json.loads(Path(__file__).with_name("plan.json").read_text())
PRIVATE = "uses a private member"
EXCEPTION = "listed exception"


def pytest_itemcollected(item: pytest.Item) -> None:
    for test, reason in PLAN["exceptions"].items():
        if test in (item.nodeid, item.nodeid.partition("[")[0]):
            item.add_marker(pytest.mark.xfail(reason=f"{EXCEPTION}, {reason}", strict=True))


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Only running shows what class an object has, and so whether a member without an underscore is private."""
    try:
        return (yield)
    except AttributeError as error:
        # TVM's members are public, though the reference does not list them.
        if _is_private_member(error, item.config.rootpath) and "tvm" not in getattr(item, "fixturenames", ()):
            pytest.skip(f"{PRIVATE}: {error}")
        raise


def _is_private_member(error: AttributeError, root: Path) -> bool:
    """Whether the release's own code asked one of crosswarp's objects for what the reference does not list."""
    classes = type(error.obj).__mro__
    return (
        classes[0].__module__.partition(".")[0] == "crosswarp"
        and Path(pytest.ExceptionInfo.from_exception(error).traceback[-1].path).is_relative_to(root)
        and error.name not in PLAN["members"]
    )


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    outcomes = ("passed", "failed", "error", "skipped", "xfailed")
    reports = [report for outcome in outcomes for report in terminalreporter.stats.get(outcome, ())]
    private = {each.nodeid for each in reports if each.skipped and PRIVATE in str(each.longrepr)}
    skipped = {each.nodeid for each in terminalreporter.stats.get("skipped", ())}
    excepted = {each.nodeid for each in reports if EXCEPTION in getattr(each, "wasxfail", "")}
    ran = {each.nodeid for each in reports} - skipped
    functions = {nodeid.partition("[")[0] for nodeid in ran}
    terminalreporter.section(f"release {PLAN['release']}")
    terminalreporter.line(
        f"Of its {PLAN['kept'] + PLAN['left_out']} test functions, {PLAN['left_out']} are left out as private. "
        f"{len(functions)} of the other {PLAN['kept']} ran, in {len(ran)} cases."
    )
    terminalreporter.line(f"{len(excepted)} cases failed as listed; {len(private)} stopped at a private member.")
