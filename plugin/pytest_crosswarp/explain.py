"""Gather what explains a failure: where the output is wrong, the kernels, and a way to see it again."""

import contextlib
import hashlib
import math
import re
import shlex
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

from crosswarp import Device
from crosswarp.conformance.comparison import Comparison, Mismatch
from crosswarp.conformance.second_opinion import SUSPECT, driver_is_suspect
from crosswarp.errors import KernelFault
from crosswarp.report.model import DeviceInfo, Failure, KernelSource, Picture
from crosswarp.target.target import OF_DEVICE, Target
from pytest_crosswarp import driver_report
from pytest_crosswarp.placement import exact_device_of
from pytest_crosswarp.replay import Trace, repeats

_PAGE_CELLS = (64, 128)
_TERMINAL_CELLS = (12, 64)
_INLINE_SCRIPT_LIMIT = 200_000
_TEXT_LIMIT = 50_000


def comparison_in(error: BaseException | None) -> Comparison | None:
    """Also where NumPy's own assertions raised the error."""
    if isinstance(error, Mismatch):
        return error.comparison
    for frame, _ in traceback.walk_tb(error.__traceback__ if isinstance(error, AssertionError) else None):
        ours = frame.f_code.co_name in ("assert_allclose", "assert_array_equal")
        if ours and frame.f_globals.get("__name__", "").startswith("numpy.testing"):
            names = frame.f_locals
            actual, expected = np.asarray(names["actual"]), np.asarray(names["desired"])
            if actual.dtype.kind in "biuf" and expected.dtype.kind in "biuf" and expected.shape in ((), actual.shape):
                with np.errstate(all="ignore"):
                    bound = names.get("atol", 0) + names.get("rtol", 0) * abs(expected.astype(np.float64))
                comparison = Comparison(actual, expected, np.nan_to_num(bound, posinf=0))
                return comparison if comparison.wrong else None
    return None


def picture(comparison: Comparison, most: tuple[int, int] = _PAGE_CELLS) -> Picture:
    """The last axis runs across and the others down. A vector is wrapped."""
    ratios = comparison.ratios
    levels = np.where(ratios > 1, np.where(np.isinf(comparison.errors), 6, 5), np.ceil(np.minimum(ratios, 1) * 4))
    width = (
        ratios.shape[-1] if ratios.ndim > 1 else min(ratios.size, most[1] * math.ceil(ratios.size / math.prod(most)))
    )
    padded = np.full(math.ceil(ratios.size / width) * width, -1, np.int8)
    padded[: ratios.size] = levels.reshape(-1)
    cells, step = padded.reshape(-1, width), []
    for axis in (0, 1):
        step.append(math.ceil(cells.shape[axis] / most[axis]))
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step[-1]), axis)
    return Picture(list(ratios.shape), step, ["".join(".1234xn"[each] for each in row if each >= 0) for row in cells])


def failure_text(report: pytest.TestReport) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", report.longreprtext)[-_TEXT_LIMIT:]


def explain(
    item: pytest.Item,
    report: pytest.TestReport,
    device: DeviceInfo,
    kernels: list[KernelSource],
    error: BaseException | None = None,
    trace: Trace | None = None,
    used: Device | None = None,
) -> Failure:
    """Also adds a section to the report, for the terminal."""
    comparison, arguments = comparison_in(error), _pytest_arguments(item, device)
    failure = Failure(
        text=failure_text(report),
        kernels=kernels,
        findings=[str(finding) for finding in error.findings] if isinstance(error, KernelFault) else [],
        command=shlex.join(["pytest", *arguments]),
    )
    lines = []
    if comparison is not None and comparison.wrong:
        failure.picture, small = picture(comparison), picture(comparison, _TERMINAL_CELLS)
        if not isinstance(error, Mismatch):
            failure.text += f"\n\n{comparison}"
            lines.append(str(comparison))
        lines.append(f"x is wrong, n a wrong NaN or infinity; a cell is {small.step[0]}x{small.step[1]} elements:")
        lines += ["  " + re.sub(r"\d", ".", row) for row in small.rows]
    script = None
    if trace is not None and (comparison is not None or isinstance(error, KernelFault)):
        # Whatever goes wrong here must not take the place of the test's own failure.
        try:
            checked = item.config.getoption("crosswarp_check_kernels") != "off"
            script = trace.script(exact_device_of(item).target, checked, comparison)
            if script and isinstance(error, KernelFault) and not repeats(script, error):
                script = None
        except Exception as problem:
            script = None
            lines.append(f"The calls could not be recorded ({problem}), so the script runs the test itself.")
    standalone = script
    script = f"# Shows the failure of {item.nodeid!a} again.\n" + (script or _rerun_script(item, arguments))
    failure.script = script if len(script) <= _INLINE_SCRIPT_LIMIT else None
    with contextlib.suppress(OSError):
        folder = _folder(item)
        if kernels:
            (folder / "kernels.txt").write_text("\n\n".join(kernel.source for kernel in kernels), "utf-8")
            lines.append(f"kernels:    {folder / 'kernels.txt'}")
        (folder / "reproduce.py").write_text(script, "utf-8")
        failure.script_path = str(folder / "reproduce.py")
        lines.append(f"reproduce:  python {shlex.quote(failure.script_path)}")
    if trace is not None and used is not None and isinstance(error, AssertionError):
        try:
            lines += _second_opinion(item, failure, used, error, trace, standalone)
        except Exception as problem:
            lines.append(f"The calls could not be run again in the checker ({problem}).")
    lines.append(f"run again:  {failure.command}")
    report.sections.append((f"on {device.label}: {device.name}", "\n".join(lines)))
    return failure


def _second_opinion(
    item: pytest.Item, failure: Failure, dev: Device, error: AssertionError, trace: Trace, script: str | None
) -> Iterator[str]:
    """`assert_conforms` has asked for its own."""
    comparison = comparison_in(error)
    if SUSPECT not in str(error):
        if comparison is None or not driver_is_suspect(dev, lambda other: trace.compare_on(other, comparison)):
            return
        failure.text += f"\n\n{SUSPECT}"
        yield f"{SUSPECT} Make sure that the test's tolerance allows all that the API does."
    if trace.has_calls:
        path = _folder(item) / "driver_report.zip"
        driver_report.write(path, dev, trace, str(comparison or error).removesuffix(SUSPECT).strip(), script)
        failure.driver_report = str(path)
        yield f"send to the driver's makers:  {path}"


def _pytest_arguments(item: pytest.Item, device: DeviceInfo) -> list[str]:
    config = item.config
    path = (
        item.path.relative_to(start) if item.path.is_relative_to(start := config.invocation_params.dir) else item.path
    )
    column, *settings = device.id.split("+")
    if device.simulated:
        given = Target(device.target)._given
        column = str(Target(device.kind).with_attrs(**{name: given[name] for name in OF_DEVICE if name in given}))
    arguments = [f"{path}::{item.nodeid.partition('::')[2]}", f"--targets={' -'.join([column, *settings])}"]
    arguments += [f"--without-capability={names}" for names in config.getoption("crosswarp_without_capability") or ()]
    for flag in ("check-kernels", "device-timeout"):
        if (value := config.getoption(f"crosswarp_{flag.replace('-', '_')}")) is not None:
            arguments.append(f"--{flag}={value}")
    arguments += [f"--allowances={path}" for path in [config.getoption("crosswarp_allowances")] if path]
    arguments += ["--strict-verdicts"] * config.getoption("crosswarp_strict_verdicts")
    return arguments + ["--full"] * config.getoption("crosswarp_full")


def _rerun_script(item: pytest.Item, arguments: list[str]) -> str:
    return (
        "import os\nimport sys\n\nimport pytest\n\n"
        f"os.chdir({str(item.config.invocation_params.dir)!r})\n"
        f"sys.exit(pytest.main({arguments!r}))\n"
    )


def _folder(item: pytest.Item) -> Path:
    name = re.sub(r"[^A-Za-z0-9]+", "_", item.name)[:60] + hashlib.sha256(ascii(item.nodeid).encode()).hexdigest()[:8]
    cache = getattr(item.config, "cache", None)
    folder = cache.mkdir("crosswarp") / name if cache else Path(tempfile.mkdtemp(prefix="crosswarp-failure-"))
    folder.mkdir(exist_ok=True)
    return folder
