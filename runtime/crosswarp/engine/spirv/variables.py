"""Give variables and a kernel's parameters their storage."""

from dataclasses import replace

from crosswarp.engine import ir
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import Action, Constant, Scope, Site, Space, Special, Storage
from crosswarp.engine.launch import Binding, PushConstants, Slot
from crosswarp.engine.spirv import memory
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, value
from crosswarp.engine.spirv.module import Decoration, Op, StorageClass
from crosswarp.engine.spirv.tables import table_in
from crosswarp.engine.spirv.types import Type

_BY_VALUE = 2
_OWN = (StorageClass.FUNCTION, StorageClass.PRIVATE)


def _name(c: Context, id: int, type: Type) -> str:
    """Clang puts the function's name before a variable's, and may put a number or `addr` after it."""
    name = c.module.names.get(id) or c.module.names.get(type.op.words[0]) or f"%{id}"
    parts = [part for part in name.split(".") if not part.isdigit() and part != "addr"]
    return parts[-1] if parts and c.module.is_opencl else name


def _element_bytes(type: Type) -> int:
    while type.element and type.kind.endswith("Array"):
        if not type.element.kind.endswith("Array"):
            return type.stride or 1
        type = type.element
    return type.size or 1


def _pointer_to(c: Context, key: object, storage: Storage, type: Type, storage_class: int) -> Pointer:
    """A function has its storages once, however often it is inlined."""
    if ("storage", key) not in c.memo:
        c.memo["storage", key] = c.builder.storage(storage)
    number = c.memo["storage", key]
    return Pointer(Constant(ir.I64, ir.address_of(number)), type, storage_class, number, is_whole=True)


def _allocate(c: Context, id: int, type: Type, storage_class: int, space: Space, slot: Slot | None = None) -> Pointer:
    storage = Storage(_name(c, id, type), space, type.size, _element_bytes(type), slot=slot)
    return _pointer_to(c, (id, space), storage, type, storage_class)


def _filled(c: Context, id: int, type: Type, storage_class: int, initial: int | None) -> Pointer:
    data = bytearray()
    if ("storage", id) not in c.memo:
        offsets = type.offsets  # It refuses a type that is too large.
        data += bytes(type.size)
        for offset, each in zip(offsets, c[initial], strict=True) if initial else ():
            if not isinstance(each, Constant):
                raise NotCheckable(f"the checker cannot work out the first value of `{_name(c, id, type)}`")
            data[offset : offset + each.type.size] = each.bits.to_bytes(each.type.size, "little")
    storage = Storage(_name(c, id, type), Space.GLOBAL, type.size, _element_bytes(type), bytes(data))
    return _pointer_to(c, id, storage, type, storage_class)


def _own(c: Context, id: int, type: Type, storage_class: int, initial: int | None) -> Pointer:
    if table := table_in(c, id, type, initial):
        pointer = _filled(c, id, type, StorageClass.CONSTANT, table)
        c.memo["table", pointer.storage] = True
        return pointer
    pointer = _allocate(c, id, type, storage_class, Space.PRIVATE)
    c.builder.forget(pointer.storage)
    if initial:
        memory.store(c, pointer, c[initial])
    return pointer


def _shared(c: Context, id: int, type: Type, initial: int | None) -> Pointer:
    b = c.builder
    if Decoration.BLOCK in c.module.decorations[type.op.words[0]]:  # All such blocks start at one address.
        storage = Storage(_name(c, id, type), Space.SHARED, type.size, 4)
        pointer = _pointer_to(c, "blocks", storage, type, StorageClass.WORKGROUP)
        known = b.program.storages[pointer.storage]
        b.program.storages[pointer.storage] = known._replace(size=max(known.size, type.size))
    else:
        pointer = _allocate(c, id, type, StorageClass.WORKGROUP, Space.SHARED)
    if _has_first_value(c, initial):
        with b.when(b.compare("eq", b.special(Special.FLAT_ID), 0)):
            memory.store(c, pointer, c[initial or 0])
        spaces = 1 << Space.SHARED
        b.barrier(Site(Action.BARRIER, b.place, scope=Scope.BLOCK, meets=Scope.BLOCK, acquires=spaces, releases=spaces))
    return pointer


def _has_first_value(c: Context, initial: int | None) -> bool:
    return initial is not None and c.module.declared[initial].name != "Undef"


def _buffers(c: Context, id: int, type: Type, storage_class: int, slot: Binding) -> Pointer:
    """Their storages are numbered in a row, so an index steps from one to the next."""
    name, block = _name(c, id, type), type.element
    if not (block and block.kind == "Struct" and type.length):
        raise NotCheckable(f"the checker cannot bind `{name}`, an array of descriptors that are not a few buffers")
    first, *_ = [
        c.builder.storage(Storage(name, Space.GLOBAL, block.size, _element_bytes(block), slot=replace(slot, element=i)))
        for i in range(type.length)
    ]
    row = replace(type, stride=1 << ir.STORAGE_SHIFT)
    return Pointer(Constant(ir.I64, ir.address_of(first)), row, storage_class, first)


def _bound(c: Context, id: int, type: Type, storage_class: int) -> Pointer:
    decorations = c.module.decorations[id]
    slot = Binding(decorations.get(Decoration.SET, (0,))[0], decorations[Decoration.BINDING][0])
    if type.element:
        pointer = _buffers(c, id, type, storage_class, slot)
    else:
        pointer = _allocate(c, id, type, storage_class, Space.GLOBAL, slot)
    if type.kind == "Image":  # Its extent is the next storage.
        c.builder.storage(Storage(_name(c, id, type), Space.GLOBAL, slot=slot, is_extent=True))
    return pointer._replace(is_coherent=memory.is_coherent(decorations))


@value("Variable")
def _variable(c: Context, pointer: Type, storage_class: int, initial: int | None = None) -> Pointer:
    id, type = c.op.words[1], c.types.pointee(pointer)
    decorations = c.module.decorations[id]
    if Decoration.BUILT_IN in decorations:
        return Pointer(Constant(ir.I64, 0), type, storage_class, built_in=decorations[Decoration.BUILT_IN][0])
    if storage_class in _OWN:
        return _own(c, id, type, storage_class, initial)
    if storage_class == StorageClass.WORKGROUP:
        return _shared(c, id, type, initial)
    if storage_class == StorageClass.PUSH_CONSTANT:
        return _allocate(c, id, type, storage_class, Space.GLOBAL, PushConstants())
    if Decoration.BINDING in decorations:
        return _bound(c, id, type, storage_class)
    if storage_class in (StorageClass.CONSTANT, StorageClass.CROSS_WORKGROUP) and c.module.is_opencl:
        return _filled(c, id, type, storage_class, initial)
    raise NotCheckable(f"the checker cannot run `{_name(c, id, type)}`, a variable of storage class {storage_class}")


def start_variables(c: Context) -> None:
    """Those outside functions that need instructions to begin with. The others are made when they are first used."""
    for id, op in c.module.declared.items():
        if op.name == "Variable":
            storage_class, initial = op.words[2], op.words[3] if op.words[3:] else None
            if storage_class in _OWN or (storage_class == StorageClass.WORKGROUP and _has_first_value(c, initial)):
                c.get(id)


def _is_by_value(c: Context, parameter: Op) -> bool:
    return _BY_VALUE in c.module.decorations[parameter.words[1]].get(Decoration.PARAMETER, ())


def kernel_argument(c: Context, position: int, parameter: Op) -> Scalars | Pointer:
    type, id = c.types[parameter.words[0]], parameter.words[1]
    if type.kind == "Image":
        texels = _allocate(c, id, type, StorageClass.IMAGE, Space.GLOBAL, position)
        c.builder.storage(Storage(_name(c, id, type), Space.GLOBAL, slot=position, is_extent=True))
        return (texels.address,)
    if type.kind != "Pointer":
        return memory.load(c, _allocate(c, id, type, StorageClass.CONSTANT, Space.GLOBAL, position))
    storage_class = StorageClass.CONSTANT if _is_by_value(c, parameter) else type.op.words[1]
    space = Space.SHARED if storage_class == StorageClass.WORKGROUP else Space.GLOBAL
    return _allocate(c, id, c.types.pointee(type), storage_class, space, position)._replace(is_whole=False)


def pass_argument(c: Context, parameter: Op, given: Scalars | Pointer) -> None:
    type, id = c.types[parameter.words[0]], parameter.words[1]
    if _is_by_value(c, parameter):
        pointee = c.types.pointee(type)
        source = given if isinstance(given, Pointer) else Pointer(given[0], pointee, StorageClass.GENERIC)
        given = _allocate(c, id, pointee, StorageClass.FUNCTION, Space.PRIVATE)
        memory.copy(c, given._replace(cast_from=pointee), source, Constant(ir.I64, pointee.size))
    c.define(id, type, given)
