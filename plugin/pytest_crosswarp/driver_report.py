"""An archive for a driver's makers, who have no crosswarp: each launch's code, arguments and results as plain files."""

import hashlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crosswarp import Device
from crosswarp.checker.stand_in import driver_for
from crosswarp.conformance.second_opinion import unobserved
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.places import ENTRY_POINT, Place
from crosswarp.runtime.driver import Dispatch
from pytest_crosswarp.replay import Trace

_SUFFIXES = {"spirv": "spv", "opencl": "cl", "cuda": "cu"}
_README = """\
A kernel gives a wrong result on this device

Device: {dev.name}
Driver: {dev.driver}
API:    {dev.kind}

{failure}

crosswarp ran the same code on the same inputs on a CPU, and the result was right. It found no race, no access out of
bounds and no use of uninitialized memory in that run.

To see the failure, run the launches below in order. Each buffer's file holds its raw bytes. A buffer that a launch
changes has a second file, with the right result, whose floats a device may round differently in the last places.
With crosswarp installed, `python reproduce.py` does it all.
"""


def write(path: Path, dev: Device, trace: Trace, failure: str, script: str | None) -> None:
    """`script` is the reproducer, if it needs no test."""
    report = _Report(dev)
    with unobserved():
        trace.replay(Device("checker", dev.target, report.driver))
    report.finish_launch()
    readme = _README.format(dev=dev, failure=failure)
    if script is None:
        readme = readme.rpartition("With crosswarp")[0]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", "\n".join([readme, *report.lines, ""]).encode(errors="replace"))
        for name, content in {**report.files, **({"reproduce.py": script.encode()} if script else {})}.items():
            archive.writestr(name, content)


class _Report:
    def __init__(self, dev: Device) -> None:
        self._dev, self.driver = dev, driver_for(dev)
        self.driver.on_launch = self._start_launch
        self.lines: list[str] = []
        self.files: dict[str, bytes] = {}
        self._running: tuple[Dispatch, list[str]] | None = None
        self._launches = 0

    def _file(self, content: bytes, suffix: str) -> str:
        name = f"{hashlib.sha256(content).hexdigest()[:10]}.{suffix}"
        self.files[name] = content
        return name

    def _buffers(self, dispatch: Dispatch) -> Iterator[str]:
        for memory, nbytes in zip(dispatch.buffers, dispatch.sizes, strict=True):
            data = np.zeros(nbytes, np.uint8)
            self.driver.read(memory, data)
            yield self._file(data.tobytes(), "bin")

    def _start_launch(self, dispatch: Dispatch) -> None:
        self.finish_launch()
        self._running = dispatch, list(self._buffers(dispatch))

    def finish_launch(self) -> None:
        if self._running is None:
            return
        (dispatch, before), self._running = self._running, None
        kernel, self._launches = dispatch.kernel, self._launches + 1
        language, signature = kernel.target.kind.language.name, kernel.signature
        code, options = self._dev._driver.compiler_input(kernel)
        self.lines += [
            f"Launch {self._launches}: `{_entry(kernel)}` in {self._file(code, _SUFFIXES[language])}",
            *[f"  compiled with {options}"] * bool(options),
            f"  {dispatch.grid} workgroups of {kernel.block} threads",
            *[f"  in subgroups of {kernel.fixed_width}"] * bool(kernel.fixed_width),
            *[f"  with {kernel.shared_bytes} bytes of shared memory"] * bool(kernel.shared_bytes),
        ]
        pairs = zip(before, self._buffers(dispatch), strict=True)
        arrays = (old if old == new else f"{old}, which must become {new}" for old, new in pairs)
        values = signature.in_order(arrays, dispatch.scalars, (f"{each} bytes" for each in kernel.shared_bytes))
        for position, (param, value) in enumerate(zip(signature.parameters, values, strict=True)):
            place = _spelled(signature.places[position]) if language == "spirv" else f"argument {position}"
            self.lines.append(f"  {place}, {param.dtype}{'[]' * (param.role != 'scalar')} {param.name}: {value}")
        self.lines.append("")


def _entry(kernel: CompiledKernel) -> str:
    is_our_shader = kernel.lowered is not None and kernel.target.kind.language.name == "spirv"
    return ENTRY_POINT if is_our_shader else kernel.symbol


def _spelled(place: Place) -> str:
    block = "push constants" if place.binding is None else "set {}, binding {}".format(*place.binding)
    return block if place.offset is None else f"{block}, offset {place.offset}"
