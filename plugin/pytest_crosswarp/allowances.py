"""Put the run's allowance file in force for each test, and pass on what came of its findings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from crosswarp.engine import allowance_file
from crosswarp.engine.ledger import Ledger, allowing
from crosswarp.errors import ArgumentError
from pytest_crosswarp import options

_LEDGER = pytest.StashKey[Ledger]()


def file_of(config: pytest.Config) -> Path | None:
    """It stays the same when a test changes its folder."""
    folders = config.invocation_params.dir, config.rootpath
    return options.path(config, "allowances") or next(filter(None, map(allowance_file.nearest, folders)), None)


@contextmanager
def in_force(item: pytest.Item) -> Iterator[None]:
    with ExitStack() as stack:
        # Each launch meets a fault of the file again, and fails its own test with it.
        with suppress(ArgumentError):
            item.stash[_LEDGER] = stack.enter_context(allowing(file_of(item.config)))
            stack.callback(item.stash.__delitem__, _LEDGER)
        yield


def news(item: pytest.Item, report: pytest.TestReport) -> dict[str, Any] | None:
    """In plain types, so that it can cross processes."""
    ledger = item.stash.get(_LEDGER, None)
    if ledger is None or not (ledger.matched or ledger.found) or not (report.failed or report.when == "teardown"):
        return None
    from crosswarp.report.findings import shown
    from crosswarp.report.model import to_plain

    is_checking = item.config.getoption("crosswarp_check_kernels") != "off"
    return {
        "findings": to_plain([shown(each, item.nodeid) for each in ledger.allowed + ledger.found * report.failed]),
        "allowances": {str(each): is_used for each, is_used in ledger.matched.items() if is_used or is_checking},
    }
