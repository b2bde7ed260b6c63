"""Modules as files: gzip-compressed JSON. Loading one runs none of its content.

Gzip's checksum shows damage, and a digest shows an edit of the JSON. A file need not have the digest.
"""

import base64
import dataclasses
import gzip
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crosswarp.errors import ArgumentError, CompileError, Error, ScheduleError
from crosswarp.kernel.code import Code, Linkage
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.saved_checks import check_parts
from crosswarp.spirv import validator as spirv_val
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.serialize import Decoder, Encoder
from crosswarp.tir.stmt import PrimFunc
from crosswarp.tir.verify import Malformed

FORMAT = 1
_CONTENT = "crosswarp module"
_SECTIONS = {"target": str, "options": dict, "function": dict, "plan": dict, "kernels": list, "nodes": list}
_OPTIONS = {"allreduce", "fast_math", "insert_barriers", "auto_unroll_max_step", "unroll_explicit"}
"""Those that every file has. With a default in the place of one, the checker would lower another program."""


@dataclass(frozen=True)
class Parts:
    func: PrimFunc
    plan: PrimFunc
    kernels: tuple[CompiledKernel, ...]
    target: Target
    options: BuildOptions


def write(parts: Parts, path: str | os.PathLike[str]) -> None:
    encoder = Encoder()
    # The hooks have done their work: it is in the source and the binary.
    options = {field.name: getattr(parts.options, field.name) for field in dataclasses.fields(parts.options)}
    with deep_recursion():
        document = {
            "content": _CONTENT,
            "format": FORMAT,
            "target": str(parts.target.detached()),
            "options": {name: value for name, value in options.items() if not callable(value)},
            "function": encoder.encode(parts.func),
            "plan": encoder.encode(parts.plan),
            "kernels": [kernel_data(kernel, encoder) for kernel in parts.kernels],
            "nodes": encoder.table,
        }
    document["sha256"] = _digest(document)
    destination = _path(path)
    try:
        # Written beside it first, so that a failure leaves the earlier file whole.
        with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
            draft = Path(folder, "module")
            draft.write_bytes(gzip.compress(json.dumps(document, separators=(",", ":")).encode(), mtime=0))
            draft.replace(destination)
    except OSError as error:
        raise ArgumentError(f"cannot save the module as {destination}: {error.strerror}") from None


def _path(path: str | os.PathLike[str]) -> Path:
    with suppress(UnicodeEncodeError):
        if b"\0" not in os.fsencode(path):
            return Path(path)
    raise ArgumentError(f"{os.fspath(path)!r} cannot be the path of a module: it has a NUL or a lone surrogate")


def _digest(document: dict[str, Any]) -> str:
    """Of the content, whatever its layout."""
    content = {key: value for key, value in document.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def kernel_data(kernel: CompiledKernel, encoder: Encoder) -> dict[str, Any]:
    binary, linkage = kernel.code.binary, kernel.code.linkage
    return {
        "linkage": linkage and dataclasses.asdict(linkage),
        "tir": encoder.encode(kernel.tir),
        "source": kernel.source,
        "binary": None if binary is None else base64.b64encode(binary).decode(),
        "needs": [[need.capability, encoder.encode(need.amount)] for need in kernel.needs],
    }


def kernel_from(
    data: dict[str, Any], decode: Callable[[Any], Any], target: Target, options: BuildOptions
) -> CompiledKernel:
    return CompiledKernel(
        decode(data["tir"]),
        Code(
            data["source"],
            None if data["binary"] is None else base64.b64decode(data["binary"], validate=True),
            Linkage(**data["linkage"]) if data.get("linkage") is not None else None,
        ),
        tuple(Need(capability, decode(amount)) for capability, amount in data["needs"]),
        target,
        options,
    )


def read(path: str | os.PathLike[str]) -> Parts:
    try:
        document = json.loads(gzip.decompress(_path(path).read_bytes()))
    except (EOFError, zlib.error):
        raise ArgumentError(f"{path} is truncated or damaged") from None
    except (gzip.BadGzipFile, RecursionError, ValueError):
        raise ArgumentError(f"{path} is not a module saved by crosswarp, or is damaged") from None
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(document, dict) or document.get("content") != _CONTENT:
        raise ArgumentError(f"{path} is not a module saved by crosswarp")
    version = document.get("format")
    if type(version) is not int or version < 1:
        raise ArgumentError(f"{path} is damaged: its format is {version!r:.60}")
    if version > FORMAT:
        raise ArgumentError(f"{path} has format {version}, and this crosswarp reads up to {FORMAT}; upgrade crosswarp")
    try:
        with deep_recursion():
            return _parts(document)
    except (Malformed, CompileError, ScheduleError) as error:
        raise ArgumentError(f"{path} is damaged: {error}") from None
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ArgumentError(f"{path} is damaged: {error!r:.300}") from None
    except Error as error:  # Such as a target whose back end is not installed.
        raise ArgumentError(f"cannot load {path}: {error}") from None


def _parts(document: dict[str, Any]) -> Parts:
    for name, kind in _SECTIONS.items():
        if not isinstance(document.get(name), kind):
            raise Malformed(f"its `{name}` is missing, or of the wrong type")
    if missing := _OPTIONS - document["options"].keys():
        raise Malformed(f"it lacks the option `{min(missing)}`")
    if "sha256" in document and document["sha256"] != _digest(document):
        raise Malformed("it was changed after it was saved")
    decode = Decoder(document["nodes"], typed=True).decode
    target, options = Target(document["target"]), BuildOptions(**document["options"])
    kernels = tuple(kernel_from(data, decode, target, options) for data in document["kernels"])
    func, plan = decode(document["function"]), decode(document["plan"])
    check_parts(func, plan, kernels)
    if "sha256" not in document and target.kind.language.name == "spirv":
        for kernel in kernels:
            # A shader from a file was never held to spirv-val.
            if kernel.code.linkage is None and (complaint := spirv_val.complaint(kernel.spirv)) is not None:
                raise Malformed(f"kernel `{kernel.name}` is not valid SPIR-V: {complaint}")
    return Parts(func, plan, kernels, target, options)
