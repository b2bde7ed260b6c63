"""Which devices a test runs on, and with which marks."""

import re
from collections.abc import Iterator
from typing import Any

import pytest

from crosswarp.errors import ArgumentError
from crosswarp.report.model import DeviceInfo
from crosswarp.target.registry import find_kind
from crosswarp.target.target import Target
from pytest_crosswarp.marks import arguments_of, marks_of, suits
from pytest_crosswarp.selection import DEFAULT_KINDS, Selection, is_foreign, is_known, kind_named


def place(
    node: pytest.Item, wanted: Any, selection: Selection
) -> Iterator[tuple[str, str, list[pytest.MarkDecorator]]]:
    """A target string, an id and marks for each device that `wanted` stands for. None stands for all."""
    devices = selection.devices if wanted is None else selection.matching(wanted)
    if not devices:
        yield str(wanted), str(wanted or "no device"), [pytest.mark.skip(reason=_why_none(node, wanted))]
    for device in devices:
        exact = device if wanted is None else selection.specialized(device, wanted)
        marks = [pytest.mark.crosswarp("device", device, exact)]
        if device.kind in DEFAULT_KINDS:
            marks.append(pytest.mark.gpu)
        if any(_names(text, exact) for text in arguments_of(node, "excluded")):
            marks.append(pytest.mark.crosswarp("dropped", True))
        for kind in arguments_of(node, "kind"):
            if not suits(kind, device):
                marks.append(pytest.mark.skip(reason=f"requires a {kind} device"))
        for mark in marks_of(node, "failing"):
            if any(_names(text, exact) for text in mark.args[1:]):
                reason = mark.kwargs["reason"] or f"known to fail on {device.kind}"
                marks.append(pytest.mark.xfail(reason=reason, strict=True))
        yield exact.target, exact.id, marks


def _names(text: str, device: DeviceInfo) -> bool:
    """Whether the device's target has the kind and every option of `text`."""
    if not is_known(text):
        return False
    wanted, actual = Target(text), Target(device.target)._given | device.capabilities
    return wanted.kind.name == device.kind and all(actual.get(name) == value for name, value in wanted._given.items())


def _why_none(node: pytest.Item, wanted: object) -> str:
    """A misspelt kind is an error, since its test would be skipped on every machine."""
    if wanted is None:
        return "no target has a device"
    if is_foreign(wanted):
        return f"crosswarp has no {kind_named(wanted)} back end"
    try:
        find_kind(kind_named(wanted))
    except ArgumentError as error:
        raise pytest.Collector.CollectError(f"In {node.name}: {error}") from None
    return f"`{wanted}` is not among this run's devices; see --targets"


def device_of(item: pytest.Item) -> DeviceInfo | None:
    """The column of the report to which the test belongs."""
    return next(iter(arguments_of(item, "device")), None)


def exact_device_of(item: pytest.Item) -> DeviceInfo:
    """With the target options that the test adds itself."""
    exact: DeviceInfo = arguments_of(item, "device")[1]
    return exact


def case_of(item: pytest.Item) -> str:
    """The node id without its device, which is the same for one test on every device."""
    function, _, parameters = item.name.partition("[")
    label = re.escape(exact_device_of(item).id)
    rest = re.sub(rf"^(.*)-{label}(?=-|$)|^{label}(-|$)", lambda found: found[1] or "", parameters[:-1], count=1)
    return item.nodeid.rpartition(item.name)[0] + function + (f"[{rest}]" if rest else "")
