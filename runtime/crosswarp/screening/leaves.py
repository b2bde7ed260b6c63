"""A kernel's parameters, taken apart into numbers and arrays, and what the kernel does with each."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, Literal

from crosswarp.engine.influence import Influence, Passed
from crosswarp.engine.launch import Binding, PushConstants, Slot
from crosswarp.kernel.places import ADDRESS_BYTES, ImageType
from crosswarp.kernel.signature import Parameter, Signature
from crosswarp.runtime.shader_call import path_of
from crosswarp.tir.dtype import DType

Use = Literal["array", "amount", "flag", "data"]
"""An amount is ordered, divides or leads to an address. A flag only decides branches, and data not even those."""


@dataclass(frozen=True, eq=False)
class Leaf:
    parameter: Parameter
    """With its whole path as its name."""
    position: int
    """Of the argument that holds it."""
    image: ImageType | None
    mask: int
    """The kernel's inputs that are its value, or an array's content."""
    use: Use
    matters: bool
    """Whether it can decide a branch or an address."""
    divides: bool
    is_bare: bool
    """Whether it is declared as a number, and only seems to be an address."""

    @property
    def is_whole_number(self) -> bool:
        param = self.parameter
        return (
            self.use != "array"
            and param.dtype.is_integer
            and param.dtype != "bool"
            and not (param.nbytes or param.is_sampler)
        )

    @property
    def is_texture(self) -> bool:
        """Or a surface, of CUDA."""
        return self.image is not None and self.parameter.role == "scalar"

    @property
    def name(self) -> str:
        return self.parameter.name


def leaves_of(signature: Signature, is_opencl: bool, has_bare_pointers: bool, influence: Influence) -> list[Leaf]:
    """With `has_bare_pointers`, any number of 64 bits may be an address."""
    deciding = reduce(or_, (*influence.accesses.values(), *influence.reaching.values()), 0)
    made = []
    for position, param, slot, offset, image in _placed(signature, is_opencl):
        size = ADDRESS_BYTES if param.role == "array" else param.nbytes or param.dtype.nbytes
        own = [
            (1 << bit, each.is_followed)
            for bit, each in enumerate(influence.inputs)
            if isinstance(each, Passed) and each.slot == slot
            if offset is None or (each.start < offset + size and offset < each.stop)
        ]
        followed = sum(bit for bit, is_followed in own if is_followed)
        is_wide = param.role == "scalar" and param.dtype.is_integer and size == ADDRESS_BYTES and not param.nbytes
        if is_bare := has_bare_pointers and is_wide and followed > 0:
            param = Parameter(param.name, "array", DType("uint32"))
        is_array = param.role == "array" or image is not None
        mask = followed if is_array and offset is not None else sum(bit for bit, _ in own)
        use: Use = (
            "array" if is_array else "amount" if mask & influence.amounts else "flag" if mask & deciding else "data"
        )
        made.append(
            Leaf(param, position, image, mask, use, bool(mask & deciding), bool(mask & influence.divisors), is_bare)
        )
    return made


def _placed(
    signature: Signature, is_opencl: bool
) -> Iterator[tuple[int, Parameter, Slot, int | None, ImageType | None]]:
    """The offset is that of a number or an address in its slot. An array that is the slot itself has none."""
    position = 0
    for number, param in enumerate(signature.parameters):
        if param.role == "shared":
            continue
        if signature.layout is not None:
            place = signature.layout[number]
            slot = PushConstants() if place.binding is None else Binding(*place.binding, place.element)
            yield position, param, slot, place.offset, place.image
        elif is_opencl:
            yield position, param, number, None, param.image
        else:
            for member in param.members or [replace(param, name="")]:
                yield position, replace(member, name=param.name + member.name), number, member.offset, member.image
        position += 1


def starting_with(name: str, leaves: Iterable[Leaf]) -> list[Leaf]:
    """The leaf of this name, or those of the structure or the vector."""
    return [each for each in leaves if re.match(rf"{re.escape(name)}($|[.[])", each.name)]


def as_arguments(signature: Signature, values: Mapping[Leaf, object]) -> list[object]:
    """A structure of CUDA is a dict."""
    parameters = [each for each in signature.parameters if each.role != "shared"]
    made: dict[int, Any] = {}
    for leaf, value in values.items():
        node, key = made, leaf.position
        for step in path_of(leaf.name)[1:] if parameters[leaf.position].members else ():
            node, key = node.setdefault(key, {}), step.lstrip(".")  # type: ignore[assignment]
        node[key] = value
    return [made[position] for position in range(len(parameters))]
