"""The engine as a device, which runs the kernels of Vulkan and OpenCL."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from crosswarp.checker import opencl_launch, shader_arguments, shader_source
from crosswarp.engine import limits
from crosswarp.engine.errors import LimitExceeded, NotCheckable
from crosswarp.engine.findings import TRUNCATED
from crosswarp.engine.launch import WIDTHS, Launch, Memory, Outcome, Source, View
from crosswarp.errors import Error, KernelFault
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Bytes, Dispatch, Driver
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.target import Target

SEEDS = (0, 1, 2)
"""Blocks and threads go up, then down, then in a random order."""
_USUAL_WIDTH = 32

_sources: WeakKeyDictionary[CompiledKernel, dict[Capabilities | None, Source | str]] = WeakKeyDictionary()
"""Or why there is none."""


def takes(target: Target) -> bool:
    return target.kind.language.name in ("spirv", "opencl")


def refuse_too_large(nbytes: int) -> None:
    if nbytes > limits.MEGABYTES.value << 20:
        raise LimitExceeded(f"checking needs room for {nbytes >> 20:,} MB of arrays; {limits.MEGABYTES.advice}")


@dataclass(frozen=True)
class Region:
    memory: Memory
    offset: int
    nbytes: int

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.nbytes)


class SpirvDriver(Driver):
    name = "SPIR-V engine (emulated on the CPU)"
    version = "crosswarp"
    emulated = True

    def __init__(
        self, like: Driver | None = None, width: int | None = None, seed: int = 0, budget: int | None = None
    ) -> None:
        """It offers what `like` does, or else all that a kernel needs. Only `width` overrides a kernel's own."""
        self._like, self._width, self._seed, self._budget = like, width, seed, budget
        self.capabilities, self.meets_any_need = (like.capabilities, False) if like else (Capabilities(), True)
        self.widths: dict[CompiledKernel, int] = {}
        """Of what it has run. 1 for a kernel that has no use for subgroups."""
        self.uses_width = False
        self.on_launch: Callable[[Dispatch], None] = lambda dispatch: None

    def offers(self, wanted: Capabilities) -> Capabilities:
        return self._like.offers(wanted) if self._like else wanted

    def unpromised(self, kernel: CompiledKernel) -> tuple[frozenset[int], frozenset[int]]:
        return self._like.unpromised(kernel) if self._like else super().unpromised(kernel)

    def adopt(self, data: Bytes, written: Bytes | None) -> Region:
        """Memory that starts as `data`, which no launch changes. `written` has a flag for each byte."""
        return Region(Memory(data, written), 0, data.size)

    def written(self, memory: Region) -> Bytes | None:
        return memory.memory.written

    def allocate(self, nbytes: int) -> Region:
        refuse_too_large(2 * nbytes)
        return self.adopt(np.zeros(nbytes, np.uint8), np.zeros(nbytes, np.uint8))

    def view(self, memory: Region, offset: int, nbytes: int) -> Region:
        return Region(memory.memory, memory.offset + offset, nbytes)

    def write(self, memory: Region, host: Bytes) -> None:
        whole = memory.memory
        whole.data[memory.span] = host
        if memory.nbytes == whole.data.size:
            whole.written = None
        elif whole.written is not None:
            whole.written[memory.span] = 1

    def read(self, memory: Region, host: Bytes) -> None:
        host[:] = memory.memory.data[memory.span]

    def load(self, kernel: CompiledKernel) -> Source:
        known, device = _sources.setdefault(kernel, {}), self.capabilities if self._like else None
        if device not in known:
            try:
                known[device] = _source(kernel, device)
            except NotCheckable as refusal:
                known[device] = str(refusal)
        if isinstance(source := known[device], str):
            raise NotCheckable(source)
        return source

    def prepare(self, kernel: CompiledKernel) -> None:
        """Fills the caches that a launch will use. The launch meets any error again."""
        from crosswarp.engine.prepared import prepare

        with suppress(Error):
            prepare(self.load(kernel), self._width_of(kernel)).code()

    def _width_of(self, kernel: CompiledKernel) -> int:
        """A device that does not tell its width gives 1."""
        own = self.capabilities.thread_warp_size
        return self._width or kernel.fixed_width or (own if own in WIDTHS[1:] else _USUAL_WIDTH)

    def launch(self, dispatch: Dispatch) -> bool:
        """Whether every block was run, rather than a sample. A finding raises KernelFault."""
        self.on_launch(dispatch)
        outcome = self._run(dispatch)
        if outcome.findings:
            raise KernelFault(outcome.findings, TRUNCATED * outcome.truncated)
        return outcome.blocks_run == outcome.blocks

    def _run(self, dispatch: Dispatch) -> Outcome:
        # Importing LLVM takes a while, which a program that checks nothing should not pay.
        from crosswarp.engine.run import run

        kernel, width = dispatch.kernel, self._width_of(dispatch.kernel)
        views = [
            View(param.name, region.memory, region.offset, region.nbytes, param.dtype.nbytes)
            for param, region in zip(kernel.signature.with_role("array"), dispatch.buffers, strict=True)
        ]
        if kernel.target.kind.language.name == "opencl":
            arguments = opencl_launch.arguments(kernel, opencl_launch.with_images(dispatch, views), dispatch.scalars)
        else:
            arguments = shader_arguments.arguments(kernel, views, dispatch.scalars, dispatch.shapes)
        grid, block = dispatch.grid[: kernel.dimensions], kernel.block[: kernel.dimensions]
        outcome = run(dispatch.loaded, Launch(grid, block, arguments, width, self._seed, self._budget))
        self.widths[kernel] = width if outcome.uses_width else 1
        self.uses_width |= outcome.uses_width
        return outcome

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        def start() -> None:
            for dispatch in dispatches:
                if not self.launch(dispatch):
                    raise LimitExceeded(f"kernel `{dispatch.kernel.name}` is past the budget; {limits.BUDGET.advice}")

        return start

    def sync(self) -> None:
        """A launch has ended by the time that its call returns."""


def _source(kernel: CompiledKernel, device: Capabilities | None) -> Source:
    if kernel.target.kind.language.name == "spirv":
        return shader_source.source(kernel)
    if kernel.code.binary is not None:
        raise NotCheckable("the driver gets the binary that BuildOptions.compile made, which the checker cannot read")
    return opencl_launch.source(kernel, device)
