"""Run a module again where its bound could hide a lost term, on data for which it cannot.

The test chose its data and we choose ours, so a right kernel or its reference may be out of its domain here. A
difference is a failure only where that is ruled out. Otherwise it leaves the pass weak.
"""

import bisect
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from crosswarp.conformance import further_data, long_reductions
from crosswarp.conformance.comparison import Comparison, Mismatch
from crosswarp.conformance.further_data import Recipe
from crosswarp.conformance.guarded import launch_guarded
from crosswarp.conformance.interval import Array, Interval
from crosswarp.conformance.promises import allowed
from crosswarp.conformance.reading import SPARSE, Reading
from crosswarp.conformance.rounding import ulp
from crosswarp.conformance.trial import Inputs, Outputs, Parameter, Trial, expected_of
from crosswarp.conformance.verdict import agrees, compare
from crosswarp.errors import KernelFault
from crosswarp.te.tensor import Tensor
from crosswarp.tir.buffer import Buffer

_MOST_TERMS = 2**30
"""In all the runs of one recipe, unless there are only a few."""
_FEW_RUNS = 5
_MOST_RECIPES_RUN = 3
_FEW_PLACES = 4
_SOME_POWER = 1 / 2


class _Undecided(Exception):
    """Says why a run neither clears nor convicts the kernel."""


@dataclass(frozen=True)
class _Run:
    inputs: Inputs
    actual: Outputs
    intervals: Mapping[Buffer, Interval]


class FurtherRuns:
    """After a pass on `inputs`. A module `is_its_definition` if the compiler alone made it from that."""

    def __init__(
        self, trial: Trial, inputs: Inputs, expected: Outputs, actual: Outputs, is_its_definition: bool
    ) -> None:
        self._trial, self._inputs, self._expected, self._actual = trial, inputs, expected, actual
        self._is_its_definition = is_its_definition
        self._arrays: Inputs = {}
        """The inputs that further runs replace."""
        self._passed: list[tuple[Recipe, list[Buffer]]] = []

    @property
    def judged(self) -> set[Buffer]:
        """The outputs that passed further runs."""
        return {output for _, outputs in self._passed for output in outputs}

    def doubts(self, reductions: Mapping[Tensor, Interval]) -> dict[Buffer, str]:
        """Fails if a term of one of these is lost. Gives the outputs in which that could go unseen, and why."""
        __tracebackhide__ = True
        inexact = (tensor for tensor, interval in reductions.items() if interval.uncertain.any())
        counts = {tensor: self._counts(tensor, self._inputs, self._actual) for tensor in inexact}
        long = [tensor for tensor in counts if long_reductions.is_long(self._trial, tensor, int(counts[tensor].max()))]
        if not long:
            return {}
        self._arrays = {p: self._inputs[p] for p in long_reductions.replaceable(self._trial, self._inputs, long)}
        doubts: dict[Buffer, str] = {}
        for tensor in long:
            outputs = [p for p, twin in self._trial.bounded.items() if tensor in long_reductions.sources([twin])]
            length = int(counts[tensor].max())
            with np.errstate(all="ignore"):
                why = self._examine(tensor, counts[tensor], outputs)
            if why and long_reductions.hidden_terms(length, tensor) > 1 / 2:
                doubt = f"the bound could hide a lost term among the {length} of `{tensor.name}`, and {why}"
                doubts |= dict.fromkeys(outputs, doubt)
        return doubts

    def _examine(self, tensor: Tensor, counts: Array, outputs: list[Buffer]) -> str | None:
        __tracebackhide__ = True
        feeding = [p for p in self._arrays if self._trial.twins[p] in long_reductions.sources([tensor])]
        if not feeding:
            return "none of its inputs can be replaced for a further run"

        def power(recipe: Recipe, states: Outputs = self._actual) -> float:
            return self._power(recipe, tensor, float(counts.sum()), outputs, states)

        if any(set(outputs) <= set(judged) and power(recipe) >= _SOME_POWER for recipe, judged in self._passed):
            return None
        most_runs = int(min(max(_MOST_TERMS / counts.sum(), _FEW_RUNS), counts.max() / 2))
        multiplies, exponential = long_reductions.operation_of(tensor) == "mul", long_reductions.has_exponential(tensor)
        reasons: list[str] = []
        for family in further_data.families(self._arrays, feeding, multiplies, exponential, most_runs):
            recipe = next(
                (
                    each
                    for each in _best(family, power)
                    if self._stays_finite(each, outputs) and power(each) >= _SOME_POWER
                ),
                None,
            )
            if recipe is None:
                continue
            try:
                first = self._judge(recipe, 0, tensor, outputs, feeding)
                # The recipe was chosen with the states that a scan had on the test's data.
                if power(recipe, first) < _SOME_POWER:
                    raise _Undecided("a further run of the scan could not show it either")
                for run in range(1, recipe.period):
                    self._judge(recipe, run, tensor, outputs, feeding)
            except _Undecided as why:
                reasons.append(str(why))
                if len(reasons) == _MOST_RECIPES_RUN:
                    break
            else:
                self._passed.append((recipe, outputs))
                self._try_signs(recipe, tensor, outputs, feeding)
                return None
        return reasons[0] if reasons else "no data was found on which it could not"

    def _try_signs(self, recipe: Recipe, tensor: Tensor, outputs: list[Buffer], feeding: list[Parameter]) -> None:
        """Numbers of one sign show neither a missing relu nor the loss of only negative terms."""
        __tracebackhide__ = True
        if self._is_its_definition and self._is_ideal(outputs):
            return
        if signed := recipe.with_signs(self._arrays):
            with suppress(_Undecided):
                self._judge(signed, 0, tensor, outputs, feeding)

    def _counts(self, tensor: Tensor, inputs: Inputs, states: Outputs) -> Array:
        (counted,) = self._trial.evaluate([tensor], inputs, states, Reading("counted", tensor))
        return np.nan_to_num(counted.low, posinf=0, neginf=0)

    def _power(self, recipe: Recipe, tensor: Tensor, terms: float, outputs: list[Buffer], states: Outputs) -> float:
        """In what share of the elements the loss of the least term would show, if the runs take in all the terms."""
        inputs = self._inputs | recipe.data(self._arrays, 0)
        right, wrong = (self._trial.intervals(inputs, states, way) for way in (SPARSE, Reading("nudged", tensor)))
        seen = sum(np.count_nonzero(_are_apart(right[param], wrong[param])) for param in outputs)
        if not seen or (counts := self._counts(tensor, inputs, states)).sum() * recipe.period < 0.98 * terms:
            return 0
        return int(seen) / min([int(np.count_nonzero(counts)), *(self._actual[param].size for param in outputs)])

    def _stays_finite(self, recipe: Recipe, outputs: list[Buffer]) -> bool:
        """One run may have a term more than the first, and overflow."""
        runs = (self._inputs | recipe.data(self._arrays, run) for run in range(recipe.period))
        return all(
            (np.isfinite(intervals[param].magnitude) | ~np.isfinite(self._actual[param])).all()
            for intervals in (self._trial.intervals(inputs, self._actual, SPARSE) for inputs in runs)
            for param in outputs
        )

    def _judge(
        self, recipe: Recipe, number: int, tensor: Tensor, outputs: list[Buffer], feeding: list[Parameter]
    ) -> Outputs:
        __tracebackhide__ = True
        arrays = recipe.data(self._arrays, number)
        note = (
            f"This was a further run, with {recipe.describe(self._arrays, number)}. The test's own data passed, "
            f"but on it the bound could hide a lost term of `{tensor.name}`."
        )
        run = self._run(self._inputs | arrays, note)
        by_reference = self._needs_reference(run, arrays, outputs)
        param, comparison = max(self._compare(run, outputs, by_reference).items(), key=lambda item: item[1].wrong)
        if not comparison.wrong:
            return run.actual
        loosest = replace(self._trial, rounding=allowed(self._trial.module, self._trial.dev))
        promised = replace(run, intervals=loosest.intervals(run.inputs, run.actual, SPARSE))
        if not self._compare(promised, [param], by_reference)[param].wrong:
            raise _Undecided("a further run differed, but by no more than the device's API allows")
        if by_reference or not self._is_its_definition:
            if lack := further_data.departure(self._arrays, arrays, recipe):
                raise _Undecided(f"a further run differed, but on data in which {lack}")
            if not by_reference and not self._compare(run, [param], True, unless_absent=True)[param].wrong:
                raise _Undecided(
                    "on the data of a further run the kernel keeps to the reference, but the definition does not"
                )
        if not self._is_its_definition:
            comparison, rest = self._narrow(run, param, comparison, recipe, feeding, by_reference, note)
            note += rest
        raise Mismatch(comparison, note)

    def _run(self, inputs: Inputs, note: str, reading: Reading = SPARSE) -> _Run:
        __tracebackhide__ = True
        trial = self._trial
        try:
            actual = launch_guarded(trial.module, trial.dev, list(trial.twins), inputs, trial.shapes)
        except (AssertionError, KernelFault) as error:
            error.add_note(note)
            raise
        return _Run(inputs, actual, trial.intervals(inputs, actual, reading))

    def _compare(
        self, run: _Run, outputs: Sequence[Buffer], by_reference: bool, unless_absent: bool = False
    ) -> dict[Buffer, Comparison]:
        """With the reference or with the definition, wherever the definition gives a number."""
        stated = self._reference(run.inputs) if by_reference else None
        if stated is not None:
            stated = self._trial.following(run.inputs, stated, run.intervals)
        elif by_reference and not unless_absent:
            raise _Undecided("the reference does not take the data of a further run")
        comparisons = {}
        for param in outputs:
            actual, interval = run.actual[param], run.intervals[param]
            expected = interval.low / 2 + interval.high / 2 if interval.low.dtype.kind == "f" else interval.low
            expected = np.where(np.isfinite(expected), expected if stated is None else stated[param], actual)
            expected = np.where(np.isfinite(expected), expected, actual)
            comparisons[param] = compare(f"`{param.name}`", actual, expected, interval)
        return comparisons

    def _reference(self, inputs: Inputs) -> Outputs | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                stated = expected_of(list(self._trial.shapes), self._trial.reference, inputs)
        except Exception:
            return None
        return stated if all(stated[param].shape == shape for param, shape in self._trial.shapes.items()) else None

    @cached_property
    def _ideal(self) -> Mapping[Buffer, Interval]:
        return self._trial.intervals(self._inputs, self._expected, Reading("ideal"))

    def _is_ideal(self, outputs: list[Buffer]) -> bool:
        """Whether the reference is what the definition would give on the test's data, if nothing were rounded."""
        return all(agrees(self._ideal[param], self._expected[param]).all() for param in outputs)

    def _needs_reference(self, run: _Run, arrays: Inputs, outputs: list[Buffer]) -> bool:
        """The definition speaks for a reference that it agrees with on the test's data, to far less than a term."""
        if self._is_ideal(outputs):
            return False
        stated = self._reference(run.inputs)
        if stated is not None:
            steps = self._trial.intervals(run.inputs, stated, SPARSE)
            if all(_is_within(steps[param], stated[param], param) for param in outputs):
                return False
        rough = self._trial.intervals(self._inputs, self._expected, Reading("rough"))
        is_close = all(_is_within(rough[param], self._expected[param], param) for param in outputs)
        follows = stated is not None and all(self._follows(param, array) for param, array in arrays.items())
        if follows != is_close:
            return follows
        if follows:
            raise _Undecided("the reference and the definition differ on the data of a further run")
        raise _Undecided("the reference is neither close enough to the definition nor able to take other data")

    def _follows(self, param: Parameter, array: Array) -> bool:
        """Whether the reference uses this argument, and not a copy of the test's data."""
        stated = self._reference(self._inputs | {param: array})
        return np.array_equal(array, self._inputs[param]) or (
            stated is not None and not all(np.array_equal(stated[p], self._expected[p], equal_nan=True) for p in stated)
        )

    def _narrow(
        self,
        run: _Run,
        output: Buffer,
        comparison: Comparison,
        recipe: Recipe,
        feeding: list[Parameter],
        by_reference: bool,
        note: str,
    ) -> tuple[Comparison, str]:
        """Thins out the data until a few terms alone show the fault.

        A kernel that takes another way than its definition, say by scaling each term, need not be exact where that is.
        But its error shrinks with the data, and a lost term stays whole.
        """
        __tracebackhide__ = True
        errors = np.where((comparison.ratios > 1) & np.isfinite(comparison.errors), comparison.errors, 0)
        index = np.unravel_index(np.argmax(errors), errors.shape)

        def attempt(group: list[Parameter], places: Array, reading: Reading = SPARSE) -> Comparison:
            thinned = {param: np.full_like(run.inputs[param], recipe.filler) for param in group}
            for param, array in thinned.items():
                array.flat[places] = run.inputs[param].flat[places]
            return self._compare(self._run(run.inputs | thinned, note, reading), [output], by_reference)[output]

        def shrunk(group: list[Parameter], places: Array) -> Array | None:
            # The element may need two places, as in a softmax, and then one of three parts holds neither.
            for count in (2, 3):
                rests = [np.delete(places, part) for part in np.array_split(np.arange(places.size), count)]
                tried = [attempt(group, rest) for rest in rests]
                left = [each.errors[index] * (each.ratios[index] > 1) for each in tried]
                if max(left) > 0:
                    return rests[int(np.argmax(left))]
            return None

        for group in further_data.groups(run.inputs, feeding) if errors.any() else ():
            places = np.flatnonzero(np.any([run.inputs[param] != recipe.filler for param in group], axis=0))
            while places.size > 2 and (fewer := shrunk(group, places)) is not None:
                places = fewer
            if places.size <= _FEW_PLACES and (final := attempt(group, places, Reading("lenient"))).ratios[index] > 1:
                shape, names = run.inputs[group[0]].shape, " and ".join(f"`{param.name}`" for param in group)
                kept = " and ".join(map(str, np.transpose(np.unravel_index(places, shape)).tolist()))
                return final, f" To find the term, {names} was then set to {recipe.filler:g} but at {kept}."
        raise _Undecided("a further run differed, but by no more than another way of rounding could explain")


def _are_apart(right: Interval, wrong: Interval) -> Array:
    return np.asarray(np.isfinite(right.magnitude) & ((wrong.high < right.low) | (right.high < wrong.low)))


def _is_within(interval: Interval, stated: Array, param: Buffer) -> bool:
    """The reference may have been rounded to the output's type."""
    if param.dtype.is_float:
        interval = interval.widened(np.nan_to_num(ulp(stated, param.dtype.numpy)) / 2)
    return bool(agrees(interval, stated).all())


def _best(family: list[Recipe], power: Callable[[Recipe], float]) -> list[Recipe]:
    """The first recipe with power in all elements, or else in some, and the one after it."""
    power_at = cache(lambda place: power(family[place]))
    # The tightest can be too plain to have any, as where all differences vanish.
    for enough, last in itertools.product((1, _SOME_POWER), [0, *range(len(family) - 1, 0, -1)[:2]]):
        if power_at(last) >= enough:
            return family[bisect.bisect_left(range(last), enough, key=power_at) :][:2]
    return []
