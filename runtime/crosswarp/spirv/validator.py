"""Ask spirv-val about SPIR-V that we cannot vouch for, since a driver may crash on a module that is not valid."""

import re
import shutil
import subprocess

from crosswarp.spirv.debug import without_source
from crosswarp.spirv.instructions import version_of

LAYOUTS = ("--scalar-block-layout", "--workgroup-scalar-block-layout")
"""Allow the layouts of blocks that only some devices take."""
_ENVIRONMENTS = {(1, 4): "vulkan1.1spv1.4", (1, 5): "vulkan1.2", (1, 6): "vulkan1.3"}
_EXTENSION_CAPABILITY = re.compile(r"Invalid capability operand: [4-9]\d{3}\b")


def complaint(binary: bytes, *flags: str) -> str | None:
    """None if it is valid for the first Vulkan from 1.1 that takes its version, or spirv-val is not installed."""
    if (program := shutil.which("spirv-val")) is None:
        return None
    environment = _ENVIRONMENTS.get(version_of(binary), "vulkan1.1")
    done = subprocess.run([program, "--target-env", environment, *flags, "-"], input=binary, capture_output=True)
    return (done.stderr + done.stdout).decode(errors="replace") or "spirv-val crashed" if done.returncode else None


def complaint_about_foreign(binary: bytes, layouts: tuple[str, ...] = LAYOUTS) -> str | None:
    """For what another compiler wrote. None too if it has an extension that is newer than this spirv-val."""
    found = complaint(without_source(binary), "--allow-localsizeid", *layouts)
    return None if found is None or is_too_old(found) else found


def is_too_old(complaint: str) -> bool:
    """Whether spirv-val stopped at the capability of an extension that it does not know, and so has judged nothing."""
    return bool(_EXTENSION_CAPABILITY.search(complaint))
