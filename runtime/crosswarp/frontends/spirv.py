"""Read a compute shader's interface from its SPIR-V.

Its arguments are the storage buffers in the order of their bindings, then the members of its block of scalars.
"""

from functools import lru_cache
from pathlib import Path

from crosswarp.errors import CompileError
from crosswarp.frontends.files import read_bytes
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.shader import (
    BINDING,
    BUFFER_BLOCK,
    CAPABILITY,
    DESCRIPTOR_SET,
    ENTRY_POINT,
    EXECUTION_MODE_ID,
    GL_COMPUTE,
    PUSH_CONSTANT,
    STORAGE_BUFFER,
    STRUCT,
    UNIFORM,
    UNIFORM_CONSTANT,
    VARIABLE,
    Shader,
)
from crosswarp.frontends.signature import choose_name
from crosswarp.frontends.specialization import Specialized
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.places import PUSH_CONSTANT_BYTES, Place
from crosswarp.kernel.signature import Parameter, Signature
from crosswarp.spirv import validator as spirv_val
from crosswarp.spirv.instructions import VERSION, read_string
from crosswarp.target.needs import Need

_NEEDS = {9: "float16", 10: "float64", 11: "int64", 22: "int16", 39: "int8", 65: "subgroup_shuffle", 4448: "int8"}


def read(request: Request) -> Entry:
    return read_binary(request.path, read_bytes(request.path), request.entry)


def read_binary(path: Path, binary: bytes, wanted: str | None, source: str | None = None) -> Entry:
    """`source` is the GLSL that it was compiled from, if we did that."""
    try:
        shader = Shader(path, binary)
        if int.from_bytes(binary[4:8], "little") > VERSION:
            raise shader.refusal("a SPIR-V version above 1.3 (compile it with `--target-env vulkan1.1`)")
        if source is None:
            _validate(shader)
        return _entry(shader, wanted, source or f"; SPIR-V from {path}\n")
    except (LookupError, ValueError) as error:
        raise CompileError(f"{path} is damaged: {error!r}") from None
    except CompileError as error:
        raise CompileError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def _validate(shader: Shader) -> None:
    flags = ["--allow-localsizeid"] * bool(shader.all(EXECUTION_MODE_ID))
    if (complaint := spirv_val.complaint(shader.binary, *flags)) is not None:
        raise CompileError(f"{shader.path} is not valid for Vulkan 1.1:\n{complaint}")


def _entry(shader: Shader, wanted: str | None, source: str) -> Entry:
    functions = {read_string(each[2:])[0]: each[1] for each in shader.all(ENTRY_POINT) if each[0] == GL_COMPUTE}
    entry = choose_name(shader.path, list(functions), wanted)
    arrays: dict[int, Parameter] = {}
    blocks, uniform = [], []
    for pointer, variable, storage, *_ in shader.all(VARIABLE):
        content, marks = shader.types[pointer].operands[1], shader.decorations[variable]
        if storage not in (UNIFORM_CONSTANT, UNIFORM, PUSH_CONSTANT, STORAGE_BUFFER):
            continue
        if shader.types[content].opcode != STRUCT:
            raise shader.refusal(f"an image, a sampler or an array of buffers (`{shader.names.get(variable)}`)")
        if marks.get(DESCRIPTOR_SET):
            raise shader.refusal("a descriptor set other than 0")
        if storage == STORAGE_BUFFER or BUFFER_BLOCK in shader.decorations[content]:
            arrays.setdefault(marks[BINDING], shader.array(variable, content))
        else:
            blocks.append(list(shader.scalars(content)))
            uniform += [marks[BINDING]] if storage == UNIFORM else []
    if len(blocks) > 1:
        raise shader.refusal("more than one block of uniforms or push constants")
    scalars = blocks[0] if blocks else []
    if not uniform and any(offset + each.dtype.nbytes > PUSH_CONSTANT_BYTES for each, offset in scalars):
        raise shader.refusal(f"more than {PUSH_CONSTANT_BYTES} bytes of push constants")
    needs = [Need(_NEEDS[each[0]]) for each in shader.all(CAPABILITY) if each[0] in _NEEDS]
    for_block = lru_cache(1)(lambda block: Specialized(shader, functions[entry], block))
    parameters = (*(arrays[binding] for binding in sorted(arrays)), *(each for each, _ in scalars))
    block = (0, uniform[0]) if uniform else None
    layout = (*(Place((0, binding)) for binding in sorted(arrays)), *(Place(block, offset) for _, offset in scalars))
    return Entry(
        "vulkan",
        Signature(entry, entry, parameters, layout),
        lambda block: Code(source, for_block(block).binary),
        tuple(needs),
        static_shared_bytes=lambda block: for_block(block).shared_bytes,
    )
