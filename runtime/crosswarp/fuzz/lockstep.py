"""What a drawn kernel means, in NumPy: all threads finish each statement before any begins the next.

The first arm of a branch runs before the other, and threads take the iterations of a loop together. A statement that
races with itself, or reads what is not set, has no meaning. This uses nothing of the compiler.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosswarp.fuzz.statements import Allocate, Body, For, If, Let, Statement, Store

Numbers = NDArray[np.int64]

_LARGEST = 2**18
"""Of what is stored. A few such terms, with small factors, are still exact in float32."""
_UNSET = -(2**40)
_FUNCTIONS = SimpleNamespace(max=np.maximum, if_then_else=np.where)


class Undefined(Exception):
    """The kernel has no single meaning. It names the statement to blame, if there is one."""

    def __init__(self, reason: str, statement: Statement | None = None) -> None:
        super().__init__(reason)
        self.statement = statement


@dataclass(frozen=True, eq=False)
class _Array:
    scope: str
    values: Numbers
    """The first axis is for the copies: one for the grid, or one for each block or thread."""


@dataclass(frozen=True)
class _Place:
    threads: Numbers
    """Those that are here, numbered across the grid."""
    arrays: dict[str, _Array]
    variables: dict[str, Numbers]
    """With a value for each thread of the grid."""


@dataclass(frozen=True)
class _View:
    run: "_Run"
    array: _Array
    place: _Place

    def __getitem__(self, index: Any) -> Numbers:
        values: Numbers = self.array.values.flat[self.run.read(self.array, index, self.place)]
        if (values == _UNSET).any():
            raise Undefined("it reads what is not set")
        return values


def run_in_lockstep(
    body: Body, inputs: Mapping[str, Any], output: str, sizes: Mapping[str, int], variables: Mapping[str, Numbers]
) -> Numbers:
    """The `n` elements of the output. `variables` say where each thread is, and `bx` among them in which block."""
    arrays = {name: _Array("global", values.astype(np.int64)[None]) for name, values in inputs.items()}
    arrays[output] = _Array("global", np.full((1, sizes["n"]), _UNSET))
    blocks = variables["bx"]
    _Run(sizes, blocks).body(body, _Place(np.arange(len(blocks)), arrays, dict(variables)))
    result: Numbers = arrays[output].values[0]
    if (result == _UNSET).any():
        raise Undefined("it leaves some of the output unset")
    return result


@lru_cache(maxsize=1024)
def _compiled(text: str) -> CodeType:
    return compile(text, "<expression>", "eval")


class _Run:
    def __init__(self, sizes: Mapping[str, int], blocks: Numbers) -> None:
        self._sizes, self._blocks = sizes, blocks
        self._reads: list[tuple[_Array, Numbers]] = []
        """Of the current statement, each with the element of each thread."""

    def body(self, body: Body, place: _Place) -> None:
        for stmt in body:
            self._reads = []
            try:
                place = self._statement(stmt, place)
            except Undefined as error:
                raise Undefined(str(error), error.statement or stmt) from None

    def _statement(self, stmt: Statement, place: _Place) -> _Place:
        """Gives the place of the next."""
        match stmt:
            case Allocate(name, scope, shape):
                extents = self._evaluate(shape, place)
                if min(extents) < 1:
                    raise Undefined("it has no elements")
                copies = {"global": 1, "shared": self._blocks.max() + 1, "local": len(self._blocks)}[scope]
                return replace(place, arrays={**place.arrays, name: _Array(scope, np.full((copies, *extents), _UNSET))})
            case Let(name, value):
                return self._bind(name, self._numbers(value, place), place)
            case Store(array, index):
                if array not in place.arrays:
                    raise Undefined(f"there is no `{array}`")
                values, target = self._numbers(stmt.value, place), place.arrays[array]
                elements = self._elements(target, self._evaluate(index, place), place)
                for touched in (elements, *(read for source, read in self._reads if source is target)):
                    if ((elements[:, None] == touched) & (place.threads[:, None] != place.threads)).any():
                        raise Undefined("it races with itself")
                target.values.flat[elements] = values
            case If(condition, then, otherwise):
                taken = self._numbers(condition, place) != 0
                self.body(then, replace(place, threads=place.threads[taken]))
                self.body(otherwise, replace(place, threads=place.threads[~taken]))
            case For(name, extent, body):
                lengths = self._numbers(extent, place)
                for position in range(lengths.max(initial=1)):  # At least once, so that its names are looked up.
                    inside = replace(place, threads=place.threads[position < lengths])
                    self.body(body, self._bind(name, position, inside))
        return place

    def _bind(self, name: str, values: Numbers | int, place: _Place) -> _Place:
        everywhere = np.zeros_like(self._blocks)
        everywhere[place.threads] = values
        return replace(place, variables={**place.variables, name: everywhere})

    def _evaluate(self, text: str, place: _Place) -> Any:
        code = _compiled(text)
        names: dict[str, Any] = {"te": _FUNCTIONS, "dtype": np.int64, **self._sizes}
        names |= {name: place.variables[name][place.threads] for name in code.co_names if name in place.variables}
        names |= {name: _View(self, place.arrays[name], place) for name in code.co_names if name in place.arrays}
        try:
            with np.errstate(divide="raise"):
                return eval(code, names)
        except (NameError, ArithmeticError) as error:
            raise Undefined(str(error)) from None

    def _numbers(self, text: str, place: _Place) -> Numbers:
        values: Numbers = np.zeros_like(place.threads) + self._evaluate(text, place)
        if abs(values).max(initial=0) > _LARGEST:
            raise Undefined("its value may not be exact")
        return values

    def read(self, array: _Array, index: Any, place: _Place) -> Numbers:
        self._reads.append((array, self._elements(array, index, place)))
        return self._reads[-1][1]

    def _elements(self, array: _Array, index: Any, place: _Place) -> Numbers:
        """The one that each thread touches."""
        threads = place.threads
        copy = {"shared": self._blocks[threads], "local": threads}.get(array.scope, np.zeros_like(threads))
        indices = index if isinstance(index, tuple) else (index,)
        try:
            return np.asarray(np.ravel_multi_index((copy, *(0 * copy + each for each in indices)), array.values.shape))
        except ValueError:
            raise Undefined("it is out of bounds") from None
