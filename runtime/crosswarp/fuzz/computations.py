"""Random computations, each written twice: in te, and in NumPy's own words.

Values are small whole numbers, so every order of summation gives the same answer and comparison is exact.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from crosswarp.fuzz.te_case import Definition, TeCase

_EXTENTS = (1, 2, 3, 4, 5, 7, 8, 11, 12, 16, 17, 26, 33, 40)
_AXES = ("i", "j", "l")

# Where an axis of extent {n} is read for position {i}. Each means the same in te and on NumPy's arange.
_INDEX_MAPS = ("{n} - 1 - {i}", "({i} + 2) % {n}", "{i} * 3 % {n}", "{i} // 2", "{i} // 4 * 4", "{i} % 3")


def draw_computation(random: Random) -> TeCase:
    drawing = Computation(random, most_elements=2000)
    last = drawing.input(tuple(random.sample("nmp", random.choice((1, 2, 2, 2, 3)))))
    for _ in range(random.choice((1, 1, 1, 2, 2, 3))):
        last = drawing.extend(last)
    return drawing.case("te", dict.fromkeys("nmp", 0.15))


@dataclass(frozen=True)
class Value:
    """A tensor, or one step of it, as a later definition reads it."""

    name: str
    shape: tuple[str, ...]
    """In terms of the case's sizes, and without the axis of the steps."""
    array: str
    """In NumPy."""
    step: str = ""


def as_tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"


def _read(tensor: Value, indices: Sequence[str]) -> str:
    return f"{tensor.name}[{', '.join(filter(None, (tensor.step, *indices))) or '()'}]"


def _with(items: Sequence[str], position: int, item: str) -> list[str]:
    return [*items[:position], item, *items[position + 1 :]]


def _grouped(extent: str) -> str:
    return f"({extent})" if " " in extent else extent


def spread(x: Value, shape: Sequence[str]) -> tuple[str, str]:
    """`x` cut or repeated to any shape: its element in te, and the whole in NumPy."""
    te, numpy = [], []
    for axis, extent in enumerate(x.shape):
        along = shape.index(extent) if extent in shape else axis % len(shape)
        wrap = "" if extent in shape else f" % {_grouped(extent)}"
        te.append(_AXES[along] + wrap)
        numpy.append(f"np.indices({as_tuple(shape)})[{along}]{wrap}")
    return _read(x, te), x.array if not x.shape or x.shape == tuple(shape) else f"{x.array}[{', '.join(numpy)}]"


class Computation:
    def __init__(self, random: Random, most_elements: int) -> None:
        self._random = random
        self.sizes = {name: random.choice(_EXTENTS) for name in "nmp"}
        while math.prod(self.sizes.values()) > most_elements:
            self.sizes[random.choice("nmp")] = random.choice(_EXTENTS[:6])
        self._dtype = random.choice(("int32", "int32", "float32"))
        self.definitions: list[Definition] = []
        self.values: list[Value] = []
        """What a later definition may combine with."""
        self.loop = ""
        """Set while the cell of a scan is drawn. Each tensor then has an axis of `steps` in front."""
        self._contracted = False

    def case(self, kind: str, chances: dict[str, float]) -> TeCase:
        """`chances` says how likely each size is to be symbolic."""
        shapes = " ".join(each.te for each in self.definitions if not each.reads)
        used = {name: size for name, size in self.sizes.items() if re.search(rf"\b{name}\b", shapes)}
        symbolic = frozenset(name for name in used if self._random.random() < chances[name])
        return TeCase(kind=kind, dtype=self._dtype, sizes=used, symbolic=symbolic, definitions=tuple(self.definitions))

    def name(self, letter: str) -> str:
        return f"{letter}{len(self.definitions)}"

    def input(self, shape: tuple[str, ...], below: str = "") -> Value:
        """With `below`, of indices for an axis of that extent."""
        name, dtype = self.name("X"), "'int32'" if below else "dtype"
        te = f"{name} = te.placeholder({as_tuple(shape)}, {dtype}, name={name!r})"
        numpy = f"random.integers({f'0, {below}' if below else '-3, 4'}, {as_tuple(shape)}).astype({dtype})"
        self.definitions.append(Definition(name, te, numpy))
        value = Value(name, shape, name)
        self.values += [] if below else [value]
        return value

    def compute(self, shape: Sequence[str], body: str, numpy: str, reads: Sequence[Value], **ranges: str) -> Value:
        """`ranges` are the reduction axes. They are made inside the function, so that they may use its position."""
        name = self.name("T")
        if ranges:
            axes = ", ".join(f"te.reduce_axis({bounds}, {axis!r})" for axis, bounds in ranges.items())
            body = f"(lambda {', '.join(ranges)}: {body})({axes})"
        extents, position = list(shape), list(_AXES[: len(shape)])
        if self.loop:
            extents, position = ["steps", *extents], ["t", *position]
        start = f"{name} = te.compute({as_tuple(extents)}, lambda {', '.join(position)}: "
        te, x, copy = f"{start}{body}, name={name!r}){'[1]' if 'argmax' in body else ''}", reads[0], None
        if x.shape == tuple(shape):
            copied = f"{start}{_read(x, self._position(x))}, name={name!r})"
            copy = Definition(name, copied, x.array, (x.name,), self.loop)
        self.definitions.append(Definition(name, te, numpy, tuple(x.name for x in reads), self.loop, copy))
        self.values.append(Value(name, tuple(shape), name, "t" if self.loop else ""))
        return self.values[-1]

    def extend(self, last: Value) -> Value:
        """Adds a tensor that reads this one."""
        kinds: list[Callable[[Value], Value]] = [self._map, self._combine, self._combine]
        if last.shape:
            kinds += [self._reindex, self._shift, self._window, self._reduce, self._reduce, self._reduce, self._prefix]
            kinds += [self._gather] * (6 if self.loop else 4)
        if len(last.shape) > 1:
            kinds += [self._transpose, self._flatten]
        # A second product could leave the range in which floats are exact.
        if 0 < len(last.shape) < 3 and not self._contracted:
            kinds += [self._contract] * 3
        return self._random.choice(kinds)(last)

    def _position(self, x: Value) -> tuple[str, ...]:
        return _AXES[: len(x.shape)]

    def _map(self, x: Value) -> Value:
        te, numpy = self._random.choice(
            [
                ("{x} * 2 - 1", "{x} * 2 - 1"),
                ("te.max({x}, -1)", "np.maximum({x}, -1)"),
                ("te.if_then_else({x} > 0, {x} - 2, 1 - {x})", "np.where({x} > 0, {x} - 2, 1 - {x})"),
            ]
        )
        return self.compute(x.shape, te.format(x=_read(x, self._position(x))), numpy.format(x=x.array), [x])

    def _combine(self, x: Value) -> Value:
        """With an earlier tensor where one fits, so that some have two readers."""
        fitting = [y for y in self.values if y != x and len(y.shape) == len(set(y.shape) | set(x.shape)) > 0]
        fitting = [y for y in fitting if len(set(x.shape)) == len(x.shape) and len(set(y.shape)) == len(y.shape)]
        if not fitting:
            return self._map(x)
        y = self._random.choice(fitting)
        kept = [y.shape.index(extent) for extent in x.shape]
        order = sorted(range(len(kept)), key=kept.__getitem__)
        added = tuple(axis for axis in range(len(y.shape)) if axis not in kept)
        spread = f"np.expand_dims(np.transpose({x.array}, {order}), {added})"
        body = f"{_read(y, self._position(y))} - {_read(x, [_AXES[axis] for axis in kept])}"
        return self.compute(y.shape, body, f"{y.array} - {spread}", [x, y])

    def _axis(self, x: Value) -> tuple[int, str, str]:
        axis = self._random.randrange(len(x.shape))
        return axis, _AXES[axis], _grouped(x.shape[axis])

    def _reindex(self, x: Value) -> Value:
        axis, i, n = self._axis(x)
        index = self._random.choice(_INDEX_MAPS)
        body = _read(x, _with(self._position(x), axis, index.format(i=i, n=n)))
        return self.compute(x.shape, body, f"np.take({x.array}, {index.format(i=f'np.arange({n})', n=n)}, {axis})", [x])

    def _gather(self, x: Value) -> Value:
        """By indices that are an input, one for each position of the axis or for each element, or that `x` gives."""
        axis, i, n = self._axis(x)
        position, how = self._position(x), self._random.choice(("axis", "axis", "element", "computed", "stage"))
        reads = [x]
        if how == "axis":
            by = self.input((self._random.choice((x.shape[axis], x.shape[axis], *"nmp")),), below=n)
            shape = _with(x.shape, axis, by.shape[0])
            if len(set(shape)) == len(shape) or by.shape[0] == x.shape[axis]:
                body = _read(x, _with(position, axis, _read(by, [i])))
                return self.compute(shape, body, f"np.take({x.array}, {by.array}, {axis})", [x, by])
            self.definitions.pop()  # A size on two axes could square the work.
        if how in ("axis", "element"):
            by = self.input(x.shape, below=n)
            index, indices, reads = _read(by, position), by.array, [x, by]
        else:
            index = f"({_read(x, position)}.astype('int32') * 5 + {i}) % {n}"
            indices = f"({x.array}.astype('int32') * 5 + np.indices({as_tuple(x.shape)})[{axis}]) % {n}"
        if how == "stage":
            by = self.compute(x.shape, f"({index}).astype(dtype)", indices, [x])
            # Its values are too large to compute with, and no others would do as indices.
            self.values.pop()
            self.definitions[-1] = replace(self.definitions[-1], simpler=None)
            index, indices, reads = f"{_read(by, position)}.astype('int32')", by.array, [x, by]
        body = _read(x, _with(position, axis, index))
        return self.compute(x.shape, body, f"np.take_along_axis({x.array}, {indices}, {axis})", reads)

    def _padded(self, x: Value, axis: int, before: int, after: int) -> str:
        return f"np.pad({x.array}, {[(before, after) if a == axis else (0, 0) for a in range(len(x.shape))]})"

    def _shift(self, x: Value) -> Value:
        axis, i, n = self._axis(x)
        by = self._random.randint(1, 3)
        here, before = (_read(x, _with(self._position(x), axis, index)) for index in (i, f"{i} - {by}"))
        numpy = f"{x.array} - np.take({self._padded(x, axis, by, 0)}, np.arange({n}), {axis})"
        return self.compute(x.shape, f"{here} - te.if_then_else({i} >= {by}, {before}, 0)", numpy, [x])

    def _window(self, x: Value) -> Value:
        axis, i, n = self._axis(x)
        value = _read(x, _with(self._position(x), axis, f"{i} + k"))
        numpy = f"np.lib.stride_tricks.sliding_window_view({self._padded(x, axis, 1, 1)}, 3, {axis}).sum(-1)"
        body = f"te.sum({value}, axis=k, where=te.all({i} + k >= 0, {i} + k < {n}))"
        return self.compute(x.shape, body, numpy, [x], k="(-1, 2)")

    def _prefix(self, x: Value) -> Value:
        axis, i, _ = self._axis(x)
        body = f"te.max({_read(x, _with(self._position(x), axis, 'k'))}, axis=k)"
        return self.compute(x.shape, body, f"np.maximum.accumulate({x.array}, {axis})", [x], k=f"(0, {i} + 1)")

    def _reduce(self, x: Value) -> Value:
        axes = sorted(self._random.sample(range(len(x.shape)), self._random.choice((1, 1, min(2, len(x.shape))))))
        ranges = {name: f"(0, {x.shape[axis]})" for name, axis in zip("kr", axes, strict=False)}
        reducing, kept = iter(ranges), iter(_AXES)
        value = _read(x, [next(reducing if axis in axes else kept) for axis in range(len(x.shape))])
        shape = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
        name = self._random.choice(("sum", "sum", "max", "min", "argmax"))
        operands = f"(k.var, {value})" if name == "argmax" else value
        body = f"{'' if name == 'argmax' else 'te.'}{name}({operands}, axis=[{', '.join(ranges)}])"
        return self.compute(shape, body, f"np.{name.removeprefix('arg')}({x.array}, {tuple(axes)})", [x], **ranges)

    def _transpose(self, x: Value) -> Value:
        order = self._random.sample(range(len(x.shape)), len(x.shape))
        body = _read(x, [_AXES[order.index(axis)] for axis in range(len(order))])
        return self.compute([x.shape[axis] for axis in order], body, f"np.transpose({x.array}, {order})", [x])

    def _flatten(self, x: Value) -> Value:
        first, second, *rest = x.shape
        shape = [f"{first} * {second}", *rest]
        body = _read(x, [f"i // ({second})", f"i % ({second})", *_AXES[1 : len(shape)]])
        return self.compute(shape, body, f"np.reshape({x.array}, {as_tuple(shape)})", [x])

    def _contract(self, x: Value) -> Value:
        self._contracted = True
        columns = self._random.choice([name for name in "nmp" if all(name not in e for e in x.shape[:-1])] or ["3"])
        w = self.input((columns, x.shape[-1]))
        *rows, column = _AXES[: len(x.shape)]
        body = f"te.sum({_read(x, [*rows, 'k'])} * {_read(w, [column, 'k'])}, axis=k)"
        return self.compute([*x.shape[:-1], columns], body, f"{x.array} @ {w.array}.T", [x, w], k=f"(0, {x.shape[-1]})")
