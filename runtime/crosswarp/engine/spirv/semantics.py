"""What scopes, memory semantics and memory operands mean to the engine. docs/memory-model.md gives the reasons."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crosswarp.engine.ir import Constant, Scope, Space, Trait
from crosswarp.engine.spirv.context import Context, Pointer
from crosswarp.engine.spirv.module import StorageClass

_SCOPES = (Scope.DEVICE, Scope.DEVICE, Scope.BLOCK, Scope.SUBGROUP, Scope.THREAD, Scope.DEVICE)
_CLASSES = {0x40: Space.GLOBAL, 0x100: Space.SHARED, 0x200: Space.GLOBAL, 0x800: Space.IMAGE}
_ACQUIRES, _RELEASES, _MAKES_AVAILABLE, _MAKES_VISIBLE = 0x1A, 0x1C, 0x2000, 0x4000
_VOLATILE, _ALIGNED, _AVAILABLE, _VISIBLE, _NOT_PRIVATE = 1, 2, 8, 16, 32
_WIDEST_ALIGNMENT = 128

# HLSL, WGSL and Slang promise that a barrier makes a block's writes visible to it, with no word on the buffer.
_LANGUAGES_WITH_COHERENT_BLOCKS = {5, 10, 11}
_COMPILERS_OF_THOSE = {14, 23, 28, 40}
_PRIVATE_CLASSES = (StorageClass.FUNCTION, StorageClass.PRIVATE, StorageClass.GENERIC)


def scope(c: Context, id: int) -> Scope:
    return _SCOPES[c.number(id)]


def orders(c: Context, id: int, implied: int = 0) -> tuple[int, int]:
    """The spaces that these semantics acquire and release, with a bit for each."""
    bits, spaces = c.number(id), implied
    for bit, space in _CLASSES.items():
        spaces |= bool(bits & bit) << space
    return spaces * bool(bits & _ACQUIRES), spaces * bool(bits & _RELEASES)


def each_case(c: Context, scope: int, *semantics: int, names_spaces: bool = False) -> Iterator[None]:
    """The core needs these as constants, so what the caller writes is repeated for each meaning that they can have."""
    b, ids = c.builder, (scope, *semantics)
    id = next((each for each in ids if not isinstance(c.scalar(each), Constant)), None)
    if id is None:
        yield
        return
    given = c.scalar(id)
    if id == scope:
        cases, meaning = [1, 2, 3, 4], b.select(b.compare("ult", b.op("sub", given, 1), 4), given, 1)
    else:
        spaces = [0x100 * each for each in (0, 1, 2, 3, 8, 9, 10, 11)] if names_spaces else [0]
        cases, meaning = [each | order for each in spaces for order in (0, 2, 4, 6)], b.op("and", given, spaces[-1])
        for bit, orders in ((2, _ACQUIRES), (4, _RELEASES)):
            meaning = b.select(b.compare("ne", b.op("and", given, orders), 0), b.op("or", meaning, bit), meaning)
    for case in cases:
        with b.when(b.compare("eq", meaning, case)), c.assuming(id, case):
            yield from each_case(c, *ids, names_spaces=names_spaces)


def spaces_of(pointer: Pointer) -> int:
    if pointer.storage_class == StorageClass.GENERIC:
        return 1 << Space.GLOBAL | 1 << Space.SHARED
    own = {StorageClass.WORKGROUP.value: Space.SHARED, StorageClass.IMAGE.value: Space.IMAGE}
    return 1 << own.get(pointer.storage_class, Space.GLOBAL)


class Operands(NamedTuple):
    alignment: int = 1
    is_volatile: bool = False
    is_private: bool = True
    scope: Scope | None = None
    """Within which the access itself makes a write available or visible."""
    traits: int = 0


def memory_operands(c: Context, words: Sequence[int]) -> tuple[Operands, Sequence[int]]:
    """The first set of them, and the words after it."""
    if not words:
        return Operands(), ()
    mask, *rest = words
    alignment = rest.pop(0) if mask & _ALIGNED else 1
    scopes = [scope(c, rest.pop(0)) for bit in (_AVAILABLE, _VISIBLE) if mask & bit]
    alignment = min(alignment & -alignment, _WIDEST_ALIGNMENT) or 1
    return Operands(alignment, bool(mask & _VOLATILE), not mask & _NOT_PRIVATE, min(scopes, default=None)), rest


def traits(pointer: Pointer, operands: Operands) -> int:
    polls = operands.is_volatile or pointer.is_coherent or operands.scope == Scope.DEVICE
    may_be_private = not pointer.storage and pointer.storage_class in _PRIVATE_CLASSES
    return Trait.POLLS.value * polls | Trait.ANY_SPACE.value * may_be_private | operands.traits


def reach(c: Context, pointer: Pointer, operands: Operands, writes: bool) -> Scope:
    module = c.module
    if module.is_opencl or pointer.is_coherent or pointer.storage_class in (StorageClass.WORKGROUP, *_PRIVATE_CLASSES):
        return Scope.DEVICE
    is_promised = module.language in _LANGUAGES_WITH_COHERENT_BLOCKS or module.generator in _COMPILERS_OF_THOSE
    least = Scope.BLOCK if is_promised else Scope.THREAD
    if operands.is_private:
        return least
    return max(least, operands.scope or least, _widest_flush(c, _MAKES_AVAILABLE if writes else _MAKES_VISIBLE))


def _widest_flush(c: Context, bit: int) -> Scope:
    """Of any barrier or atomic that makes all that is not private available, or visible."""
    if (key := ("flush", bit)) not in c.memo:
        first = {"ControlBarrier": 1, "MemoryBarrier": 0, "AtomicStore": 1, "AtomicFlagClear": 1}
        pairs = [
            op.words[first.get(op.name, 3) :][:2]
            for function in c.module.functions.values()
            for op in function.ops()
            if op.name in first or op.name.startswith("Atomic")
        ]
        c.memo[key] = max((scope(c, id) for id, bits in pairs if c.number(bits) & bit), default=Scope.THREAD)
    return Scope(c.memo[key])
