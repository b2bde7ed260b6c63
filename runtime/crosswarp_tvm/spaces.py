"""autotvm's search spaces. Each choice is the first of its space, unless the tuner, a log or a template sets it."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from crosswarp import ArgumentError, te, tune
from crosswarp_tvm.arguments import missing, pick


@dataclass
class SplitEntity:
    size: list[int]
    """The extent of each loop, the outermost first. That one follows from the others, and may be -1."""

    def apply(self, sch: te.Schedule, op: Any, axis: te.IterVar) -> list[te.IterVar]:
        loops = []
        for level in range(1, len(self.size)):
            outer, axis = sch[op].split(axis, math.prod(self.size[level:]))
            loops.append(outer)
        return [*loops, axis]


@dataclass
class ReorderEntity:
    perm: list[int]

    def apply(self, sch: te.Schedule, op: Any, axes: Sequence[te.IterVar]) -> list[te.IterVar]:
        order = [axes[position] for position in self.perm]
        sch[op].reorder(*order)
        return order


@dataclass
class AnnotateEntity:
    anns: list[str]

    def apply(self, sch: te.Schedule, op: Any, axes: Sequence[te.IterVar], **limits: Any) -> None:
        """The limits only prune a search."""
        marks = {"none": lambda axis: None, "unroll": sch[op].unroll, "vec": sch[op].vectorize}
        for annotation, axis in zip(self.anns, axes, strict=True):
            pick("annotation", annotation, marks)(axis)


@dataclass
class OtherOptionEntity:
    val: Any


@dataclass(eq=False)
class VirtualAxis:
    """A loop that a space speaks of before there is a schedule."""

    length: int | None
    """None if it is symbolic, or depends on a choice."""


def _axis(var: Any) -> VirtualAxis:
    if isinstance(var, VirtualAxis):
        return var
    extent = var
    if isinstance(var, te.IterVar):
        extent = None if var.dom is None else var.dom.extent
    return VirtualAxis(None if extent is None or getattr(extent, "variables", None) else int(extent))


def _divisors(length: int) -> list[int]:
    return sorted(
        {each for low in range(1, math.isqrt(length) + 1) if length % low == 0 for each in (low, length // low)}
    )


def _splits(length: int, policy: str, num_outputs: int, max_factor: int, no_tail: bool) -> Iterator[list[int]]:
    powers = [1 << bit for bit in range(length.bit_length())]
    policies = {"factors": _divisors(length), "power2": powers, "verbose": sorted({*_divisors(length), *powers})}
    factors = [each for each in pick("split policy", policy, policies) if each <= max_factor]
    for inner in itertools.product(factors, repeat=num_outputs - 1):
        if length % math.prod(inner) == 0 or (not no_tail and math.prod(inner) < length):
            yield [-1, *reversed(inner)]


def _label(choice: Any) -> Any:
    """What stands for it in a log."""
    if isinstance(choice, list | tuple):
        return tuple(map(_label, choice))
    if isinstance(choice, Integral) and not isinstance(choice, bool):
        return int(choice)
    return choice if isinstance(choice, bool | float | str | None) else str(choice)


class FallbackConfigEntity:
    axis = reduce_axis = staticmethod(_axis)

    def __init__(self, config: tune.Config | None = None) -> None:
        """With a `config`, each space is declared to that as a knob, which picks from it."""
        self.is_fallback, self.flop, self._config = config is None, 0, config
        self._entities: dict[str, Any] = {}
        self._lengths: dict[str, int | None] = {}

    def __getitem__(self, name: str) -> Any:
        return self._entities[name]

    def __setitem__(self, name: str, entity: Any) -> None:
        self._entities[name] = entity

    def __contains__(self, name: str) -> bool:
        return name in self._entities

    def _define(self, name: str, choices: Iterable[Any], entity: Callable[[Any], Any], empty: str) -> None:
        if name in self:
            return
        offered = itertools.islice(choices, 1) if self._config is None else choices
        if not (by_label := {_label(choice): choice for choice in offered}):
            raise ArgumentError(empty)
        labels = list(by_label)
        self[name] = entity(by_label[labels[0] if self._config is None else self._config.knob(name, labels, labels[0])])

    def __repr__(self) -> str:
        return repr(self._entities)

    def define_split(
        self,
        name: str,
        axis: Any,
        policy: str = "factors",
        *,
        num_outputs: int = 0,
        filter: Callable[[SplitEntity], bool] = lambda entity: True,
        candidate: Sequence[Sequence[int]] = (),
        max_factor: int = 1 << 31,
        no_tail: bool | None = None,
    ) -> list[VirtualAxis]:
        length = self._lengths[name] = _axis(axis).length
        if policy != "candidate" and num_outputs < 1:
            raise ArgumentError(f"the split `{name}` needs `num_outputs`, the number of loops to make")
        exact = policy == "factors" if no_tail is None else no_tail
        sizes = candidate if policy == "candidate" else _splits(length or 1, policy, num_outputs, max_factor, exact)
        passing = (list(size) for size in sizes if filter(SplitEntity(list(size))))
        none = f"no split `{name}` of {length or 'a symbolic extent'} passes its filter"
        self._define(name, passing, SplitEntity, none)
        return [VirtualAxis(None) for _ in self[name].size]

    def define_knob(self, name: str, candidate: Sequence[Any]) -> None:
        self._define(name, candidate, OtherOptionEntity, f"the knob `{name}` has no candidates")

    def define_reorder(self, name: str, axes: Sequence[Any], policy: str, candidate: Sequence[Any] = ()) -> None:
        policies = {"identity": [axes], "all": itertools.permutations(axes), "candidate": candidate}
        places = [*map(id, axes)]
        orders = ([places.index(id(axis)) for axis in order] for order in pick("reorder policy", policy, policies))
        self._define(name, orders, ReorderEntity, f"the reordering `{name}` has no candidates")

    def define_annotate(self, name: str, axes: Sequence[Any], policy: str) -> None:
        if not policy.startswith("try_"):
            raise missing(f"annotation policy {policy!r}")
        marks = ["none", *(mark for mark in ("unroll", "vec") if mark in policy)]
        choices = (list(each) for each in itertools.product(marks, repeat=len(axes)) if each.count("vec") <= 1)
        self._define(name, choices, AnnotateEntity, f"the annotation `{name}` has no candidates")

    def fallback_split(self, name: str, constraints: Sequence[int]) -> None:
        """From the innermost loop out, each gets the largest divisor of what is left within its limit; -1 is none."""
        left, size = self._lengths.get(name), []
        if left is None or len(constraints) != len(self[name].size):
            raise ArgumentError(f"fallback_split takes a limit for each loop of `{name}`, a split of a constant extent")
        for limit in reversed(constraints):
            size.append(max(each for each in _divisors(left) if each <= limit or limit == -1))
            left //= size[-1]
        if left != 1:
            raise ArgumentError(f"`{name}` cannot split {self._lengths[name]} into loops of at most {constraints}")
        self[name] = SplitEntity(size[::-1])

    def add_flop(self, flop: Any) -> None:
        self.flop += flop
