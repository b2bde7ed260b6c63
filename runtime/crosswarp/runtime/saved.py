"""Modules as files: gzip-compressed JSON, whose checksum shows damage. Loading one runs none of its content."""

import base64
import dataclasses
import gzip
import json
import os
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crosswarp.codegen.code import Code, Linkage
from crosswarp.errors import ArgumentError
from crosswarp.runtime.driver import CompiledKernel
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.serialize import Decoder, Encoder
from crosswarp.tir.stmt import PrimFunc
from crosswarp.tir.verify import Malformed, verify

FORMAT = 1
_CONTENT = "crosswarp module"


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
    destination = Path(path)
    try:
        # Written beside it first, so that a failure leaves the earlier file whole.
        with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
            draft = Path(folder, "module")
            draft.write_bytes(gzip.compress(json.dumps(document, separators=(",", ":")).encode(), mtime=0))
            draft.replace(destination)
    except OSError as error:
        raise ArgumentError(f"cannot save the module as {destination}: {error.strerror}") from None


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
            None if data["binary"] is None else base64.b64decode(data["binary"]),
            Linkage(**data["linkage"]) if data.get("linkage") else None,
        ),
        tuple(Need(capability, decode(amount)) for capability, amount in data["needs"]),
        target,
        options,
    )


def read(path: str | os.PathLike[str]) -> Parts:
    try:
        document = json.loads(gzip.decompress(Path(path).read_bytes()))
    except (EOFError, zlib.error):
        raise ArgumentError(f"{path} is truncated or damaged") from None
    except (gzip.BadGzipFile, RecursionError, ValueError):
        raise ArgumentError(f"{path} is not a module saved by crosswarp, or is damaged") from None
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(document, dict) or document.get("content") != _CONTENT:
        raise ArgumentError(f"{path} is not a module saved by crosswarp")
    if document.get("format") != FORMAT:
        raise ArgumentError(
            f"{path} has format {document.get('format')}, and this crosswarp reads up to {FORMAT}; upgrade crosswarp"
        )
    try:
        with deep_recursion():
            return _parts(document)
    except (AttributeError, LookupError, TypeError, ValueError, Malformed) as error:
        raise ArgumentError(f"{path} is damaged: {error!r}") from None


def _parts(document: dict[str, Any]) -> Parts:
    decode = Decoder(document["nodes"]).decode
    target, options = Target(document["target"]), BuildOptions(**document["options"])
    kernels = tuple(kernel_from(data, decode, target, options) for data in document["kernels"])
    plan = decode(document["plan"])
    verify(plan)
    return Parts(decode(document["function"]), plan, kernels, target, options)
