"""Hold a public function's plain arguments to its annotations, so that a wrong type is named where it is given.

Plain means a string, a flag, a whole number, a function, a mapping or a path, optional or not. Tensors, axes and the
like have checks of their own, which can say more.
"""

import inspect
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from crosswarp.errors import ArgumentError

Function = TypeVar("Function", bound=Callable[..., Any])

_PLAIN: dict[object, tuple[str, Callable[[Any], bool]]] = {
    str: ("a string", lambda value: isinstance(value, str)),
    bool: ("True or False", lambda value: isinstance(value, int | np.integer | np.bool_) and value in (0, 1)),
    int: ("a whole number", lambda value: hasattr(value, "__index__")),
    Callable: ("a function", callable),
    Mapping: ("a mapping", lambda value: isinstance(value, Mapping)),
    os.PathLike: ("a path", lambda value: isinstance(value, os.PathLike)),
    NoneType: ("None", lambda value: value is None),
}


@cache
def _plain_types(annotated: Any) -> dict[str, list[object]]:
    choices = {
        name: [get_origin(x) or x for x in (get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint])]
        for name, hint in get_type_hints(annotated).items()
    }
    return {name: types for name, types in choices.items() if all(each in _PLAIN for each in types)}


def check_types(annotated: Any, values: Iterable[tuple[str, object]]) -> None:
    """`annotated` is a function or a class, and `values` are named as its parameters or its fields are."""
    plain = _plain_types(annotated)
    for name, value in values:
        if name in plain and not any(_PLAIN[each][1](value) for each in plain[name]):
            wanted = " or ".join(_PLAIN[each][0] for each in plain[name])
            raise ArgumentError(f"in `{annotated.__name__}`, {name} must be {wanted}, not {reprlib.repr(value)}")


def checked(function: Function) -> Function:
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    @wraps(function)
    def checking(*args: Any, **named: Any) -> Any:
        check_types(function, [*zip(names, args, strict=False), *named.items()])
        return function(*args, **named)

    return cast(Function, checking)
