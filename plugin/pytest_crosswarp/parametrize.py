"""Run a test once for each of its parameters and devices."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_crosswarp import pytest_internals
from pytest_crosswarp.parameters import Group, as_row, with_listed_ids

if TYPE_CHECKING:
    from pytest_crosswarp.run import Run

_SCOPES = ("function", "class", "module", "package", "session")


class Parametrizer:
    """Stands in for `metafunc.parametrize` while pytest and other plugins use it, then adds what is left to us.

    The device comes last, so that it ends the id and one case runs on every device before the next begins.
    """

    def __init__(self, metafunc: pytest.Metafunc, run: Callable[[], Run], in_use: bool) -> None:
        self._metafunc, self._run, self._in_use = metafunc, run, in_use
        self._parametrize: Callable[..., None] = metafunc.parametrize
        self._definitions = pytest_internals.fixtures_before_parametrizing(metafunc)
        self._done: set[str] = set()

    def __enter__(self) -> None:
        self._metafunc.parametrize = self._intercept  # type: ignore[method-assign]

    def __exit__(self, error: object, *details: object) -> None:
        del self._metafunc.parametrize
        if error is None:
            self._add_parameters()
            if "target" not in self._done and self._is_ours("target"):
                self._add_devices()

    def _in_effect(self, name: str) -> Iterator[Any]:
        """The fixture of that name that wins, and those that it builds on."""
        for definition in reversed(self._definitions.get(name, ())):
            yield definition
            if name not in definition.argnames:
                break

    def _is_ours(self, name: str) -> bool:
        return "pytest_crosswarp.plugin" in (getattr(each.func, "__module__", None) for each in self._in_effect(name))

    def _scope(self, names: Iterable[str]) -> str:
        """The narrowest that suits the fixtures which use these. A wider one would make pytest reorder tests."""
        needed, scopes = set(names), ["function"]
        if "target" in needed and self._is_ours("dev"):
            needed.add("dev")
        for name in self._definitions.keys() - needed:
            scopes += [each.scope for each in self._in_effect(name) if needed.intersection(each.argnames)]
        return max(scopes, key=_SCOPES.index)

    def _intercept(
        self, argnames: Any, argvalues: Any, indirect: Any = False, ids: Any = None, scope: Any = None, **others: Any
    ) -> None:
        names = re.findall(r"[^,\s]+", argnames) if isinstance(argnames, str) else list(argnames)
        self._done.update(names)
        own_fixture = not self._is_ours("target") and (indirect is True or "target" in (indirect or ()))
        if "target" in names and not own_fixture and (self._in_use or self._is_ours("dev")):
            argvalues = list(argvalues)
            bare = isinstance(argnames, str) and "," not in argnames
            rows = [as_row(each, bare) for each in argvalues]
            if self._are_targets(names, rows):
                self._expand(names, with_listed_ids(rows, ids), indirect, ids, scope)
                return
        if ids is None and isinstance(argvalues, list):
            argvalues = self._without_full(argvalues)
        self._parametrize(argnames, argvalues, indirect=indirect, ids=ids, scope=scope, **others)

    def _without_full(self, given: list[Any]) -> list[Any]:
        """An xdist worker reports no deselected tests, so it need not make them, if that changes no other's id."""
        config = self._metafunc.config
        if "crosswarp" not in sys.modules or config.getoption("crosswarp_full") or not hasattr(config, "workerinput"):
            return given
        rows = [as_row(each, bare=True) for each in given]
        if len({row.id for row in rows} - {None}) < len(rows) or any("::" in each for each in config.args):
            return given
        return [row for row in rows if all(mark.name != "full" for mark in row.marks)] or given

    def _are_targets(self, names: list[str], rows: Sequence[Any]) -> bool:
        """`target` is a common word, so a test without `dev` is ours only if every value names a kind."""
        from crosswarp import Target
        from pytest_crosswarp.selection import FOREIGN_KINDS, is_known, kind_named

        if not rows or any(len(row.values) != len(names) for row in rows):
            return False
        values = [row.values[names.index("target")] for row in rows]
        return self._is_ours("dev") or all(
            isinstance(value, str | Target) and (is_known(value) or kind_named(value) in FOREIGN_KINDS)
            for value in values
        )

    def _add_parameters(self) -> None:
        groups: dict[Group, dict[str, int]] = {}
        for name in self._metafunc.fixturenames:
            for definition in self._in_effect(name) if name not in self._done else ():
                if found := getattr(inspect.unwrap(definition.func), "crosswarp_parameter", None):
                    groups.setdefault(found[0], {})[name] = found[1]
        for group, positions in groups.items():
            names = sorted(positions, key=positions.__getitem__)
            rows = [
                pytest.param(*(row.values[positions[name]] for name in names), marks=row.marks, id=row.id)
                for row in group.rows
            ]
            if len(names) < len(group.rows[0].values):
                rows = _distinct(rows)
            self._done.update(names)
            if "target" in names and self._are_targets(names, rows):
                self._expand(names, rows, True, group.ids, None)
            else:
                self._parametrize(names, rows, indirect=True, ids=_readable(group.ids), scope=self._scope(names))

    def _add_devices(self) -> None:
        from pytest_crosswarp.marks import arguments_of

        listed = arguments_of(self._metafunc.definition, "only")
        rows = [as_row(each, bare=True) for each in listed]
        self._expand(["target"], rows or [pytest.param(None)], True, None, None)

    def _expand(self, names: list[str], rows: Sequence[Any], indirect: Any, ids: Any, scope: str | None) -> None:
        """Turns each row into one for every device that its target stands for. None stands for all."""
        from pytest_crosswarp.placement import place

        node, position = self._metafunc.definition, names.index("target")
        selection, labels, expanded = self._run().selection_or_nothing(), {}, []
        for row in rows:
            for text, label, marks in place(node, row.values[position], selection):
                values = [*row.values[:position], text, *row.values[position + 1 :]]
                labels[text] = label
                row_id = f"{row.id}-{label}" if isinstance(row.id, str) else None
                expanded.append(pytest.param(*values, marks=[*row.marks, *marks], id=row_id))
        readable = _readable(ids)
        if self._is_ours("dev"):
            # `dev` is remade only when pytest sees `target` change, which takes one fixture for all tests.
            indirect = indirect is True or list({*(indirect or ()), "target"})
            pytest_internals.restore_fixture(self._metafunc, "target", self._definitions)
        self._parametrize(
            names,
            expanded,
            indirect=indirect,
            ids=lambda value: labels[value] if isinstance(value, str) and value in labels else readable(value),
            scope=scope or self._scope(names),
        )


def _distinct(rows: Sequence[Any]) -> list[Any]:
    """For a test that takes only some parameters of a group, and would otherwise repeat itself."""
    kept: dict[str, Any] = {}
    for row in rows:
        plain = all(_spelled(value) is not None for value in row.values)
        kept.setdefault(repr((row.values if plain else [*map(id, row.values)], row.marks)), row)
    return list(kept.values())


def _readable(ids: Any) -> Callable[[object], object]:
    def name(value: object) -> object:
        given = ids(value) if callable(ids) else None
        return _spelled(value) if given is None and not isinstance(value, str) else given

    return name


def _spelled(value: object) -> str | None:
    """An id that is the same in every process, or None to leave it to pytest."""
    if value is None or isinstance(value, str | int | float):
        return str(value)
    if isinstance(value, tuple | list) and 0 < len(value) <= 8:
        parts = [*map(_spelled, value)]
        separator = "x" if all(type(each) is int for each in value) else ","
        return None if None in parts else separator.join(map(str, parts))
    if type(value).__name__ == "DType" or (
        type(value).__module__.startswith("numpy") and not getattr(value, "ndim", 0)
    ):
        return str(value)
    name = getattr(value, "name", None)
    return name if isinstance(name, str) and type(value).__module__.startswith("crosswarp.") else None
