"""Call Vulkan through the raw `lib` and `ffi` of the `vulkan` package.

The package's own wrappers are slow, and free nested structures while they are still pointed to.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from vulkan import ffi as ffi
from vulkan import lib as lib

from crosswarp.errors import DeviceError

WHOLE_SIZE = 2**64 - 1


@cache
def _structure_types() -> dict[str, int]:
    prefix = "VK_STRUCTURE_TYPE_"
    values = ffi.typeof("VkStructureType").relements
    return {name.removeprefix(prefix).replace("_", ""): value for name, value in values.items()}


def _keeping(pointer: Any, referents: object) -> Any:
    """The same pointer, which keeps alive what its memory points to."""
    return ffi.gc(pointer, lambda _: referents)


def struct(name: str, **fields: Any) -> Any:
    """A pointer to a new `Vk<name>`. It has its `sType`, and the fields not given are zero."""
    if (structure_type := _structure_types().get(name.upper())) is not None:
        fields["sType"] = structure_type
    return _keeping(ffi.new(f"Vk{name}*", fields), fields)


def array(name: str, structs: Sequence[Any]) -> Any:
    """Copies of what `struct` gave, side by side."""
    # `ffi.gc` loses a length that is not in the type, and a loop over the result would then run past its end.
    return _keeping(ffi.new(f"Vk{name}[{len(structs)}]", [each[0] for each in structs]), structs)


def strings(texts: Sequence[str]) -> Any:
    each = [ffi.new("char[]", name.encode()) for name in texts]
    return _keeping(ffi.new("char*[]", each), each)


def chain(structs: Sequence[Any]) -> Any:
    """Links the structures through `pNext`, and gives the value for the `pNext` before them."""
    following = ffi.NULL
    for each in reversed(structs):
        each.pNext, following = following, each
    return _keeping(following, structs) if structs else following


def text(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace"))


def check(function: str, result: int) -> None:
    if result < 0:
        raise DeviceError(f"{function} failed with {ffi.string(ffi.cast('VkResult', result))}")


def call(function: str, *args: Any) -> None:
    check(function, getattr(lib, function)(*args) or 0)


def create(function: str, handle_type: str, *args: Any) -> Any:
    """Calls a function whose last parameter receives a handle."""
    handle = ffi.new(f"Vk{handle_type}*")
    call(function, *args, handle)
    return handle[0]


def listed(function: str, item_type: str, *args: Any) -> Any:
    """Calls a function whose last parameters are a count and an array. Keep the array while its items are in use."""
    count = ffi.new("uint32_t*")
    call(function, *args, count, ffi.NULL)
    items = ffi.new(f"Vk{item_type}[]", count[0])
    call(function, *args, count, items)
    return items
