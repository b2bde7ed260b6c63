"""What a comparison that passed has shown, and what it could not have shown."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosswarp.conformance.interval import Array

Answers = dict[Hashable, str | None]
"""For each question that a comparison touches, why it leaves the question open, or None if it settles it."""


@dataclass(frozen=True)
class Evidence:
    """Of one output of the module that was launched last. `output` is empty where its name is not known."""

    output: str
    size: int
    answers: Answers


def of_inputs(inputs: Mapping[str, Any]) -> Answers:
    """Single numbers are often equal on purpose, as sizes are."""
    arrays = {name: np.ravel(value) for name, value in inputs.items() if np.size(value) > 1}
    return of_contents(arrays, lambda a, b: a.size == b.size and np.array_equal(a, b, equal_nan=True))


def of_contents(inputs: Mapping[str, Any], same: Callable[[Any, Any], bool] = operator.eq) -> Answers:
    return {
        (first, second): f"the inputs `{first}` and `{second}` are identical, so one could be read for the other"
        if same(a, b)
        else None
        for (first, a), (second, b) in itertools.combinations(inputs.items(), 2)
    }


def of_reference(output: str, reference: Array) -> Answers:
    subject = f"the reference for `{output}`" if output else "the reference"
    if not reference.size:
        return {}
    if np.isnan(reference).all():
        return {"numbers": f"{subject} is all NaN"}
    if reference.size == 1:
        return {"numbers": None}
    first = reference.flat[0]
    constant = (reference == first).all()
    return {"numbers": None, "places": f"{subject} is all one value, {first!s}" if constant else None}


def weaknesses(records: Iterable[tuple[Hashable, Evidence]]) -> list[str]:
    """Why these comparisons, each with the kernels that it was of, are together a weak pass.

    An edge case may stand beside ordinary data, so a question is settled by any comparison of the same kernels and
    output that has no weakness itself.
    """
    doubts: list[tuple[Hashable, Evidence, Hashable, str]] = []
    settled: dict[Hashable, set[tuple[str, int]]] = {}
    for kernels, evidence in records:
        found = [(kernels, evidence, question, why) for question, why in evidence.answers.items() if why]
        doubts += found
        for question in () if found else evidence.answers:
            settled.setdefault((kernels, question), set()).add((evidence.output, evidence.size))

    def is_settled(kernels: Hashable, own: Evidence, question: Hashable) -> bool:
        """A comparison that names no output may be of any that has its size."""
        others = settled.get((kernels, question), set())
        return any(not own.output or (name == own.output if name else size == own.size) for name, size in others)

    return list(dict.fromkeys(why for kernels, own, question, why in doubts if not is_settled(kernels, own, question)))
