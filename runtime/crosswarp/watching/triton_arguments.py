"""Give the engine the arguments of a Triton kernel, and PyTorch's tensors what the kernel wrote."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import ALIGNMENT, Bytes, Memory, Packed, View
from crosswarp.errors import ArgumentError

NULL = Packed(bytes(8))
_FLOATS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "f32": "float32", "fp64": "float64"}

Leaf = tuple[str, str, Any]
"""A parameter of the PTX: its name, Triton's name for its type, and its value."""


def leaves(name: str, type: Any, value: Any) -> Iterator[Leaf]:
    if isinstance(type, tuple):
        for position, each in enumerate(zip(type, value, strict=True)):
            yield from leaves(f"{name}[{position}]", *each)
    elif type.startswith("tensordesc"):
        from triton.backends.driver import decompose_descriptor, expand_signature

        for each in zip(expand_signature([type], None, ""), decompose_descriptor(value), strict=True):
            yield name, *each
    elif type != "constexpr":
        yield name, type, value


class Tensors:
    """Those that share memory do so in the engine too. Each reaches from its first element to its last."""

    def __init__(self, given: list[Leaf]) -> None:
        pointers = [(name, _tensor(name, value)) for name, type, value in given if _is_address(type, value)]
        self._stretches: list[tuple[int, Memory, list[tuple[int, Any]]]] = []
        spans = sorted(((each.data_ptr(), _nbytes(each), each) for _, each in pointers), key=lambda span: span[:2])
        groups: list[list[tuple[int, int, Any]]] = []
        for span in (each for each in spans if each[1]):
            if not groups or span[0] >= max(start + nbytes for start, nbytes, _ in groups[-1]):
                groups.append([])
            groups[-1].append(span)
        for group in groups:
            # Triton's vector loads count on the address that the tensor really has.
            first = group[0][0] - group[0][0] % ALIGNMENT
            data = np.zeros(max(start + nbytes for start, nbytes, _ in group) - first, np.uint8)
            parts = [(start - first, _bytes_of(tensor, nbytes)) for start, nbytes, tensor in group]
            for at, part in parts:
                data[at : at + len(part)] = part.cpu().numpy()
            self._stretches.append((first, Memory(data), parts))
        self._before: list[Bytes] = [memory.data for _, memory, _ in self._stretches]
        self._given = given

    def arguments(self) -> list[Packed]:
        return [self._argument(*each) for each in self._given]

    def _argument(self, name: str, type: str, value: Any) -> Packed:
        if not type.startswith("*"):
            return Packed(_number(type, value))
        if not _is_address(type, value):
            return NULL
        tensor = _tensor(name, value)
        start, nbytes, memory, offset = tensor.data_ptr(), _nbytes(tensor), Memory(np.zeros(0, np.uint8)), 0
        for first, each, parts in self._stretches:
            if nbytes and any(first + at == start for at, _ in parts):
                memory, offset = each, start - first
        return Packed(bytes(8), {0: View(name, memory, offset, nbytes, tensor.element_size())})

    def rewind(self) -> list[Bytes]:
        """Takes the results of a run, and leaves the memory as it was before."""
        results = [memory.data for _, memory, _ in self._stretches]
        for (_, memory, _), before in zip(self._stretches, self._before, strict=True):
            memory.data = before
        return results

    def store(self, results: list[Bytes]) -> None:
        import torch

        for (_, _, parts), before, after in zip(self._stretches, self._before, results, strict=True):
            for at, part in parts if after is not before else ():
                part.copy_(torch.from_numpy(after[at : at + len(part)]))


def _is_address(type: str, value: Any) -> bool:
    return type.startswith("*") and value is not None and not (isinstance(value, int) and value == 0)


def _tensor(name: str, value: Any) -> Any:
    if not hasattr(value, "untyped_storage"):
        value = getattr(value, "base", value)  # From `triton.reinterpret`.
    if not hasattr(value, "untyped_storage"):
        raise NotCheckable(f"argument `{name}` is not a PyTorch tensor, so the checker does not know its size")
    if value.is_meta:
        raise ArgumentError(f"argument `{name}` is a meta tensor, which has no memory")
    return value


def _nbytes(tensor: Any) -> int:
    last = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size()) if tensor.numel() else 0


def _bytes_of(tensor: Any, nbytes: int) -> Any:
    """A tensor of its own, so that autograd sees no write, as it sees none of a kernel's."""
    import torch

    start = tensor.storage_offset() * tensor.element_size()
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage(), start, (nbytes,))


def _number(type: str, value: Any) -> bytes:
    if type in _FLOATS:
        import torch

        number = torch.tensor([float(value)], dtype=torch.float64).to(getattr(torch, _FLOATS[type]))
        return bytes(number.view(torch.uint8).tolist())
    if type[0] not in "iu" or not type[1:].isdecimal():
        raise NotCheckable(f"the checker cannot pass an argument of Triton's type {type}")
    size = max(int(type[1:]) // 8, 1)
    return (int(value) % (1 << 8 * size)).to_bytes(size, "little")
