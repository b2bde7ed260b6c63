"""Atomics in NumPy, and whether their outcome depends on the order in which threads make them.

Nothing orders two atomics of different threads but a plain access to the element between them. So until the next such
access, an element must be left to one thread, or else all its atomics must commute.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

_COMMUTING: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def updated(op: str, old: int, value: int, expected: int, unsigned: bool) -> int:
    """An unsigned number is held as the signed one that has its bits."""
    if op in ("min", "max") and unsigned and (old < 0) != (value < 0):
        op = "max" if op == "min" else "min"
    if op in _COMMUTING:
        return _COMMUTING[op](old, value)
    return old if op == "load" or (op == "compare_exchange" and old != expected) else value


def family(op: str, value: int, expected: int, thread: int, is_heard: bool) -> Hashable:
    """Atomics of one family commute. One whose result is used, or heard, commutes with no other thread's."""
    if op == "load":
        return op
    if is_heard:
        return thread
    return op if op in _COMMUTING else (op, value, expected)


@dataclass
class _Element:
    threads: set[int] = field(default_factory=set)
    blocks: set[int] = field(default_factory=set)
    families: set[Hashable] = field(default_factory=set)
    is_narrowed: bool = False
    """Whether one of its atomics is atomic only within its block."""


class Contention:
    """The atomics on the elements of one array, since each was last read or written plainly."""

    def __init__(self) -> None:
        self._elements = defaultdict[int, _Element](_Element)

    def settle(self, elements: Iterable[int]) -> None:
        for element in elements if self._elements else ():
            self._elements.pop(element, None)

    def admits(self, element: int, thread: int, block: int, kind: Hashable, scope: str) -> bool:
        """Notes one more, and says whether the outcome is still the same in every order."""
        seen = self._elements[element]
        seen.threads.add(thread)
        seen.blocks.add(block)
        seen.families.add(kind)
        seen.is_narrowed |= scope == "block"
        commute = len(seen.threads) == 1 or len(seen.families) == 1
        return commute and not (seen.is_narrowed and len(seen.blocks) > 1)
