"""Room for walks over deep expressions."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from crosswarp.errors import ScheduleError

_FRAMES = 10_000
_STACK_IS_CAPPED = sys.version_info[:2] == (3, 12)
"""It counts calls that pass through C against a limit that no setting raises."""


@contextmanager
def deep_recursion() -> Iterator[None]:
    """A few hundred inlined stages make an expression deeper than Python's default limit allows a pass to go."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _FRAMES))
    try:
        yield
    except RecursionError:
        if not _STACK_IS_CAPPED:
            raise
        raise ScheduleError(
            "an expression nests too deeply for the fixed stack of Python 3.12, or a function calls itself without "
            "end; use a reduction, compute the expression in parts, or use Python 3.11 or 3.13"
        ) from None
    finally:
        sys.setrecursionlimit(before)
