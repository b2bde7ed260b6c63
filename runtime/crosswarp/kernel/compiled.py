"""A kernel that is ready for a driver, whether it was compiled from TIR or read from a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from crosswarp.errors import ArgumentError
from crosswarp.kernel.identifiers import entry_symbol
from crosswarp.kernel.signature import Signature, parameters_of, written_by
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.expr import Expr, Var
from crosswarp.tir.stmt import NOTHING, Kernel


@dataclass(frozen=True)
class Code:
    """What an emitter gives for one kernel."""

    source: str
    """For people, and for drivers that compile text."""
    binary: bytes | None = None
    """SPIR-V words, or what `BuildOptions.compile` made of the source."""


@dataclass(frozen=True, eq=False)
class CompiledKernel:
    """One of `Module.kernels`: its code, and what a driver must know to launch it."""

    signature: Signature
    grid: tuple[Expr, ...]
    block: tuple[int, ...]
    code: Code
    needs: tuple[Need, ...]
    target: Target
    options: BuildOptions
    lowered: Kernel | None = None
    """What the code was emitted from. A kernel from a file has none."""
    shared_bytes: tuple[int, ...] = ()
    """What the launch gives: CUDA's dynamic shared memory, or a size for each `shared` parameter."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of each file that the source's `#line` directives name."""
    dimensions: int = 3
    """How many of the grid's and the block's sizes an OpenCL launch gives. The rest are 1."""
    variables: Mapping[str, bytes] = field(default_factory=dict)
    """The first values that the user has given CUDA's `__constant__` and `__device__` variables, by symbol."""

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def source(self) -> str:
        return self.code.source

    @property
    def symbol(self) -> str:
        """What a driver that compiles text looks it up by."""
        return self.signature.symbol

    @property
    def spirv(self) -> bytes:
        if self.target.kind.language.name != "spirv" or self.code.binary is None:
            raise ArgumentError(f"kernel `{self.name}` was built for {self.target.kind.name}, which is not SPIR-V")
        return self.code.binary

    @property
    def fixed_width(self) -> int | None:
        """The one width of subgroup that it is right for. None if it must be right for any."""
        amounts = (need.amount for need in self.needs if need.capability == "thread_warp_size")
        return next((evaluate_size(amount, {}) for amount in amounts if amount is not None), None)

    @property
    def tir(self) -> Kernel:
        """Its lowered TIR. For a kernel from a file, only the parameters and the launch's sizes, with no body."""
        return self.lowered or self._outline

    @cached_property
    def _outline(self) -> Kernel:
        variables = [each.variable() for each in self.signature.parameters if each.role != "shared"]
        buffers = tuple(each for each in variables if isinstance(each, Buffer))
        scalars = tuple(each for each in variables if isinstance(each, Var))
        return Kernel(self.name, buffers, scalars, self.grid, self.block, (), NOTHING)


def from_tir(tir: Kernel, code: Code, needs: tuple[Need, ...], target: Target, options: BuildOptions) -> CompiledKernel:
    parameters = parameters_of((*tir.buffers, *tir.scalars), written_by(tir.body))
    signature = Signature(tir.name, entry_symbol(tir.name), parameters)
    return CompiledKernel(signature, tir.grid, tir.block, code, needs, target, options, tir)
