"""Keep a function's plan and kernels in the cache, so that a later run skips the passes and the emitter.

The key is all that a build takes in: the function, the target, the options, the back end's steps and their source.
What has no such key is compiled afresh: a step from outside crosswarp, and a function that holds Python objects.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from crosswarp.backends.interface import Backend, backend_of
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.passes import pipeline
from crosswarp.runtime import saved
from crosswarp.runtime.cache import Unwritable, cached_file
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.expr import Var
from crosswarp.tir.serialize import Decoder, Encoder
from crosswarp.tir.stmt import PrimFunc

Compiled = tuple[PrimFunc, list[CompiledKernel]]

_FOLDERS = ("tir", "target", "passes", "codegen", "spirv", "kernel", "backends")
_PATTERNS = ("build.py", "build_cache.py", "runtime/saved.py", *(f"{folder}/**/*.py" for folder in _FOLDERS))
_SOURCES = [path for pattern in _PATTERNS for path in sorted(Path(__file__).parent.glob(pattern))]
# Taken at import, since the files can be edited while the code that was read from them runs.
_SOURCE_DIGEST = hashlib.sha256(b"\0".join(path.read_bytes() for path in _SOURCES)).hexdigest()


def _steps(backend: Backend) -> tuple[object, ...]:
    return *backend.passes, backend.emit, backend.needs, *backend.faults.values()


def _name(step: object) -> str:
    owner = getattr(step, "__self__", step)
    return f"{getattr(owner, '__module__', '')}.{getattr(owner, '__qualname__', '')}"


def is_ours(backend: Backend) -> bool:
    """Whether the digest covers every step of its builds."""
    return all(_name(step).startswith("crosswarp.") for step in _steps(backend))


def once(func: PrimFunc, target: Target, options: BuildOptions, compile_afresh: Callable[[], Compiled]) -> Compiled:
    backend = backend_of(target.kind)
    if pipeline.is_verifying() or not _SOURCES or not is_ours(backend):
        return compile_afresh()
    encoder, fresh = Encoder(), []
    try:
        encoder.encode(func)
    except TypeError:
        return compile_afresh()
    known = list(encoder.nodes)

    def produce(path: Path) -> None:
        plan, kernels = compile_afresh()
        fresh.append((plan, kernels))
        document: dict[str, Any] = {"plan": encoder.encode(plan)}
        document["kernels"] = [saved.kernel_data(kernel, encoder) for kernel in kernels]
        document["nodes"] = encoder.table[len(known) :]
        path.write_text(json.dumps(document, separators=(",", ":")))

    # Passes put variables in the order in which they were made.
    order = sorted((node.serial, row) for row, node in enumerate(known) if isinstance(node, Var))
    key = [
        *(_SOURCE_DIGEST, *map(_name, _steps(backend)), sys.version, np.__version__, str(target.detached())),
        repr([callable(value) or value for value in vars(options).values()]),
        json.dumps([encoder.table, [row for _, row in order]]),
    ]
    try:
        path = cached_file(key, ".json", produce)
        if fresh:
            return fresh[0]
        document = json.loads(path.read_text())
    except (Unwritable, OSError):  # Building needs no disk.
        return fresh[0] if fresh else compile_afresh()
    # The plan must refer to the very buffers and variables of this function.
    decode = Decoder(document["nodes"], known).decode
    return decode(document["plan"]), [saved.kernel_from(data, decode, target, options) for data in document["kernels"]]
