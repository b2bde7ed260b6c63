"""Read a compute shader in HLSL. DXC compiles it, or else Slang, whose language holds most of HLSL."""

import re
import shutil

from crosswarp.errors import DeviceError
from crosswarp.frontends import slang
from crosswarp.frontends.files import without_comments
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.shader_compiler import OUTPUT, cited_files, compiled, preprocessor_options
from crosswarp.frontends.signature import choose_name
from crosswarp.frontends.spirv import read_binary

# HLSL numbers each kind of register from zero, and Vulkan has one range of bindings for all.
_SHIFTS = [
    word for kind, first in (("u", 128), ("b", 256), ("s", 384)) for word in (f"-fvk-{kind}-shift", str(first), "all")
]
_DXC = ("-spirv", "-T", "cs_6_6", "-O0", "-fspv-target-env=vulkan1.1", "-fspv-debug=line", "-fspv-preserve-bindings")
_KERNEL = re.compile(r"\[\s*numthreads\b(?:[^\]]*\]\s*\[)*[^\]]*\]\s*void\s+(\w+)", re.IGNORECASE)


def read(request: Request) -> Entry:
    if (program := shutil.which("dxc")) is None:
        if slang.compiler() is None:
            raise DeviceError(f"{request.path} needs DXC or Slang: put dxc on PATH, or {slang.INSTALL}")
        return slang.read(request, [*_SHIFTS, "-fvk-t-shift", "0", "all"])
    files = request.files()
    source = files.texts[str(request.path)]
    entry = request.entry or choose_name(request.path, _KERNEL.findall(without_comments(source)) or ["main"], None)
    options = [*_DXC, *_SHIFTS, *preprocessor_options(files), "-E", entry, "-Fo", OUTPUT]
    binary = compiled(request.path, [program, *options, str(request.path)])
    return read_binary(request, binary, source, cited_files(binary))
