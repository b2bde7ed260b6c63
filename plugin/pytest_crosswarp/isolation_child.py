"""The child's side of isolation: run the tests that the parent names, and send it all that is to be reported."""

import faulthandler
import gc
import os
import pickle
import sys
import threading
import traceback
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pytest

from crosswarp.processes.channel import Channel
from crosswarp.processes.child import flush_output
from crosswarp.report.model import Checks, KernelSource
from pytest_crosswarp import coverage_relay, pytest_internals
from pytest_crosswarp.active import entries

_RELAYED = (
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_warning_recorded",
)


@dataclass
class Order:
    """To run one test. Tests go by their position in the parent's session."""

    index: int
    next_index: int | None
    timeout: float
    failures_so_far: int


@dataclass
class Briefing:
    stack_file: Path
    coverage: Any
    in_step: bool
    """Whether both processes write to the terminal, so that the child must wait for each line of the parent's."""


def call_runner(config: pytest.Config, hook: str, **arguments: object) -> None:
    """Calls a hook in pytest's `runner` plugin alone, whose part in it is to tear down fixtures."""
    for each in getattr(config.pluginmanager.hook, hook).get_hookimpls():
        if each.plugin_name == "runner":
            each.function(*(arguments[name] for name in each.argnames))


def serve(parent: Channel, session: pytest.Session, briefing: Briefing, items: list[pytest.Item | None]) -> NoReturn:
    """None stands for a test of the parent's that this process did not collect."""
    _Runner(parent, session, briefing).serve(items)


class _Runner:
    def __init__(self, parent: Channel, session: pytest.Session, briefing: Briefing) -> None:
        self._parent, self._session, self._briefing = parent, session, briefing
        self._config = session.config
        self._outcomes = entries[-1].run().outcomes
        self._relaying = False
        self._stack_file = briefing.stack_file.open("a")
        self._coverage = coverage_relay.start(briefing.coverage) if briefing.coverage else None

    def serve(self, items: list[pytest.Item | None]) -> NoReturn:
        self._take_over_reporting()
        gc.freeze()  # What collection made stays to the end, and the collector would walk it again and again.
        faulthandler.enable(self._stack_file)
        try:
            self._send("ready")
            while (order := self._parent.receive()) is not None:
                self._run(order, items)
        except pytest.exit.Exception as stop:
            self._send("exit", stop.msg, stop.returncode)
        except KeyboardInterrupt:
            self._send("interrupt")
        except EOFError:
            pass
        except BaseException:
            self._send("error", traceback.format_exc())
        self._finish()

    def _take_over_reporting(self) -> None:
        plugins = self._config.pluginmanager
        for name in ("crosswarp-isolation", "crosswarp-turns"):
            if plugins.has_plugin(name):
                plugins.unregister(name=name)
        # The session counts failures for -x, and the logging plugin labels live logs.
        kept = (self._session, plugins.get_plugin("logging-plugin"))
        for name in _RELAYED:
            implementations = getattr(plugins.hook, name).get_hookimpls()
            for other in {id(each.plugin): each.plugin for each in implementations}.values():
                if not any(other is each for each in kept):
                    pytest_internals.unhook(self._config, name, other)
        # Registering replays the warnings so far, which the parent has too.
        plugins.register(self, "crosswarp-child")
        self._relaying = True
        self._outcomes.announce = self._announce

    def _run(self, order: Order, items: list[pytest.Item | None]) -> None:
        item, following = items[order.index], None if order.next_index is None else items[order.next_index]
        if item is None:
            self._send("unknown")
            return
        self._session.testsfailed = order.failures_so_far
        if order.timeout:
            faulthandler.dump_traceback_later(order.timeout, file=self._stack_file)
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        faulthandler.cancel_dump_traceback_later()
        if following is None or following.path != item.path:
            self._send_coverage()
        self._send("done", self._outcomes.device_died, self._session.shouldstop, self._session.shouldfail)

    def _finish(self) -> NoReturn:
        try:
            try:
                call_runner(self._config, "pytest_sessionfinish", session=self._session, exitstatus=0)
            except BaseException:
                self._send("error", traceback.format_exc())
            self._send_coverage()
            self._send("ended")
        finally:
            flush_output()
            os._exit(0)

    def _send_coverage(self) -> None:
        if self._coverage:
            self._send("coverage", coverage_relay.take(self._coverage))

    def _send(self, *message: object) -> None:
        flush_output()
        self._parent.send(message)

    def _relay(self, *message: object) -> None:
        self._send(*message)
        if self._briefing.in_step:
            self._parent.receive()

    def _announce(self, launches: int, checks: Checks, kernels: list[KernelSource]) -> None:
        # A test may launch from several threads, or from a process that it forked.
        if _is_main():
            self._parent.send(("progress", launches, checks, kernels))

    def pytest_runtest_logstart(self) -> None:
        self._relay("start")

    def pytest_runtest_logfinish(self) -> None:
        self._relay("finish")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        data["user_properties"] = [(name, _portable(value, str(value))) for name, value in report.user_properties]
        self._relay("report", {name: _portable(value, None) for name, value in data.items()})

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str, nodeid: str) -> None:
        if not self._relaying:
            return
        given = warning_message
        message = _portable(given.message, Warning(f"{given.category.__name__}: {given.message}"))
        category = type(message) if isinstance(message, Warning) else Warning
        self._send("warning", warnings.WarningMessage(message, category, given.filename, given.lineno), when, nodeid)

    def pytest_enter_pdb(self) -> None:
        self._send("debugging")


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread() and os.getpid() == os.getsid(0)


def _portable(value: Any, otherwise: Any) -> Any:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return otherwise
    return value


@dataclass
class Invocation:
    """What a new process needs to collect the same tests as its parent."""

    folder: Path
    args: list[str]
    options: dict[str, object]
    workerinput: dict[str, object]
    nodeids: list[str]
    briefing: Briefing


class _Recollection:
    def __init__(self, parent: Channel, invocation: Invocation) -> None:
        self._parent, self._invocation = parent, invocation
        self._items: dict[str, pytest.Item] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update(self._invocation.options)
        # As under xdist, this tells other plugins to leave reports and caches to the parent.
        config.workerinput, config.workeroutput = self._invocation.workerinput, {}  # type: ignore[attr-defined]
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._unmute = pytest_internals.mute_terminal(session.config)
        yield

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items[item.nodeid] = item

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        self._unmute()
        known = self._items | {item.nodeid: item for item in session.items}
        items = [known.get(nodeid) for nodeid in self._invocation.nodeids]
        session.items = [item for item in items if item is not None]
        serve(self._parent, session, self._invocation.briefing, items)


def collect_and_serve(parent: Channel, invocation: Invocation) -> NoReturn:
    os.chdir(invocation.folder)
    sys.exit(pytest.main(invocation.args, [_Recollection(parent, invocation)]))
