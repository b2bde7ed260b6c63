"""Compile a kernel of pyopencl's for the engine, as its driver was asked to."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyopencl as cl

from crosswarp.engine import opencl_c
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import Source
from crosswarp.frontends.files import Files
from crosswarp.frontends.strings import as_file

_MEANINGFUL = (
    *(f"-cl-std=CL{version}" for version in ("1.2", "2.0", "3.0")),
    *("-cl-std=CLC++", "-cl-single-precision-constant"),
)
"""The other options choose optimizations and warnings, or are a vendor's."""
_OPTIONAL = ("cl_khr_fp16", "cl_khr_fp64", "cl_khr_subgroups", "cl_intel_subgroups", "cl_intel_subgroups_short")


def text_of(kernel: cl.Kernel) -> str:
    """A program from pyopencl's cache of binaries has none itself."""
    text: Any = ""
    # pyopencl raises TypeError where there is no text.
    with suppress(AttributeError, TypeError):
        text = kernel._source  # type: ignore[attr-defined]
    with suppress(TypeError, UnicodeError):
        text = text or kernel.program.get_info(cl.program_info.SOURCE)
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)


def source_of(kernel: cl.Kernel, device: cl.Device) -> Source:
    known: dict[cl.Device, Source | str] = vars(kernel).setdefault("_watched_sources", {})
    if device not in known:
        try:
            known[device] = _compiled(kernel, device)
        except NotCheckable as refusal:
            known[device] = str(refusal)
    if isinstance(source := known[device], str):
        raise NotCheckable(source)
    return source


def _compiled(kernel: cl.Kernel, device: cl.Device) -> Source:
    if not (text := text_of(kernel)).strip():
        raise NotCheckable("its program has no source: it was linked, or made from a binary or from SPIR-V")
    options = list(_options(str(kernel.program.get_build_info(device, cl.program_build_info.OPTIONS))))
    folders = [Path(each[2:]) for each in options if each.startswith("-I")]
    files = Files(as_file(text, "opencl"), [*folders, Path.cwd()], {})
    flags = [each for each in options if each.startswith(("-D", "-U")) or each in _MEANINGFUL]
    flags += ["-D__FAST_RELAXED_MATH__=1"] * ("-cl-fast-relaxed-math" in options)
    without = [each for each in _OPTIONAL if each not in device.extensions.split()]
    return opencl_c.source_of(files.joined(), kernel.function_name, files=files.texts, options=flags, without=without)


def _options(text: str) -> Iterator[str]:
    """With `-D NAME` as one word."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape, lexer.quotes = True, "", "", '"'
    try:
        words = iter(list(lexer))
    except ValueError:
        raise NotCheckable("its build options have a quotation mark that is not closed") from None
    for word in words:
        yield word + next(words, "") if word in ("-D", "-U", "-I") else word
