"""One kernel with what was given for its launch. A guess fills in the rest, and gives a trial."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from crosswarp.checker.cuda_launch import architecture_named, most_shared_bytes
from crosswarp.checker.driver import EngineDriver
from crosswarp.engine import cuda_c
from crosswarp.engine.coverage import covering
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.findings import Finding
from crosswarp.engine.influence import Influence, Line, Passed, influence_of
from crosswarp.engine.launch import ModuleVariable
from crosswarp.errors import ArgumentError, CompileError
from crosswarp.frontends.interface import OwnBlock
from crosswarp.frontends.kernel import Kernel
from crosswarp.runtime.device import Device
from crosswarp.runtime.module import Module
from crosswarp.screening import guesses, trial
from crosswarp.screening.doubts import Guessed
from crosswarp.screening.given import Shaped, given_values
from crosswarp.screening.guesses import Guess
from crosswarp.screening.leaves import Leaf, leaves_of
from crosswarp.screening.trial import Effort, Trial
from crosswarp.screening.wanted import Wanted
from crosswarp.target.target import Target

_SHARED_BYTES = 64 << 10
"""What every architecture from sm_70 on gives a block."""
_USUAL_THREADS, _USUAL_WIDTH = 128, 32
_TELLS_THE_WIDTH = ("subgroup", "warp", "wave", "simd", "lanes")


class EmptyGrid(ArgumentError):
    pass


class Setting:
    """`fixed` names what was guessed before the kernel was compiled. With `arch`, CUDA is checked for that alone."""

    def __init__(self, kernel: Kernel, wanted: Wanted, fixed: tuple[str, ...] = (), arch: str | None = None) -> None:
        self._architecture = architecture_named(arch) if arch else None
        self._device = Device("checker", Target("cuda").with_attrs(arch=arch), EngineDriver()) if arch else None
        self._kernel, self.entry, self._wanted, self._given_fixed = kernel, kernel._entry, wanted, fixed
        constants = self.entry.default_constants
        self._fixed = (*fixed, *(f"the constant `{each}`" for each in constants))
        self.is_told_width = not wanted.warp_size and any(w in c.lower() for c in constants for w in _TELLS_THE_WIDTH)
        """Whether a specialization constant seems to, so that its default is right for one width at most."""
        self.own_block = self._own_block()
        self._texture_axes: dict[Leaf, int] = {}

    def at_width(self, width: int) -> "Setting":
        return Setting(self._kernel, replace(self._wanted, warp_size=width), self._given_fixed)

    def for_architecture(self, arch: str) -> "Setting":
        return Setting(self._kernel, self._wanted, self._given_fixed, arch)

    @property
    def guesses_shared_bytes(self) -> bool:
        is_sized_by_launch = self.entry.has_dynamic_shared or self.entry.signature.with_role("shared")
        return bool(is_sized_by_launch) and self._wanted.shared_bytes is None

    def least_launch(self, block: tuple[int, ...]) -> Module:
        """With one block, and one byte for each size of shared memory, unless more was given."""
        grid = (1,) * len(block) if self._wanted.grid is None else self._wanted.numbers(self._wanted.grid)
        shared = [1 if self.guesses_shared_bytes else each for each in self._shared_bytes(block)]
        return self._kernel.bind(grid, block, shared_bytes=shared)

    def _own_block(self) -> OwnBlock | None:
        own = self.entry.own_block
        if self._wanted.block is not None:
            return OwnBlock(self._wanted.numbers(self._wanted.block), "")
        if self.entry.required_block:
            return OwnBlock(self.entry.required_block, "the size that the kernel requires")
        if own and not own.is_sure and math.prod(own.size) == 1 and self._kernel.kind == "vulkan":
            return OwnBlock((_USUAL_THREADS,), "", is_sure=False)
        return own

    @cached_property
    def influence(self) -> Influence:
        block = self.own_block.size if self.own_block else (1,)
        module = self._kernel.bind((1,) * len(block), block, shared_bytes=self._shared_bytes(block))
        errors = []
        for architecture in (self._architecture, *(cuda_c.ARCHITECTURES if self._kernel.kind == "cuda" else ())):
            try:
                program = EngineDriver(architecture=architecture).load(module.kernels[0])
                return influence_of(program.source, program.width)
            except (CompileError, NotCheckable) as error:
                errors.append(error)
        raise errors[0]

    @cached_property
    def _leaves(self) -> list[Leaf]:
        is_bare = self._kernel.kind == "vulkan" or self._kernel.path.suffix.lower() == ".ptx"
        return leaves_of(self.entry.signature, self._kernel.kind == "opencl", is_bare, self.influence)

    @cached_property
    def _given(self) -> dict[Leaf, object]:
        return given_values(self._leaves, self._wanted)

    def _shared_bytes(self, block: tuple[int, ...]) -> tuple[int, ...]:
        count = len(self.entry.signature.with_role("shared")) + self.entry.has_dynamic_shared
        if count and self._wanted.shared_bytes is not None:
            return self._wanted.numbers(self._wanted.shared_bytes)
        most = min(_SHARED_BYTES, most_shared_bytes(self._architecture)) if self._architecture else _SHARED_BYTES
        return (most - self.entry.static_shared_bytes(block),) * count if count else ()

    @cached_property
    def unsized(self) -> list[str]:
        names = [each.name for each in self._leaves if each.use == "array" and each not in self._given]
        if self._wanted.shared_bytes is None:
            local = [each.name for each in self.entry.signature.with_role("shared")]
            names += local or sorted(self.influence.dynamic_shared)
        return names

    @cached_property
    def guessed(self) -> Guessed:
        leaves = [each for each in self._leaves if each not in self._given or isinstance(self._given[each], Shaped)]
        variables: dict[str, int] = {}
        for bit, each in enumerate(self.influence.inputs):
            slot = each.slot if isinstance(each, Passed) else None
            if isinstance(slot, ModuleVariable) and not self.entry.variables.get(slot.symbol):
                name = self.influence.variables[slot.symbol]
                variables[name] = variables.get(name, 0) | 1 << bit
        is_sure, wanted = self.own_block and self.own_block.is_sure, self._wanted
        return Guessed(leaves, variables, not is_sure, wanted.grid is None, not wanted.warp_size, self._fixed)

    def grid(self, guess: Guess, block: tuple[int, ...]) -> tuple[int, ...]:
        if self._wanted.grid is None:
            return guesses.grid(guess, self.influence, block, self._given)
        if min(grid := self._wanted.numbers(self._wanted.grid), default=0) == 0:
            raise EmptyGrid(f"the grid {self._wanted.grid} is empty, so there is nothing to check")
        return grid

    def numbers(self, guess: Guess, block: tuple[int, ...], shrink: int = 1) -> dict[Leaf, object]:
        sizes = guesses.sizes_for(guess, block, self._given, shrink)
        open_leaves = (each for each in self._leaves if each.use != "array" and each not in self._given)
        return {each: guesses.number(each, guess, sizes) for each in open_leaves}

    def trial(self, guess: Guess, block: tuple[int, ...], numbers: Mapping[Leaf, object], effort: Effort) -> Trial:
        values: dict[Leaf, object] = {}
        for leaf in self._leaves:
            given = values[leaf] = self._given.get(leaf, numbers.get(leaf))
            if isinstance(given, np.ndarray):
                values[leaf] = guesses.as_taken(leaf, given)
            elif isinstance(given, Shaped):
                values[leaf] = guesses.array(leaf, guess, given)
            elif leaf.use == "array" and leaf not in self._given:
                values[leaf] = guesses.array(leaf, guess, None, self._texture_axes.get(leaf, 1))
        grid = self.grid(guess, block)
        module = self._kernel.bind(grid, block, shared_bytes=self._shared_bytes(block), device=self._device)
        has_image = any(each.image for each in self._leaves if each not in self._given)
        left_open, width = trial.Open(self.unsized, has_image, self.guessed.variables), self._wanted.warp_size
        if width is None and (self.is_told_width or effort.at_one_width):
            width = module.kernels[0].fixed_width or _USUAL_WIDTH
        with covering() as coverage:
            result = trial.run(module, values, width, left_open, effort)
        if self._learns_axes(result.findings):
            return self.trial(guess, block, numbers, effort)
        lines: dict[Line, bool] = {
            (each.path, line): count > 0 for each in coverage.files for line, count in each.lines.items()
        }
        return Trial(guess, grid, numbers, effort, result, lines, left_open.overrun)

    def _learns_axes(self, findings: Iterable[Finding]) -> bool:
        """A texture's type does not tell how many it has, but a read of it does."""
        known = len(self._texture_axes)
        for each in findings:
            if wanted := re.search(r"Texture whose texels lie along (\d)", each.reason):
                mask = self.influence.lines.get((each.steps[0].file, each.steps[0].line), -1)
                unknown = (leaf for leaf in self.guessed.leaves if leaf.is_texture and leaf not in self._texture_axes)
                self._texture_axes |= {leaf: int(wanted[1]) for leaf in unknown if leaf.mask & mask}
        return len(self._texture_axes) > known
