"""The parameters of a shader, and where each goes.

First come its storage buffers and images, in the order of their sets and bindings. Then come the members of its uniform
blocks, in that order too, and last those of its push constants. A member has a parameter for each number or address.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from crosswarp.errors import CompileError
from crosswarp.frontends.image_formats import texel_format
from crosswarp.kernel.places import Binding, ImageType, Place
from crosswarp.kernel.signature import Parameter
from crosswarp.spirv.instructions import Instruction
from crosswarp.spirv.shader import (
    ARRAY,
    ARRAY_STRIDE,
    BINDING,
    BUFFER_BLOCK,
    DESCRIPTOR_SET,
    FLOAT,
    IMAGE,
    INT,
    MATRIX,
    MATRIX_STRIDE,
    NON_WRITABLE,
    OFFSET,
    POINTER,
    PUSH_CONSTANT,
    ROW_MAJOR,
    RUNTIME_ARRAY,
    STORAGE_BUFFER,
    STRUCT,
    UNIFORM,
    UNIFORM_CONSTANT,
    VARIABLE,
    VECTOR,
    Shader,
)
from crosswarp.tir.dtype import SCALAR_NAMES, DType

Placed = tuple[Parameter, Place]

_MOST_MEMBERS, _MOST_BUFFERS = 1 << 16, 1024
_BLOCK_BYTES = 1 << 24
"""A member that lies further into its block is taken for damage."""
_VIEWS = {(0, 0): "1D", (1, 0): "2D", (2, 0): "3D", (0, 1): "1D_ARRAY", (1, 1): "2D_ARRAY", (5, 0): "BUFFER"}
"""By an image's dimensionality, and whether it has layers."""
_STORAGE_IMAGE = 2
_WRAPPERS = ("_Array_", "_MatrixStorage_")
"""Slang puts a structure of such a name around an array or a matrix."""


class _Variable(NamedTuple):
    id: int
    content: int
    kind: str
    """`buffer`, `image`, or `block` for one whose members are passed by value."""
    length: int = 0
    """Of an array of buffers, whose `content` is that of one."""


def parameters(shader: Shader, function: int, keeps_unused: bool) -> list[Placed]:
    """Raises CompileError with what the shader has and we do not cover."""
    used = shader.reached(function)
    by_binding: dict[Binding | None, list[_Variable]] = defaultdict(list)
    for pointer, variable, storage, *_ in shader.all(VARIABLE):
        if storage in (UNIFORM_CONSTANT, UNIFORM, PUSH_CONSTANT, STORAGE_BUFFER) and (keeps_unused or variable in used):
            content, marks = shader.types[pointer].operands[1], shader.decorations[variable]
            binding = None if storage == PUSH_CONSTANT else (marks.get(DESCRIPTOR_SET, 0), marks[BINDING])
            by_binding[binding].append(_variable(shader, variable, content, storage))
    bound: list[Placed] = []
    members: list[Placed] = []
    for binding in sorted(by_binding, key=lambda each: (each is None, each)):
        variables = _of_one_kind(shader, by_binding[binding], used)
        if binding is None or variables[0].kind == "block":
            members += _block(shader, variables[0], binding)
        elif variables[0].kind == "image":
            bound.append(_image(shader, variables, binding))
        else:
            bound += _buffers(shader, variables, binding)
    return list(_named_apart(bound, members))


def number_type(kind: Instruction) -> DType:
    """NumPy has no bfloat16 and no 8-bit floats, so those are their bits."""
    bits, *rest = kind.operands
    name = ("int" if rest[0] else "uint") if kind.opcode == INT else "uint" if rest else "float"
    if f"{name}{bits}" not in SCALAR_NAMES:
        raise _refusal(f"a number of {bits} bits among its arguments")
    return DType(f"{name}{bits}")


def _refusal(what: str) -> CompileError:
    return CompileError(f"it has {what}, which load_kernel does not cover")


def _variable(shader: Shader, variable: int, content: int, storage: int) -> _Variable:
    opcode, operands = shader.types.get(content, (None, ()))
    if opcode != ARRAY or _kind(shader, variable, operands[0], storage) != "buffer":
        return _Variable(variable, content, _kind(shader, variable, content, storage))
    if not 0 < (length := shader.values.number(operands[1])) <= _MOST_BUFFERS:
        raise _refusal(f"an array of {length} buffers (`{shader.name(variable) or variable}`)")
    return _Variable(variable, operands[0], "buffer", length)


def _kind(shader: Shader, variable: int, content: int, storage: int) -> str:
    opcode, operands = shader.types.get(content, (None, ()))
    if opcode == IMAGE and operands[5] == _STORAGE_IMAGE and not operands[4] and (operands[1], operands[3]) in _VIEWS:
        return "image"
    if opcode != STRUCT:
        arrays = {
            ARRAY: "an array of images or of uniform blocks",
            RUNTIME_ARRAY: "an array of descriptors of no length",
        }
        what = arrays.get(opcode or 0, "a sampler or a texture")
        raise _refusal(f"{what} (`{shader.name(variable) or variable}`)")
    return "buffer" if storage == STORAGE_BUFFER or BUFFER_BLOCK in shader.decorations[content] else "block"


def _of_one_kind(shader: Shader, variables: Sequence[_Variable], used: Container[int]) -> Sequence[_Variable]:
    """Buffers on one binding are views of one array. Other variables may share one only if just one is used."""
    if all(each.kind == "buffer" for each in variables):
        return variables
    live = [each for each in variables if each.id in used] or variables[:1]
    if len({each.kind if each.kind == "buffer" else each.content for each in live}) > 1:
        names = " and ".join(f"`{shader.name(each.id) or shader.name(each.content)}`" for each in live)
        raise CompileError(f"{names} need a binding each, or there is more than one block of push constants")
    return live


def _numbers(shader: Shader, type_id: int) -> set[DType]:
    opcode, operands = kind = shader.types[type_id]
    if opcode in (INT, FLOAT):
        return {number_type(kind)}
    if opcode == POINTER:
        return {DType("uint64")}
    inner = set(operands) if opcode == STRUCT else operands[:1]
    return {dtype for each in inner for dtype in _numbers(shader, each)}


def _element(shader: Shader, type_id: int) -> DType:
    """Memory that holds several kinds of number is passed as bytes."""
    dtypes = _numbers(shader, type_id)
    return dtypes.pop() if len(dtypes) == 1 else DType("uint8")


def _writable(shader: Shader, content: int, variable: int | None = None) -> bool:
    opcode, operands = shader.types[content]
    fixed = opcode == STRUCT and all(NON_WRITABLE in shader.decorations[content, i] for i in range(len(operands)))
    return not (fixed or NON_WRITABLE in shader.decorations[variable])


def _buffers(shader: Shader, variables: Sequence[_Variable], binding: Binding) -> list[Placed]:
    """It has the name and the type of the first view that writes."""
    writers = [each for each in variables if _writable(shader, each.content, each.id)]
    first = (writers or variables)[0]
    dtype, *views = dict.fromkeys(_element(shader, each.content) for each in (first, *variables))
    name = shader.name(first.id) or shader.name((first.content, 0)) or f"binding{binding[1]}"
    names = [f"{name}[{i}]" for i in range(max(each.length for each in variables))] or [name]
    return [
        (Parameter(each, "array", dtype, bool(writers), views=tuple(views)), Place(binding, element=i))
        for i, each in enumerate(names)
    ]


def _image(shader: Shader, variables: Sequence[_Variable], binding: Binding) -> Placed:
    first = variables[0]
    texel, dimensions, _, layered, _, _, number, *_ = shader.types[first.content].operands
    name, lanes, dtype = texel_format(number, number_type(shader.types[texel]))
    written = any(_writable(shader, each.content, each.id) for each in variables)
    parameter = Parameter(shader.name(first.id) or f"binding{binding[1]}", "array", dtype, written)
    return parameter, Place(binding, image=ImageType(name, lanes, _VIEWS[dimensions, layered], written))


def _block(shader: Shader, variable: _Variable, binding: Binding | None) -> list[Placed]:
    members = range(len(shader.types[variable.content].operands))
    # naga puts a block with one nameless member around each variable.
    alone = shader.name(variable.id) if len(members) == 1 else ""
    names = (shader.name((variable.content, i)) or alone or f"scalar{i}" for i in members)
    leaves = (leaf for i, name in enumerate(names) for leaf in _member(shader, variable.content, i, name, 0))
    found = list(islice(leaves, _MOST_MEMBERS + 1))
    if len(found) > _MOST_MEMBERS or any(offset >= _BLOCK_BYTES for _, offset in found):
        raise _refusal(f"a block of uniforms with more than {_MOST_MEMBERS} numbers or {_BLOCK_BYTES} bytes")
    return [(each, Place(binding, offset)) for each, offset in found]


def _member(shader: Shader, struct: int, index: int, name: str, start: int) -> Iterator[tuple[Parameter, int]]:
    marks = shader.decorations[struct, index]
    return _leaves(shader, shader.types[struct].operands[index], name, start + marks[OFFSET], marks)


def _leaves(
    shader: Shader, type_id: int, name: str, start: int, marks: Mapping[int, int]
) -> Iterator[tuple[Parameter, int]]:
    """Each with its offset. `marks` decorate the member that it is part of, and give the layout of a matrix."""
    opcode, operands = kind = shader.types[type_id]
    if opcode in (INT, FLOAT):
        yield Parameter(name, "scalar", number_type(kind)), start
    elif opcode == POINTER:
        yield Parameter(name, "array", _element(shader, operands[1]), _writable(shader, operands[1])), start
    elif opcode == VECTOR:
        yield from _lanes(shader, type_id, name, start, None)
    elif opcode == MATRIX:
        stride, size = marks[MATRIX_STRIDE], _element(shader, type_id).nbytes
        across, down = (size, stride) if ROW_MAJOR in marks else (stride, size)
        for column in range(operands[1]):
            yield from _lanes(shader, operands[0], f"{name}[{column}]", start + column * across, down)
    elif opcode == ARRAY:
        stride = shader.decorations[type_id][ARRAY_STRIDE]
        for i in range(min(shader.values.number(operands[1]), _MOST_MEMBERS + 1)):
            yield from _leaves(shader, operands[0], f"{name}[{i}]", start + i * stride, marks)
    elif opcode == STRUCT and shader.name(type_id).startswith(_WRAPPERS):
        yield from _member(shader, type_id, 0, name, start)
    elif opcode == STRUCT:
        for i in range(len(operands)):
            yield from _member(shader, type_id, i, f"{name}.{shader.name((type_id, i)) or f'member{i}'}", start)
    else:
        raise _refusal(f"a member of a block that has no size (`{name}`)")


def _lanes(shader: Shader, vector: int, name: str, start: int, step: int | None) -> Iterator[tuple[Parameter, int]]:
    dtype = _element(shader, vector)
    for lane in range(shader.types[vector].operands[1]):
        yield Parameter(f"{name}.{'xyzw'[lane]}", "scalar", dtype), start + lane * (step or dtype.nbytes)


def _named_apart(bound: Sequence[Placed], members: Sequence[Placed]) -> Iterator[Placed]:
    """Members of two blocks can have one name. The later ones get a number, as in `size_2.x`."""
    taken = Counter[str]()
    roots: dict[tuple[Binding | None, str], str] = {}
    for each, place in (*bound, *members):
        root = each.name.partition(".")[0].partition("[")[0]
        if (place.binding, root) not in roots:
            taken[root] += 1
            roots[place.binding, root] = f"{root}_{taken[root]}" if taken[root] > 1 else root
        yield replace(each, name=roots[place.binding, root] + each.name[len(root) :]), place
