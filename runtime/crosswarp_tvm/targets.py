"""Targets, as TVM's programs make and read them."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import crosswarp as cw

_own_attrs: Any = cw.Target.attrs
_NO_EFFECT = re.compile(r"\s-(model=\S*|supports_(8bit_buffer|16bit_buffer|storage_buffer_storage_class)=1\b)")
"""`-model` only labels TVM's tuning logs, and a type that a device supports can be stored."""


class _AnyTarget(type):
    def __instancecheck__(cls, value: object) -> bool:
        """A program is also handed targets that crosswarp made."""
        return isinstance(value, cw.Target) if cls is Target else super().__instancecheck__(value)


class Target(cw.Target, metaclass=_AnyTarget):
    def __init__(self, target: Any, host: object = None) -> None:
        """The host's part of a function is run by Python."""
        super().__init__(target)

    @staticmethod
    def check_and_update_host_consist(target: Any, host: Any = None) -> tuple["Target", Any]:
        return Target(target), host


def init_without_model(target: cw.Target, text: Any) -> None:
    """TVM's options may be in any target string, such as those that the plugin reads."""
    cw.Target.__init__(target, _NO_EFFECT.sub("", text) if isinstance(text, str) else text)


def attrs(target: cw.Target) -> Mapping[str, Any]:
    """TVM tells storing a narrow type from computing in it. Our capabilities cover both."""
    own = _own_attrs.fget(target)
    buffers = {"supports_8bit_buffer": own["int8"], "supports_16bit_buffer": own["int16"] or own["float16"]}
    return MappingProxyType({**own, **buffers})
