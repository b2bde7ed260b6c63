"""Build the engine and kernels with the host's GCC, and read symbols and source lines back from them."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from crosswarp.errors import CompileError, DeviceError
from crosswarp.runtime.cache import cached_file

_ENGINE = Path(__file__).parent / "engine"
_INCLUDE = Path(__file__).parent / "include"
_HANDWRITTEN = _INCLUDE / "handwritten"
_KERNEL_FILE = "kernel.cu"
_OLDEST_GCC = 11
_INSTALL = f"install GCC {_OLDEST_GCC} or later (`apt install g++`, `dnf install gcc-c++`), or name it in CXX"

_COMMON = ("-std=gnu++20", "-pipe", "-fPIC", "-shared", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti")
_KERNEL = (
    *("-w", "-g1", "-nostdinc", "-nostdlib", "-fno-threadsafe-statics", "-fno-extern-tls-init", "-fno-gnu-unique"),
    *("-fsigned-char", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno", "-fno-stack-protector"),
    *("-fno-asynchronous-unwind-tables", "-fno-optimize-sibling-calls", "-fno-plt"),
    # Once another library is loaded, glibc before 2.39 takes a slow path at each access of the default kind.
    *["-mtls-dialect=gnu2"] * (platform.machine() == "x86_64"),
)
_PLAIN = ("-O1",)
# -Og keeps variables in registers, but neither hoists, sinks nor merges accesses, so each is reported at its own line.
_INSTRUMENTED = (
    *("-Og", "-fno-tree-fre", "-fno-tree-dce", "-fno-thread-jumps", "-fno-ipa-pure-const", "-fno-ipa-reference"),
    *("-fsanitize=thread,bounds-strict,alignment", "--param=tsan-distinguish-volatile=1"),
)
_GENERATED = ("--param=tsan-instrument-func-entry-exit=0",)
_HEADERS = (f"-I{_INCLUDE}", "-include", "crosswarp_prelude.h")
_HANDWRITTEN_HEADERS = (f"-I{_HANDWRITTEN}", *_HEADERS, "-include", "crosswarp_library.h")
GUARD = "guard variable"
"""The name of each flag that the compiler adds to an object with a constructor."""
MAX_FRAME_BYTES = 512 * 1024
"""CUDA's limit on a thread's local memory."""


def _run(command: Sequence[str | Path], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", cwd=folder, env=environment)


def _compilers() -> Iterator[tuple[str, str]]:
    """The path and the banner of each C++ compiler that starts. On macOS, `g++` is Clang or a stub."""
    for path in filter(None, map(shutil.which, (os.environ.get("CXX", ""), "g++", "c++", "clang++"))):
        with suppress(OSError):
            answer = _run([path, "--version"])
            if answer.returncode == 0:
                yield path, answer.stdout


@cache
def compiler() -> tuple[str, str]:
    """Its path and its version."""
    if (system := platform.system()) != "Linux":
        name, instead = ("macOS", "a container") if system == "Darwin" else (system, "WSL or a container")
        raise DeviceError(f"the CUDA emulator, which also reads `.cu` files, needs Linux; on {name}, use {instead}")
    for path, banner in _compilers():
        version = re.search(r"\) (\d+)\.[\d.]+", banner)
        if "Free Software Foundation" in banner and version and int(version[1]) >= _OLDEST_GCC:
            return path, banner.splitlines()[0]
    raise DeviceError(f"the CUDA emulator needs a host C++ compiler: {_INSTALL}")


@cache
def _preprocessor() -> tuple[str, str]:
    """The emulator's compiler, or else any GCC or Clang, on any platform."""
    with suppress(DeviceError):
        return compiler()
    for path, banner in _compilers():
        if "Free Software Foundation" in banner or "clang" in banner:
            return path, banner.splitlines()[0]
    raise DeviceError("reading a kernel's file needs a preprocessor: put `g++` or `clang++` on PATH, or name it in CXX")


def _binutil(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise DeviceError(f"the CUDA emulator needs `{name}`: install binutils")
    return path


@cache
def _contents(folder: Path) -> tuple[bytes, ...]:
    return tuple(path.read_bytes() for path in sorted(folder.iterdir()) if path.suffix in (".h", ".cpp"))


def build_engine(portable_fibers: bool = False) -> Path:
    """`portable_fibers` picks ucontext even on x86-64."""
    # Hardening would take a jump from a fiber's stack for an attack.
    flags = [*_COMMON, "-O2", "-fcf-protection=none", "-U_FORTIFY_SOURCE"]
    flags += ["-DCROSSWARP_UCONTEXT"] * portable_fibers

    def produce(path: Path) -> None:
        # Kernels find the engine by this name once it is loaded, and the math library through it.
        linking = [f"-Wl,-soname,{path.name}", "-pthread", "-Wl,--no-as-needed", "-lm", "-Wl,--as-needed"]
        result = _run([compiler()[0], *flags, _ENGINE / "engine.cpp", "-o", path, *linking])
        if result.returncode:
            raise DeviceError(f"{compiler()[0]} cannot build the CUDA emulator; {_INSTALL}\n{result.stderr}")

    return cached_file([compiler()[1], platform.machine(), *flags, *_contents(_ENGINE)], ".so", produce)


def build_kernel(source: str, symbol: str, instrumented: bool, engine: Path, handwritten: bool = False) -> Path:
    flags = [*_COMMON, *_KERNEL, *(_INSTRUMENTED if instrumented else _PLAIN), f"-D__CW_KERNEL={symbol}"]
    flags += () if handwritten else _GENERATED
    headers = _HANDWRITTEN_HEADERS if handwritten else _HEADERS

    def produce(path: Path) -> None:
        (path.parent / _KERNEL_FILE).write_text(f"{source}\n\n#include <crosswarp_entry.h>\n", encoding="utf-8")
        inputs = ["-xc++", _KERNEL_FILE, "-xnone", str(engine), "-lgcc"]
        result = _run([compiler()[0], *flags, *headers, *inputs, "-o", path.name], path.parent)
        if result.returncode:
            raise CompileError(f"the CUDA emulator cannot compile kernel `{symbol}`:\n{result.stderr}")

    library = _contents(_HANDWRITTEN) if handwritten else ()
    return cached_file([engine.name, *flags, *_contents(_INCLUDE), *library, source], ".so", produce)


def _translated(tool: tuple[str, str], source: str, flags: Sequence[str], what: str) -> str:
    def produce(path: Path) -> None:
        (path.parent / _KERNEL_FILE).write_text(source, encoding="utf-8")
        result = _run([tool[0], "-std=gnu++2a", "-nostdinc", *flags, "-xc++", _KERNEL_FILE, "-o", path], path.parent)
        if result.returncode:
            raise CompileError(f"{what} does not compile:\n{result.stderr}")

    key: list[str | bytes] = [tool[1], *flags, *_contents(_INCLUDE), *_contents(_HANDWRITTEN), source]
    return cached_file(key, ".txt", produce).read_text("utf-8", "replace")


def preprocessed(source: str, what: str) -> str:
    """With its macros expanded and its conditions decided. The source includes nothing."""
    return _translated(_preprocessor(), source, ["-E", "-w", "-undef"], what)


def assembly(source: str, what: str) -> str:
    """Of hand-written CUDA, which this is the quickest way to hold to the language's rules."""
    limits = ["-fmax-errors=5", f"-Werror=frame-larger-than={MAX_FRAME_BYTES}", "-Wno-volatile", "-Wno-narrowing"]
    flags = ["-S", "-fsigned-char", "-fno-exceptions", *limits, *_HANDWRITTEN_HEADERS]
    return _translated(compiler(), source, flags, what)


def _symbols(library: Path, kind: str) -> list[tuple[int, str, int, str]]:
    """Each one's address, name, size and section, in the order of their addresses."""

    def produce(path: Path) -> None:
        # Told the format, nm loads no plugin to guess it, which takes ten times as long as the listing.
        options = ["--demangle", "--defined-only", "--format=sysv", f"--target=elf64-{sys.byteorder}"]
        listing = _run([_binutil("nm"), *options, library])
        if listing.returncode:
            raise DeviceError(f"the CUDA emulator cannot read {library}: {listing.stderr}")
        path.write_text("\n".join(row for row in listing.stdout.splitlines() if f" {kind}|" in row), encoding="utf-8")

    text = cached_file([library.name, kind], ".nm", produce).read_text("utf-8")
    rows = (row.rsplit("|", 6) for row in text.splitlines())
    return sorted((int(row[1], 16), _short_name(row[0]), int(row[4].strip() or "0", 16), row[6]) for row in rows)


def _short_name(symbol: str) -> str:
    return GUARD if symbol.startswith((GUARD, "__tls_guard")) else symbol.split("::")[-1].strip()


def device_variables(library: Path) -> list[tuple[str, int, int]]:
    """The name, address and size of each that a kernel can write."""
    found = _symbols(library, "OBJECT")
    return [(name, address, size) for address, name, size, section in found if size and section in (".data", ".bss")]


def shared_variables(library: Path) -> list[tuple[str, int, int]]:
    """Each one's name, distance from the anchor and size, in the order of their addresses."""
    found = _symbols(library, "TLS")
    anchor = next(address for address, name, _, _ in found if name == "__cw_anchor")
    return [(name, address - anchor, size) for address, name, size, _ in found if name != "__cw_anchor" and size]


def source_lines(library: Path, sites: Iterable[int]) -> dict[int, int]:
    """The line of the kernel's text for each of these addresses that has one."""
    output = _run([_binutil("addr2line"), "-a", "-i", "-e", library, *map(hex, sites)]).stdout
    frames = re.findall(rf"^(0x\w+)\n(?:(?!0x).*\n)*?.*\b{re.escape(_KERNEL_FILE)}:(\d+)", output, re.MULTILINE)
    return {int(address, 16): int(line) for address, line in frames}
