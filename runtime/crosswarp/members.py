"""Members that another package gives to crosswarp's objects. They are kept in a table, and no class is changed."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from crosswarp.errors import ArgumentError

Class = TypeVar("Class", bound=type)

_open: dict[type, tuple[str, ...]] = {}
_added: dict[tuple[type, str], Any] = {}
_REFUSALS = {"__neg__": "bad operand type for unary -: {!r}", "__getitem__": "{!r} object is not subscriptable"}


def extend(cls: type, members: Mapping[str, Any]) -> None:
    """Gives every object of `cls` these methods and properties. docs/coming-from-tvm.md lists what can be extended."""
    for name in members:
        if cls not in _open or (name not in _open[cls] and (hasattr(cls, name) or name.startswith("_"))):
            raise ArgumentError(f"`{cls.__name__}.{name}` is not open to extension")
    _added.update({(cls, name): member for name, member in members.items()})


class _OpenMember:
    """Asked of the class, it is always the class's own member, which the one that replaces it may call."""

    def __init__(self, cls: type, name: str) -> None:
        self._key, self._own = (cls, name), vars(cls).get(name, self._absent_operator())

    def _absent_operator(self) -> Callable[..., Any]:
        def operator(instance: object, *operands: object) -> Any:
            if refusal := _REFUSALS.get(self._key[1]):
                raise TypeError(refusal.format(type(instance).__name__))
            return NotImplemented

        return operator

    def __get__(self, instance: object, owner: type) -> Any:
        return self._own if instance is None else _added.get(self._key, self._own).__get__(instance, owner)


def extensible(*names: str) -> Callable[[Class], Class]:
    """Lets `extend` add attributes to a class, and supply or replace the named members. mypy sees none of that."""

    def declare(cls: Class) -> Class:
        def missing(instance: object, name: str) -> Any:
            member = _added.get((cls, name))
            return object.__getattribute__(instance, name) if member is None else member.__get__(instance, cls)

        _open[cls] = names
        for name, member in {"__getattr__": missing, **{name: _OpenMember(cls, name) for name in names}}.items():
            setattr(cls, name, member)
        return cls

    return declare
