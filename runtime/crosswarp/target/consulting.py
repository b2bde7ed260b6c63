"""Learn which capabilities some work has looked at. It would have gone the same way on any device with those values."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from crosswarp.target.capabilities import Capabilities
from crosswarp.target.target import Target

_consulted: ContextVar[set[str]] = ContextVar("consulted")


@cache
def _telling(kind: type[Capabilities]) -> type[Capabilities]:
    def read(self: Capabilities, name: str) -> Any:
        if name in kind.__dataclass_fields__:
            _consulted.get(set()).add(name)
        return object.__getattribute__(self, name)

    return type(kind.__name__, (kind,), {"__getattribute__": read})


@contextmanager
def consulting(target: Target) -> Iterator[tuple[Target, set[str]]]:
    """An equal target, and the names of the capabilities that have been read from it."""
    twin, names = copy.copy(target), set[str]()
    vars(twin).pop("keys", None)  # They follow from a capability.
    twin.capabilities = _telling(type(target.capabilities))(**target.capabilities)  # type: ignore[arg-type]
    token = _consulted.set(names)
    try:
        yield twin, names
    finally:
        _consulted.reset(token)
