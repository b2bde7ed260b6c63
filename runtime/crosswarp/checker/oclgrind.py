"""Check an OpenCL file with Oclgrind. It runs in a process of its own, since it takes the place of every driver."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crosswarp.checker.listing import Listing
from crosswarp.checker.oclgrind_log import read_log
from crosswarp.engine.findings import Finding
from crosswarp.errors import DeviceError, Error
from crosswarp.runtime.arguments import checked_arguments, common_device
from crosswarp.runtime.array import NDArray, array
from crosswarp.runtime.device import device
from crosswarp.runtime.module import Module, load_module
from crosswarp.runtime.single_launch import SingleLaunch

_MESSAGES_KEPT = 100_000


def environment(log: Path) -> dict[str, str]:
    """Makes Oclgrind the only OpenCL device, if OCL_ICD_FILENAMES is not set. Only its log tells what it finds."""
    # Elsewhere the loader cannot be held to one driver by a variable.
    if platform.system() != "Linux":
        raise DeviceError("checking OpenCL with Oclgrind needs Linux; use WSL or a container")
    program = shutil.which("oclgrind")
    drivers = sorted(Path(program).resolve().parents[1].glob("lib*/*/liboclgrind-rt-icd.so")) if program else []
    if not drivers:
        raise DeviceError("checking OpenCL needs Oclgrind: `apt install oclgrind`")
    return {
        "OCL_ICD_VENDORS": str(drivers[0]),
        "OCLGRIND_LOG": str(log),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
        "OCLGRIND_UNINITIALIZED": "1",
        # It counts over the whole process, and falls silent at the limit.
        "OCLGRIND_MAX_ERRORS": str(2**31 - 1),
        # The optimizer drops accesses that we want judged, and makes instructions that Oclgrind cannot follow.
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
        # A cached program has no source lines to quote.
        "PYOPENCL_NO_CACHE": "1",
    }


def check(launch: SingleLaunch, args: Sequence[object]) -> tuple[Finding, ...]:
    """The arrays can be on any device."""
    kernel, given = launch.kernel, checked_arguments(launch.name, launch.parameters, args)
    common_device(launch.name, launch.parameters, given)
    values = [value.numpy() if isinstance(value, NDArray) else value for value in given]
    # Oclgrind would give a file's name without its folder.
    listing = Listing(kernel.source, kernel.files)
    plain = replace(kernel, code=replace(kernel.code, source=listing.text))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        variables = os.environ | environment(folder / "log") | {"OCLGRIND_MAX_ERRORS": str(_MESSAGES_KEPT)}
        variables.pop("OCL_ICD_FILENAMES", None)
        Module(SingleLaunch(plain)).save(folder / "module")
        np.savez(folder / "arguments", *values)
        command = [sys.executable, "-P", "-c", f"import {__name__} as child; child._run()", name]
        done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", errors="replace")
        log = (folder / "log").read_text("utf-8", "replace") if (folder / "log").exists() else ""
    arrays = [(each.name, each.dtype.nbytes) for each in kernel.signature.with_role("array")]
    findings = tuple(map(listing.place, read_log(log, arrays)))
    if done.returncode and not findings:
        raise DeviceError(f"Oclgrind could not run kernel `{kernel.name}`:\n{done.stderr or done.returncode}")
    return findings


def _run() -> None:
    folder = Path(sys.argv[1])
    try:
        dev, module = device("opencl"), load_module(folder / "module")
        if "Oclgrind" not in dev.name:
            raise DeviceError(f"the OpenCL loader gave `{dev.name}` in its place")
        pairs = zip(module.plan.parameters, np.load(folder / "arguments.npz").values(), strict=True)
        args = [array(value, dev) if param.role == "array" else value[()] for param, value in pairs]
        module(*args)
        dev.sync()
    except Error as error:
        sys.exit(str(error))
