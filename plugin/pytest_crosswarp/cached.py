"""Fixtures that compute once for all devices, and hand each test a copy."""

import copy
import functools
import hashlib
import inspect
import pickle
from collections.abc import Callable, Generator, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from crosswarp import Device, nd
from crosswarp.errors import ArgumentError
from crosswarp.runtime.array import NDArray
from pytest_crosswarp.active import entries
from pytest_crosswarp.pytest_internals import fixtures_of

Function = Callable[..., object]


def fixture(func: Function | None = None, *, cache_return_value: bool = False) -> Any:
    """A function-scoped fixture. Cached, it runs once for each set of arguments, and every test gets its own copy."""
    if func is None:
        return functools.partial(fixture, cache_return_value=cache_return_value)
    if not cache_return_value:
        return pytest.fixture(func)
    if inspect.isgeneratorfunction(func):
        raise ArgumentError(f"the cached fixture `{func.__name__}` must return its value, not yield it")

    @functools.wraps(func)
    def cached(*instance: object, **arguments: object) -> object:
        return _cache().get(func, instance, arguments)

    cached.crosswarp_cached = func  # type: ignore[attr-defined]
    return pytest.fixture(cached)


def _cache() -> "Cache":
    cache: Cache = entries[-1].run().cache
    return cache


@dataclass
class _Entry:
    value: object
    last_user: int


class Cache:
    """Frees a value by the position of its last user, not by a count, since an xdist worker runs only some of them."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._positions: dict[pytest.Item, int] = {}
        self._last_users: dict[Hashable, int] = {}
        self._item: pytest.Item | None = None

    def _survey(self, session: pytest.Session) -> None:
        for position, item in enumerate(session.items):
            self._positions[item] = position
            self._last_users.update(dict.fromkeys(_uses(item).values(), position))

    def get(self, func: Function, instance: tuple[object, ...], arguments: dict[str, object]) -> object:
        key = (func, *(_identity(value) for value in arguments.values()))
        if key not in self._entries:
            self._entries[key] = _Entry(func(*instance, **arguments), -1)
        entry = self._entries[key]
        if self._item is not None:
            if not self._positions:
                self._survey(self._item.session)
            entry.last_user = max(entry.last_user, self._last_users.get(_uses(self._item).get(func), -1))
        try:
            return copy.deepcopy(entry.value, dict(_own_objects(entry.value, set())))
        except (TypeError, copy.Error, pickle.PicklingError) as error:
            raise ArgumentError(
                f"the value of the cached fixture `{func.__name__}` cannot be copied ({error}); "
                "give it a __deepcopy__ method, or do not cache it"
            ) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._item = item
        try:
            return (yield)
        finally:
            position = self._positions.get(item, 0)
            self._entries = {key: entry for key, entry in self._entries.items() if entry.last_user > position}


def _uses(item: pytest.Item) -> dict[Function, Hashable]:
    """For each of the item's cached fixtures, a key that holds the parameters on which it depends."""
    definitions = fixtures_of(item)
    params = getattr(getattr(item, "callspec", None), "params", {})
    uses: dict[Function, Hashable] = {}
    for name, overrides in definitions.items():
        for func in filter(None, (getattr(each.func, "crosswarp_cached", None) for each in overrides)):
            needed = [name]
            for each in needed:
                needed += {arg for definition in definitions.get(each, ()) for arg in definition.argnames} - {*needed}
            uses[func] = (func, *((each, _identity(params[each])) for each in sorted(needed) if each in params))
    return uses


class _ByIdentity:
    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.value is self.value


def _identity(value: object) -> Hashable:
    """Tells apart what `==` does not: 1 from 1.0 and True, 0.0 from -0.0, and one device under two targets."""
    if isinstance(value, tuple | list):
        return (type(value), *map(_identity, value))
    if isinstance(value, dict):
        return (type(value), *map(_identity, value.items()))
    if isinstance(value, Device):
        return value.target
    if type(value).__hash__ is not object.__hash__ and not _is_own(value):
        try:
            return hashlib.sha256(pickle.dumps(value)).digest()
        except (TypeError, AttributeError, pickle.PicklingError):
            pass
    return _ByIdentity(value)


def _is_own(value: object) -> bool:
    return type(value).__module__.startswith("crosswarp.")


def _own_objects(value: object, seen: set[int]) -> Iterator[tuple[int, object]]:
    """What stands in a copy for crosswarp's objects: a device array is copied on its device, and the rest shared."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, NDArray):
        yield id(value), nd.empty(value.shape, value.dtype, value.device).copyfrom(value)
    elif _is_own(value):
        yield id(value), value
    elif isinstance(value, dict):
        for part in (*value, *value.values()):
            yield from _own_objects(part, seen)
    elif isinstance(value, tuple | list | set):
        for part in value:
            yield from _own_objects(part, seen)
    elif not callable(value) and not inspect.ismodule(value):
        for part in getattr(value, "__dict__", {}).values():
            yield from _own_objects(part, seen)
