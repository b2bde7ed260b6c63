"""Target strings, such as `vulkan -from_device=0 -supports_int8=0`."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

from crosswarp.errors import ArgumentError
from crosswarp.members import extensible
from crosswarp.target.capabilities import Capabilities, Capability
from crosswarp.target.kind import TargetKind
from crosswarp.target.profiles import anchored, find_profile, support_of
from crosswarp.target.registry import find_driver, find_kind

Attribute = Capability | tuple[str, ...]

# Each with an example of its type. Capabilities are attributes too.
OF_DEVICE: dict[str, Attribute] = {"from_device": 0, "profile": "", "worst_case": 0}
"""The settings that choose a device."""
_SETTINGS: dict[str, Attribute] = {"device": "", "arch": "", "mcpu": "", "keys": (), "libs": ()}
_OTHER_NAMES = {"max_num_threads": "max_threads_per_block"}
_TRUTH = {"1": True, "true": True, "0": False, "false": False}

_entered: ContextVar[tuple[Target, ...]] = ContextVar("entered_targets", default=())


@extensible("__init__", "attrs")
class Target:
    """What to compile for: a kind, and optionally a device and changes to its capabilities."""

    def __init__(self, text: str | Target) -> None:
        if not isinstance(text, str | Target):
            raise ArgumentError(f"a target is a string such as 'cuda' or 'vulkan -from_device=0', not {text!r}")
        try:
            head, *options = shlex.split(str(text)) or [""]
        except ValueError as error:
            raise ArgumentError(f"target {text!r}: {error}") from None
        name, colon, index = head.partition(":")
        self.kind = find_kind(name)
        if colon:
            options.insert(0, f"-from_device={index}")
        self._given = dict(_parse_option(option, self.kind) for option in options)
        if "profile" in self._given and "from_device" in self._given:
            raise ArgumentError(f"target {str(text)!r} names both a device of this machine and a profile; give one")
        if "profile" in self._given or self.worst_case:
            support_of(self.kind)

    @cached_property
    def capabilities(self) -> Capabilities:
        index, base = self.device_index, self.kind.capabilities
        if index is not None:
            base = find_driver(self.kind, index).capabilities
        elif self.profile is not None:
            base = self.profile.at_width(self._given.get("thread_warp_size"))
        given = {**self.kind.implied(self._given), **self._given}
        return replace(base, **{name: value for name, value in given.items() if name in base})  # type: ignore[arg-type]

    @property
    def device_index(self) -> int | None:
        index = self._given.get("from_device")
        return index if isinstance(index, int) else None

    @cached_property
    def profile(self) -> Any:
        """The `Profile` that `-profile=` names, or None."""
        return find_profile(self.kind, str(self._given["profile"])) if "profile" in self._given else None

    @property
    def worst_case(self) -> int:
        """Unless it is 0, its device is simulated with every freedom that the API leaves, and this seeds them."""
        return int(str(self._given.get("worst_case", 0)))

    @property
    def names_device(self) -> bool:
        """Whether its capabilities are those of a device or a profile, rather than the kind's defaults."""
        return "from_device" in self._given or "profile" in self._given

    @property
    def attrs(self) -> Mapping[str, Attribute]:
        """Every setting and capability. A yes-or-no capability is also there as `supports_<name>`."""
        capabilities = self.capabilities
        supports = {f"supports_{name}": value for name, value in capabilities.items() if isinstance(value, bool)}
        others = {other: capabilities[name] for other, name in _OTHER_NAMES.items()}
        return MappingProxyType({**self._given, **capabilities, **supports, **others})

    @property
    def libs(self) -> tuple[str, ...]:
        return self._listed("libs")

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Under which operators look for implementations, the most specific first."""
        model = [str(self._given["device"])] if "device" in self._given else []
        kind_keys = self._listed("keys") or (self.capabilities.device_class, *self.kind.keys)
        own_name = () if self._listed("keys") else (self.kind.name,)
        return tuple(dict.fromkeys([*model, *own_name, *kind_keys]))

    def _listed(self, name: str) -> tuple[str, ...]:
        value = self._given.get(name)
        return value if isinstance(value, tuple) else ()

    def with_attrs(self, **attrs: Attribute) -> Target:
        """The same target with these settings and capabilities changed."""
        return Target(" ".join([str(self), *(_format_option(name, value) for name, value in attrs.items())]))

    @property
    def _compiler_settings(self) -> dict[str, Attribute]:
        """All that a compiler may go by, besides the capabilities."""
        return {name: self._given[name] for name in ("device", "arch", "mcpu", "keys", "libs") if name in self._given}

    def detached(self) -> Target:
        """The same capabilities, spelled out instead of taken from a device of this machine."""
        defaults = self.kind.capabilities
        settings = {name: value for name, value in self._given.items() if name in _SETTINGS}
        changed = {name: value for name, value in self.capabilities.items() if value != defaults.get(name)}
        return Target(self.kind.name).with_attrs(**settings, **changed)

    @staticmethod
    def current(allow_none: bool = True) -> Target | None:
        """The target of the innermost `with` statement."""
        entered = _entered.get()
        if not entered and not allow_none:
            raise ArgumentError("no target is current; write `with cw.Target(...):` around this")
        return entered[-1] if entered else None

    def __enter__(self) -> Target:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __str__(self) -> str:
        return " ".join([self.kind.name, *(_format_option(name, value) for name, value in self._given.items())])

    def __repr__(self) -> str:
        return f"Target({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and (self.kind, self._given) == (other.kind, other._given)

    def __hash__(self) -> int:
        return hash((self.kind, frozenset(self._given.items())))


def _format_option(name: str, value: Attribute) -> str:
    text = ",".join(value) if isinstance(value, tuple) else str(int(value) if isinstance(value, bool) else value)
    return f"-{name}={shlex.quote(text)}"


def _parse_option(option: str, kind: TargetKind) -> tuple[str, Attribute]:
    spelled, equals, text = option.lstrip("-").partition("=")
    name = _OTHER_NAMES.get(spelled, spelled.removeprefix("supports_"))
    examples = {**OF_DEVICE, **_SETTINGS, **kind.capabilities}
    if not option.startswith("-") or name not in examples:
        raise ArgumentError(f"target {kind.name} has no option {option!r}; it has -{', -'.join(examples)}")
    example = examples[name]
    if name == "profile":
        return name, anchored(text)
    if isinstance(example, bool):
        if equals and text.lower() not in _TRUTH:
            raise ArgumentError(f"target option {option!r} must be 0 or 1")
        return name, not equals or _TRUTH[text.lower()]
    if isinstance(example, int):
        if not text.isdecimal():
            raise ArgumentError(f"target option {option!r} must be a whole number")
        if name == "thread_warp_size" and int(text).bit_count() != 1:
            raise ArgumentError(f"target option {option!r} must be a power of two")
        if name == "max_blocks_per_axis" and int(text) < 1:
            raise ArgumentError(f"target option {option!r} must be at least 1")
        return name, int(text)
    return name, tuple(filter(None, text.split(","))) if isinstance(example, tuple) else text
