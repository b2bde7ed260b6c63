import os
from pathlib import Path

import platformdirs
import pytest

pytest_plugins = ["audits.judges.plugin"]
SUITES = Path(__file__).parent / "suites/crosswarp_suites"
# pytester gives each inner run a home of its own, where it would build the engine's core and every kernel again.
os.environ.setdefault("XDG_CACHE_HOME", platformdirs.user_cache_dir())


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """In this checkout, a run of all the suites uses every core unless it says otherwise, as with `-n 0`."""
    option = config.option
    whole = config.args_source is pytest.Config.ArgsSource.TESTPATHS and "PYTEST_XDIST_WORKER" not in os.environ
    in_process = option.capture == "no" or option.crosswarp_device_isolation == "off"
    if whole and not in_process and getattr(option, "numprocesses", 0) is None and not option.tx:
        option.numprocesses = "auto"
    return (yield)


def pytest_itemcollected(item):
    """`--strict-verdicts` is for the suites. A unit test may compare with zeros, or pass weakly on purpose."""
    if not item.path.resolve().is_relative_to(SUITES.resolve()):
        item.add_marker(pytest.mark.allow_weak("not one of the suites"))
