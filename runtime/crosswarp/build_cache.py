"""Keep a function's plan and kernels in the cache, so that a later run skips the passes and the emitter.

The key is the function, the target, the options and the compiler's own source. What that cannot vouch for is translated
afresh: an outside back end, a function that holds Python objects, and a compiler that was patched in memory.
"""

import dataclasses
import hashlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from crosswarp.passes import pipeline
from crosswarp.runtime import saved
from crosswarp.runtime.cache import Unwritable, cached_file
from crosswarp.runtime.device import backends
from crosswarp.runtime.driver import CompiledKernel
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.expr import Var
from crosswarp.tir.serialize import Decoder, Encoder
from crosswarp.tir.stmt import PrimFunc

Translation = tuple[PrimFunc, list[CompiledKernel]]

_ROOT = Path(__file__).parent
_FOLDERS = ("tir", "target", "passes", "codegen", "spirv", "kernel", "backends")
_FILES = ("build.py", "runtime/saved.py", "build_cache.py")


class Compiler:
    """Our own code as it is just after its import, since files can be edited and functions replaced later."""

    def __init__(self) -> None:
        patterns = [*_FILES, *(f"{folder}/**/*.py" for folder in _FOLDERS)]
        sources = [path.read_bytes() for pattern in patterns for path in sorted(_ROOT.glob(pattern))]
        self._digest = hashlib.sha256(b"\0".join(sources)).hexdigest() if sources else None
        prefixes = tuple(f"crosswarp.{folder}" for folder in _FOLDERS)
        modules = [module for name, module in list(sys.modules.items()) if name.startswith(prefixes)]
        values = (value for module in modules for value in vars(module).values())
        classes = {value for value in values if isinstance(value, type) and value.__module__.startswith(prefixes)}
        self._attributes = [
            (namespace, name, value)
            for namespace in map(vars, (*modules, *classes))
            for name, value in namespace.items()
            if not name.startswith("__") or callable(value)
        ]

    def _vouches_for(self, target: Target) -> bool:
        backend = backends(target.kind)[0]
        ours = str(getattr(backend.discover, "__module__", "")).startswith("crosswarp.backends.")
        emitter = getattr(backend.emit, "__self__", backend.emit)
        return (
            self._digest is not None
            and ours
            and str(getattr(emitter, "__module__", "")).startswith(("crosswarp.codegen.", "crosswarp.backends."))
            and backend.passes is pipeline.PASSES
            and not pipeline.is_verifying()
            and all(namespace.get(name) is value for namespace, name, value in self._attributes)
        )

    def once(
        self, func: PrimFunc, target: Target, options: BuildOptions, translate: Callable[[], Translation]
    ) -> Translation:
        if not self._vouches_for(target):
            return translate()
        encoder, fresh = Encoder(), []
        try:
            encoder.encode(func)
        except TypeError:
            return translate()
        known = list(encoder.nodes)

        def produce(path: Path) -> None:
            plan, kernels = translate()
            fresh.append((plan, kernels))
            document: dict[str, Any] = {"plan": encoder.encode(plan)}
            document["kernels"] = [saved.kernel_data(kernel, encoder) for kernel in kernels]
            document["nodes"] = encoder.table[len(known) :]
            path.write_text(json.dumps(document, separators=(",", ":")))

        # Passes put variables in the order in which they were made.
        order = sorted((node.serial, row) for row, node in enumerate(known) if isinstance(node, Var))
        settings = [getattr(options, field.name) for field in dataclasses.fields(options)]
        key = [
            *(str(self._digest), sys.version, np.__version__, str(target.detached())),
            repr([callable(value) or value for value in settings]),
            json.dumps([encoder.table, [row for _, row in order]]),
        ]
        try:
            path = cached_file(key, ".json", produce)
            if fresh:
                return fresh[0]
            document = json.loads(path.read_text())
        except (Unwritable, OSError):  # Building needs no disk.
            return fresh[0] if fresh else translate()
        # The plan must refer to the very buffers and variables of this function.
        decode = Decoder(document["nodes"], known).decode
        return decode(document["plan"]), [
            saved.kernel_from(data, decode, target, options) for data in document["kernels"]
        ]
