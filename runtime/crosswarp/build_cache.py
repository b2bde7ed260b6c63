"""Keep a function's plan and kernels in the cache, so that a later run skips the passes and the emitter.

The key is all that a build takes in: the function, the options, the back end's steps and their source, and those of
the target's capabilities that the steps looked at. So devices share a build unless they differ in what matters to it.
What has no such key is compiled afresh: a step from outside crosswarp, and a function that holds Python objects.
"""

import base64
import hashlib
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from crosswarp.backends.interface import Backend, backend_of
from crosswarp.kernel.compiled import Code
from crosswarp.passes import pipeline
from crosswarp.runtime.cache import Unwritable, cached_file
from crosswarp.target.consulting import consulting
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.expr import Var
from crosswarp.tir.serialize import Decoder, Encoder
from crosswarp.tir.stmt import PrimFunc

T = TypeVar("T")

_FOLDERS = ("tir", "target", "passes", "codegen", "spirv", "kernel", "backends")
_PATTERNS = ("build.py", "build_cache.py", *(f"{folder}/**/*.py" for folder in _FOLDERS))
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


class Lowered(NamedTuple):
    plan: PrimFunc
    needs: Sequence[tuple[Need, ...]]
    """Of each kernel."""


class Builds:
    """The earlier builds of one function. The passes and the emitter are kept apart, since each reads other things."""

    def __init__(self, func: PrimFunc, target: Target, options: BuildOptions) -> None:
        self._target, self._encoder, backend = target, Encoder(), backend_of(target.kind)
        self._key: list[str] | None = None
        if pipeline.is_verifying() or not _SOURCES or not is_ours(backend):
            return
        try:
            self._encoder.encode(func)
        except TypeError:
            return
        # Passes put variables in the order in which they were made.
        order = sorted((node.serial, row) for row, node in enumerate(self._encoder.nodes) if isinstance(node, Var))
        self._key = [
            *(_SOURCE_DIGEST, *map(_name, _steps(backend)), sys.version, np.__version__, target.kind.name),
            repr([callable(value) or value for value in vars(options).values()]),
            _digest(json.dumps([self._encoder.table, [row for _, row in order]])),
        ]

    def lowered(self, lower: Callable[[Target], Lowered]) -> Lowered:
        encoder, known = self._encoder, list(self._encoder.nodes)

        def encode(made: Lowered) -> Any:
            needs = [[[need.capability, encoder.encode(need.amount)] for need in each] for each in made.needs]
            return encoder.encode(made.plan), needs, encoder.table[len(known) :]

        def decode(data: Any) -> Lowered:
            # The plan must refer to the very buffers and variables of this function.
            plan, needs, nodes = data
            node = Decoder(nodes, known).decode
            return Lowered(node(plan), [tuple(Need(name, node(amount)) for name, amount in each) for each in needs])

        return self._once("", lower, encode, decode)

    def emitted(self, emit: Callable[[Target], list[Code]]) -> list[Code]:
        """For the plan that `lowered` gave."""

        def encode(made: list[Code]) -> Any:
            return [
                (each.source, None if each.binary is None else base64.b64encode(each.binary).decode()) for each in made
            ]

        def decode(data: Any) -> list[Code]:
            return [Code(source, None if binary is None else base64.b64decode(binary)) for source, binary in data]

        return self._once(repr(self._target._compiler_settings), emit, encode, decode)

    def _once(
        self, settings: str, make: Callable[[Target], T], encode: Callable[[T], Any], decode: Callable[[Any], T]
    ) -> T:
        """An entry holds the result, or else more capabilities whose values lead to the entry that does."""
        if self._key is None:
            return make(self._target)
        fresh: list[tuple[T, set[str]]] = []
        asked: dict[str, object] = {}

        def produce(path: Path) -> None:
            if not fresh:
                with consulting(self._target) as (target, names):
                    fresh.append((make(target), names))
            made, names = fresh[0]
            more = sorted(names - asked.keys())
            path.write_text(json.dumps({"asks": more} if more else {"result": encode(made)}, separators=(",", ":")))

        try:
            while "asks" in (entry := json.loads(text := self._read(settings, asked, produce))):
                asked |= {name: self._target.capabilities[name] for name in entry["asks"]}
        except (Unwritable, OSError):  # Building needs no disk.
            self._key = None
            return fresh[0][0] if fresh else make(self._target)
        self._key.append(_digest(text))
        return fresh[0][0] if fresh else decode(entry["result"])

    def _read(self, settings: str, asked: object, produce: Callable[[Path], None]) -> str:
        return cached_file([*(self._key or ()), settings, repr(asked)], ".json", produce).read_text()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
