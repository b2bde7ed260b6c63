"""A kernel that is ready for a driver."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from crosswarp.codegen.identifiers import entry_symbol
from crosswarp.errors import ArgumentError
from crosswarp.kernel.code import Code
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.stmt import Kernel


@dataclass(frozen=True, eq=False)
class CompiledKernel:
    """One of `Module.kernels`: its lowered TIR, and the code that was emitted for it."""

    tir: Kernel
    code: Code
    needs: tuple[Need, ...]
    target: Target
    options: BuildOptions

    @property
    def name(self) -> str:
        return self.tir.name

    @property
    def source(self) -> str:
        return self.code.source

    @property
    def symbol(self) -> str:
        """What a driver that compiles text looks it up by."""
        return entry_symbol(self.name) if self.code.linkage is None else self.code.linkage.symbol

    @property
    def shared_bytes(self) -> Sequence[int]:
        """Shared memory that the launch gives, which only a kernel from a file takes."""
        return () if self.code.linkage is None else self.code.linkage.shared_bytes

    def in_order(self, *groups: Iterable[Any]) -> tuple[Any, ...]:
        """The buffers, the scalars and any shared memory of a launch, as the kernel's parameters have them."""
        values = tuple(value for group in groups for value in group)
        return values if self.code.linkage is None else tuple(values[place] for place in self.code.linkage.order)

    @property
    def spirv(self) -> bytes:
        if self.target.kind.language.name != "spirv" or self.code.binary is None:
            raise ArgumentError(f"kernel `{self.name}` was built for {self.target.kind.name}, which is not SPIR-V")
        return self.code.binary
