"""The drivers that the OpenCL and Vulkan loaders would load, and the variables that hold a loader to some of them."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from crosswarp.runtime.cache import cached_file


@dataclass(frozen=True)
class Loader:
    installed: Callable[[], list[str]]
    only: Callable[[Sequence[str]], dict[str, str]]


def _listed(variable: str, default: str = "") -> list[str]:
    return [entry for entry in (os.environ.get(variable) or default).split(os.pathsep) if entry]


def _files(places: Iterable[str | Path], pattern: str) -> list[Path]:
    found = (sorted(place.glob(pattern)) if place.is_dir() else [place] for place in map(Path, places))
    return [path for paths in found for path in paths if path.is_file()]


def _opencl_libraries() -> list[str]:
    # pyopencl's wheels bring a loader that also looks among their own libraries.
    spec = find_spec("pyopencl")
    bundled = [Path(spec.origin).with_name(".libs")] if spec and spec.origin else []
    vendors = _listed("OCL_ICD_VENDORS") or _listed("OPENCL_VENDOR_PATH", "/etc/OpenCL/vendors")
    libraries = _listed("OCL_ICD_FILENAMES")
    for icd in _files([*vendors, *bundled], "*.icd"):
        name = os.fsdecode(icd.read_bytes()).strip()
        libraries.append(str(icd.parent / name) if (icd.parent / name).is_file() else name)
    return list(dict.fromkeys(libraries))


def _only_opencl(libraries: Sequence[str]) -> dict[str, str]:
    def write(folder: Path) -> None:
        folder.mkdir()
        for position, library in enumerate(libraries):
            (folder / f"{position:03}.icd").write_bytes(os.fsencode(library) + b"\n")

    folder = cached_file(libraries, ".vendors", write)
    return {"OCL_ICD_VENDORS": str(folder), "OCL_ICD_FILENAMES": ""}


def _vulkan_manifests() -> list[str]:
    home = Path("~").expanduser()
    roots = [
        *_listed("XDG_CONFIG_HOME", str(home / ".config")),
        *_listed("XDG_CONFIG_DIRS", "/etc/xdg"),
        "/etc",
        *_listed("XDG_DATA_HOME", str(home / ".local/share")),
        *_listed("XDG_DATA_DIRS", "/usr/local/share:/usr/share"),
    ]
    searched = [*_listed("VK_ADD_DRIVER_FILES"), *(f"{root}/vulkan/icd.d" for root in roots)]
    places = _listed("VK_DRIVER_FILES") or _listed("VK_ICD_FILENAMES") or searched
    return list(dict.fromkeys(map(str, _files(places, "*.json"))))


def _only_vulkan(manifests: Sequence[str]) -> dict[str, str]:
    return dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], os.pathsep.join(manifests))


LOADERS = {"opencl": Loader(_opencl_libraries, _only_opencl), "vulkan": Loader(_vulkan_manifests, _only_vulkan)}
