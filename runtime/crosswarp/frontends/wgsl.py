"""Read a compute shader in WGSL, which naga, the compiler of wgpu and Firefox, turns into SPIR-V."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from crosswarp.errors import ArgumentError, CompileError, DeviceError
from crosswarp.frontends.files import read_text, without_comments
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.shader_compiler import OUTPUT, compiled
from crosswarp.frontends.spirv import read_binary
from crosswarp.spirv.debug import without_source

_INPUT = "crosswarp-input.wgsl"
_OVERRIDE = re.compile(r"(?:@\s*id\s*\(\s*(\d+)[iu]?\s*,?\s*\)\s*)?\boverride\s+(\w+)")
# WebGPU would clamp an index that is out of bounds, each browser in its own way. Unclamped, it is a finding.
_OPTIONS = ("--generate-debug-symbols", "--index-bounds-check-policy", "Unchecked")


def read(request: Request) -> Entry:
    path, source = str(request.path), read_text(request.path)
    overrides = list(_overrides(request, source))
    if (program := shutil.which("naga")) is None:
        raise DeviceError(f"{path} needs naga: run `cargo install naga-cli`")
    try:
        binary = compiled(request.path, [program, *_OPTIONS, *overrides, _INPUT, OUTPUT], {_INPUT: source})
    except CompileError as error:
        raise CompileError(str(error).replace(_INPUT, path)) from None
    return read_binary(replace(request, constants={}), without_source(binary, {_INPUT: path}), source, {path: source})


def _overrides(request: Request, source: str) -> Iterator[str]:
    """naga sets them as it compiles. It knows one that has an id by that alone, and passes over a wrong name."""
    keys = {name: number or name for number, name in _OVERRIDE.findall(without_comments(source))}
    for given, value in request.constants.items():
        if (key := keys.get(given, str(given))) not in keys.values():
            raise ArgumentError(f"{request.path} has no override {given!r}; it has {', '.join(keys) or 'none'}")
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            raise ArgumentError(f"override {given!r} of {request.path} must be a number, not {type(value).__name__}")
        yield from ("--override", f"{key}={float(value)!r}")
