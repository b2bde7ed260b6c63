"""Read the signature of a kernel in OpenCL C that Clang cannot be asked about. It takes any C preprocessor."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from crosswarp.engine import clang
from crosswarp.engine.errors import NotCheckable
from crosswarp.errors import CompileError, DeviceError
from crosswarp.frontends.files import Files
from crosswarp.frontends.interface import Entry
from crosswarp.frontends.signature import choose_name, parameter, parameter_name
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.signature import Signature
from crosswarp.target.needs import Need

_PREDEFINED = {"__OPENCL_VERSION__": 120, "__OPENCL_C_VERSION__": 120, "CL_VERSION_1_2": 120, "cl_khr_fp64": 1}
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
_KERNEL = re.compile(r"\b(?:__)?kernel\b[\w\s]*?(\w+)\s*\(([^;{}]*)\)\s*\{")


def read(files: Files, source: str, wanted: str | None) -> Entry:
    text = _preprocessed(source, files)
    plain = _ATTRIBUTE.sub(" ", text)
    kernels = dict(_KERNEL.findall(plain))
    entry, parameters = choose_name(files.path, list(kernels), wanted), []
    aliases = re.findall(r"\btypedef\s([^;{}]*?)\b(\w+)\s*(?:\[[^;]*)?;", plain)
    for position, item in enumerate(kernels[entry].split(",")):
        words = re.findall(r"\w+|\*", re.sub(r"\[.*\]", "*", item))
        name = parameter_name(words, position)
        spelling = " ".join(word for word in words if word != name)
        for meaning, alias in reversed(aliases):
            spelling = re.sub(rf"\b{alias}\b", meaning.strip(), spelling)
        if spelling not in ("", "void"):
            parameters.append(parameter(entry, name, spelling))
    # A device without half arithmetic can still load and store it.
    needs = [Need("float64")] * any(each.dtype.bits == 64 and each.dtype.is_float for each in parameters)
    needs += [Need("float16")] * bool(re.search(r"cl_khr_fp16\s*:\s*enable", text))
    # Sizes that are not plain numbers are left for the driver to check.
    sizes = re.search(rf"reqd_work_group_size_*\s*\(\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*\)[^;{{]*\b{entry}\s*\(", text)
    required = tuple(map(int, sizes.groups())) if sizes else None
    signature = Signature(entry, entry, tuple(parameters))
    return Entry("opencl", signature, lambda block: Code(source), tuple(needs), files.texts, required_block=required)


def _preprocessors() -> Iterator[str]:
    """On macOS, `g++` may be a stub that only asks for the tools to be installed."""
    with suppress(NotCheckable):
        yield clang.find_clang()
    for path in filter(None, map(shutil.which, (os.environ.get("CXX", ""), "g++", "c++", "clang++"))):
        with suppress(OSError):
            if subprocess.run([path, "--version"], capture_output=True).returncode == 0:
                yield path


def _preprocessed(source: str, files: Files) -> str:
    flags = ["-E", "-P", "-w", "-undef", "-nostdinc", *(f"-D{name}={value}" for name, value in _PREDEFINED.items())]
    for program in _preprocessors():
        done = subprocess.run([program, *flags, "-xc++", "-"], input=source.encode(), capture_output=True)
        if done.returncode:
            raise CompileError(f"{files.path} does not compile:\n{done.stderr.decode(errors='replace')}")
        return done.stdout.decode(errors="replace")
    raise DeviceError("reading a kernel's file needs a preprocessor: put `clang` or `g++` on PATH, or name it in CXX")
