"""Ways in which TVM's functions take their arguments and ours do not."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from crosswarp import ArgumentError

Function = Callable[..., Any]


def as_tuple(items: Any) -> tuple[Any, ...]:
    """One thing stands for a list of it."""
    return tuple(items) if isinstance(items, Sequence) else (items,)


def whole(value: Any) -> Any:
    """Programs from Python 2 divide their sizes with `/`."""
    if isinstance(value, list | tuple):
        return tuple(map(whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def with_whole_extents(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        return function(*map(whole, args), **{name: whole(value) for name, value in named.items()})

    return call


def renamed(function: Function, names: str) -> Function:
    """The function, with its first parameters also known by these names."""
    ours = dict(zip(names.split(), inspect.signature(function).parameters, strict=False))

    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        return function(*args, **{ours.get(name, name): value for name, value in named.items()})

    return call


def missing(what: str, known: Any = ()) -> ArgumentError:
    others = f"; it has {', '.join(map(repr, known))}" if known else ""
    return ArgumentError(f"crosswarp_tvm has no {what}{others}")


def pick(what: str, value: Any, choices: dict[Any, Any]) -> Any:
    if value not in choices:
        raise missing(f"{what} {value!r}", choices)
    return choices[value]
