"""Check a user's function before it is called, so that a TypeError from inside it is only ever their own."""

import inspect
from collections.abc import Callable
from typing import Any

from crosswarp.errors import ScheduleError


def parameter_names(function: Callable[..., Any], count: int, because: str) -> list[str]:
    """What it calls the first of `count` arguments, as far as it names them. `because` says why it gets so many."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return []
    try:
        bound = signature.bind(*range(count)).arguments
    except TypeError:
        raise ScheduleError(f"{because}, but its function takes {signature}") from None
    return [name for name, position in bound.items() if isinstance(position, int)]
