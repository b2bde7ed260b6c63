"""Read a `.cu` file: the device code that one kernel needs, its signature and its symbol."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from crosswarp.checker import toolchain
from crosswarp.checker.dynamic_shared import with_dynamic_shared
from crosswarp.checker.listing import Listing, with_markers
from crosswarp.errors import ArgumentError, CompileError
from crosswarp.frontends.cuda_probe import bounds_as_calls, probe
from crosswarp.frontends.declarations import Declaration, Edit, declarations, keep_only, reachable, split_list
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.signature import choose, parameter, parameter_name
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.signature import Parameter, Signature
from crosswarp.target.needs import Need

_BUILTIN_HEADER = re.compile(
    r"(cuda\w*|device_\w+|vector_\w+|math\w*|cooperative_groups|mma|std\w+|float|limits|assert|string|time)\.h|\w+"
)
_HEADERS = {"cuda_fp16.h": r"\b(__)?half2?\b|\b__\w*half\w*\(", "cooperative_groups.h": r"\bcooperative_groups\b"}
_NOT_COVERED = {
    "inline PTX": r"asm|__asm|__asm__",
    "tensor cores": r"wmma",
    "textures and surfaces": r"(tex|surf)[123]D(fetch|read|write|Lod|Layered)?|cuda(Texture|Surface)Object_t",
    "bfloat16 and 8-bit floats": r"(__)?nv_(bfloat16|fp8)\w*",
    "CUB, Thrust and cuRAND": r"cub|thrust|curand\w*",
    "asynchronous copies": r"memcpy_async|__pipeline_\w+",
    "groups that depend on how a GPU schedules lanes": r"__activemask|coalesced_threads",
    "shuffles and votes without `_sync`, which CUDA has removed": r"__(shfl(_up|_down|_xor)?|ballot|any|all)",
    "allocation in a kernel": r"malloc|new",
}
# What CUDA has outside the namespace too.
_FROM_STD = re.compile(
    r"\bstd::(?=(u?int\w+_t|size_t|ptrdiff_t|f?abs|f?min|f?max|fma|fmod|sqrt|cbrt|hypot|pow|exp\w*|log\w*|erfc?|atan2"
    r"|a?(sin|cos|tan)h?|floor|ceil|trunc|round|rint|copysign|is(nan|inf|finite)|mem(cpy|set)|printf)f?\b)"
)


def read(request: Request) -> Entry:
    files, wanted, constants = request.files(), request.entry, request.constants
    standard = Path(__file__).with_name("standard.h")
    whole = files.joined(lambda name, angled: angled or bool(_BUILTIN_HEADER.fullmatch(name)))
    expanded = toolchain.preprocessed(f"{standard.read_text()}\n{whole}", str(files.path))
    listing = Listing(expanded, files.texts)
    everything = declarations(listing.text)
    kernels = [each for each in everything if "__global__" in each.words and each.has_body]
    kernel = choose(files.path, kernels, wanted)
    entry = wanted or kernel.names[0]
    is_template = kernel.words[0] == "template"
    if is_template and "<" not in entry:
        raise ArgumentError(f"kernel `{entry}` is a template; give its arguments too, as in `{entry}<float, 256>`")

    namespaces = re.findall(r"\bnamespace\s+(\w+)\s*[{=]", listing.text)
    kept = reachable(everything, [*re.findall(r"\w+", entry), *namespaces])
    kept = [each for each in kept if "cooperative_groups" in each.words or "namespace" not in each.words] + [
        each
        for each in everything
        if each.words[:2] == ["using", "namespace"] and each.words[2] in ("cooperative_groups", *namespaces)
    ]
    _refuse_uncovered(kept, listing, kernel)
    text = keep_only(listing.text, everything, kept)
    edits = [*_exported(kernel), *_initializers(kept, constants, listing)]
    source = _source(_with_edits(text, edits), entry, listing)
    probed = _source(_with_edits(text, [*edits, *bounds_as_calls(kept, text)]), entry, listing)
    emulated, dynamic = with_dynamic_shared(probed)
    answers = probe(emulated, entry, files.path)
    types = answers.types
    if is_template:
        source += f"template __global__ void {entry}({', '.join(types)});\n"
    assert kernel.parameters is not None
    items = [item for item in split_list(kernel.parameters.inner) if [token.text for token in item] != ["void"]]
    names = [parameter_name(item, position) for position, item in enumerate(items)]
    if len(names) != len(types):  # A parameter pack.
        names = [f"arg{position}" for position in range(len(types))]
    parameters: list[Parameter] = [parameter(entry, *pair) for pair in zip(names, types, strict=True)]
    needs = (Need("grid_barrier"),) if re.search(r"\bthis_grid\b", text) and re.search(r"\bsync\b", text) else ()
    return Entry(
        "cuda",
        Signature(entry, answers.symbol, tuple(parameters)),
        lambda block: Code(source),
        needs,
        files.texts,
        has_dynamic_shared=dynamic is not None,
        static_shared_bytes=lambda block: answers.static_shared_bytes,
        max_threads=answers.max_threads,
    )


def _source(text: str, entry: str, listing: Listing) -> str:
    """With the headers that it needs, and the origins of its lines."""
    text = _FROM_STD.sub("", text)
    headers = (f"#include <{name}>\n" for name, pattern in _HEADERS.items() if re.search(pattern, f"{text} {entry}"))
    lines = zip(listing.origins, (line.rstrip() for line in text.split("\n")), strict=True)
    return "".join(headers) + with_markers(lines)


def _refuse_uncovered(kept: Sequence[Declaration], listing: Listing, kernel: Declaration) -> None:
    declared = {name for each in kept for name in each.names}
    for token in (token for each in kept for token in each.mentions() if token.text not in declared):
        for feature, pattern in _NOT_COVERED.items():
            if re.fullmatch(pattern, token.text):
                raise CompileError(
                    f"{listing.at(token.start)}: kernel `{kernel.names[0]}` uses `{token.text}`, "
                    f"and load_kernel does not cover {feature}"
                )
        if listing.text.startswith("<<<", token.start):
            raise CompileError(f"{listing.at(token.start)}: load_kernel does not cover launches from a kernel")


def _with_edits(text: str, edits: Sequence[Edit]) -> str:
    for start, stop, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[stop:]
    return text


def _exported(kernel: Declaration) -> Iterator[Edit]:
    """Compilers do not agree on the symbol of a static function."""
    return ((token.start, token.stop, "") for token in kernel.outline if token.text == "static")


def _initializers(kept: Sequence[Declaration], constants: Mapping[str, ArrayLike], listing: Listing) -> list[Edit]:
    """Stand in for the host's cudaMemcpyToSymbol."""
    edits, unused = [], dict(constants)
    for each in kept:
        if each.parameters is not None or {"__constant__", "__device__", "__managed__"}.isdisjoint(each.words):
            continue
        for item in split_list(each.tokens[:-1]):
            words = [token.text for token in item]
            name = next((word for word in words if word in each.names), None)
            if name is None or "=" in words or "{" in words:
                continue
            if name in unused:
                values = ", ".join(map(_literal, np.ravel(unused.pop(name)).tolist()))
                edits.append((item[-1].stop, item[-1].stop, f" = {{{values}}}"))
            elif "__constant__" in each.words:
                raise ArgumentError(
                    f"{listing.at(each.start)}: nothing sets `{name}`, since the file's host code does not run; "
                    f"give load_kernel constants={{{name!r}: values}}"
                )
    if unused:
        raise ArgumentError(
            f"the kernel uses no `__constant__` or `__device__` variable `{min(unused)}` that lacks a value"
        )
    return edits


def _literal(value: object) -> str:
    if not isinstance(value, int | float) or not np.isfinite(value):
        raise ArgumentError(f"constants must be finite numbers, not {value!r}")
    return repr(value).lower()
