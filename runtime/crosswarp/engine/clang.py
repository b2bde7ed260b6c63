"""Find Clang, which compiles the engine's core and CUDA, and which reads OpenCL C together with llvm-spirv."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from crosswarp.engine.errors import NotCheckable
from crosswarp.runtime.cache import cached_file

CLANG_VARIABLE, TRANSLATOR_VARIABLE = "CROSSWARP_CLANG", "CROSSWARP_LLVM_SPIRV"
_CONDA = "`micromamba install -c conda-forge clangxx=19 libclang13=19 llvm-spirv-19`"
_INSTALL = {"darwin": "`xcode-select --install`", "win32": "`winget install LLVM.LLVM`"}
# Apple's Clang has no back end for PTX.
_INSTALL_FOR_CUDA = {**_INSTALL, "darwin": "`brew install llvm`"}
OLDEST_FOR_CUDA = 19


def find_clang() -> str:
    """Any Clang: the plain name if it is there, or else the newest."""
    for path in _compilers():
        return path
    raise _absent("the checker")


def _absent(user: str) -> NotCheckable:
    install = _INSTALL.get(sys.platform, "`apt install clang`")
    return NotCheckable(f"{user} needs Clang: run {install} or {_CONDA}, or name it in {CLANG_VARIABLE}")


def find_for_cuda() -> str:
    """The plain name if it is new enough for CUDA's headers, or else the newest."""
    for path in _compilers():
        if release(path) >= OLDEST_FOR_CUDA:
            return path
    install = _INSTALL_FOR_CUDA.get(sys.platform, f"`apt install clang-{OLDEST_FOR_CUDA}`")
    found = installed("clang", CLANG_VARIABLE)
    older = f", and {found[0]} is {release(found[0])}" if found else ""
    raise NotCheckable(
        f"CUDA needs Clang {OLDEST_FOR_CUDA} or later{older}: run {install} or {_CONDA}, or name it in {CLANG_VARIABLE}"
    )


def _compilers() -> Iterator[str]:
    yield from installed("clang", CLANG_VARIABLE)
    if not os.environ.get(CLANG_VARIABLE) and os.name == "posix" and (spec := find_spec("ziglang")) and spec.origin:
        yield _script_for(Path(spec.origin).with_name("zig"))


def _script_for(zig: Path) -> str:
    """The extra `clang` installs Zig, whose program is Clang if that is its first argument."""

    def produce(path: Path) -> None:
        path.write_text(f'#!/bin/sh\nexec {shlex.quote(str(zig))} clang "$@"\n')
        path.chmod(0o755)

    return str(cached_file([identity(str(zig))], ".zig", produce))


def library_of(compiler: str) -> Path:
    """The libclang of the same installation."""
    program, number = Path(compiler).resolve(), release(compiler)
    folders = (program.parents[1] / "lib", program.parents[1] / "lib64", program.parent)
    for pattern in (
        f"libclang-{number}.so*",
        f"libclang.so.{number}*",
        "libclang.so*",
        "libclang.*dylib",
        "libclang*.dll",
    ):
        for path in (path for folder in folders for path in sorted(folder.glob(pattern))):
            return path
    raise NotCheckable(
        f"a `.cu` file needs libclang, which {compiler} lacks: run `apt install clang-{number}` or {_CONDA}"
    )


def find_pair() -> tuple[str, str]:
    """A Clang, and an llvm-spirv that can read its output: one of the same release of LLVM, or else of a later one."""
    compilers, translators = installed("clang", CLANG_VARIABLE), installed("llvm-spirv", TRANSLATOR_VARIABLE)
    if not compilers:
        raise _absent("checking OpenCL C")
    pairs = [pair for pair in product(compilers, translators) if release(pair[0]) <= release(pair[1])]
    if pairs:
        return min(pairs, key=lambda pair: release(pair[1]) - release(pair[0]))
    apt = f"`apt install llvm-spirv-{release(compilers[0])}` or " * (sys.platform == "linux")
    raise NotCheckable(
        f"checking OpenCL C needs an llvm-spirv that is no older than Clang: run {apt}{_CONDA}, "
        f"or name it in {TRANSLATOR_VARIABLE}"
    )


@cache
def release(program: str) -> int:
    """Of the LLVM that it is built on."""
    if numbered := re.search(r"-(\d+)(\.exe)?$", program):
        return int(numbered[1])

    def produce(path: Path) -> None:
        path.write_bytes(subprocess.run([program, "--version"], capture_output=True).stdout)

    found = re.search(rb"version (\d+)", cached_file([identity(program)], ".version", produce).read_bytes())
    if not found:
        raise NotCheckable(f"{program} does not tell its version, so it is not a working part of LLVM")
    return int(found[1])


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
