"""What a back end implements for each of its devices."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosswarp.errors import UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.target import Target
from crosswarp.tir.dtype import DType
from crosswarp.tir.stmt import LibraryCall

Bytes = NDArray[np.uint8]

VIEW_ALIGNMENT = 4096
"""The offset of a view is a multiple of this, which suits every API."""


class Window(NamedTuple):
    """Where a buffer lies in its allocation."""

    whole: Any
    whole_bytes: int
    offset: int = 0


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
    shapes: tuple[tuple[int, ...], ...] = ()
    """Of each buffer, for a kernel from a file. They give the sizes of its images."""
    sizes: tuple[int, ...] = ()
    """Of each buffer, in bytes."""
    temporaries: tuple[Any, ...] = ()
    """The buffers that nothing outside the call can reach."""
    dtypes: tuple[DType, ...] = ()
    """Of each buffer, for a kernel from a file. They give the formats of OpenCL's images."""
    windows: tuple[Window, ...] = ()
    """Of each buffer."""


class Driver(ABC):
    """One device. Making a driver only describes the device; it sets up a context when first asked for work.

    Memory, loaded kernels and recordings are objects of the driver's own, which free themselves when collected.
    Work runs in the order in which it is given.
    """

    name: str
    version: str
    capabilities: Capabilities
    emulated: bool = False
    simulated: bool = False
    """Whether it is the engine under a profile. Such a device is emulated too."""
    meets_any_need: bool = False
    """Set by the checker's own device, which stands for whatever device could run the kernel."""
    view_alignment: int = VIEW_ALIGNMENT

    def describe(self) -> Any:
        """Its `Profile`, if its kind has profiles."""
        return None

    def most_shared_bytes(self, target: Target) -> int:
        """What a block can have if its launch gives some of it. In CUDA that is more than a kernel may declare."""
        return self.capabilities.max_shared_memory_per_block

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

    def compiler_input(self, kernel: CompiledKernel) -> tuple[bytes, str]:
        """The code that `load` gives the device's compiler, and its options. They go into reports for its makers."""
        return kernel.code.binary or kernel.source.encode(errors="replace"), ""

    def unpromised(self, kernel: CompiledKernel) -> tuple[frozenset[int], frozenset[int]]:
        """The widths of float that this kernel may round either way, and those whose denormals it may flush.

        It is for an API that promises a kernel only what the kernel asks for.
        """
        return frozenset(), frozenset()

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
