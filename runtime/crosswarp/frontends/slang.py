"""Read a compute shader in Slang. Its compiler is `slangc`, or else the library that comes with slangpy."""

import importlib.util
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from crosswarp.errors import DeviceError
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.shader_compiler import OUTPUT, cited_files, compiled, preprocessor_options
from crosswarp.frontends.spirv import read_binary

INSTALL = "run `pip install 'crosswarp[slang]'`"
_OPTIONS = ("-target", "spirv", "-O0", "-g1", "-fvk-use-entrypoint-name", "-preserve-params")
_LIBRARIES = ("libslang-compiler*", "slang-compiler.dll", "libslang.*", "slang.dll")


def read(request: Request, options: Sequence[str] = ()) -> Entry:
    files = request.files()
    if (program := compiler()) is None:
        raise DeviceError(f"{request.path} needs Slang: {INSTALL}, or put slangc on PATH")
    entry = ["-entry", request.entry, "-stage", "compute"] if request.entry else []
    command = [*program, str(request.path), *_OPTIONS, *options, *preprocessor_options(files), *entry, "-o", OUTPUT]
    binary = compiled(request.path, command)
    return read_binary(request, binary, files.texts[str(request.path)], cited_files(binary))


def compiler() -> list[str] | None:
    """The start of a command that takes the options of `slangc`."""
    if program := shutil.which("slangc"):
        return [program]
    package = importlib.util.find_spec("slangpy")
    folders = (package and package.submodule_search_locations) or ()
    library = next((path for name in _LIBRARIES for folder in folders for path in Path(folder).glob(name)), None)
    return [sys.executable, "-I", str(Path(__file__).with_name("slangc.py")), str(library)] if library else None
