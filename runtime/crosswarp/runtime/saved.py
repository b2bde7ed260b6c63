"""Modules as files: gzip-compressed JSON. Loading one runs none of its content.

Gzip's checksum shows damage, and a digest shows an edit of the JSON. A file need not have the digest.
"""

import base64
import gzip
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from crosswarp.errors import ArgumentError, CompileError, Error, ScheduleError
from crosswarp.kernel.compiled import Code, CompiledKernel, from_tir
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.plan import Plan
from crosswarp.runtime.saved_checks import check_parts
from crosswarp.runtime.saved_launch import function_of, launch_from, linkage_of
from crosswarp.runtime.single_launch import SingleLaunch
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.registry import backends
from crosswarp.target.target import Target
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.serialize import Decoder, Encoder
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.verify import Malformed

FORMAT = 1
_CONTENT = "crosswarp module"
_SECTIONS = {"target": str, "options": dict, "function": dict, "plan": dict, "kernels": list, "nodes": list}
_OPTIONS = {"allreduce", "fast_math", "insert_barriers", "auto_unroll_max_step", "unroll_explicit"}
"""Those that every file has. With a default in the place of one, the checker would lower another program."""


def write(plan: Plan, path: str | os.PathLike[str]) -> None:
    assert isinstance(plan, HostPlan | SingleLaunch)
    encoder = Encoder()
    # The hooks have done their work: it is in the source and the binary.
    options = {name: value for name, value in vars(plan.options).items() if not callable(value)}
    with deep_recursion():
        document = {
            "content": _CONTENT,
            "format": FORMAT,
            "target": str(plan.target.detached()),
            "options": options,
            "function": encoder.encode(plan.func if isinstance(plan, HostPlan) else function_of(plan)),
            "plan": encoder.encode(plan.as_tir()),
            "kernels": [kernel_data(kernel, encoder) for kernel in plan.kernels],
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
    binary = kernel.code.binary
    return {
        "linkage": linkage_of(kernel) if kernel.lowered is None else None,
        "tir": encoder.encode(kernel.tir),
        "source": kernel.source,
        "binary": None if binary is None else base64.b64encode(binary).decode(),
        "needs": [[need.capability, encoder.encode(need.amount)] for need in kernel.needs],
    }


def kernel_from(
    data: dict[str, Any], decode: Callable[[Any], Any], target: Target, options: BuildOptions
) -> CompiledKernel:
    if not isinstance(tir := decode(data["tir"]), Kernel):
        raise Malformed("one of its kernels is no kernel")
    binary = None if data["binary"] is None else base64.b64decode(data["binary"], validate=True)
    needs = tuple(Need(capability, decode(amount)) for capability, amount in data["needs"])
    return from_tir(tir, Code(data["source"], binary), needs, target, options)


def read(path: str | os.PathLike[str]) -> Plan:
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
            return _plan(document)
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


def _plan(document: dict[str, Any]) -> Plan:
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
    func, lowered = decode(document["function"]), decode(document["plan"])
    check_parts(func, lowered, kernels)
    linkages = [data.get("linkage") for data in document["kernels"]]
    plan: Plan
    if all(linkage is None for linkage in linkages):
        plan = HostPlan(func, lowered, kernels, target, options)
    elif len(kernels) == 1:
        plan = launch_from(func, lowered, kernels[0], linkages[0])
    else:
        raise Malformed("it has a kernel from a file among others")
    for kernel in plan.kernels:
        backends(target.kind)[0].check_saved(kernel, "sha256" in document)
    return plan
