"""The engine as a device, which runs the kernels of CUDA, OpenCL and Vulkan."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from crosswarp.checker import cuda_launch, opencl_launch, shader_arguments, shader_source
from crosswarp.engine import limits
from crosswarp.engine.errors import LimitExceeded, NotCheckable
from crosswarp.engine.findings import TRUNCATED
from crosswarp.engine.launch import WIDTHS, Argument, Launch, Memory, Outcome, Slot, Source, View
from crosswarp.engine.ledger import Ledger
from crosswarp.errors import CompileError, Error, KernelFault, UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.identifiers import identifier
from crosswarp.passes.infer_needs import has_unknown_turns
from crosswarp.runtime.driver import Bytes, Dispatch, Driver
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.target import Target

SEEDS = (0, 1, 2)
"""Blocks and threads go up, then down, then in a random order."""
_USUAL_WIDTH = 32
_OPAQUE = "the driver gets the binary that BuildOptions.compile made, which the checker cannot read"

_sources: WeakKeyDictionary[CompiledKernel, dict[object, Source | str]] = WeakKeyDictionary()
"""Or why there is none."""


def takes(target: Target) -> bool:
    return runs_as_spirv(target) or _is_cuda(target)


def runs_as_spirv(target: Target) -> bool:
    return target.kind.language.name in ("spirv", "opencl")


def _is_cuda(target: Target) -> bool:
    return target.kind.language.name == "cuda"


def print_output(dispatch: Dispatch, outcome: Outcome) -> None:
    if outcome.printed:
        print(outcome.printed, end="", flush=True)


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


@dataclass(eq=False)
class Program:
    """A kernel that is loaded."""

    source: Source
    width: int
    variables: dict[str, Memory] = field(default_factory=dict)
    is_behind: bool = False
    """Whether a device has run a launch that `variables` lack."""


class EngineDriver(Driver):
    name = "crosswarp's engine (emulated on the CPU)"
    version = "crosswarp"
    emulated = True
    view_alignment = 1
    advises = True
    """Whether a race gets hints, which take some more runs."""
    flushes_denormals = False
    worst_case = 0
    """These two are `Source`'s, and hold for the kernels that are loaded after they are set."""
    hidden_extensions: tuple[str, ...] = ()
    """Of OpenCL, which a file is compiled without."""

    def __init__(
        self,
        like: Driver | None = None,
        width: int | None = None,
        seed: int = 0,
        budget: int | None = None,
        architecture: int | None = None,
        traced: int = 0,
    ) -> None:
        """It offers what `like` does, or else all that a kernel needs. A `width` or an `architecture` overrides."""
        self._like, self._width, self._architecture = like, width, architecture
        self._seed, self._budget, self._traced = seed, budget, traced
        self.capabilities, self.meets_any_need = (like.capabilities, False) if like else (Capabilities(), True)
        if isinstance(like, EngineDriver):
            self.hidden_extensions = like.hidden_extensions
            self.flushes_denormals, self.worst_case = like.flushes_denormals, like.worst_case
        self.widths: WeakKeyDictionary[CompiledKernel, int] = WeakKeyDictionary()
        """Of what it has run. 1 for a shader or an OpenCL kernel that has no use for subgroups."""
        self.uses_width, self.ledger = False, Ledger()
        self.reused = 0
        """How many of its launches were answered by an equal one."""
        self.on_launch: Callable[[Dispatch], None] = lambda dispatch: None
        self.on_outcome: Callable[[Dispatch, Outcome], None] = lambda dispatch, outcome: None

    def offers(self, wanted: Capabilities) -> Capabilities:
        return self._like.offers(wanted) if self._like else wanted

    def most_shared_bytes(self, target: Target) -> int:
        return self._like.most_shared_bytes(target) if self._like else super().most_shared_bytes(target)

    def unpromised(self, kernel: CompiledKernel) -> tuple[frozenset[int], frozenset[int]]:
        return self._like.unpromised(kernel) if self._like else super().unpromised(kernel)

    def adopt(self, data: Bytes, written: Bytes | None) -> Region:
        """Memory that starts as `data`, which no launch changes. `written` has a flag for each byte."""
        return Region(Memory(data, written), 0, data.size)

    def written(self, memory: Region) -> Bytes | None:
        return memory.memory.written

    def allocate(self, nbytes: int) -> Region:
        refuse_too_large(2 * nbytes)
        return self._unwritten(nbytes)

    def _unwritten(self, nbytes: int) -> Region:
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

    def load(self, kernel: CompiledKernel) -> Program:
        program, most = self._program(kernel), self.capabilities.max_loop_iterations
        if most < Capabilities.max_loop_iterations and kernel.lowered and has_unknown_turns(kernel.lowered):
            program.source = replace(program.source, most_turns=most)
        return program

    def _program(self, kernel: CompiledKernel) -> Program:
        width, device = self._width_of(kernel), None if self.meets_any_need else self.capabilities
        may_fuse, hidden = bool(self.worst_case), self.hidden_extensions
        if not _is_cuda(kernel.target):
            source = _kept(kernel, (device, may_fuse, hidden), lambda: _spirv_source(kernel, device, may_fuse, hidden))
            source = replace(source, flushes_denormals=self.flushes_denormals, worst_case=self.worst_case)
            return Program(replace(source, unpromised=self.unpromised(kernel)) if self.worst_case else source, width)
        if self._like and kernel.code.binary is not None:
            raise NotCheckable(_OPAQUE)
        architecture = self._architecture or cuda_launch.architecture(kernel.target, getattr(self._like, "arch", None))

        def compiled() -> Source:
            with self._excused():
                return cuda_launch.source(kernel, width, architecture, may_fuse)

        source = _kept(kernel, (width, architecture, device, may_fuse), compiled)
        return Program(replace(source, worst_case=self.worst_case), width, cuda_launch.first_values(kernel))

    @contextmanager
    def _excused(self) -> Iterator[None]:
        """A GPU may take CUDA that Clang or the engine refuses."""
        try:
            yield
        except (CompileError, UnsupportedError) as error:
            if self._like is None:
                raise
            raise NotCheckable(str(error)) from None

    def translated(self, kernel: CompiledKernel) -> Source:
        """Raises what a launch would for code that the engine cannot run."""
        from crosswarp.engine.prepared import prepare

        program = self.load(kernel)
        prepare(program.source, program.width)
        return program.source

    def prepare(self, kernel: CompiledKernel) -> None:
        """Fills the caches that a launch will use. The launch meets any error again."""
        from crosswarp.engine.prepared import prepare

        with suppress(Error):
            prepare(self.load(kernel).source, self._width_of(kernel)).code()

    def _width_of(self, kernel: CompiledKernel) -> int:
        """A device that does not tell its width gives 1."""
        if _is_cuda(kernel.target):
            own = kernel.fixed_width or kernel.target.capabilities.thread_warp_size
            return self._width or cuda_launch.emulated_width(own)
        own = self.capabilities.thread_warp_size
        return self._width or kernel.fixed_width or (own if own in WIDTHS[1:] else _USUAL_WIDTH)

    def launch(self, dispatch: Dispatch) -> bool:
        """Whether every block was run, rather than a sample. A finding raises KernelFault."""
        self.on_launch(dispatch)
        _excuse_packed_words(dispatch)
        kernel, program = dispatch.kernel, dispatch.loaded
        grid, block = dispatch.grid[: kernel.dimensions], kernel.block[: kernel.dimensions]
        launch = Launch(grid, block, _arguments(dispatch), program.width, self._seed, self._budget, program.variables)
        launch = replace(launch, traced=self._traced, is_strict=kernel.lowered is not None, advises=self.advises)
        outcome = self._run(dispatch, launch)
        self.ledger.join(outcome.ledger)
        self.reused += outcome.is_reused
        self.widths[kernel] = program.width if outcome.uses_width or program.source.is_ptx else 1
        self.uses_width |= outcome.uses_width
        self.on_outcome(dispatch, outcome)
        if outcome.findings:
            raise KernelFault(outcome.findings, TRUNCATED * outcome.truncated)
        if outcome.has_too_many_turns:
            raise UnsupportedError(
                "max_loop_iterations",
                f"on these inputs a thread of kernel `{kernel.name}` needs more turns of its loops than the device's "
                f"max_loop_iterations = {program.source.most_turns}",
            )
        return outcome.blocks_run == outcome.blocks

    def _run(self, dispatch: Dispatch, launch: Launch) -> Outcome:
        # Importing LLVM takes a while, which a program that checks nothing should not pay.
        from crosswarp.engine.run import run

        if not dispatch.loaded.source.is_ptx:
            return run(dispatch.loaded.source, launch)
        with self._excused():
            cuda_launch.refuse_too_many_threads(dispatch)
            outcome = run(dispatch.loaded.source, launch)
        return replace(outcome, findings=tuple(map(cuda_launch.without_own_file, outcome.findings)))

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        def start() -> None:
            for dispatch in dispatches:
                if not self.launch(dispatch):
                    raise LimitExceeded(f"kernel `{dispatch.kernel.name}` is past the budget; {limits.BUDGET.advice}")

        return start

    def sync(self) -> None:
        """A launch has ended by the time that its call returns."""


def _kept(kernel: CompiledKernel, key: object, make: Callable[[], Source]) -> Source:
    known = _sources.setdefault(kernel, {})
    if key not in known:
        try:
            known[key] = make()
        except NotCheckable as refusal:
            known[key] = str(refusal)
    if isinstance(source := known[key], str):
        raise NotCheckable(source)
    return source


def _spirv_source(kernel: CompiledKernel, device: Capabilities | None, may_fuse: bool, hidden: Sequence[str]) -> Source:
    if kernel.target.kind.language.name == "spirv":
        return shader_source.source(kernel)
    if kernel.code.binary is not None:
        raise NotCheckable(_OPAQUE)
    return opencl_launch.source(kernel, device, may_fuse, hidden)


def _excuse_packed_words(dispatch: Dispatch) -> None:
    """Atomics that store narrow floats in words read what they replace, so such an output counts as written."""
    kernel = dispatch.kernel
    buffers = kernel.lowered.buffers if kernel.lowered else ()
    for buffer, param, region in zip(buffers, kernel.signature.with_role("array"), dispatch.buffers, strict=False):
        is_packed = buffer.storage.dtype.is_narrow_float and buffer.dtype.bits > buffer.storage.dtype.bits
        if is_packed and param.written and region.memory.written is not None:
            region.memory.written = region.memory.written.copy()
            region.memory.written[region.span] = 1


def _arguments(dispatch: Dispatch) -> dict[Slot, Argument]:
    kernel = dispatch.kernel
    views = [
        View(param.name, region.memory, region.offset, region.nbytes, param.dtype.nbytes)
        for param, region in zip(kernel.signature.with_role("array"), dispatch.buffers, strict=True)
    ]
    if _is_cuda(kernel.target):
        as_printed = [replace(each, name=identifier(each.name)) for each in views]
        return cuda_launch.arguments(dispatch, as_printed if kernel.lowered else views)
    if kernel.target.kind.language.name == "opencl":
        return opencl_launch.arguments(kernel, opencl_launch.with_images(dispatch, views), dispatch.scalars)
    return shader_arguments.arguments(kernel, views, dispatch.scalars, dispatch.shapes)
