"""Mesa's Vulkan driver for AMD. Told to pretend a family of GPUs, it builds pipelines with none present."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from crosswarp.backends.vendor import Description, Resources, VendorCompiler, stamp
from crosswarp.backends.vulkan.loading import binary_to_load, entry_point
from crosswarp.errors import DeviceError
from crosswarp.kernel.compiled import Code, CompiledKernel
from crosswarp.kernel.signature import Signature
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.construct import const

_FILES = "radeon_icd*.json"


class Radv(VendorCompiler):
    name, default_device = "radv", "navi21"

    def environment(self) -> Mapping[str, str]:
        """Without what the user has set up for the drivers that run the tests, such as layers."""
        files = os.pathsep.join(map(str, _manifests()))
        own = {"VK_DRIVER_FILES": files, "VK_ICD_FILENAMES": files, "RADV_FORCE_FAMILY": self.device}
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("VK_", "RADV_", "ACO_"))}
        return kept | own | {"MESA_SHADER_CACHE_DISABLE": "true"}

    def describe(self) -> Description:
        if not _manifests():
            raise DeviceError("RADV is not installed. On Debian, it is in mesa-vulkan-drivers")
        description = self.call(_describe, self.device)
        self._capabilities = description.profile.capabilities
        return description

    def compile(self, kernel: CompiledKernel, folder: Path) -> Resources:
        binary = binary_to_load(kernel, self._capabilities)
        return self.call(_compile, kernel.signature, entry_point(kernel), binary, kernel.block, kernel.fixed_width)


def _manifests() -> list[Path]:
    """The loader passes over those for another processor."""
    named = (os.environ.get(name, "").split(os.pathsep) for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"))
    if given := [path for texts in named for path in map(Path, texts) if path.match(_FILES) and path.is_file()]:
        return given
    folders = ["/etc", *(os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(os.pathsep)]
    return [path for folder in folders for path in sorted(Path(folder).glob(f"vulkan/icd.d/{_FILES}"))]


# The rest runs in the child, since it loads the driver.


@cache
def _context() -> Any:
    try:
        from crosswarp.backends.vulkan.driver.context import Context
        from crosswarp.backends.vulkan.driver.physical import physical_devices
    except (ImportError, OSError) as error:
        raise DeviceError(f"it needs the Vulkan loader and `pip install 'crosswarp[vulkan]'` ({error})") from None
    physical = physical_devices()[0]
    physical.keeps_statistics = True
    return Context(physical)


def _describe(family: str) -> Description:
    profile = _context().physical.profile
    if family.lower() not in profile.device.lower():
        raise DeviceError(f"this RADV does not heed RADV_FORCE_FAMILY, and offers {profile.device}")
    maps = Path("/proc/self/maps").read_text().splitlines()
    libraries = sorted({line.split(maxsplit=5)[5] for line in maps if line.endswith("libvulkan_radeon.so")})
    return Description(profile.driver, profile, stamp(*libraries))


def _compile(signature: Signature, entry: str, binary: bytes, block: tuple[int, ...], width: int | None) -> Resources:
    from crosswarp.backends.vulkan.driver.pipeline import Pipeline

    needs = () if width is None else (Need("thread_warp_size", const(width)),)
    kernel = CompiledKernel(
        replace(signature, symbol=entry), (), block, Code("", binary), needs, Target("vulkan"), BuildOptions()
    )
    lanes, told = Pipeline(_context(), kernel, binary).statistics(_context())
    spilled = [told[name] for name in ("Spilled VGPRs", "Spilled SGPRs") if name in told]
    scratch = told.get("Scratch size")  # Of a whole subgroup.
    return Resources(
        registers=told.get("VGPRs"),
        spill_bytes=4 * sum(spilled) if spilled else None,
        private_bytes=scratch // lanes if scratch is not None and lanes else None,
        shared_bytes=told.get("LDS size"),
        width=lanes or None,
    )
