"""TIR as plain JSON data: a table of nodes, each of which refers only to earlier rows.

Saved modules hold this, so a change to a node's name or fields needs a migration for what was saved before.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from crosswarp.tir import expr, stmt
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.dtype import DType

_CLASSES: dict[str, Any] = {
    name: value
    for module in (expr, stmt)
    for name, value in vars(module).items()
    if isinstance(value, type) and dataclasses.is_dataclass(value)
}
# Passes know these by identity.
_SINGLETONS: dict[str, object] = {
    "nothing": stmt.NOTHING,
    **{var.name: var for var in (*expr.THREAD_AXES.values(), expr.WARP_IDX, expr.LANE_IDX)},
}


def _fields(node: Any) -> Iterator[tuple[str, Any]]:
    # A tensor is saved as the buffer that it is, without the operation behind it.
    for field in dataclasses.fields(Buffer if isinstance(node, Buffer) else node):
        if field.init:
            yield field.name, getattr(node, field.name)


@cache
def _hints(node: Any) -> dict[str, Any]:
    return get_type_hints(node, localns={"Buffer": Buffer})  # `expr` imports it only for type checkers.


def fields_are_typed(node: Any) -> bool:
    """Whether each field of a dataclass holds what its annotation says."""
    hints = _hints(node.__class__)
    return all(_is_a(value, hints[name]) for name, value in _fields(node))


def _is_a(value: Any, hint: Any) -> bool:
    origin, args = get_origin(hint), get_args(hint)
    if origin is None:
        return type(value) is int if hint is int else isinstance(value, hint)
    if origin in (Union, UnionType):
        return any(isinstance(value, int) if each is int else _is_a(value, each) for each in args)
    if origin is Literal:
        return value in args
    if not isinstance(value, origin) or isinstance(value, str):
        return False
    if origin is Mapping:
        return all(_is_a(item, args[1]) for item in value.values())
    if origin is tuple and ... not in args:
        return len(value) == len(args) and all(map(_is_a, value, args))
    return all(_is_a(item, args[0]) for item in value)


def _fits(value: float, dtype: DType) -> bool:
    return dtype.is_float or dtype.limits[0] <= value <= dtype.limits[1]


class Encoder:
    def __init__(self) -> None:
        self.table: list[Any] = []
        self.nodes: list[Any] = []
        """The node of each row."""
        self._references: dict[object, Any] = {node: {"builtin": name} for name, node in _SINGLETONS.items()}

    def encode(self, value: Any) -> Any:
        match value:
            case DType():
                return {"dtype": str(value)}
            case float():
                return {"float": value.hex()}
            case None | int() | str():
                return value
            case stmt.LoopKind():
                return {"loop": value.name}
            case tuple():
                return [self.encode(item) for item in value]
            case frozenset():
                return {"set": [self.encode(var) for var in sorted(value, key=lambda var: var.serial)]}
        if value not in self._references:
            name = "Buffer" if isinstance(value, Buffer) else type(value).__name__
            if name not in _CLASSES:
                raise TypeError(f"{value!r} is not part of TIR")
            self.table.append([name, {field: self.encode(item) for field, item in _fields(value)}])
            self.nodes.append(value)
            self._references[value] = {"node": len(self.table) - 1}
        return self._references[value]


class Decoder:
    """Raises LookupError, TypeError or ValueError on data that an Encoder did not make."""

    def __init__(self, table: list[Any], known: Sequence[Any] = (), typed: bool = False) -> None:
        """`known` has the nodes of the rows that came before the table. `typed` holds fields to their annotations."""
        self._nodes = list(known)
        for name, given in table:
            node = _CLASSES[name]
            values = {f.name: self.decode(given[f.name]) for f in dataclasses.fields(node) if f.init}
            # Before the node is made, since an expression is interned and would outlive a refusal.
            for field, value in values.items() if typed else ():
                if not _is_a(value, _hints(node)[field]):
                    raise TypeError(f"node {len(self._nodes)}, a {name}, has the wrong type of `{field}`")
            if typed and node is expr.Const and not _fits(**values):
                raise ValueError(f"node {len(self._nodes)} holds {values['value']}, which is no {values['dtype']}")
            self._nodes.append(node(*values.values()))

    def decode(self, data: Any) -> Any:
        match data:
            case list():
                return tuple(map(self.decode, data))
            case {"node": row} if type(row) is int and 0 <= row < len(self._nodes):
                return self._nodes[row]
            case {"builtin": name}:
                return _SINGLETONS[name]
            case {"dtype": str(name)}:
                return DType(name)
            case {"float": digits}:
                return float.fromhex(digits)
            case {"loop": name}:
                return stmt.LoopKind[name]
            case {"set": members}:
                return frozenset(map(self.decode, members))
            case dict():
                raise ValueError(f"unknown value or node {data!s:.80}")
        return data
