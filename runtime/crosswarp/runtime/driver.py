"""What a back end implements: an emitter, and a driver for each device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosswarp.codegen.identifiers import entry_symbol
from crosswarp.errors import ArgumentError, UnsupportedError
from crosswarp.kernel.code import Code
from crosswarp.passes.context import Pass
from crosswarp.passes.pipeline import PASSES
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.kind import TargetKind
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.te.schedule import Schedule
from crosswarp.te.tensor import Tensor
from crosswarp.tir.stmt import Kernel, LibraryCall

Bytes = NDArray[np.uint8]

VIEW_ALIGNMENT = 4096
"""The offset of a view is a multiple of this, which suits every API."""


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


@dataclass(frozen=True, eq=False)
class Dispatch:
    """One launch, with its arguments in the order of the kernel's `buffers` and `scalars`."""

    kernel: CompiledKernel
    loaded: Any
    """What `Driver.load` gave for the kernel."""
    grid: tuple[int, ...]
    """Blocks along x, y and z. None is zero."""
    buffers: tuple[Any, ...]
    scalars: tuple[np.generic, ...]


class Driver(ABC):
    """One device. Making a driver only describes the device; it sets up a context when first asked for work.

    Memory, loaded kernels and recordings are objects of the driver's own, which free themselves when collected.
    Work runs in the order in which it is given.
    """

    name: str
    version: str
    capabilities: Capabilities
    emulated: bool = False

    def offers(self, wanted: Capabilities) -> Capabilities:
        """What it can do for a target that asks for `wanted`. An emulator can adapt; hardware is what it is."""
        return self.capabilities

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """Uninitialized memory. `nbytes` may be zero."""

    @abstractmethod
    def view(self, memory: Any, offset: int, nbytes: int) -> Any:
        """Part of an allocation, which keeps the whole alive."""

    @abstractmethod
    def write(self, memory: Any, host: Bytes) -> None:
        """Fills the memory. `host` is contiguous and not empty, and may change as soon as this returns."""

    @abstractmethod
    def read(self, memory: Any, host: Bytes) -> None:
        """Waits for earlier work, and fills `host`."""

    def share(self, memory: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """A DLPack producer over the memory, which keeps it alive, or None if other libraries cannot reach it."""
        return None

    @abstractmethod
    def load(self, kernel: CompiledKernel) -> Any:
        """Compiles a kernel whose needs the device is known to meet, or raises CompileError."""

    @abstractmethod
    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        """A function that starts these launches, each after the one before, however often it is called."""

    def record_call(
        self, call: LibraryCall, memory: Sequence[Any], shapes: Sequence[tuple[int, ...]]
    ) -> Callable[[], None]:
        """As `record`, for a library's function, given the memory and the shape of each of its buffers."""
        raise UnsupportedError(call.library, f"`{call.name}` needs the library {call.library}, which {self.name} lacks")

    @abstractmethod
    def sync(self) -> None:
        """Waits for all work."""


@dataclass(frozen=True)
class Backend:
    """The object behind a `crosswarp.backends` entry point. Importing its module must load no driver."""

    kind: TargetKind
    emit: Callable[[Kernel, Target, BuildOptions], Code]
    discover: Callable[[], Sequence[Driver]]
    """The devices in a stable order. If there are none, it raises DeviceError to say why, and how to get one."""
    stand_in: bool = False
    """Whether it is asked only when the kind's other back ends find no device."""
    passes: tuple[Pass, ...] = PASSES
    """From a function to a host plan whose kernels `emit` takes."""
    needs: Callable[[Kernel], Iterable[Need]] = lambda kernel: ()
    """What a lowered kernel needs of the capabilities that the back end has added."""
    formats: Mapping[str, Callable[[CompiledKernel], str]] = field(default_factory=dict)
    """More views of a kernel, for `Module.get_source`."""
    schedule: Callable[[Schedule, Target], None] | None = None
    """For a device that has no use for blocks of threads: schedules every stage, in the place of `ops.schedule`."""
    operators: Mapping[str, Callable[[Any, Target], Tensor]] = field(default_factory=dict)
    """Its own implementations, by the operator's name. Each is given the operator's checked arguments."""
