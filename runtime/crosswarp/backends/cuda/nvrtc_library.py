"""Find the installed copies of NVRTC, and choose one that knows the architecture and suits the driver."""

import ctypes
import ctypes.util
import os
import platform
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from crosswarp.errors import CompileError, DeviceError

_OLDEST_ARCH = {12: 50, 13: 75}
"""For each version of CUDA that has an extra."""
_EXTRAS = {12: "nvrtc12", 13: "nvrtc"}
_WHEELS = {12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"}
# The folders of libraries, and the names of NVRTC and of its builtins.
_LINUX = (("lib*",), "libnvrtc.so*", "libnvrtc-builtins.so.*")
_WINDOWS = (("bin", "bin/*"), "nvrtc64_*[0-9].dll", "nvrtc-builtins64_*[0-9].dll")

Installation = tuple[Path, ...]
"""The folders that share out one version's libraries and headers."""


@dataclass(frozen=True)
class Nvrtc:
    library: ctypes.CDLL
    release: tuple[int, int]
    archs: frozenset[int]
    headers: tuple[Path, ...]

    @property
    def version(self) -> str:
        return "{}.{}".format(*self.release)


def choose(arch: str, driver: int | None = None) -> Nvrtc:
    """`driver` is the major version of CUDA that is to load the CUBIN, which it cannot if that is of a later one.

    Raises DeviceError if there is no NVRTC at all, and CompileError if there is none that fits.
    """
    digits = re.search(r"\d+", arch)
    number, unfit, broken = int(digits[0]) if digits else 0, [], ""
    for name, installation in _libraries():
        try:
            found = _load(name, installation)
        except (OSError, AttributeError) as error:
            broken = broken or f"NVRTC cannot be loaded ({error})"
            continue
        if number in found.archs and (driver is None or found.release[0] <= driver):
            return found
        unfit.append(found)
    if not unfit:
        raise DeviceError(f"{broken or 'NVRTC is not installed'}; {_remedy(number, driver)}")
    wanted = arch if driver is None else f"{arch} under a driver for CUDA {driver}"
    also = f", and another {broken}" if broken else ""
    versions = " or ".join(dict.fromkeys(each.version for each in unfit))
    remedy = _remedy(number, driver, {each.release[0] for each in unfit})
    raise CompileError(f"NVRTC {versions} cannot compile for {wanted}{also}; {remedy}")


def _remedy(arch: int, driver: int | None, installed: Collection[int] = ()) -> str:
    if platform.system() == "Darwin":
        return "NVIDIA makes none for macOS"
    knowing = [major for major, oldest in _OLDEST_ARCH.items() if oldest <= arch]
    fitting = [major for major in knowing if driver is None or major <= driver]
    if fitting:
        major = max(fitting)
        # Installing the extra again would leave an older release of the same major version in place.
        if major in installed:
            return f"if that architecture is newer, `pip install --upgrade {_WHEELS[major]}`"
        return f"`pip install 'crosswarp[{_EXTRAS[major]}]'`, or set CUDA_PATH to a toolkit of CUDA {major}"
    if knowing:
        return f"update NVIDIA's driver to one for CUDA {min(knowing)} or later"
    return f"name a real architecture, from sm_{min(_OLDEST_ARCH.values())} on"


def _wheels() -> Iterator[Installation]:
    """The newest first. From CUDA 13 on they share a folder, and before that each has its own."""
    spec = find_spec("nvidia")
    roots = [*map(Path, (spec and spec.submodule_search_locations) or ())]
    for name in sorted({folder.name for root in roots for folder in root.glob("cu[0-9]*")}, reverse=True):
        yield tuple(root / name for root in roots)
    yield tuple(root / name for root in roots for name in ("cuda_nvrtc", "cuda_runtime", "cuda_cccl", "cuda_nvcc"))


def _toolkits() -> Iterator[Installation]:
    folders = (os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), "/usr/local/cuda")
    return ((Path(folder),) for folder in folders if folder)


def program_folders() -> list[Path]:
    """Where NVIDIA's wheels and toolkits keep programs such as ptxas."""
    return [root / "bin" for installation in (*_wheels(), *_toolkits()) for root in installation]


def _files(installation: Installation) -> tuple[list[Path], list[Path]]:
    """Those of NVRTC, and those of its builtins."""
    folders, *names = _WINDOWS if platform.system() == "Windows" else _LINUX
    libraries, builtins = (
        [path for root in installation for folder in folders for path in sorted(root.glob(f"{folder}/{name}"))]
        for name in names
    )
    return libraries, builtins


def _libraries() -> Iterator[tuple[str, Installation]]:
    for installation in (*_wheels(), *_toolkits()):
        yield from ((str(path), installation) for path in _files(installation)[0][:1])
    if name := _system_library():
        yield name, ()


@cache
def _system_library() -> str | None:
    return ctypes.util.find_library("nvrtc")


@cache
def _load(name: str, installation: Installation) -> Nvrtc:
    # NVRTC opens these by name alone, and a wheel's folder is on no search path.
    for builtins in _files(installation)[1]:
        ctypes.CDLL(str(builtins))
    library = ctypes.CDLL(name)
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    archs = (ctypes.c_int * count.value)()
    library.nvrtcGetSupportedArchs(archs)
    return Nvrtc(library, (major.value, minor.value), frozenset(archs), _headers(installation, major.value))


def _headers(own: Installation, major: int) -> tuple[Path, ...]:
    """Its own come first. Others of its major version add what the wheels leave out, such as `crt/mma.h`."""
    others = [each for each in (*_wheels(), *_toolkits()) if _major_of_headers(each) == major]
    folders = (root / name for each in (own, *others) for root in each for name in ("include", "include/cccl"))
    return tuple(dict.fromkeys(folder for folder in folders if folder.is_dir()))


def _major_of_headers(installation: Installation) -> int | None:
    for root in installation:
        with suppress(OSError):
            if found := re.search(rb"CUDART_VERSION +(\d+)", (root / "include/cuda_runtime_api.h").read_bytes()):
                return int(found[1]) // 1000
    return None
