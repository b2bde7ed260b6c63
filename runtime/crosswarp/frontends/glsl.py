"""Read a compute shader in GLSL, which glslang compiles to SPIR-V."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from crosswarp.engine.clang import identity
from crosswarp.errors import CompileError, DeviceError
from crosswarp.frontends.files import Files
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.listing import marker
from crosswarp.frontends.shader_compiler import OUTPUT, compiled
from crosswarp.frontends.spirv import read_binary
from crosswarp.runtime.cache import cached_file
from crosswarp.spirv.debug import without_source

_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*", re.MULTILINE)
_ALIAS = re.compile(r"crosswarp-file-\d+")
_BEYOND_VULKAN_1_1 = (b"SPV_KHR_workgroup_memory_explicit_layout", b"SPV_NV_cooperative_matrix2")
"""Extensions that need a later SPIR-V, which glslang does not always say."""
_UNKNOWN = "extension not supported"
_NEWER = "`micromamba install -c conda-forge glslang`"


def read(request: Request) -> Entry:
    files = request.files()
    source = files.joined()
    return read_binary(request, _compiled(files, source), source, files.texts)


def compilers() -> list[str]:
    """Under its older name and its newer. The second is asked if the first does not know an extension."""
    found = (shutil.which(name) for name in ("glslangValidator", "glslang"))
    return list({identity(program): program for program in found if program}.values())


def _compiled(files: Files, source: str) -> bytes:
    if not (programs := compilers()):
        raise DeviceError(f"{files.path} needs glslangValidator: run `apt install glslang-tools` or {_NEWER}")
    # glslang takes no escapes in the name of a file, so it is given plain ones.
    names = {f"crosswarp-file-{number}": name for number, name in enumerate(files.texts)}
    aliases = {marker(name, 0).removeprefix("#line 0 "): f'"{alias}"' for alias, name in names.items()}
    text = re.sub(r'^(#line \d+ )(".*")$', lambda at: at[1] + aliases.get(at[2], at[2]), source, flags=re.MULTILINE)
    # Nothing may come before the version, not even a macro.
    version = _VERSION.search(text)
    text = f"{version[0] if version else ''}\n#extension GL_GOOGLE_cpp_style_line_directive : enable\n" + (
        _VERSION.sub("", text)
    )

    def produce(path: Path) -> None:
        for program in programs:
            try:
                path.write_bytes(_for_oldest_vulkan(files.path, program, text))
                return
            except CompileError as error:
                if program == programs[-1] or _UNKNOWN not in str(error):
                    raise CompileError(_explained(str(error), names)) from None

    return without_source(cached_file([*map(identity, programs), "lines", text], ".spv", produce).read_bytes(), names)


def _for_oldest_vulkan(path: Path, program: str, text: str) -> bytes:
    def build(vulkan: str) -> bytes:
        command = [program, "--quiet", "-g", "--target-env", vulkan, "-o", OUTPUT, "kernel.comp"]
        return compiled(path, command, {"kernel.comp": text})

    try:
        binary = build("vulkan1.1")
        if not any(name in binary for name in _BEYOND_VULKAN_1_1):
            return binary
    except CompileError as error:
        if not re.search(r"SPIR-V (version|1\.)", str(error)):
            raise
    return build("vulkan1.3")


def _explained(log: str, names: Mapping[str, str]) -> str:
    hint = f"\nA newer glslang may know the extension: {_NEWER}" * (_UNKNOWN in log)
    return _ALIAS.sub(lambda found: names.get(found[0], found[0]), log.replace("\nkernel.comp\n", "\n")) + hint
