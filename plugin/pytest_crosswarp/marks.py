"""Decorators that say where a test runs, and questions about the run's targets."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import pytest

import crosswarp
from crosswarp.errors import ArgumentError
from crosswarp.report.model import DeviceInfo
from crosswarp.target.registry import kinds
from pytest_crosswarp import options
from pytest_crosswarp.active import entries
from pytest_crosswarp.hooks import Conventions, conventions
from pytest_crosswarp.selection import DEFAULT_KINDS, Selection, select


def _mark(role: str, *args: object, **kwargs: object) -> pytest.MarkDecorator:
    return pytest.mark.crosswarp.with_args(role, *args, **kwargs)


def marks_of(node: pytest.Item, role: str) -> list[pytest.Mark]:
    return [mark for mark in node.iter_markers("crosswarp") if mark.args[:1] == (role,)]


def arguments_of(node: pytest.Item, role: str) -> list[Any]:
    return [argument for mark in marks_of(node, role) for argument in mark.args[1:]]


def _flat(who: str, args: Iterable[Any]) -> list[Any]:
    flat = [each for arg in args for each in (arg if type(arg) in (list, tuple) else [arg])]
    if any(map(callable, flat)):
        raise ArgumentError(f"testing.{who} needs arguments, as in @testing.{who}(...)")
    return flat


def parametrize_targets(*targets: Any) -> Any:
    """Runs the test on those of the run's devices that these targets name. Bare, it changes nothing."""
    if len(targets) == 1 and callable(targets[0]):
        return targets[0]
    return _mark("only", *_flat("parametrize_targets", targets))


def exclude_targets(*targets: Any) -> pytest.MarkDecorator:
    """Leaves out the devices that these targets name."""
    return _mark("excluded", *_flat("exclude_targets", targets))


def known_failing_targets(*targets: Any, reason: str = "") -> pytest.MarkDecorator:
    """A strict xfail on these targets."""
    return _mark("failing", *_flat("known_failing_targets", targets), reason=reason)


def requires(*capabilities: Any) -> pytest.MarkDecorator:
    """An xfail where the device lacks one of these, for a need that no kernel of the test shows."""
    names = _flat("requires", capabilities)
    known = {name: None for kind in kinds() for name, value in kind.capabilities.items() if isinstance(value, bool)}
    for name in names:
        if name not in known:
            raise ArgumentError(f"testing.requires takes {', '.join(known)}, not {name!r}")
    return _mark("capability", *names)


requires_cuda = _mark("kind", "cuda")
requires_opencl = _mark("kind", "opencl")
requires_vulkan = _mark("kind", "vulkan")
requires_cpu = requires_llvm = _mark("kind", "cpu")
requires_gpu = _mark("kind", "gpu")
uses_gpu = pytest.mark.gpu


def suits(kind: str, device: DeviceInfo) -> bool:
    return device.kind in (DEFAULT_KINDS if kind == "gpu" else (kind,))


def enabled_targets() -> list[tuple[str, crosswarp.Device]]:
    """The target string and device for each of the run's devices."""
    return [(each.target, crosswarp.device(each.target)) for each in _selection().devices]


def device_enabled(target: str | crosswarp.Target) -> bool:
    """Whether the target names one of the run's devices."""
    return bool(_selection().matching(target))


def _selection() -> Selection:
    if entries:
        selection: Selection = entries[-1].run().selection_or_nothing()
        return selection
    return _outside_pytest(options.targets_in_environment(), conventions())


@cache
def _outside_pytest(text: str | None, given: Conventions | None) -> Selection:
    selection = select(text, allow_missing=text is None, conventions=given)
    selection.hide_broken_drivers(pytest.MonkeyPatch())
    return selection
