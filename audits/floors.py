"""Fail unless each dependency that is installed here is at the lowest version that crosswarp declares."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement
from packaging.version import Version


def above_floor(requirements: Iterable[str]) -> Iterator[str]:
    """A floor stands for the releases that start with its numbers: 13.0.48 is at 13, and 8.4.1 at 8.4."""
    for each in map(Requirement, requirements):
        floors = [Version(bound.version) for bound in each.specifier if bound.operator == ">="]
        with suppress(PackageNotFoundError):
            if each.name != "crosswarp":
                installed = Version(version(each.name))
                if not any(installed.release[: len(floor.release)] == floor.release for floor in floors):
                    yield f"{each.name} {installed} is not the floor of `{each.specifier}`"


if __name__ == "__main__":
    sys.exit("\n".join(above_floor(requires("crosswarp") or ())) or None)
