"""A fuzzed case is a script, so what is run, what is shrunk and what is reported are the same text."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from crosswarp.checker.driver import runs_as_spirv
from crosswarp.target.target import Target

FEATURES = ("while", "atomic", "subgroup", "narrow", "matrix")
"""Kinds of hand-written kernel, each of which has a node of that name."""
KINDS = {"te": 3, "scan": 3, "IR": 4, **dict.fromkeys(FEATURES, 1)}
"""With how often each is drawn."""
WIDTHS = (4, 8, 16, 32, 64)

IMPORTS = """\
import numpy as np

import crosswarp as cw
from crosswarp import te, testing, tir
from crosswarp.checker import checking
from crosswarp.checker.stand_in import stand_in
"""

_RUN = """\
dev = cw.device({target!r})
module = cw.build(s, args, dev.target, options=cw.BuildOptions(allreduce={allreduce!r}))
with checking(True):
    testing.assert_conforms(module, dev, inputs, lambda *_: expected, exact=True)
"""
_IN_THE_ENGINE = """\
# The checker's own result, with threads in a random order.
testing.assert_conforms(module, stand_in(dev, seed=2), inputs, lambda *_: expected, exact=True)
"""


@dataclass(frozen=True, kw_only=True)
class Case(ABC):
    kind: str
    """One of `KINDS`."""
    dtype: str
    sizes: dict[str, int]
    symbolic: frozenset[str]
    allreduce: str = "auto"
    warp_size: int = 32
    grid_barrier: bool = True
    """Whether the emulator has one, or splits the kernel as other devices do."""

    @abstractmethod
    def program(self) -> str:
        """Defines `s` and `args` for `cw.build`, and NumPy's `inputs` and `expected`."""

    def run_on(self, target: str) -> str:
        """The rest of the script."""
        return _RUN.format(target=target, allreduce=self.allreduce) + _IN_THE_ENGINE * runs_as_spirv(Target(target))

    def smaller(self) -> Iterator[Self]:
        """Cases that are one step simpler, the boldest first."""
        for name, size in self.sizes.items():
            if name in self.symbolic:
                yield replace(self, symbolic=self.symbolic - {name})
            for smaller in sorted({1, size // 2, size - 1} - {0, size}):
                yield replace(self, sizes={**self.sizes, name: smaller})

    def _declared_sizes(self) -> list[str]:
        return [f"{n} = te.var({n!r})" if n in self.symbolic else f"{n} = {size}" for n, size in self.sizes.items()]
