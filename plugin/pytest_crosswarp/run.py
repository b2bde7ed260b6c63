"""The state of a run that uses crosswarp, and the plugins that serve it."""

import warnings
from contextlib import suppress
from typing import Any

import pytest

from crosswarp.engine import allowance_file
from crosswarp.errors import Error
from crosswarp.report.model import from_plain, to_plain
from crosswarp.runtime.cache import Unwritable, directory
from pytest_crosswarp import allowances, expectations, hooks, isolation, options, sharing
from pytest_crosswarp.cached import Cache
from pytest_crosswarp.marks import arguments_of, suits
from pytest_crosswarp.outcomes import Outcomes
from pytest_crosswarp.placement import case_of, device_of
from pytest_crosswarp.reporter import Reporter
from pytest_crosswarp.selection import Selection, select
from pytest_crosswarp.weak import WeakPasses


class Run:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._selection: Selection | None = None
        self._error: Error | None = None
        self._environment = pytest.MonkeyPatch()
        config.add_cleanup(self._environment.undo)
        self._settle_kernel_cache()
        self.cache, self.reporter, self.outcomes = Cache(), Reporter(config), Outcomes()
        parts = {"run": self, "cache": self.cache, "reporter": self.reporter, "outcomes": self.outcomes}
        for name, part in {**parts, "weak": WeakPasses(config)}.items():
            config.pluginmanager.register(part, f"crosswarp-{name}")
        try:
            if path := options.path(config, "expectations"):
                self.reporter.expectations = expectations.read(path)
            if path := allowances.file_of(config):
                allowance_file.read(path)
            if config.getoption("crosswarp_compilers"):
                self._add_compilers()
        except Error as error:
            self._error = error

    def _add_compilers(self) -> None:
        from pytest_crosswarp.compilers import Compilers

        compilers = Compilers(self.config)
        self.config.pluginmanager.register(compilers, "crosswarp-compilers")
        self.reporter.add_compilers([vendor.info for vendor in compilers.vendors])

    def _settle_kernel_cache(self) -> None:
        """Before any worker starts, so that they share one temporary folder, and no test is blamed for the warning."""
        with warnings.catch_warnings(record=True) as caught, suppress(Unwritable):
            warnings.simplefilter("always")
            directory()
        for each in caught:
            self.config.hook.pytest_warning_recorded.call_historic(
                kwargs={"warning_message": each, "when": "config", "nodeid": "", "location": None}
            )

    def start(self) -> None:
        """Refuses bad options before any test is collected. Remote workers have devices of their own."""
        remote = any("popen" not in spec for spec in self.config.getoption("tx", None) or ())
        if (self.config.getoption("crosswarp_targets") is not None or hooks.conventions()) and not remote:
            self.selection_or_nothing()
        self._raise_error()

    def selection_or_nothing(self) -> Selection:
        """An error waits until collection is over, where it ends the run once rather than fail every file."""
        if self._selection is None:
            try:
                self._selection = self._select()
            except Error as error:
                self._selection, self._error = Selection(), error
            self._share_machine()
            self._selection.hide_broken_drivers(self._environment)
            self.reporter.add_selection(to_plain(self._selection))
        return self._selection

    def _select(self) -> Selection:
        if given := getattr(self.config, "workerinput", {}).get("crosswarp"):
            return from_plain(Selection, given)
        option = self.config.getoption
        return select(
            options.named_targets(self.config),
            option("crosswarp_without_capability") or (),
            option("crosswarp_require_hardware"),
            option("crosswarp_allow_missing_targets"),
            hooks.conventions(),
            option("crosswarp_worst_case"),
        )

    def _share_machine(self) -> None:
        worker = getattr(self.config, "workerinput", {})
        neighbours = worker.get("crosswarp_neighbours") or worker.get("workercount", 1)
        if neighbours > 1 and "crosswarp_child" not in worker:
            sharing.share_cores(neighbours, self._environment)
            self.config.pluginmanager.register(sharing.GpuTurns(self.config, worker["workerid"]), "crosswarp-turns")

    def _raise_error(self) -> None:
        if self._error is not None:
            raise pytest.UsageError(str(self._error))

    def collected(self, items: list[pytest.Item]) -> None:
        if dropped := [item for item in items if arguments_of(item, "dropped")]:
            items[:] = [item for item in items if not arguments_of(item, "dropped")]
            self.config.hook.pytest_deselected(items=dropped)
        for item in items:
            if device_of(item) is None:
                self._skip_unless_met(item)
            if mark := item.get_closest_marker("device_timeout"):
                options.marked_timeout(item, mark)
        self._raise_error()
        if entries := self.reporter.expectations:
            ids = [each for item in items if device_of(item) for each in (item.nodeid, case_of(item))]
            self.outcomes.expectations = [entry.among(ids) for entry in entries]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not any(map(device_of, session.items)) or self.config.getoption("collectonly"):
            return
        plugins = self.config.pluginmanager
        if isolation.is_wanted(self.config):
            plugins.register(isolation.StaleScopes(), "crosswarp-scopes")
            if "crosswarp_child" not in getattr(self.config, "workerinput", {}):
                plugins.register(
                    isolation.Isolation(session, self.outcomes, to_plain(self._selection)), "crosswarp-isolation"
                )

    def _skip_unless_met(self, item: pytest.Item) -> None:
        """For a test that finds its device itself."""
        kinds, capabilities = arguments_of(item, "kind"), arguments_of(item, "capability")
        if any(kind != "cpu" for kind in kinds):
            item.add_marker(pytest.mark.gpu)
        for kind in kinds or ([None] if capabilities else []):
            devices = [each for each in self.selection_or_nothing().devices if kind is None or suits(kind, each)]
            if not any(all(map(device.capabilities.get, capabilities)) for device in devices):
                wanted = " with ".join(filter(None, [f"{kind or ''} device".strip(), ", ".join(capabilities)]))
                item.add_marker(pytest.mark.skip(reason=f"requires a {wanted}, and this run has none"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec = node.gateway.spec
        if self._selection is not None and spec.popen and not (spec.python or spec.env or spec.via):
            node.workerinput["crosswarp"] = to_plain(self._selection)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self._selection is not None and hasattr(self.config, "workeroutput"):
            self.config.workeroutput["crosswarp"] = to_plain(self._selection)
