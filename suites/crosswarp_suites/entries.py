"""One declarative entry for each use of an operator, and the tests that follow from it.

Compiling costs far more than launching. So an entry is built once for each type with symbolic sizes, and that build
takes every shape and data set. Constant shapes get other schedules, so two of those are built as well.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import crosswarp as cw
from crosswarp import ops, te, testing

FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int32", "int8", "uint8", "int16", "uint16", "uint32", "int64", "uint64")
NUMBERS = (*FLOATS, *INTEGERS)
SOME_NUMBERS = (*FLOATS, "int32", "uint8", "int64")
EACH_WIDTH = ("float32", "bool", "float16", "int64")
"""For operators that only move elements."""

Array = NDArray[Any]
Size = tuple[int, int]

SIZES = {
    "tiny": [(0, 5), (3, 0), (1, 1), (2, 3)],
    "prime": [(7, 37)],
    "warp": [(2, 31), (3, 32), (1, 33), (33, 4)],
    "block": [(1, 255), (2, 256), (1, 257), (129, 3)],
    "long": [(2, 4099), (1025, 2)],
}
"""Values for the extents `n` and `m`."""
LONG_ROWS = (3, 4099)
_PARTS = {
    "symbolic": ["tiny", "prime", "warp", "block", "special"],
    # Alone, these may give one number or only NaN, which a wrong kernel would give too.
    "tiny": ["tiny", "prime"],
    "special": ["special", "prime"],
}


class Input:
    """`shape` is like "n 3 m m/8", where a quotient is rounded up.

    Floats are drawn from `floats` and integers from `integers`, where they are given.

    Most terms of a maximum or an `any` do not matter, so random data seldom shows that one was lost. `needle` asks for
    one more data set: drawn from its first two numbers, with the third as the very last element.
    Random data has no ties, zeros or NaN either, so half of it is taken from `common`, where the type holds those.
    """

    def __init__(
        self,
        shape: str = "n m",
        dtype: str | None = None,
        floats: tuple[float, float] | None = None,
        integers: tuple[int, int] | None = None,
        needle: tuple[float, float, float] | None = None,
        common: Sequence[float] = (),
    ) -> None:
        self.extents, self.dtype, self.floats, self.integers = shape.split(), dtype, floats, integers
        self.needle, self.common = needle, common

    def shape(self, n: Any, m: Any) -> tuple[Any, ...]:
        def size(name: str, share: str = "1") -> Any:
            return (({"n": n, "m": m}[name] if name.isalpha() else int(name)) + (int(share) - 1)) // int(share)

        return tuple(size(*extent.split("/")) for extent in self.extents)

    def data(self, kind: str, size: Size, dtype: str, seed: int) -> Array:
        shape, dtype = self.shape(*size), self.dtype or dtype
        is_float = np.dtype(dtype).kind == "f"
        span = self.floats if is_float else self.integers
        if kind == "needle" and self.needle:
            least, most, last = np.array(self.needle).astype(dtype).tolist()
            hay = testing.random_data(shape, dtype, least, most, seed)
            hay.reshape(-1)[-1:] = last
            return hay
        if kind == "whole" and span is None:
            return testing.integer_data(shape, dtype, seed=seed)
        low, high = span or (None, None)
        data = testing.random_data(shape, dtype, low, high, seed)
        if kind == "random" and self.common:
            pool = np.array([value for value in self.common if is_float or np.isfinite(value)]).astype(dtype)
            drawn = testing.random_data(shape, "int32", 0, 2 * len(pool) - 1, seed)
            return np.where(drawn < len(pool), pool[drawn % len(pool)], data)
        if kind == "special" and (is_float or span is None):
            # Few enough that most rows of a reduction meet one alone.
            values = testing.special_values(dtype)
            generator, count = np.random.default_rng(seed), min(len(values), data.size // 16)
            data.flat[generator.permutation(data.size)[:count]] = generator.permutation(values)[:count]
        return data


class Entry:
    """`ops.<name>(*inputs, **options)` must give `reference(*inputs, **options)`.

    The default run takes the first entry of each operator in its first type, and the constant shapes named in `usual`.
    `least` is the smallest `(n, m)` that has a meaning. A `pointwise` operator gets all combinations of special values.
    `further` are sizes that it takes to reach all of the operator's code; they join the case `block`.
    On the types `constant_on` the result is the same for all data, so a weak pass is all that there can be.
    `weak_in` has other cases whose pass is known to be weak, each with the reason.
    `exact` asks for equality. Without `by_default`, the default run takes only the cases in `usual`.
    """

    def __init__(
        self,
        name: str,
        reference: Callable[..., Any],
        dtypes: Sequence[str] = FLOATS,
        inputs: Sequence[str | Input] = ("n m",),
        *,
        options: Mapping[str, Any] | None = None,
        label: str = "",
        call: Callable[..., Any] | None = None,
        realistic: Size = (256, 1000),
        least: Size = (0, 0),
        pointwise: bool = False,
        special: bool = True,
        usual: Sequence[str] = (),
        further: Sequence[Size] = (),
        constant_on: Sequence[str] = (),
        exact: bool = False,
        by_default: bool = True,
        weak_in: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.dtypes, self.options = name, dtypes, options or {}
        self.inputs = [Input(each) if isinstance(each, str) else each for each in inputs]
        self.label = f"{name}_{label}" if label else name
        self.realistic, self.least, self.usual = realistic, least, usual
        self.pointwise, self.special, self.constant_on = pointwise, special, constant_on
        self._sizes = {**SIZES, "block": [*SIZES["block"], *further]}
        self.exact, self.by_default, self.weak_in = exact, by_default, weak_in or {}
        self._call = call or getattr(ops, name)
        self._reference = functools.partial(reference, **self.options)

    def check(self, target: str, dev: cw.Device, dtype: str, case: str) -> None:
        constant = {"constant": SIZES["prime"][0], "realistic": self.realistic, "long_rows": LONG_ROWS}.get(case)
        constant = constant and self._at_least(constant)
        module = _build(self, target, dtype, constant)
        for part in _PARTS.get(case, [case]):
            for inputs in self._data_sets(part, dtype, constant):
                testing.assert_conforms(module, dev, inputs, self._reference, exact=self.exact)

    def _at_least(self, size: Size) -> Size:
        return max(size[0], self.least[0]), max(size[1], self.least[1])

    def _data_sets(self, case: str, dtype: str, constant: Size | None) -> Iterator[list[Array]]:
        if case == "special":
            if self.special:
                yield (
                    self._combinations(dtype)
                    if self.pointwise
                    else self._data("special", self._at_least((37, 11)), dtype)
                )
            return
        for size in [constant] if constant else self._sizes[case]:
            size = self._at_least(size)
            yield self._data("random", size, dtype)
            # Whole numbers tie, and sum exactly: the bound on a long sum of others could hide a dropped term.
            if case == "prime" or not self.pointwise:
                yield self._data("whole", size, dtype)
            if any(each.needle for each in self.inputs):
                yield self._data("needle", size, dtype)
        if case == "long_rows":
            # The bound on so long a sum has room for partial sums in float16. Those of these are exact in float32 only.
            limit = 2000 if len(self.inputs) == 1 else 50
            yield [testing.integer_data(x.shape(*LONG_ROWS), dtype, limit, seed) for seed, x in enumerate(self.inputs)]
            if len(self.inputs) == 1:  # The roundings of equal terms add up, where those of random ones cancel.
                level = np.full(LONG_ROWS, -0.6, dtype)
                np.fill_diagonal(level, (0, 0.1, 0.2))
                yield [level]

    def _data(self, kind: str, size: Size, dtype: str) -> list[Array]:
        return [each.data(kind, size, dtype, seed) for seed, each in enumerate(self.inputs)]

    def _combinations(self, dtype: str) -> list[Array]:
        values = []
        for each in self.inputs:
            own = testing.special_values(each.dtype or dtype)
            if each.integers is not None and own.dtype.kind != "f":
                own = np.arange(each.integers[0], each.integers[1] + 1, dtype=own.dtype)
            values.append(own)
        return [grid.reshape(len(grid), -1) for grid in np.meshgrid(*values, indexing="ij")]

    def define(self, dtype: str, size: Size | None = None) -> tuple[list[te.Tensor], list[te.Tensor]]:
        """The inputs and the outputs, as te tensors."""
        n, m = size or (te.var("n"), te.var("m"))
        inputs = [te.placeholder(x.shape(n, m), x.dtype or dtype, name=f"x{i}") for i, x in enumerate(self.inputs)]
        result = self._call(*inputs, **self.options)
        return inputs, result if isinstance(result, list) else [result]


@functools.lru_cache(maxsize=16)
def _build(entry: Entry, target: str, dtype: str, size: Size | None) -> cw.Module:
    with cw.Target(target):
        inputs, outputs = entry.define(dtype, size)
    return cw.build(ops.schedule(outputs, target), [*inputs, *outputs], target, name=entry.label)


def cases(entries: Sequence[Entry]) -> pytest.MarkDecorator:
    """Parametrizes a test by `entry`, `dtype` and `case`."""
    params, touched = [], set[str]()
    for entry in entries:
        for dtype in entry.dtypes:
            first = dtype == entry.dtypes[0]
            leads = first and entry.name not in touched
            usual = {*entry.usual, *["symbolic"] * (leads and entry.by_default)} if first else set()
            touched.add(entry.name)
            symbolic = ["symbolic", "long"] if leads or "symbolic" in usual else [*SIZES, *["special"] * entry.special]
            for case in [*symbolic, *["constant", "realistic"] * first, *usual & {"long_rows"}]:
                marks = [pytest.mark.full] * (case not in usual) + [pytest.mark.large] * (case in ("realistic", "long"))
                marks += [pytest.mark.allow_weak("the result is constant on this type")] * (dtype in entry.constant_on)
                marks += [pytest.mark.allow_weak(entry.weak_in[case])] if case in entry.weak_in else []
                params.append(pytest.param(entry, dtype, case, id=f"{entry.label}-{dtype}-{case}", marks=marks))
    return pytest.mark.parametrize(("entry", "dtype", "case"), params)
