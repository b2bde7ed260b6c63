"""The pytest entry point. It imports the rest, and with it crosswarp and NumPy, only for a run that uses them."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_crosswarp import hooks, options
from pytest_crosswarp.active import entries

if TYPE_CHECKING:
    from crosswarp import Device
    from crosswarp.checker import Coverage
    from pytest_crosswarp.run import Run

_COVERAGE: pytest.StashKey[Coverage] = pytest.StashKey()

# So that `-p pytest_crosswarp.plugin` gives every option, even where pytest loads no plugin by itself.
pytest_plugins = hooks.companions()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks.Specifications)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _watch(early_config, early_config.known_args_namespace.crosswarp_watch)


def _watch(config: pytest.Config, libraries: list[str] | None) -> None:
    """Before a conftest.py can import them, unless it is what loads this plugin."""
    if libraries and not config.pluginmanager.has_plugin("crosswarp-watched"):
        from pytest_crosswarp import watched

        watched.start(config, libraries)


def pytest_configure(config: pytest.Config) -> None:
    _watch(config, config.getoption("crosswarp_watch"))
    for line in options.MARKERS:
        config.addinivalue_line("markers", line)
    entries.append(Entry(config))
    config.add_cleanup(entries.pop)
    config.pluginmanager.register(entries[-1], "crosswarp-entry")


# The widest scope lets any fixture use these. A test holds them only as long as its widest such fixture needs.
@pytest.fixture(scope="session")
def target(request: pytest.FixtureRequest) -> str:
    """The target string of the device under test. A test that takes it runs once for each device."""
    if not hasattr(request, "param"):
        pytest.fail("`target` and `dev` must be arguments of a pytest test function or of its fixtures", pytrace=False)
    text: str = request.param
    return text


@pytest.fixture(scope="session")
def dev(target: str) -> Device:
    """The device under test. A test that takes it runs once for each device."""
    from crosswarp import device

    return device(target)


class Entry:
    """Watches for the first sign that the run uses crosswarp."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._run: Run | None = None

    def run(self) -> Run:
        if self._run is None:
            from pytest_crosswarp.run import Run

            self._run = Run(self.config)
        return self._run

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if options.any_given(self.config) or hooks.conventions():
            self.run().start()

    @pytest.hookimpl(wrapper=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None]:
        if "target" not in metafunc.fixturenames and "pytest_crosswarp.parameters" not in sys.modules:
            return (yield)
        from pytest_crosswarp.parametrize import Parametrizer

        in_use = "crosswarp" in sys.modules or bool(options.named_targets(self.config))
        with Parametrizer(metafunc, self.run, in_use):
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # A project that does not use crosswarp may have a `full` marker of its own.
        everything = "crosswarp" not in sys.modules or self.config.getoption("crosswarp_full")
        if not everything and (full := [item for item in items if item.get_closest_marker("full")]):
            items[:] = [item for item in items if not item.get_closest_marker("full")]
            self.config.hook.pytest_deselected(items=full)
        if self._run is not None or {"pytest_crosswarp.marks", "crosswarp.testing"} & sys.modules.keys():
            self.run().collected(items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Also for a test that finds its device itself, and uses nothing of this plugin."""
        if "crosswarp" not in sys.modules:
            return (yield)
        from crosswarp.checker import checking, covering
        from crosswarp.engine.repeats import reusing
        from pytest_crosswarp.allowances import in_force

        checks, reuses = (
            self.config.getoption(f"crosswarp_{each}") != "off" for each in ("check_kernels", "reuse_launches")
        )
        with checking(checks), reusing(reuses), in_force(item), covering() as coverage:
            item.stash[_COVERAGE] = coverage
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown" and (coverage := item.stash.get(_COVERAGE, None)):
            from crosswarp.report.model import to_plain

            report.crosswarp_coverage = to_plain(coverage.files)  # type: ignore[attr-defined]
            del item.stash[_COVERAGE]
        if (allowances := sys.modules.get("pytest_crosswarp.allowances")) and (news := allowances.news(item, report)):
            report.crosswarp_findings = news  # type: ignore[attr-defined]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "crosswarp") or hasattr(report, "crosswarp_watched"):
            self.run().reporter.add(report)
        if files := getattr(report, "crosswarp_coverage", None):
            self.run().reporter.add_coverage(files)
        if news := getattr(report, "crosswarp_findings", None):
            self.run().reporter.add_findings(news, report.failed)
        if made := getattr(report, "crosswarp_compilations", None):
            self.run().reporter.add_compilations(made)
        if note := getattr(report, "crosswarp_note", None):
            self.run().reporter.add_note(note)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tells an xdist worker how many share its machine."""
        specs = [node.gateway.spec, *node.nodemanager.specs]
        own, *machines = [(spec.ssh, (spec.socket or "").rpartition(":")[0], spec.via) for spec in specs]
        node.workerinput["crosswarp_neighbours"] = machines.count(own)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if output := getattr(node, "workeroutput", {}).get("crosswarp"):
            self.run().reporter.add_selection(output)
