"""Find Clang, which compiles the engine's core, and which reads OpenCL C together with llvm-spirv."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from crosswarp.engine.errors import NotCheckable

CLANG_VARIABLE, TRANSLATOR_VARIABLE = "CROSSWARP_CLANG", "CROSSWARP_LLVM_SPIRV"
_CONDA = "`micromamba install -c conda-forge clang llvm-spirv`"
_INSTALL = {"darwin": "`xcode-select --install`", "win32": "`winget install LLVM.LLVM`"}


def find_clang() -> str:
    """Any Clang: the plain name if it is there, or else the newest."""
    for path in installed("clang", CLANG_VARIABLE):
        return path
    install = _INSTALL.get(sys.platform, "`apt install clang`")
    raise NotCheckable(f"the checker needs Clang: run {install} or {_CONDA}, or name it in {CLANG_VARIABLE}")


def version() -> str:
    """Of `find_clang()`, for the keys of caches."""
    return identity(find_clang())


@cache
def identity(program: str) -> str:
    """Changes whenever the program is replaced. Asking it for its version would take as long as compiling a kernel."""
    path = Path(program).resolve()
    status = path.stat()
    return f"{path} {status.st_size} {status.st_mtime_ns}"


def installed(name: str, variable: str) -> tuple[str, ...]:
    """The program that the variable names, or else those on PATH: `name`, then `name-N` from the newest down."""
    return _installed(name, variable, os.environ.get(variable, ""), os.environ.get("PATH", os.defpath))


@cache
def _installed(name: str, variable: str, chosen: str, search: str) -> tuple[str, ...]:
    names = [chosen] if chosen else [name, *(f"{name}-{n}" for n in sorted(set(_numbers(name, search)), reverse=True))]
    found = tuple(os.path.abspath(path) for each in names if (path := shutil.which(each, path=search)))
    if chosen and not found:
        raise NotCheckable(f"{variable} is {chosen!r}, which is not a program; correct it or unset it")
    return found


def _numbers(name: str, search: str) -> Iterator[int]:
    pattern = re.compile(rf"{name}-(\d+)(\.exe)?")
    for folder in search.split(os.pathsep):
        with suppress(OSError):
            yield from (int(found[1]) for found in map(pattern.fullmatch, os.listdir(folder)) if found)
