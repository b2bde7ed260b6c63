"""Read a `.cl` file. The device's compiler gets all of it, and Clang tells us a kernel's parameters and needs."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from crosswarp.engine import opencl_c
from crosswarp.engine.errors import NotCheckable
from crosswarp.errors import CompileError, DeviceError
from crosswarp.frontends import opencl_image_uses, opencl_outline
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.signature import NoKernel, choose_name, parameter
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.opencl_images import CHANNEL_TYPES, VIEWS
from crosswarp.kernel.places import ImageType
from crosswarp.kernel.signature import Parameter, Signature
from crosswarp.target.needs import Need
from crosswarp.tir.dtype import DType

_Metadata = Mapping[str, list[str]]
"""What Clang says of one kernel. Most keys have an item for each parameter."""

_SPACES = {"1": "__global", "2": "__constant", "3": "__local"}
_MARKER = re.compile(r"^#line .*", re.MULTILINE)
_NUMBER = re.compile("u?(char|short|int|long)|half|float|double")


def read(request: Request) -> Entry:
    files = request.files()
    source = files.joined()
    try:
        without_half = _kernels_without(source, "cl_khr_fp16", request.entry)
        kernels = without_half or _kernels(opencl_c.llvm_text(source))
    except NotCheckable as refusal:
        # With no Clang, or in a vendor's dialect, it can still be launched. The driver then tells of errors.
        try:
            return opencl_outline.read(files, source, request.entry)
        except (CompileError, DeviceError) as error:
            # A kernel that is misspelled is not to be taken for none.
            kind = CompileError if isinstance(error, NoKernel) and "kernel" in _MARKER.sub("", source) else type(error)
            raise kind(f"{error}\n{refusal}") from None
    entry = choose_name(files.path, list(kernels), request.entry)
    parameters = tuple(_parameters(entry, kernels[entry], source, ["cl_khr_fp16"] * bool(without_half)))
    required = tuple(map(int, kernels[entry].get("reqd_work_group_size", ()))) or None
    takes_double = any(each.dtype == DType("float64") for each in parameters)
    needs_double = takes_double or ("double" in source and not _kernels_without(source, "cl_khr_fp64", entry))
    needs = (Need("float64"),) * needs_double + (Need("float16"),) * (not without_half)
    signature = Signature(entry, entry, parameters)
    return Entry("opencl", signature, lambda block: Code(source), needs, files.texts, required_block=required)


def _kernels(ir: str) -> dict[str, _Metadata]:
    nodes = {
        number: [_unescaped(text) or integer for text, integer in re.findall(r'!"([^"]*)"|i32 (\d+)', items)]
        for number, items in re.findall(r"^!(\d+) = !\{(.*)\}$", ir, re.MULTILINE)
    }
    definitions = re.findall(r'^define [^@\n]*\bspir_kernel [^@\n]*@"?([^("]+)(.*)', ir, re.MULTILINE)
    return {
        _unescaped(name): {key: nodes.get(number, []) for key, number in re.findall(r"!(\w+) !(\d+)", rest)}
        for name, rest in definitions
    }


def _unescaped(text: str) -> str:
    return re.sub(rb"\\([0-9A-F]{2})", lambda found: bytes([int(found[1], 16)]), text.encode()).decode()


def _parameters(entry: str, metadata: _Metadata, source: str, without: Collection[str]) -> Iterator[Parameter]:
    keys = ("name", "addr_space", "access_qual", "type_qual", "type", "base_type")
    declared = zip(*(metadata[f"kernel_arg_{k}"] for k in keys), strict=True)
    for position, (name, space, access, qualifiers, written, base) in enumerate(declared):
        plain = re.sub(r" __attribute__\(\(ext_vector_type\((\d+)\)\)\)", r"\1", base)
        plain = re.sub(r"_Atomic\((.*)\)", r"\1", re.sub(r"\[\d*\]", "", plain))
        if "*" in plain:
            made = parameter(entry, name, f"{_SPACES[space]} {qualifiers} {plain}")
            # Earlier releases took these for structures, whose arrays are bytes.
            takes_bytes = re.search(r"_Atomic|\b(size|ptrdiff|u?intptr)_t\b", f"{written} {base}")
            yield replace(made, views=(DType("uint8"),)) if takes_bytes and made.role == "array" else made
        elif plain in VIEWS:
            kind = opencl_image_uses.texel_kind(opencl_c.llvm_text(source, without), entry, position, name)
            image, (dtype, *others) = (
                ImageType(kind, 0, VIEWS[plain], "write" in access),
                map(DType, CHANNEL_TYPES[kind]),
            )
            yield Parameter(name, "array", dtype, image.writable, views=tuple(others), image=image)
        elif plain == "sampler_t":
            yield Parameter(name, "scalar", DType("uint32"), is_sampler=True)
        elif access != "none" or plain == "queue_t" or _NUMBER.fullmatch(plain):
            yield parameter(entry, name, plain)
        elif plain.startswith("enum "):
            yield Parameter(name, "scalar", DType("int32"))
        else:
            yield Parameter(
                name, "scalar", parameter(entry, name, f"{plain}*").dtype, nbytes=_size_of(source, without, written)
            )


def _size_of(source: str, without: Collection[str], spelling: str) -> int:
    question = f"{source}\n__constant uint __cw_size = sizeof({spelling});"
    answer = re.search(r"^@__cw_size = .* i32 (\d+)", opencl_c.llvm_text(question, without), re.MULTILINE)
    assert answer
    return int(answer[1])


def _kernels_without(source: str, extension: str, wanted: str | None) -> dict[str, _Metadata]:
    """Empty if the file or the wanted kernel needs it. Only storing a type does not, nor a use under `#ifdef`."""
    try:
        kernels = _kernels(opencl_c.llvm_text(source, without=[extension]))
    except opencl_c.Refused:
        return {}
    return kernels if wanted is None or wanted in kernels else {}
