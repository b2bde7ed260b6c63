"""A case of tensors and a schedule."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from crosswarp.fuzz.case import IMPORTS, Case

_ARGMAX = """\
def larger(x, y):
    first = (x[1] > y[1]) | ((x[1] == y[1]) & (x[0] < y[0]))
    return te.if_then_else(first, x[0], y[0]), te.if_then_else(first, x[1], y[1])

argmax = te.comm_reducer(larger, lambda index, value: (te.max_value(index), te.min_value(value)))
"""


@dataclass(frozen=True)
class Definition:
    name: str
    te: str
    numpy: str
    reads: tuple[str, ...] = ()
    loop: str = ""
    """In the cell of a scan, the loop in which NumPy computes it, one step at a time."""
    simpler: "Definition | None" = None
    """What can stand in for it."""


@dataclass(frozen=True, kw_only=True)
class TeCase(Case):
    definitions: tuple[Definition, ...]
    """The last is the output, and those that read nothing are the inputs."""
    steps: tuple[str, ...] = ()

    def program(self) -> str:
        output = self.definitions[-1].name
        definitions = sorted(self.definitions, key=lambda each: bool(each.reads))
        inputs = ", ".join(each.name for each in definitions if not each.reads)
        sizes = ", ".join(f"{name}={size}" for name, size in self.sizes.items())
        lines = [IMPORTS, f"dtype = {self.dtype!r}", f"\ndef reference({sizes}, random=np.random.default_rng(0)):"]
        for loop, group in groupby(definitions, lambda each: each.loop):
            lines += [f"    {loop}:"] if loop else []
            lines += [f"{' ' * (8 if loop else 4)}{each.name} = {each.numpy}" for each in group]
        lines += [
            f"    return [{inputs}], np.asarray({output}).astype(dtype)\n",
            "inputs, expected = reference()\n",
            *([_ARGMAX] if any("argmax" in each.te for each in definitions) else []),
            *self._declared_sizes(),
            *(each.te for each in definitions),
            f"args = [{inputs}, {output}]\n",
            f"s = te.create_schedule({output}.op)",
            *(["loop = lambda tensor, depth: s[tensor].leaf_iter_vars[depth]"] if self.steps else []),
            *self.steps,
        ]
        return "\n".join(lines) + "\n"

    def smaller(self) -> Iterator[Self]:
        for end, output in enumerate(self.definitions[:-1], 1):
            if output.reads and not output.loop:
                yield self.defining(self.definitions[:end])
        for position, each in enumerate(self.definitions):
            if each.simpler is not None:
                yield self.defining((*self.definitions[:position], each.simpler, *self.definitions[position + 1 :]))
        for name in dict.fromkeys(re.findall(r"\b[TC]\d+\b", " ".join(self.steps))):
            yield replace(self, steps=self._without_steps_on({name}))
        for position in reversed(range(len(self.steps))):
            yield replace(self, steps=self.steps[:position] + self.steps[position + 1 :])
        yield from super().smaller()

    def defining(self, definitions: tuple[Definition, ...]) -> Self:
        """With those of these that the last one needs."""
        needed = {definitions[-1].name}
        for each in reversed(definitions):
            if each.name in needed:
                needed.update(each.reads)
        steps = self._without_steps_on({each.name for each in self.definitions} - needed)
        return replace(self, definitions=tuple(each for each in definitions if each.name in needed), steps=steps)

    def _without_steps_on(self, names: set[str]) -> tuple[str, ...]:
        """Also drops the steps on each cache that a dropped step made."""
        kept = []
        for step in self.steps:
            if names.isdisjoint(re.findall(r"\w+", step)):
                kept.append(step)
            else:
                names = names.union(re.findall(r"^(\w+) =", step))
        return tuple(kept)
