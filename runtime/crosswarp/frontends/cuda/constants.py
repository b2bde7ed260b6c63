"""Stand in for the host's cudaMemcpyToSymbol."""

import math
import re
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from crosswarp.errors import ArgumentError
from crosswarp.frontends.cuda.debug_types import DebugTypes, Node
from crosswarp.frontends.cuda.selection import Selection


def lacking_values(selection: Selection) -> Iterator[tuple[str, str]]:
    """The name and the place of each variable of the device that has no initializer."""
    for each in selection.kept:
        if each.kind == "variable" and re.search(r"__(constant|device|managed)__", each.head):
            # An initializer's own commas follow the `=` or the brace that shows it.
            declarators = re.sub(r"\[[^\]]*\]", "", each.code[len(each.before_name) :])
            for name in each.names:
                if re.search(rf"\b{name}\s*(__\w+\(.*?\)+\s*)?[,;]", declarators):
                    yield name, "{}:{}".format(*selection.program.origin(each.at))


def first_values(types: DebugTypes, lacking: Mapping[str, str], given: Mapping[str, ArrayLike]) -> dict[str, bytes]:
    """By symbol."""
    return {
        symbol: _packed(types, name, type, np.asarray(given[name]))
        for name, symbol, type in types.variables()
        if name in given and name in lacking
    }


def _packed(types: DebugTypes, name: str, type: Node, values: np.ndarray) -> bytes:
    """The values fill its numbers in order, as in an initializer, and the rest are zero."""
    element, extents, _ = types.elements(type)
    size, members = types.size(element), types.members(element)
    whole = np.zeros(math.prod(extents) * size, "uint8")
    if values.dtype.names or not members:
        if values.nbytes > whole.size or not (values.dtype.names or values.dtype == "uint8"):
            raise ArgumentError(f"`{name}` takes records or uint8 of up to {whole.size} bytes, not {values.nbytes}")
        return values.tobytes().ljust(whole.size, b"\0")
    values = values.ravel()
    if not np.can_cast(values.dtype, "float64", "same_kind") or not np.isfinite(values).all():
        wrong = next(
            (each for each in values.tolist() if not isinstance(each, int | float) or not math.isfinite(each)), values
        )
        raise ArgumentError(f"constants must be finite numbers, not {wrong!r}")
    if values.size > (count := math.prod(extents) * len(members)):
        raise ArgumentError(f"`{name}` holds {count} numbers, but constants gives it {values.size}")
    for position, member in enumerate(members[: values.size]):
        own = values[position :: len(members)]
        if member.role == "array" and own.any():
            raise ArgumentError(f"`{name}{member.name}` is a pointer, which constants cannot set")
        if member.role == "scalar":
            np.ndarray(own.shape, member.dtype.numpy, whole, member.offset, (size,))[:] = own.astype(member.dtype.numpy)
    return whole.tobytes()
