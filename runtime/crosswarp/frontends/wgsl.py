"""Read a compute shader in WGSL, which naga, the compiler of wgpu and Firefox, turns into SPIR-V."""

import ctypes
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crosswarp.engine.clang import find_clang, identity
from crosswarp.errors import ArgumentError, CompileError, DeviceError
from crosswarp.frontends import wgpu_naga
from crosswarp.frontends.files import read_text, without_comments
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.shader_compiler import OUTPUT, compiled
from crosswarp.frontends.signature import NoSuchConstant, choose_name
from crosswarp.frontends.spirv import read_binary
from crosswarp.runtime.cache import cached_file
from crosswarp.spirv.debug import without_source
from crosswarp.spirv.instructions import Instruction, decode, id_bound, rewritten
from crosswarp.spirv.shader import VARIABLE, WORKGROUP, Shader

_INPUT, _LOADER = "crosswarp-input.wgsl", "libvulkan.so.1"
_CONSTANT_NULL = 46
_KERNEL = re.compile(r"@\s*compute\b[^{]*?\bfn\s+(\w+)")
_OVERRIDE = re.compile(r"(?:@\s*id\s*\(\s*(\d+)[iu]?\s*,?\s*\)\s*)?\boverride\s+(\w+)")
# WebGPU would clamp an index that is out of bounds, each browser in its own way. Unclamped, it is a finding.
_OPTIONS = ("--generate-debug-symbols", "--index-bounds-check-policy", "Unchecked")


def read(request: Request) -> Entry:
    path, source = str(request.path), read_text(request.path)
    overrides = list(_overrides(request, source))
    if (program := compiler()) is None:
        wheel = "`pip install 'crosswarp[wgsl]'` or " * (sys.platform == "linux")
        raise DeviceError(f"{path} needs naga: run {wheel}`cargo install naga-cli`")
    entry = choose_name(request.path, _KERNEL.findall(without_comments(source)), request.entry)

    def produce(output: Path) -> None:
        try:
            output.write_bytes(compiled(request.path, _command(program, entry, overrides), {_INPUT: source}))
        except CompileError as error:
            raise CompileError(re.sub(rf"{_INPUT}|(?<=─ )wgsl(?=:\d)", lambda _: path, str(error))) from None

    binary = cached_file([identity(program), source, entry, *overrides], ".spv", produce).read_bytes()
    binary = _with_zeroed_workgroup_memory(binary) if _is_wgpu(program) else binary
    given, declared = set(map(str, request.constants)), _OVERRIDE.findall(without_comments(source))
    request = replace(request, entry=entry, constants={})
    made = read_binary(request, without_source(binary, {_INPUT: path}), source, {path: source}, keeps_unused=False)
    return replace(made, default_constants=tuple(name for number, name in declared if given.isdisjoint((number, name))))


def compiler() -> str | None:
    """The `naga` command, or else the first file of the wgpu package."""
    package = importlib.util.find_spec("wgpu") if sys.platform == "linux" else None
    return shutil.which("naga") or (package.origin if package else None)


def _is_wgpu(program: str) -> bool:
    return program.endswith(".py")


def _with_zeroed_workgroup_memory(binary: bytes) -> bytes:
    """WGSL promises that, but wgpu's C library tells naga to leave it out."""
    types, fresh, instructions = Shader(binary).types, id_bound(binary), []
    for each in decode(binary):
        if each.opcode == VARIABLE and each.operands[2:] == (WORKGROUP,):
            zero = Instruction(_CONSTANT_NULL, (types[each.operands[0]].operands[1], fresh))
            instructions += [zero, Instruction(VARIABLE, (*each.operands, fresh))]
            fresh += 1
        else:
            instructions.append(each)
    return rewritten(binary[:12] + fresh.to_bytes(4, "little") + binary[16:], instructions)


def _command(program: str, entry: str, overrides: Sequence[str]) -> list[str]:
    if _is_wgpu(program):
        return [sys.executable, "-P", wgpu_naga.__file__, _relay(), _loader(), _INPUT, entry, OUTPUT, *overrides]
    return [program, *_OPTIONS, *(word for each in overrides for word in ("--override", each)), _INPUT, OUTPUT]


def _relay() -> str:
    def produce(path: Path) -> None:
        command = [find_clang(), "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{_LOADER}", "-xc", "-", "-o", str(path)]
        done = subprocess.run(command, input=wgpu_naga.RELAY, capture_output=True, text=True)
        if done.returncode:
            raise DeviceError(f"wgpu's compiler needs a small library, which Clang cannot link:\n{done.stderr}")

    return str(cached_file([identity(find_clang()), wgpu_naga.RELAY], ".so", produce))


def _loader() -> str:
    """The file of Vulkan's loader."""
    try:
        function = ctypes.CDLL(_LOADER).vkGetInstanceProcAddr
    except OSError:
        raise DeviceError(f"wgpu's compiler needs {_LOADER}: run `apt install mesa-vulkan-drivers`") from None
    found = (ctypes.c_char_p * 4)()  # A Dl_info, which starts with the file's name.
    ctypes.CDLL(None).dladdr(function, found)
    return str(Path(os.fsdecode(found[0] or _LOADER)).absolute())


def _overrides(request: Request, source: str) -> Iterator[str]:
    """naga sets them as it compiles. It knows one that has an id by that alone, and passes over a wrong name."""
    keys = {name: number or name for number, name in _OVERRIDE.findall(without_comments(source))}
    for given, value in request.constants.items():
        if (key := keys.get(given, str(given))) not in keys.values():
            raise NoSuchConstant(f"{request.path} has no override {given!r}; it has {', '.join(keys) or 'none'}", given)
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            raise ArgumentError(f"override {given!r} of {request.path} must be a number, not {type(value).__name__}")
        yield f"{key}={float(value)!r}"
