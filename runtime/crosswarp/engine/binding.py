"""Give each storage of a kernel its memory for one launch."""

import ctypes
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crosswarp.engine import limits
from crosswarp.engine.errors import LimitExceeded
from crosswarp.engine.ir import MIDDLE, Space, Storage, address_of
from crosswarp.engine.launch import (
    ALIGNMENT,
    Argument,
    GridBarrier,
    Image,
    Launch,
    Memory,
    ModuleVariable,
    Packed,
    Shared,
    View,
)
from crosswarp.engine.native import request
from crosswarp.engine.native.lowering import Layout

_RECORDS = 64
"""The bytes that the core may keep for each byte of an array, but for those that atomics touch."""


class Array(NamedTuple):
    """What an address can point into."""

    name: str
    space: Space
    memory: int
    offset: int
    nbytes: int
    element_bytes: int
    skew: int = 0
    """How far its address is from an aligned one. The core counts its offsets from that."""
    is_data: bool = True
    """False for the parameters and the constants of the kernel."""


class Bound:
    def __init__(self, layout: Layout, launch: Launch, has_pointers: bool = False) -> None:
        """With `has_pointers`, addresses behave as numbers too: see `_stretches`."""
        self.arrays: list[Array] = []
        self._is_patient = launch.is_patient
        self._stretches = _stretches(_views(launch.arguments.values())) if has_pointers else {}
        self._placed: dict[View, int] = {}
        self._memories: list[tuple[Space, Memory | int]] = [(Space.PRIVATE, 0), (Space.GLOBAL, 0)]
        """With the size of those that the core provides."""
        self._numbers: dict[Memory, int] = {}
        self._stored: dict[int, Memory] = {}
        self.copies: dict[int, Memory] = {}
        """What the latest attempt has stored to, by the number of the memory."""
        self._addressed: list[Array] = []
        self._first_addressed = len(layout.storages)
        for number, storage in enumerate(layout.storages):
            if storage.space is Space.PRIVATE:
                home = layout.homes.get(number, 0)
                self.arrays.append(Array(storage.name, Space.PRIVATE, 0, home, storage.size, storage.element_bytes))
            else:
                self.arrays.append(self._array(storage, _argument_for(storage, launch)))
        self._grid_barriers = [
            self.arrays[i].memory for i, each in enumerate(layout.storages) if each.slot == GridBarrier()
        ]
        self.arrays += self._addressed

    def _array(self, storage: Storage, argument: Argument | None) -> Array:
        if isinstance(argument, Image):
            if not storage.is_extent:
                return self._view(argument.texels, Space.IMAGE)
            format = argument.channels, argument.channel_type, argument.texels.element_bytes
            argument = Packed(struct.pack("<6I", *argument.extent, *format))
        if isinstance(argument, View):
            return self._view(argument, Space.GLOBAL)
        if isinstance(argument, Shared):
            return self._shared(
                argument if argument.name else Shared(storage.name, argument.nbytes, storage.element_bytes)
            )
        if storage.space is Space.SHARED:
            return self._shared(Shared(storage.name, storage.size, storage.element_bytes))
        data = self._filled(argument) if argument else storage.data
        if data is None:
            return Array(storage.name, Space.GLOBAL, 1, 0, 0, storage.element_bytes)
        memory = Memory(np.frombuffer(data, np.uint8))
        array = self._view(View(storage.name, memory, 0, len(data), storage.element_bytes), Space.GLOBAL)
        return array._replace(is_data=False)

    def _shared(self, shared: Shared) -> Array:
        self._memories.append((Space.SHARED, min(shared.nbytes, MIDDLE)))
        return Array(shared.name, Space.SHARED, len(self._memories) - 1, 0, shared.nbytes, shared.element_bytes)

    def _filled(self, packed: Packed) -> bytes:
        data = bytearray(packed.data)
        for offset, target in packed.addresses.items():
            struct.pack_into("<Q", data, offset, self._address(target))
        return bytes(data)

    def _address(self, target: View | Packed) -> int:
        if isinstance(target, Packed):
            return self._add(self._array(Storage("", Space.GLOBAL), target))
        if (whole := self._stretches.get(target)) is None:
            return self._add(self._view(target, Space.GLOBAL))
        if whole not in self._placed:
            array = self._view(whole, Space.GLOBAL)._replace(skew=whole.offset % ALIGNMENT)
            self._placed[whole] = self._add(array) + array.skew
        return self._placed[whole] + target.offset - whole.offset

    def _add(self, array: Array) -> int:
        self._addressed.append(array)
        return address_of(self._first_addressed + len(self._addressed) - 1)

    def _view(self, view: View, space: Space) -> Array:
        memory = view.memory
        assert 0 <= view.offset <= view.offset + view.nbytes <= memory.data.nbytes
        assert all(each.flags.c_contiguous and each.nbytes == memory.data.nbytes for each in memory.parts)
        if memory not in self._numbers:
            self._numbers[memory] = len(self._memories)
            self._memories.append((space, memory))
        return Array(view.name, space, self._numbers[memory], view.offset, view.nbytes, view.element_bytes)

    def allow_stores(self, number: int) -> None:
        memory = self._memories[number][1]
        assert isinstance(memory, Memory)
        self._stored[number] = memory

    def sole_storage_of(self, number: int) -> set[int]:
        """None if the memory is aliased, since the store may have come through any of its storages."""
        found = {storage for storage, each in enumerate(self.arrays) if each.memory == number}
        return found if len(found) == 1 else set()

    def allow_stores_through(self, storage: int) -> None:
        """The arrays that are given by address can differ between launches. A wrong guess only costs a copy."""
        if storage < len(self.arrays) and isinstance(self._memories[self.arrays[storage].memory][1], Memory):
            self.allow_stores(self.arrays[storage].memory)

    def attach(self, wanted: request.Request) -> None:
        """Each attempt gets new copies of what it stores to."""
        self.copies = {}
        allowed = limits.MEGABYTES.value << 20
        copied = sum(memory.nbytes for memory in self._stored.values())
        if self._is_patient:
            allowed = limits.MEGABYTES.unless_default((allowed + _RECORDS * copied) >> 20) << 20
        if copied > allowed:
            raise LimitExceeded(f"checking needs a copy of {copied >> 20:,} MB of arrays; {limits.MEGABYTES.advice}")
        memories = (request.Memory * len(self._memories))()
        for number, (space, memory) in enumerate(self._memories):
            if isinstance(memory, int):
                memories[number] = request.Memory(None, None, memory, space, space is Space.PRIVATE)
                continue
            if number in self._stored:
                memory = self.copies[number] = memory.copy()
            data, written = memory.data, None if memory.written is None else memory.written.ctypes.data
            memories[number] = request.Memory(data.ctypes.data, written, data.nbytes, space, number in self._stored)
        first, stride = ctypes.addressof(memories), ctypes.sizeof(request.Memory)
        allocations = [
            request.Allocation(
                first + each.memory * stride, each.offset - each.skew, each.nbytes + each.skew, each.skew
            )
            for each in self.arrays
        ]
        wanted.grid_barrier = next((first + number * stride for number in self._grid_barriers), None)
        wanted.memories, wanted.memory_count = memories, len(memories)
        wanted.allocations = (request.Allocation * len(allocations))(*allocations)
        wanted.allocation_count, wanted.memory_limit = len(allocations), min(allowed - copied, 2**62)

    def keep_results(self) -> None:
        for memory, number in self._numbers.items():
            if copy := self.copies.get(number):
                memory.data, memory.written = copy.data, copy.written
                if copy.written is not None and copy.written.all():
                    memory.written = None

    @property
    def nbytes(self) -> int:
        return sum(memory.nbytes for memory in self._numbers)

    def content(self) -> Iterator[bytes | memoryview]:
        """All that `attach` gives the core."""
        arrays = [(each.memory, each.offset, each.nbytes, each.skew) for each in self.arrays]
        sizes = [(space, m if isinstance(m, int) else [each.size for each in m.parts]) for space, m in self._memories]
        yield repr((arrays, sizes, self._grid_barriers, self._is_patient)).encode()
        yield from (each.data for memory in self._numbers for each in memory.parts)


def _argument_for(storage: Storage, launch: Launch) -> Argument | None:
    if not isinstance(storage.slot, ModuleVariable):
        return None if storage.slot is None else launch.arguments.get(storage.slot)
    memory = launch.variables.get(storage.slot.symbol)
    if memory is None or memory.data.nbytes < storage.size:
        first = (storage.data or b"") if memory is None else memory.data.tobytes()
        written = None if memory is None else (np.arange(storage.size) < len(first)).view(np.uint8)
        memory = Memory(np.frombuffer(first.ljust(storage.size, b"\0"), np.uint8), written)
        launch.variables[storage.slot.symbol] = memory
    return View(storage.name, memory, 0, memory.data.nbytes, storage.element_bytes)


def _views(arguments: Iterable[Argument]) -> Iterator[View]:
    for each in arguments:
        if isinstance(each, View):
            yield each
        elif isinstance(each, Packed):
            yield from _views(each.addresses.values())


def _stretches(views: Iterable[View]) -> dict[View, View]:
    """Views that overlap or touch are one array to the core, so that their addresses compare and subtract."""
    groups: dict[Memory, list[tuple[View, list[View]]]] = defaultdict(list)
    for view in sorted(views, key=lambda each: (each.offset, -each.nbytes)):
        known = groups[view.memory]
        whole, members = known.pop() if known and view.offset <= _end(known[-1][0]) else (view, [])
        known.append((replace(whole, nbytes=max(_end(whole), _end(view)) - whole.offset), [*members, view]))
    return {view: whole for known in groups.values() for whole, members in known for view in members}


def _end(view: View) -> int:
    return view.offset + view.nbytes
