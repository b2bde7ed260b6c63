"""The pytest entry point for tests written for TVM. Until they are run, it loads neither crosswarp nor NumPy."""

import sys
from collections.abc import Generator

import pytest

from crosswarp_tvm import install


def _is_installed() -> bool:
    """By --tvm-compat or by a conftest.py. A real TVM's tests are left to its own plugin."""
    return type(sys.modules.get("tvm")).__module__ == "crosswarp_tvm.names"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("crosswarp_tvm", "running tests written for TVM (crosswarp_tvm)")
    group.addoption("--tvm-compat", action="store_true", help="make `import tvm` resolve to crosswarp")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest.py, which may import `tvm`."""
    if getattr(early_config.known_args_namespace, "tvm_compat", False):
        install()


@pytest.hookimpl(wrapper=True)
def pytest_sessionstart(session: pytest.Session) -> Generator[None]:
    """Before crosswarp's plugin starts its run, so that its hooks enclose ours and see the skips."""
    if _is_installed():
        from crosswarp_tvm.idle_tests import IdleTests

        session.config.pluginmanager.register(IdleTests(), "crosswarp-tvm")
    return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_crosswarp_conventions() -> dict[str, object] | None:
    """TVM's tests count on the host being a target, and on the kinds that crosswarp lacks being left out."""
    if not _is_installed():
        return None
    return {"targets_variable": "TVM_TEST_TARGETS", "more_default_targets": ("cpu",), "allow_foreign_kinds": True}
