"""Run one launch of a Triton kernel in the engine."""

import linecache
import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import triton

from crosswarp.checker import covering
from crosswarp.engine.errors import Endless, NotCheckable
from crosswarp.engine.findings import TRUNCATED, Finding
from crosswarp.engine.launch import Argument, DynamicShared, Launch, Memory, Packed, Shared, Slot, Source, View
from crosswarp.engine.ledger import Ledger, tell
from crosswarp.engine.ptx.module import Module
from crosswarp.engine.run import run
from crosswarp.errors import ArgumentError, Error, KernelFault
from crosswarp.report.model import DeviceInfo, KernelSource
from crosswarp.watching.session import Watch
from crosswarp.watching.triton_arguments import NULL, Tensors, leaves

WIDTH = 32
_LIBRARY = Path(triton.__file__).parent
_INLINE_ASM, _LOCATION = re.compile(r"(?s)// begin inline asm.*?// end inline asm"), re.compile(r"\.loc\s.*")
"""LLVM takes each line of inline assembly for a further line of the source, which in Triton's it is not."""
_MOST_PROGRAMS = (2**31 - 1, 65535, 65535)


@dataclass(frozen=True)
class Loaded:
    source: Source
    parameters: int

    @staticmethod
    @lru_cache(256)
    def of(name: str, ptx: bytes) -> "Loaded":
        """A line of Triton's own library, such as `tl.sum`'s, is cited at its caller."""
        text = _INLINE_ASM.sub(lambda found: _LOCATION.sub("", found[0]), ptx.decode())
        module = Module(text)
        own = (path for path in module.files.values() if not Path(path).is_relative_to(_LIBRARY))
        files = {path: "".join(linecache.getlines(path)) for path in own}
        return Loaded(Source(text.encode(), name, name, files, is_ptx=True), len(module.functions[name].parameters))


class Launcher:
    def __init__(self, watch: Watch, column: DeviceInfo, src: Any, metadata: Any) -> None:
        self._watch, self._column, self._src, self._metadata = watch, column, src, metadata

    def __call__(self, x: int, y: int, z: int, stream: object, loaded: Loaded, *rest: Any) -> None:
        __tracebackhide__ = True
        _, described, on_entry, on_exit, *args = rest
        if on_entry:
            on_entry(described)
        if x and y and z:
            try:
                is_reused = self._run((int(x), int(y), int(z)), loaded, args)
            except Error as error:
                is_verdict = isinstance(error, KernelFault | Endless)
                self._watch.count(self._column, "full" if is_verdict else "none", str(error))
                text = getattr(getattr(self._src, "fn", None), "src", loaded.source.binary.decode())
                self._watch.blame(self._column, error, KernelSource(loaded.source.name, text))
                raise error.with_traceback(None) from None
            self._watch.count(self._column, "full", is_reused=is_reused)
        if on_exit:
            on_exit(described)

    def _run(self, grid: tuple[int, ...], loaded: Loaded, args: list[Any]) -> bool:
        """Gives whether an equal launch served."""
        if not all(0 < extent <= most for extent, most in zip(grid, _MOST_PROGRAMS, strict=True)):
            raise ArgumentError(f"no GPU can launch a grid of {grid}; the most is {_MOST_PROGRAMS}")
        declared = zip(self._src.signature.items(), args, strict=True)
        tensors = Tensors([leaf for (name, type), value in declared for leaf in leaves(str(name), type, value)])
        packed = [*tensors.arguments(), self._scratch(math.prod(grid))]
        packed += [NULL] * (loaded.parameters - len(packed))  # The profiler's.
        arguments: dict[Slot, Argument] = dict(enumerate(packed))
        arguments[DynamicShared()] = Shared("", self._metadata.shared, 1)
        launch = Launch(grid, (WIDTH * self._metadata.num_warps,), arguments, WIDTH, trusts_shared=True, is_told=False)
        outcome = run(loaded.source, launch)
        results = tensors.rewind()
        findings = list(outcome.findings)
        if self._metadata.makes_pointers and any(each.kind == "out_of_bounds" and not each.buffer for each in findings):
            raise NotCheckable(
                "the kernel makes a pointer of an integer, and the checker has only its arguments' memory"
            )
        if any(map(_may_be_spare_load, findings)) and not outcome.truncated:
            with covering(False):
                run(loaded.source, replace(launch, seed=1, is_lenient=True))
            if all(map(np.array_equal, results, tensors.rewind())):
                findings = [each for each in findings if not _may_be_spare_load(each)]
        seen, ledger = outcome.ledger, Ledger()
        ledger.add([*seen.allowed, *findings], seen.matched, filter(seen.matched.get, seen.matched))
        tell(ledger)
        if findings:
            raise KernelFault(findings, TRUNCATED * outcome.truncated)
        if outcome.blocks_run < outcome.blocks or outcome.truncated:
            raise NotCheckable("an allowed finding ended the launch, so it has no result")
        print(outcome.printed, end="")
        tensors.store(results)
        return outcome.is_reused

    def _scratch(self, programs: int) -> Packed:
        if not (nbytes := programs * self._metadata.global_scratch_size):
            return NULL
        return Packed(bytes(8), {0: View("scratch", Memory(np.zeros(nbytes, np.uint8)), 0, nbytes, 1)})


def _may_be_spare_load(finding: Finding) -> bool:
    """Where a program has more threads than elements, several load each element and only one stores it.

    So work in place races with loads whose values go nowhere, and only a change in the result tells them apart.
    """
    reads, others = ([step for step in finding.steps if (step.action == "read") == wanted] for wanted in (True, False))
    if finding.kind != "race" or not reads or not others or reads[0].block != others[0].block:
        return False
    return bool(reads[0].calls or others[0].calls) or (reads[0].line or 0) <= (others[0].line or 0)
