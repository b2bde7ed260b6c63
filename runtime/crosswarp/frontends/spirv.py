"""Read a compute shader's interface from its SPIR-V."""

from collections.abc import Mapping
from functools import lru_cache

from crosswarp.errors import CompileError
from crosswarp.frontends.files import read_bytes
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.shader_parameters import parameters
from crosswarp.frontends.signature import NoKernel, choose_name
from crosswarp.frontends.specialization import Specialized, defaults, with_constants
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.signature import Signature
from crosswarp.spirv import validator
from crosswarp.spirv.debug import embedded_files, without_source
from crosswarp.spirv.instructions import read_string, version_of
from crosswarp.spirv.shader import CAPABILITY, ENTRY_POINT, FUNCTION, FUNCTION_CALL, FUNCTION_END, GL_COMPUTE, Shader
from crosswarp.target.needs import Need

_NEEDS = {9: "float16", 10: "float64", 11: "int64", 22: "int16", 39: "int8", 65: "subgroup_shuffle", 4448: "int8"}
"""The capabilities that a target can be held to. The driver compares all of them with its device."""
_NEWEST = (1, 6)


def read(request: Request) -> Entry:
    return read_binary(request, read_bytes(request.path))


def read_binary(
    request: Request,
    binary: bytes,
    source: str | None = None,
    files: Mapping[str, str] | None = None,
    keeps_unused: bool = True,
) -> Entry:
    """`source` and `files` are what it was compiled from, if we did that.

    With `keeps_unused`, a variable that the entry point does not use is a parameter too.
    """
    path = request.path
    try:
        shader = Shader(without_source(binary))
        if not (1, 0) <= (version := version_of(binary)) <= _NEWEST:
            raise CompileError("it is SPIR-V {}.{}, and load_kernel reads 1.0 to {}.{}".format(*version, *_NEWEST))
        if source is None and (complaint := validator.complaint_about_foreign(binary)) is not None:
            raise CompileError(f"{path} is not valid for Vulkan:\n{complaint}")
        # spirv-val may be missing, or too old for the module.
        bodies, ends = {each[1] for each in shader.all(FUNCTION)}, len(shader.all(FUNCTION_END))
        wanted = {each[1] for each in shader.all(ENTRY_POINT)} | {each[2] for each in shader.all(FUNCTION_CALL)}
        if not bodies or ends != len(bodies) or not wanted <= bodies:
            raise CompileError("it is cut short: a function is missing, or has no end")
        text = source or f"; SPIR-V from {path}\n"
        return _entry(request, shader, text, files or embedded_files(binary), keeps_unused)
    except (LookupError, RecursionError, TypeError, ValueError, ZeroDivisionError) as error:
        raise CompileError(f"{path} is damaged: {error!r}") from None
    except NoKernel:
        raise
    except CompileError as error:
        raise CompileError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def _entry(request: Request, shader: Shader, source: str, files: Mapping[str, str], keeps_unused: bool) -> Entry:
    functions = {read_string(each[2:])[0]: each[1] for each in shader.all(ENTRY_POINT) if each[0] == GL_COMPUTE}
    entry = choose_name(request.path, list(functions), request.entry)
    shader, fixed = with_constants(request.path, shader, request.constants)
    placed = parameters(shader, functions[entry], keeps_unused)
    needs = [Need(_NEEDS[each[0]]) for each in shader.all(CAPABILITY) if each[0] in _NEEDS]
    for_block = lru_cache(1)(lambda block: Specialized(request.path, shader, functions[entry], fixed, block))
    own_block, default_constants = defaults(shader, functions[entry], fixed)
    return Entry(
        "vulkan",
        Signature(entry, entry, tuple(each for each, _ in placed), tuple(place for _, place in placed)),
        lambda block: Code(source, for_block(block).binary),
        tuple(needs),
        files,
        static_shared_bytes=lambda block: for_block(block).shared_bytes,
        own_block=own_block,
        default_constants=default_constants,
    )
