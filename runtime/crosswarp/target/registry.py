"""The installed back ends, and the drivers that they find.

Both belong to higher layers and come in through an entry point, so they are untyped here.
"""

from functools import cache
from typing import Any

from crosswarp.errors import ArgumentError, DeviceError
from crosswarp.target.kind import TargetKind

ENTRY_POINT = "crosswarp.backends"

added: list[Any] = []
"""The back ends that this process registered without an entry point."""


def registered() -> tuple[Any, ...]:
    """Every back end, the installed ones by the name of their entry point. Each has a `kind`."""
    return *_installed()[0], *added


@cache
def _installed() -> tuple[tuple[Any, ...], tuple[str, ...]]:
    """The back ends, and a complaint about each that cannot be loaded: that must not take the others with it."""
    from importlib.metadata import entry_points

    loaded, complaints = [], []
    for name, point in sorted({point.name: point for point in entry_points(group=ENTRY_POINT)}.items()):
        try:
            loaded.append(point.load())
        except Exception as error:
            complaints.append(f"the back end `{name}` cannot be loaded: {error!r}")
    return tuple(loaded), tuple(complaints)


def kinds() -> list[TargetKind]:
    return list(dict.fromkeys(backend.kind for backend in registered()))


def find_kind(name: str) -> TargetKind:
    for kind in kinds():
        if name.lower() in (kind.name, *kind.aliases):
            return kind
    known = f"unknown target {name!r}; the known targets are {', '.join(kind.name for kind in kinds())}"
    raise ArgumentError("; ".join([known, *_installed()[1]]))


def backends(kind: TargetKind) -> list[Any]:
    return sorted((backend for backend in registered() if backend.kind is kind), key=lambda backend: backend.stand_in)


@cache
def discovered(kind: TargetKind) -> tuple[tuple[Any, ...], tuple[str, ...]]:
    """The kind's drivers, and the reason of each back end that found none."""
    drivers: list[Any] = []
    reasons: list[str] = []
    for backend in backends(kind):
        if backend.stand_in and drivers:
            break
        try:
            drivers.extend(backend.discover())
        except DeviceError as error:
            reasons.append(str(error))
    return tuple(drivers), tuple(reasons)


def find_driver(kind: TargetKind, index: int) -> Any:
    drivers, reasons = discovered(kind)
    if not drivers:
        raise DeviceError(f"there is no {kind.name} device: {'; '.join(reasons)}")
    if not 0 <= index < len(drivers):
        present = ", ".join(f"{kind.name}:{i} ({driver.name})" for i, driver in enumerate(drivers))
        raise DeviceError(f"there is no device {kind.name}:{index}; this machine has {present}")
    return drivers[index]
