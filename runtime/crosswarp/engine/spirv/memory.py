"""Pointers, loads and stores."""

from collections.abc import Iterator, Sequence

from crosswarp.engine import ir
from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import Access, Action, Constant, Scope, Site, Space, Trait, Value
from crosswarp.engine.spirv import semantics
from crosswarp.engine.spirv.builtins import built_in
from crosswarp.engine.spirv.components import touched
from crosswarp.engine.spirv.composites import pick
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, effect, value
from crosswarp.engine.spirv.module import Decoration, Decorations, StorageClass
from crosswarp.engine.spirv.semantics import Operands
from crosswarp.engine.spirv.types import Type

PLAIN = Operands()
_LARGEST_UNROLLED_COPY = 1024
_AGGREGATES = ("Struct", "Array")


def is_coherent(decorations: Decorations) -> bool:
    return Decoration.COHERENT in decorations or Decoration.VOLATILE in decorations


def moved(c: Context, pointer: Pointer, count: Value, stride: int) -> Pointer:
    address = c.builder.op("add", pointer.address, c.builder.op("mul", count, stride))
    return pointer._replace(address=address, is_whole=False, cast_from=None)


def checked_address(c: Context, pointer: Pointer, site: Site) -> Value:
    address = pointer.address
    for index, length in pointer.checks:
        if not (isinstance(index, Constant) and index.bits < length):
            address = c.builder.check_index(address, index, length, site)
    return address


def _runs(offsets: Sequence[int], types: Sequence[ir.Type]) -> Iterator[slice]:
    """Padding belongs to no access."""
    first = 0
    for last in range(1, len(offsets)):
        end = offsets[last] + types[last].size
        if offsets[last] != offsets[last - 1] + types[last - 1].size or end - offsets[first] > ir.LARGEST_ACCESS:
            yield slice(first, last)
            first = last
    if offsets:
        yield slice(first, len(offsets))


def _accesses(
    c: Context, pointer: Pointer, offsets: Sequence[int], types: Sequence[ir.Type], site: Site
) -> Iterator[tuple[slice, Value, Access]]:
    address = checked_address(c, pointer, site)
    for run in _runs(offsets, types):
        start, end = offsets[run.start], offsets[run.stop - 1] + types[run.stop - 1].size
        own = Site(site.action, site.place, end - start, 1 if start else site.alignment, *site[4:])
        within = tuple([offset - start for offset in offsets[run]])
        yield run, c.builder.op("add", address, start), Access(own, within, pointer.storage)


def _site(c: Context, action: Action, pointer: Pointer, operands: Operands, traits: int = 0) -> Site:
    traits |= semantics.traits(pointer, operands)
    reach = semantics.reach(c, pointer, operands, action is Action.WRITE)
    c.builder.program.uses_width |= reach is Scope.SUBGROUP
    return Site(action, c.builder.place, 0, operands.alignment, traits, reach=reach)


def read(
    c: Context,
    pointer: Pointer,
    offsets: Sequence[int],
    types: Sequence[ir.Type],
    operands: Operands = PLAIN,
    copies: bool = False,
) -> Scalars:
    scalars: list[Value] = []
    may_be_shared = pointer.storage_class in (StorageClass.WORKGROUP, StorageClass.GENERIC)
    site = _site(c, Action.READ, pointer, operands, Trait.COPIES.value * (copies and may_be_shared))
    for run, address, access in _accesses(c, pointer, offsets, types, site):
        scalars += c.builder.load(address, types[run], access)
    return tuple(scalars)


def write(
    c: Context, pointer: Pointer, offsets: Sequence[int], scalars: Scalars, operands: Operands = PLAIN, traits: int = 0
) -> None:
    site = _site(c, Action.WRITE, pointer, operands, traits)
    for run, address, access in _accesses(c, pointer, offsets, [each.type for each in scalars], site):
        c.builder.store(address, scalars[run], access)


def load(c: Context, pointer: Pointer, operands: Operands = PLAIN) -> Scalars:
    type = pointer.pointee
    if pointer.built_in is not None:
        scalars = built_in(c, pointer.built_in, type.scalars[0])
        if len(scalars) == type.count:
            return tuple(scalars)
        return (pick(c.builder, scalars, c.builder.op("udiv", pointer.address, type.size)),)
    return read(c, pointer, type.offsets, type.scalars, operands, type.kind in _AGGREGATES)


def store(c: Context, pointer: Pointer, scalars: Scalars, operands: Operands = PLAIN) -> None:
    type = pointer.pointee
    if tuple([each.type for each in scalars]) != type.scalars:
        raise Mismatch("it stores a value of another type than its pointer's")
    write(c, pointer, type.offsets, scalars, operands, Trait.COPIES.value * (type.kind in _AGGREGATES))


@value("Load")
def _load(c: Context, type: Type, source: int, *words: int) -> Scalars | Pointer:
    pointer, operands = c.pointer(source), semantics.memory_operands(c, words)[0]
    if type.kind == "Image" and pointer.storage_class == StorageClass.CONSTANT:
        return pointer
    if pointer.built_in is not None or (lanes := touched(c)) is None:
        return load(c, pointer, operands)
    offsets = [pointer.pointee.offsets[lane] for lane in lanes]
    found = dict(zip(lanes, read(c, pointer, offsets, type.scalars[: len(lanes)], operands), strict=True))
    return tuple(found.get(lane, Constant(scalar, 0)) for lane, scalar in enumerate(type.scalars))


@effect("Store")
def _store(c: Context, target: int, source: int, *words: int) -> None:
    pointer, operands = c.pointer(target), semantics.memory_operands(c, words)[0]
    if (lanes := touched(c)) is not None:
        offsets, scalars = pointer.pointee.offsets, c[source]
        write(c, pointer, [offsets[lane] for lane in lanes], tuple(scalars[lane] for lane in lanes), operands)
    elif not (pointer.is_whole and c.memo.get(("table", pointer.storage))):
        store(c, pointer, c[source], operands)


@effect("CopyMemory")
def _copy(c: Context, target: int, source: int, *words: int) -> None:
    storing, rest = semantics.memory_operands(c, words)
    loading = semantics.memory_operands(c, rest or words)[0]
    store(c, c.pointer(target), load(c, c.pointer(source), loading), storing)


@effect("CopyMemorySized")
def _copy_bytes(c: Context, target: int, source: int, size: int, *_: int) -> None:
    copy(c, c.pointer(target), c.pointer(source), c.builder.convert(c.scalar(size), ir.I64))


def copy(c: Context, into: Pointer, origin: Pointer, nbytes: Value) -> None:
    """Clang copies structures as bytes. Taken member by member they can stay in registers, and no padding is read."""
    type = into.cast_from or origin.cast_from
    if type and nbytes == Constant(ir.I64, type.size) and not type.innermost.has_union:
        part = type.element if type.element and type.size > _LARGEST_UNROLLED_COPY else type
        offsets, scalars, stride = part.offsets, part.scalars, part.size
    else:
        offsets, scalars, stride = (0,), (ir.I8,), 1

    def copy_part(start: Value) -> None:
        parts = read(c, moved(c, origin, start, 1), offsets, scalars, copies=True)
        write(c, moved(c, into, start, 1), offsets, parts, traits=Trait.COPIES.value)

    if nbytes == Constant(ir.I64, stride):
        copy_part(Constant(ir.I64, 0))
    else:
        with c.builder.loop(0, nbytes, stride) as start:
            copy_part(start)


@value("AccessChain", "InBoundsAccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")
def _chain(c: Context, result: Type, base: int, *indices: int) -> Pointer:
    b, pointer = c.builder, c.pointer(base)
    address, type, _, _, checks, is_whole, coherent, *_ = pointer
    if "Ptr" in c.op.name:
        step, indices = c.index(indices[0]), indices[1:]
        if step != Constant(ir.I64, 0):  # C lets a pointer to an element walk over all of its object.
            address = b.op("add", address, b.op("mul", step, c.type_of(base).stride or type.size))
            checks, is_whole = checks[:-1], False
    for id in indices:
        if type.element:
            index = c.index(id)
            address = b.op("add", address, b.op("mul", index, type.stride))
            checks += ((index, type.length),) * bool(type.length and not is_whole)
            type = type.element
        else:
            type, offset, decorations = type.members[c.number(id)]
            address, coherent = b.op("add", address, offset), coherent or is_coherent(decorations)
        is_whole = False
    return Pointer(address, type, *pointer[2:4], checks, is_whole, coherent, None, pointer.built_in)


@value("ArrayLength")
def _array_length(c: Context, result: Type, block: int, member: int) -> Scalars:
    b, pointer = c.builder, c.pointer(block)
    array, offset, _ = pointer.pointee.members[member]
    count = b.op("udiv", b.bytes_from(b.op("add", pointer.address, offset)), array.stride)
    return (b.convert(count, result.scalars[0]),)


@value("PtrCastToGeneric", "GenericCastToPtr")
def _change_class(c: Context, type: Type, source: int) -> Pointer:
    pointer = c.pointer(source)._replace(pointee=c.types.pointee(type))
    return pointer._replace(storage_class=type.op.words[1]) if c.op.name == "GenericCastToPtr" else pointer


def _is_in(c: Context, pointer: int, space: Space) -> Value:
    return c.builder.compare("eq", c.builder.space_of(c.scalar(pointer)), int(space))


@value("GenericCastToPtrExplicit")
def _cast_if_in(c: Context, type: Type, source: int, storage_class: int) -> Scalars:
    spaces = {StorageClass.WORKGROUP.value: Space.SHARED, StorageClass.FUNCTION.value: Space.PRIVATE}
    return (c.builder.select(_is_in(c, source, spaces.get(storage_class, Space.GLOBAL)), c.scalar(source), 0),)


@value("GenericPtrMemSemantics")
def _semantics_of(c: Context, type: Type, source: int) -> Scalars:
    return (c.builder.select(_is_in(c, source, Space.SHARED), Constant(ir.I32, 0x100), 0x200),)


@value("PtrDiff")
def _difference(c: Context, type: Type, first: int, second: int) -> Scalars:
    b, stride = c.builder, c.type_of(first).stride or c.pointer(first).pointee.size
    return (b.convert(b.op("sdiv", b.op("sub", c.scalar(first), c.scalar(second)), stride), type.scalars[0]),)
