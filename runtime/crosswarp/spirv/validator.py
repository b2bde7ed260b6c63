"""Ask spirv-val about SPIR-V that we cannot vouch for, since a driver may crash on a module that is not valid."""

import shutil
import subprocess


def complaint(binary: bytes, *flags: str) -> str | None:
    """None if it is valid for Vulkan 1.1, or spirv-val is not installed."""
    if (program := shutil.which("spirv-val")) is None:
        return None
    done = subprocess.run([program, "--target-env", "vulkan1.1", *flags, "-"], input=binary, capture_output=True)
    return done.stderr.decode(errors="replace") if done.returncode else None
