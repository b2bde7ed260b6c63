"""Record a test's copies and calls, and write them as a script that needs neither pytest nor the test."""

import base64
import contextlib
import io
import math
import tempfile
import textwrap
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray as HostArray

from crosswarp import Device, Module
from crosswarp.conformance.comparison import Comparison
from crosswarp.conformance.second_opinion import unobserved
from crosswarp.errors import KernelFault
from crosswarp.runtime.array import NDArray, empty
from crosswarp.tir.dtype import STORAGE_NAMES

_MAX_STEPS = 200
_MAX_BYTES = 32 << 20

_PROLOGUE = """\
import base64
import io
import pathlib
import tempfile

import numpy as np

import crosswarp as cw
from crosswarp import checker, testing


def load(content):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "module")
        path.write_bytes(content.tobytes())
        return cw.load_module(path)


def main(data):
"""


@dataclass(eq=False)
class _Array:
    name: str
    shape: tuple[int, ...]
    dtype: Any
    alive: weakref.ref[NDArray]
    filled: bool = False
    passed_as: str = ""
    base: "_Array | None" = None
    rows: slice | None = None
    """Of its base, if it is a view."""

    @property
    def whole(self) -> "_Array":
        return self.base or self


class Trace:
    """Keeps no array alive and reads none back while the test runs, since a read would order its launches."""

    def __init__(self) -> None:
        self._steps: list[tuple[_Array, HostArray[Any]] | tuple[Module, list[object]]] = []
        self._arrays: dict[int, _Array] = {}
        self._count = self._bytes = 0
        self._whole, self._has_forgotten = True, False
        self.unwritten: weakref.WeakSet[NDArray] = weakref.WeakSet()
        """The arrays that the test made, and that nothing but its steps can have written."""

    def _known(self, array: NDArray) -> _Array:
        known = self._arrays.get(id(array))
        if known is None or known.alive() is not array:
            known = self._arrays[id(array)] = _Array(
                f"array{self._count}", array.shape, array.dtype, weakref.ref(array)
            )
            self._count += 1
            if (base := array._base) is not None:
                start = array._offset // max(math.prod(base.shape[1:]) * base.dtype.nbytes, 1)
                known.base, known.rows = self._known(base), slice(start, start + array.shape[0])
        return known

    def _has_room(self, nbytes: int) -> bool:
        self._bytes += nbytes
        if self._whole and self._is_full():
            self._forget(nbytes)
            if self._is_full():
                self._whole, self._steps = False, []
        return self._whole

    def _is_full(self) -> bool:
        return self._bytes > _MAX_BYTES or len(self._steps) >= _MAX_STEPS

    def _forget(self, nbytes: int) -> None:
        """Calls whose arrays are all gone, as after each launch of assert_conforms, bear on no later one."""
        if any(each.alive() is not None for each in self._passed()):
            return
        self._steps = [
            step for step in self._steps if isinstance(step[0], _Array) and step[0].whole.alive() is not None
        ]
        self._bytes = nbytes + sum(host.nbytes for _, host in self._steps if isinstance(host, np.ndarray))
        self._has_forgotten = True

    def _passed(self) -> list[_Array]:
        calls = [step[1] for step in self._steps if isinstance(step[1], list)]
        return list(dict.fromkeys(array for args in calls for array in _arrays_of(args)))

    def copy(self, array: NDArray, host: HostArray[Any]) -> None:
        if self._has_room(host.nbytes):
            known = self._known(array)
            known.filled = True
            self._steps.append((known, host.copy()))

    def call(self, module: Module, args: Sequence[object]) -> None:
        if self._has_room(0):
            known = [self._known(arg) if isinstance(arg, NDArray) else arg for arg in args]
            # A null pointer is a number to the module that observers get.
            known = [0 if arg is None else arg for arg in known]
            self._steps.append((module, known))
            for param, arg in zip(module.plan.parameters, known, strict=False):
                if isinstance(arg, _Array):
                    arg.passed_as = param.name

    @property
    def has_calls(self) -> bool:
        return any(isinstance(subject, Module) for subject, _ in self._steps)

    def _last_calls(self) -> list[_Array]:
        """The arrays of the last call, and of the earlier ones that could bear on it."""
        arrays: dict[_Array, None] = {}
        for args in reversed([step[1] for step in self._steps if isinstance(step[1], list)]):
            own = _arrays_of(args)
            if not arrays or any(each in arrays or each.alive() is not None for each in own):
                arrays |= dict.fromkeys(own)
        return list(arrays)

    def _views(self) -> list[_Array]:
        copied = [subject for subject, _ in self._steps if isinstance(subject, _Array)]
        return [each for each in dict.fromkeys([*self._passed(), *copied]) if each.base]

    def replay(self, dev: Device) -> dict[_Array, NDArray]:
        """Does on another device what the script would."""
        copies = {each: empty(each.shape, each.dtype, dev) for each in self._last_calls() if not each.base}
        for known, twin in copies.items():
            if not known.filled and (alive := known.alive()) is not None:
                twin.copyfrom(alive)
        for view in self._views():
            if view.rows and view.base in copies:
                copies[view] = copies[view.base][view.rows]
        for subject, detail in self._steps:
            if not isinstance(subject, Module):
                if subject in copies:
                    copies[subject].copyfrom(detail)  # type: ignore[arg-type]
            elif all(arg in copies for arg in detail if isinstance(arg, _Array)):
                subject(*(copies[arg] if isinstance(arg, _Array) else arg for arg in detail))
        return copies

    def compare_on(self, dev: Device, comparison: Comparison) -> None:
        """Fails unless a replay shows that the comparison passes there."""
        output = _compared(self._passed(), comparison, not self._has_forgotten)
        if output not in self._last_calls():
            raise AssertionError("the calls that gave the output are not known")
        actual = self.replay(dev)[output].numpy().reshape(comparison.actual.shape)
        Comparison(actual, comparison.expected, comparison.bound).check()

    def script(self, target: str, checked: bool, comparison: Comparison | None) -> str | None:
        """None where the trace is not whole, or holds no array that the comparison was of."""
        arrays = self._passed()
        output = None if comparison is None else _compared(arrays, comparison, not self._has_forgotten)
        if not self.has_calls or (comparison is not None and output is None):
            return None
        data: dict[str, Any] = {}

        def stored(value: Any, name: str = "") -> str:
            name = name or f"item{len(data)}"
            if isinstance(value, np.ndarray) and value.dtype.name in STORAGE_NAMES:  # NumPy's files lack these types.
                data[name] = value.view(f"u{value.itemsize}")
                return f"data[{name!r}].view({value.dtype.name!r})"
            data[name] = value
            return f"data[{name!r}]"

        lines = [f"dev = cw.device({target!r})"]
        for array in (each for each in arrays if not each.base):
            lines.append(f"{array.name} = cw.nd.empty({array.shape}, {str(array.dtype)!r}, dev)")
            # Filled before the test began, or never. Either way it now holds what a kernel found or left there.
            # For a finding, what was never written must stay so.
            if (
                not array.filled
                and (alive := array.alive()) is not None
                and (comparison or alive not in self.unwritten)
            ):
                lines.append(f"{array.name}.copyfrom({stored(alive.numpy())})")
        for view in self._views():
            if view.rows and view.whole in arrays:
                lines.append(f"{view.name} = {view.whole.name}[{view.rows.start}:{view.rows.stop}]")
        modules: dict[Module, str] = {}
        for subject, detail in self._steps:
            if isinstance(subject, Module):
                if subject not in modules:
                    modules[subject] = f"module{len(modules)}"
                    lines.append(f"{modules[subject]} = load({stored(_saved(subject))})")
                args = [arg.name if isinstance(arg, _Array) else _number(arg) for arg in detail]
                lines.append(f"{modules[subject]}({', '.join(args)})")
            elif subject.whole in arrays:
                lines.append(f"{subject.name}.copyfrom({stored(detail)})")
        lines.append("dev.sync()")
        if comparison is not None and output is not None:
            lines += [
                f"actual = {output.name}.numpy().reshape({comparison.actual.shape})",
                f"testing.Comparison(actual, {stored(comparison.expected, 'expected')}, "
                f"{stored(comparison.bound, 'bound')}, {comparison.name!r}).check()",
            ]
        lines.append('print("The failure did not show here.")')
        packed = io.BytesIO()
        np.savez_compressed(packed, **data)
        return (
            f"{_PROLOGUE}{textwrap.indent(chr(10).join(lines), '    ')}\n\n\n"
            f'DATA = """\n{base64.encodebytes(packed.getvalue()).decode()}"""\n\n'
            f"with checker.checking({checked}):\n"
            "    main(np.load(io.BytesIO(base64.b64decode(DATA))))\n"
        )


def repeats(script: str, fault: KernelFault) -> bool:
    """Whether the script has the same findings. It lacks what came before the test, such as a variable's value."""
    try:
        with unobserved(), contextlib.redirect_stdout(io.StringIO()):
            exec(compile(script, "reproduce.py", "exec"), {})
    except KernelFault as again:
        shown = [(each.kind, each.kernel, each.buffer) for each in again.findings]
        return all((each.kind, each.kernel, each.buffer) in shown for each in fault.findings)
    return False


def _arrays_of(args: Sequence[object]) -> list[_Array]:
    """A view comes after its base."""
    return [each for arg in args if isinstance(arg, _Array) for each in dict.fromkeys([arg.whole, arg])]


def _compared(arrays: Sequence[_Array], comparison: Comparison, has_all: bool) -> _Array | None:
    """The array that was compared. One that is gone is told by its parameter's name, or if no other could be it."""
    actual = comparison.actual
    alike = [
        each
        for each in arrays
        if math.prod(each.shape) * each.dtype.lanes == actual.size and each.dtype.numpy == actual.dtype
    ]
    for each in reversed(alike):
        if (alive := each.alive()) is not None and alive.numpy().tobytes() == actual.tobytes():
            return each
    gone = [each for each in alike if each.alive() is None]
    if named := [each for each in gone if comparison.name == f"`{each.passed_as}`"]:
        return named[-1]
    outputs = [each for each in gone if not each.filled]
    return outputs[0] if has_all and len(outputs) == 1 else None


def _number(value: Any) -> str:
    if isinstance(value, str | bytes):
        return repr(value)
    if isinstance(value, np.ndarray | np.void) and value.dtype.kind == "V":
        return repr(value.tobytes())
    if np.ndim(value):
        return f"[{', '.join(map(_number, value))}]"
    plain = np.asarray(value).item()
    return repr(plain) if math.isfinite(plain) else f"float({str(plain)!r})"


def _saved(module: Module) -> HostArray[np.uint8]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module")
        module.save(path)
        return np.frombuffer(path.read_bytes(), np.uint8)
