"""Estimate a bound from the reference alone, by watching how its result moves.

A kernel that rounds gives about the exact result for inputs that are off by a few roundings, and by more where it adds
many terms. So the reference runs on such inputs, which shows what cancels and what lies at a jump. It also runs in the
kernel's precision, which shows what its own formula loses on the way. The kernel's output has no say in the bound.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from crosswarp.conformance.floats import finfo, is_float
from crosswarp.conformance.interval import Array
from crosswarp.errors import ArgumentError
from crosswarp.kernel.signature import Parameter

Results = Mapping[Parameter, Array]

_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "tf32": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
_RUNS, _NARROW_RUNS = 12, 6
_LIBRARY_ULPS = 4
"""What a function such as `exp` or `tanh` may lose. One of a narrower type is computed in float32."""
_NUDGE = 2.0**-8
_MANY_TERMS = 16
_GAP = 256
_UNSTEADY = 2.0**-16
"""Of the largest element. A reference that sums in parallel may differ from itself by less."""


@dataclass(frozen=True)
class Precision:
    operations: str
    sums: str

    @staticmethod
    def stated(precision: object) -> "Precision":
        given = [*precision] if isinstance(precision, tuple | list) else [precision] * 2
        names = [getattr(each, "__name__", str(each)).removeprefix("torch.") for each in given]
        if len(names) != 2 or not _EPSILONS.keys() >= set(names):
            raise ArgumentError(
                f"precision is one of {', '.join(_EPSILONS)}, or a pair of them for operations and for sums, "
                f"not {precision!r}"
            )
        return Precision(*names)

    @staticmethod
    def usual(arrays: Sequence[str]) -> "Precision":
        """For a kernel whose arrays have these types. None computes in 8 bits, and a sum in 16 is taken for a fault."""
        coarsest = next((name for name in _EPSILONS if name in arrays), "float32")
        return Precision(coarsest, "float64" if coarsest == "float64" else "float32")

    @property
    def of_element(self) -> float:
        """The relative error of a few operations."""
        own = _EPSILONS[self.operations]
        return own / 2 + _LIBRARY_ULPS * min(own, _EPSILONS["float32"])

    def __str__(self) -> str:
        return f"{self.operations} arithmetic" + f" with sums in {self.sums}" * (self.sums != self.operations)


@dataclass(frozen=True)
class Estimate:
    below: Array
    above: Array
    """How far an element may be from the reference, on each side."""
    account: str
    doubt: str | None = None
    """Why a pass proves little."""


class Estimator:
    def __init__(
        self, reference: Callable[[Sequence[Array]], Results], floats: Sequence[Array], expected: Results, of: Precision
    ) -> None:
        """`expected` is `reference(floats)`."""
        self._reference, self._floats, self._expected, self._precision = reference, floats, expected, of
        self._random = np.random.default_rng(0)
        self._narrow = np.dtype(np.float64 if of.sums == of.operations == "float64" else np.float32)

    def estimates(self, dtypes: Mapping[Parameter, np.dtype[np.generic]]) -> dict[Parameter, Estimate]:
        """For outputs of these types."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            self._refuse_unsteady()
            counts, found = self._dependencies(), {}
            usual = {param: int(_upper_quartile(each)) for param, each in counts.items()}
            for terms in sorted(set(usual.values())):
                moves = self._moves(terms, [param for param in usual if usual[param] == terms])
                for param, each in moves.items():
                    if is_float(dtypes[param]):
                        found[param] = self._of_floats(param, dtypes[param], each, terms, counts[param])
                    else:
                        found[param] = self._of_integers(each)
            return found

    def _run(self, floats: Sequence[Array]) -> Results | None:
        """None where the reference does not take these values."""
        try:
            results = self._reference(floats)
        except Exception:
            return None
        fits = all(param in results and results[param].shape == each.shape for param, each in self._expected.items())
        return results if fits else None

    def _refuse_unsteady(self) -> None:
        """Its own noise would count as movement, and so excuse an error of any size."""
        for param, again in (self._run(self._floats) or {}).items():
            expected = self._expected[param]
            size = abs(_finite_difference(expected, np.zeros_like(expected))).max(initial=0)
            if abs(_finite_difference(again, expected)).max(initial=0) > _UNSTEADY * size:
                raise ArgumentError(
                    f"the reference gives another `{param.name}` when it is called again with the same inputs, so no "
                    "bound can be estimated from it. Seed its random numbers inside it, and let it keep no state"
                )

    def _dependencies(self) -> dict[Parameter, Array]:
        """About how many input elements each output element depends on, which is as many terms as it can sum.

        Half of the inputs are nudged, then a quarter, and so on. One that depends on 2**k moves in about k of the runs.
        """
        runs = {param: np.zeros(each.shape, np.int8) for param, each in self._expected.items()}
        total, quiet = sum(each.size for each in self._floats if each.ndim), 0
        for level in range(1, total.bit_length() + 2 if total else 0):
            nudged = [
                each * (1 + _NUDGE * np.where((draw := self._random.random(each.shape) * 2**level) < 1, 1 + draw, 0))
                if each.ndim
                else each
                for each in self._floats
            ]
            quiet += 1
            for param, result in (self._run(nudged) or {}).items():
                moved = (result != self._expected[param]) & np.isfinite(result)
                runs[param] += moved
                quiet *= not moved.any()
            if quiet == 3:
                break
        return {param: np.minimum(2.0**each, max(total, 1)) for param, each in runs.items()}

    def _of_sum(self, terms: Array | int) -> Array:
        """The relative error of a sum. Roundings add up as a random walk, but those of equal terms all lean one way."""
        repeated = max((_commonest(each) for each in self._floats if each.size >= max(np.min(terms) / 4, 2)), default=0)
        return np.asarray(_EPSILONS[self._precision.sums] * (np.sqrt(terms) + np.multiply(terms, repeated / 4)))

    def _inputs(self, terms: int) -> Iterator[list[Array]]:
        of_sum = float(self._of_sum(terms))
        spread = self._precision.of_element + of_sum / 2
        for run in range(_RUNS):
            # A number may be an exponent or a count, and spoil the run, so half of the runs leave those as they are.
            of_number = run % 2 * _LIBRARY_ULPS * float(finfo(self._narrow).eps)
            yield [
                np.asarray(each * (1 + (spread if each.ndim else of_number) * self._normal(each)))
                for each in self._floats
            ]
        # Terms of one sign may all come first, and make partial sums far larger than the result.
        for way in (1, -1):
            yield [each * (1 + way * of_sum / 4 * np.sign(each)) if each.ndim else each for each in self._floats]

    def _normal(self, like: Array) -> Array:
        return np.asarray(self._random.standard_normal(like.shape), like.dtype)

    def _moves(self, terms: int, outputs: Sequence[Parameter]) -> dict[Parameter, "_Moves"]:
        moves = {param: _Moves(self._expected[param]) for param in outputs}
        for run, floats in enumerate(self._inputs(terms)):
            narrow = None
            if run < _NARROW_RUNS and any(each.itemsize > self._narrow.itemsize for each in floats):
                rounded = [each.astype(self._narrow) for each in floats]
                floats = [each.astype(wide.dtype) for each, wide in zip(rounded, floats, strict=True)]
                narrow = self._run(rounded)
            if (results := self._run(floats)) is not None:
                for param, each in moves.items():
                    each.add(results[param], narrow[param] if narrow else None, run < _RUNS)
        return moves

    def _of_floats(
        self, param: Parameter, dtype: np.dtype[np.generic], moves: "_Moves", terms: int, counts: Array
    ) -> Estimate:
        size, info = np.nan_to_num(abs(self._expected[param]), posinf=0), finfo(dtype)
        of_element, moved = self._precision.of_element, np.maximum(moves.below, moves.above)
        parts = {
            "twice the reference's movement under inputs that are off by that much": 2 * moved,
            f"what the reference loses in {self._narrow}": 4 * (moves.lost + _large(moves.lost)),
            "roundings of the result": (2 * of_element + self._of_sum(np.maximum(counts, terms))) * size
            + _ulp(size, info),
            # As in 1 + tanh(x), which the reference may have written in another way.
            "roundings of a large element": of_element * _large(size) + float(finfo(self._narrow).tiny),
        }
        bound = np.asarray(sum(parts.values()), np.float64)
        ordinary = size > 0 if size.any() else np.ones(size.shape, bool)
        typical = {name: _median(np.broadcast_to(part, size.shape)[ordinary]) for name, part in parts.items()}
        account = (
            f"for {self._precision} on about {terms} input{'s' * (terms > 1)} an element. "
            f"It is typically {_median(bound[ordinary]):.2g}, on values of {_median(size[ordinary]):.2g}: "
            + "; ".join(f"{part:.2g} for {name}" for name, part in typical.items())
            + "."
        )
        if self._floats and size.any() and not moved.any():
            account += " The reference did not move with its float arguments, so nothing is allowed for long sums."
        return Estimate(bound, bound, account, self._doubt(bound, size, moves, terms))

    def _doubt(self, bound: Array, size: Array, moves: "_Moves", terms: int) -> str | None:
        if 2 * np.count_nonzero((4 * bound > size) & (size > 0)) > np.count_nonzero(size):
            return "is more than a quarter of most of its elements"
        spread = self._precision.of_element + float(self._of_sum(terms)) / 2
        term = np.sqrt(moves.squares / max(moves.runs, 1) / terms) / spread
        if terms >= _MANY_TERMS and 10 * np.count_nonzero(term > bound) < np.count_nonzero(term):
            return f"could hide a lost term among about {terms}"
        return None

    def _of_integers(self, moves: "_Moves") -> Estimate:
        count = np.count_nonzero(moves.below + moves.above)
        account = (
            f"for {self._precision}. {count} of its {moves.below.size} elements change under inputs that are off by "
            "that much, and may differ as far. The others must be equal."
        )
        doubt = "leaves most of its elements in doubt" if 2 * count > moves.below.size else None
        return Estimate(moves.below, moves.above, account, doubt)


class _Moves:
    """How far each element of one output has gone in the runs so far. What is not finite tells nothing."""

    def __init__(self, expected: Array) -> None:
        self._expected, self.runs = expected, 0
        self.below, self.above, self.squares, self.lost = (np.zeros(expected.shape) for _ in range(4))

    def add(self, result: Array, narrow: Array | None, is_random: bool) -> None:
        move = _finite_difference(result, self._expected)
        self.below, self.above = np.maximum(self.below, -move), np.maximum(self.above, move)
        if is_random:
            self.squares, self.runs = self.squares + move * move, self.runs + 1
        if narrow is not None:
            self.lost = np.maximum(self.lost, abs(_finite_difference(narrow, result)))


def _finite_difference(a: Array, b: Array) -> Array:
    difference = np.subtract(a, b, dtype=np.result_type(a, b, np.float64)).astype(np.float64)
    return np.asarray(np.nan_to_num(difference, posinf=0, neginf=0))


def _ulp(size: Array, info: np.finfo[np.floating]) -> Array:
    exponents = np.frexp(np.clip(size, float(info.tiny), float(info.max)))[1]
    return np.asarray(np.ldexp(1.0, exponents - 1 - info.nmant))


def _upper_quartile(values: Array) -> float:
    """Of those that are not zero."""
    some = values[values > 0]
    return float(np.quantile(some, 0.75, method="lower")) if some.size else 0.0


def _large(values: Array) -> float:
    """The ninth decile of those that are not zero. Those beyond a wide gap, as a mask of -1e9 leaves, do not count."""
    some = np.sort(values[values > 0])
    gaps = np.flatnonzero(some[1:] > _GAP * some[:-1])
    if gaps.size and gaps[-1] >= some.size // 20:
        some = some[: gaps[-1] + 1]
    return float(some[some.size * 9 // 10]) if some.size else 0.0


def _median(values: Array) -> float:
    return float(np.median(values)) if values.size else 0.0


def _commonest(values: Array) -> float:
    """The share of the elements that have the commonest magnitude, leaving out zeros."""
    sample = abs(values.reshape(-1)[:: math.ceil(values.size / 4096) | 1])
    counts = np.unique(sample[sample > 0], return_counts=True)[1]
    return (int(counts.max(initial=1)) - 1) / sample.size
