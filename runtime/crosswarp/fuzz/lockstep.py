"""What a drawn kernel means, in NumPy: all threads finish each statement before any begins the next.

The first arm of a branch runs before the other, and threads take the iterations of a loop together. A statement that
races with itself, reads what is not set, or whose atomics depend on their order, has no meaning.
This uses nothing of the compiler.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import CodeType, SimpleNamespace
from typing import Any

import ml_dtypes  # noqa: F401 (NumPy then knows the narrow floats by name.)
import numpy as np
from numpy.typing import NDArray

from crosswarp.fuzz.contention import Contention, family, updated
from crosswarp.fuzz.lanes import in_one_subgroup
from crosswarp.fuzz.statements import (
    Allocate,
    Atomic,
    Body,
    For,
    If,
    Let,
    Product,
    Statement,
    Store,
    Subgroup,
    Tile,
    While,
)

Numbers = NDArray[np.int64]

_LARGEST = 2**18
"""Of what is stored. A few such terms, with small factors, are still exact in float32."""
_UNSET = -(2**40)
_MOST_TURNS = 8
_FUNCTIONS = SimpleNamespace(max=np.maximum, if_then_else=np.where, reinterpret=np.ndarray.view)
_NARROW = re.compile(r"bfloat16|float8|\bf\[")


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
    contention: Contention = field(default_factory=Contention)


@dataclass(frozen=True)
class Meaning:
    arrays: dict[str, Numbers]
    """The arguments, as the kernel leaves them."""
    features: set[str]
    """Those of the nodes that some thread has run."""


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
) -> Meaning:
    """The output has `n` elements. `variables` say where each thread is: `bx` in which block, and `tx` where in it."""
    arrays = {name: _Array("global", values.astype(np.int64)[None]) for name, values in inputs.items()}
    arrays[output] = _Array("global", np.full((1, sizes["n"]), _UNSET))
    blocks = variables["bx"]
    run = _Run(sizes, blocks)
    run.body(body, _Place(np.arange(len(blocks)), arrays, dict(variables)))
    if (arrays[output].values == _UNSET).any():
        raise Undefined("it leaves some of the output unset")
    return Meaning({name: array.values[0] for name, array in arrays.items()}, run.features)


@lru_cache(maxsize=1024)
def _compiled(text: str) -> CodeType:
    return compile(text, "<expression>", "eval")


def _refuse_races(written: Numbers, touched: Numbers, place: _Place) -> None:
    if ((written[:, None] == touched) & (place.threads[:, None] != place.threads)).any():
        raise Undefined("it races with itself")


class _Run:
    def __init__(self, sizes: Mapping[str, int], blocks: Numbers) -> None:
        self._sizes, self._blocks = sizes, blocks
        self.features: set[str] = set()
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
                values = self._numbers(stmt.value, place)
                target, elements = self._target(array, index, place)
                _refuse_races(elements, elements, place)
                target.values.flat[elements] = values
                target.contention.settle(elements.tolist())
            case If(condition, then, otherwise):
                taken = self._numbers(condition, place) != 0
                self.body(then, replace(place, threads=place.threads[taken]))
                self.body(otherwise, replace(place, threads=place.threads[~taken]))
            case For(name, extent, body):
                lengths = self._numbers(extent, place)
                for position in range(lengths.max(initial=1)):  # At least once, so that its names are looked up.
                    inside = replace(place, threads=place.threads[position < lengths])
                    self.body(body, self._bind(name, position, inside))
            case While(condition, body):
                inside = place
                for _ in range(_MOST_TURNS):
                    inside = replace(inside, threads=inside.threads[self._numbers(condition, inside) != 0])
                    self._note("while", inside)
                    self.body(body, inside)
                    if not inside.threads.size:
                        return place
                raise Undefined("it may not end")
            case Atomic(name):
                return self._bind(name, self._atomic(stmt, place), place)
            case Subgroup(name):
                return self._bind(name, self._subgroup(stmt, place), place)
            case Product():
                self._product(stmt, place)
        return place

    def _note(self, feature: str, place: _Place) -> None:
        if place.threads.size:
            self.features.add(feature)

    def _target(self, name: str, index: str, place: _Place) -> tuple[_Array, Numbers]:
        """The elements that a statement writes, once it has made its other reads."""
        if name not in place.arrays:
            raise Undefined(f"there is no `{name}`")
        target = place.arrays[name]
        elements = self._elements(target, self._evaluate(index, place), place)
        for read in (read for source, read in self._reads if source is target):
            _refuse_races(elements, read, place)
        return target, elements

    def _atomic(self, stmt: Atomic, place: _Place) -> Numbers:
        """Gives what each thread finds."""
        self._note("atomic", place)
        values = self._numbers("0" if stmt.op == "load" else stmt.value, place)
        expected = self._numbers(stmt.expected if stmt.op == "compare_exchange" else "0", place)
        found = self._update(stmt, values, expected, place)
        if stmt.form == "ticket":  # Whoever gets which, they have one sum.
            self._update(Atomic("", "add", "w", "2 * n", "", "", "", "device", ""), found, expected, place)
        return found

    def _update(self, stmt: Atomic, values: Numbers, expected: Numbers, place: _Place) -> Numbers:
        target, elements = self._target(stmt.array, stmt.index, place)
        memory, found = target.values.flat, []
        if abs(values).sum() + abs(memory[elements]).max(initial=0) > _LARGEST:
            raise Undefined("it finds what is not set, or its value may not be exact")
        for thread, element, *operands in np.stack([place.threads, elements, values, expected], 1).tolist():
            value, wanted = operands
            kind = "ticket" if stmt.form == "ticket" else family(stmt.op, value, wanted, thread, bool(stmt.name))
            if not target.contention.admits(element, thread, int(self._blocks[thread]), kind, stmt.scope):
                raise Undefined("its outcome depends on the order of threads")
            found.append(int(memory[element]))
            memory[element] = updated(stmt.op, found[-1], value, wanted, stmt.dtype.startswith("u"))
        return np.array(found, np.int64)

    def _subgroup(self, stmt: Subgroup, place: _Place) -> Numbers:
        self._note("subgroup", place)
        values, sources = self._numbers(stmt.value, place), self._numbers(stmt.lane, place)
        lanes = place.variables["tx"][place.threads] % stmt.width
        firsts, results = place.threads - lanes, np.zeros_like(lanes)
        for members in (firsts == first for first in np.unique(firsts)):
            results[members] = in_one_subgroup(stmt, lanes[members], values[members], sources[members])
        return results

    def _product(self, stmt: Product, place: _Place) -> None:
        def elements(tile: Tile, block: int) -> Numbers:
            if tile.array not in place.arrays:
                raise Undefined(f"there is no `{tile.array}`")
            (top, left), (rows, columns) = tile.begin, tile.shape
            part = place.arrays[tile.array].values[block, top : top + rows, left : left + columns]
            if (part == _UNSET).any():
                raise Undefined("it reads what is not set")
            return part.T if tile.is_transposed else part

        self._note("matrix", place)
        for block in np.unique(self._blocks[place.threads]):
            if not np.isin(np.flatnonzero(self._blocks == block), place.threads).all():
                raise Undefined("only a part of its block is there")
            elements(stmt.total, block)[...] += elements(stmt.a, block) @ elements(stmt.b, block)

    def _bind(self, name: str, values: Numbers | int, place: _Place) -> _Place:
        everywhere = np.zeros_like(self._blocks)
        everywhere[place.threads] = values
        return replace(place, variables={**place.variables, name: everywhere})

    def _evaluate(self, text: str, place: _Place) -> Any:
        code = _compiled(text)
        if _NARROW.search(text):
            self._note("narrow", place)
        names: dict[str, Any] = {"te": _FUNCTIONS, "tir": _FUNCTIONS, "dtype": np.int64, **self._sizes}
        names |= {name: place.variables[name][place.threads] for name in code.co_names if name in place.variables}
        names |= {name: _View(self, place.arrays[name], place) for name in code.co_names if name in place.arrays}
        try:
            with np.errstate(divide="raise"):
                return eval(code, names)
        except (NameError, ArithmeticError) as error:
            raise Undefined(str(error)) from None

    def _numbers(self, text: str, place: _Place) -> Numbers:
        values: Numbers = np.zeros_like(place.threads) + np.asarray(self._evaluate(text, place), np.int64)
        if abs(values).max(initial=0) > _LARGEST:
            raise Undefined("its value may not be exact")
        return values

    def read(self, array: _Array, index: Any, place: _Place) -> Numbers:
        self._reads.append((array, self._elements(array, index, place)))
        array.contention.settle(self._reads[-1][1].tolist())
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
