"""How another pytest plugin says that the tests were written for another project, and choose their targets its way."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

import pytest

from pytest_crosswarp.active import entries


@dataclass(frozen=True)
class Conventions:
    targets_variable: str = ""
    """An environment variable that names the targets where CROSSWARP_TARGETS does not."""
    more_default_targets: tuple[str, ...] = ()
    allow_foreign_kinds: bool = False
    """Whether a named kind that crosswarp has no back end for, such as `metal`, is listed as not run."""


class Specifications:
    @pytest.hookspec(firstresult=True)
    def pytest_crosswarp_conventions(self) -> Mapping[str, Any] | None:
        """The fields of `Conventions`, or None. Given any answer, the devices are chosen before collection."""


def companions() -> list[str]:
    """The other pytest plugins that are installed with this one."""
    try:
        points = metadata.distribution("crosswarp").entry_points.select(group="pytest11")
    except metadata.PackageNotFoundError:
        return []
    return [point.module for point in points if point.name != "crosswarp"]


def conventions() -> Conventions | None:
    plugins = entries[-1].config.pluginmanager if entries else _outside_pytest()
    answer = plugins.hook.pytest_crosswarp_conventions()
    return None if answer is None else Conventions(**answer)


@cache
def _outside_pytest() -> pytest.PytestPluginManager:
    """A plain script may call `enabled_targets` too."""
    plugins = pytest.PytestPluginManager()
    plugins.add_hookspecs(Specifications)
    for name in companions():
        plugins.import_plugin(name)
    return plugins
