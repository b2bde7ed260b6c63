"""How Clang is called for CUDA: its flags, NVIDIA's headers, and our preludes."""

import hashlib
import os
import platform
import subprocess
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from crosswarp.engine import clang
from crosswarp.engine.errors import NotCheckable
from crosswarp.errors import CompileError
from crosswarp.runtime.cache import cached_file

ARCHITECTURES, DEFAULT_ARCHITECTURE = (75, 80, 90), 80
HARDWARE_WIDTH = 32
OWN_FILE = "kernel.cu"
"""What a text is called until a `#line` directive says otherwise."""

PRELUDE = Path(__file__).parent / "prelude"
_WHEELS = "nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl nvidia-curand"
_NEEDED = ("cuda_runtime.h", "crt/host_config.h", "cccl/cuda/std/version", "curand_mtgp32_kernel.h")
_LANGUAGE = (
    *("-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib", "-std=c++17", "--cuda-feature=+ptx85"),
    # No toolkit is looked for. Which builtins there are depends on this version.
    *("--cuda-path=/nonexistent", "-Xclang", "-target-sdk-version=12.5"),
    # NVIDIA's compilers fuse a product and a sum, and take these, which the standard does not.
    *("-ffp-contract=on", "-fsigned-char", "-Wno-c++11-narrowing", "-Wno-register", "-Wno-invalid-constexpr"),
    *("-Wno-missing-template-arg-list-after-template-kw", "-Wno-address-of-temporary", "-Wno-return-type"),
    # libcu++ declares some, and Clang refuses that before its release 22.
    *("-Xclang", "-fcuda-allow-variadic-functions"),
    *("-w", "-fno-color-diagnostics", "-ferror-limit=5", "-fdebug-compilation-dir=.", "-fuse-cuid=none"),
)


def compiler() -> str:
    return clang.find_for_cuda()


def identity() -> list[str | bytes]:
    """For the keys of caches."""
    return [clang.identity(compiler()), *_LANGUAGE, _own_version(), *map(_stamp, _installed())]


@cache
def _own_version() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(PRELUDE.rglob("*.h")))).digest()


def _stamp(folder: Path) -> str:
    return " ".join([str(folder), *(str((folder / name).stat().st_mtime_ns) for name in _NEEDED)])


def _candidates() -> Iterator[Path]:
    spec = find_spec("nvidia")
    for root in (spec and spec.submodule_search_locations) or ():
        yield from sorted(Path(root).glob("cu[0-9]*/include"), reverse=True)
    yield from (Path(folder, "include") for name in ("CUDA_PATH", "CUDA_HOME") if (folder := os.environ.get(name)))


@cache
def _installed() -> tuple[Path, ...]:
    return tuple(folder for folder in _candidates() if all((folder / name).is_file() for name in _NEEDED))[:1]


def nvidia_headers() -> Path:
    for folder in _installed():
        return folder
    if platform.system() == "Darwin":
        raise NotCheckable("a `.cu` file needs NVIDIA's headers, and there are none for macOS: use a Linux container")
    raise NotCheckable(f"a `.cu` file needs NVIDIA's headers for CUDA 13: run `pip install {_WHEELS}`")


@dataclass(frozen=True)
class Build:
    architecture: int = DEFAULT_ARCHITECTURE
    fast_math: bool = False

    def flags(self) -> list[str]:
        fast = ["-fgpu-flush-denormals-to-zero", "-fgpu-approx-transcendentals"] * self.fast_math
        return [*_LANGUAGE, f"--cuda-gpu-arch=sm_{self.architecture}", *fast]

    def precompiled(self) -> list[str]:
        """Flags for what nvcc includes in every file."""
        header = self._from_prelude(".pch", "-S", "-Xclang", "-emit-pch", "-fpch-instantiate-templates")
        return [*include_flags(), "-Xclang", "-fno-validate-pch", "-include-pch", str(header)]

    def macros(self) -> Path:
        """Those that the same headers define."""
        return self._from_prelude(".h", "-E", "-dM")

    def _from_prelude(self, suffix: str, *action: str) -> Path:
        flags = [*self.flags(), *include_flags(), *action, str(PRELUDE / "whole.h")]

        def produce(path: Path) -> None:
            done = subprocess.run([compiler(), *flags, "-o", path], capture_output=True)
            if done.returncode:
                log = done.stderr.decode(errors="replace").rstrip()
                raise NotCheckable(f"{compiler()} cannot read CUDA's headers, or lacks those of C++:\n{log}")

        key = (*identity(), *flags)
        with _locks.setdefault(key, threading.Lock()):
            # Its checksum takes a third as long as compiling a small kernel.
            if key not in _made or not _made[key].exists():
                _made[key] = cached_file(key, suffix, produce)
        return _made[key]


_locks: dict[object, threading.Lock] = {}
_made: dict[object, Path] = {}


def include_flags() -> list[str]:
    nvidia = nvidia_headers()
    return ["-isystem", str(nvidia), "-isystem", str(nvidia / "cccl"), "-idirafter", str(PRELUDE / "empty")]


def small_prelude(width: int) -> list[str]:
    """Flags for the little of CUDA that our emitter prints, which compiles several times as fast."""
    folders = ["-nostdinc", "-isystem", str(PRELUDE / "small"), "-isystem", str(PRELUDE / "stand_in")]
    return [*folders, f"-D__CW_WIDTH={width}", "-include", str(PRELUDE / "small.h")]


def other_width(width: int, text: str) -> list[str]:
    """Flags that go before those of `Build.precompiled`."""
    # These declare shuffles of their own, which must not get the new names.
    first = [part for name in ("cuda_fp16.h", "cuda_bf16.h") if _narrow(name, text) for part in ("-include", name)]
    return [
        "-isystem",
        str(PRELUDE / "stand_in"),
        f"-D__CW_WIDTH={width}",
        *first,
        "-include",
        str(PRELUDE / "lanes.h"),
    ]


def _narrow(header: str, text: str) -> bool:
    return any(name in text for name in (header, "cuda_bf16.h", "cuda_fp8.h", "mma.h"))


def run(flags: Sequence[str], text: str, build: Build) -> str:
    done = subprocess.run(
        [compiler(), *flags, "-", "-o", "-"], input=text.encode(errors="replace"), capture_output=True
    )
    if done.returncode:
        log = done.stderr.decode(errors="replace").partition("PLEASE submit")[0].rstrip()
        raise CompileError(f"Clang cannot compile this CUDA for sm_{build.architecture}:\n{log}")
    return done.stdout.decode(errors="replace")
