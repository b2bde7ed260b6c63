"""What the engine is given, and what it gives back."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosswarp.engine.findings import Finding
from crosswarp.engine.ledger import Ledger
from crosswarp.kernel.places import ADDRESS_MODES, TextureType

Bytes = NDArray[np.uint8]
WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)
GROUPS_SCRATCH = "the groups' scratch"
"""The name of the shared memory that a CUDA driver keeps for cooperative groups."""
ALIGNMENT = 256
"""Of what CUDA allocates."""


@dataclass(frozen=True)
class Source:
    """One kernel of a module: of SPIR-V, for Vulkan or for OpenCL, or of PTX."""

    binary: bytes
    entry: str
    name: str
    """What findings call it."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of the files that its debug information names. One that is not here is cited without text."""
    listing: str = ""
    """A line for each instruction, which is cited where there is no debug information."""
    is_ptx: bool = False
    """Then `binary` is its text, in UTF-8."""
    nulls: frozenset[int] = frozenset()
    """The positions of the pointers of an OpenCL kernel that are null. The code is made for them."""
    is_generated: bool = False
    """Whether nobody wrote its files, so that their coverage is of no interest."""
    most_turns: int = 0
    """Unless it is 0, a launch tells whether a thread took more turns than this, in all of its loops together."""
    flushes_denormals: bool = False
    """Whether arithmetic in SPIR-V takes a denormal float32 for zero. In PTX, each instruction says that itself."""
    worst_case: int = 0
    """Unless it is 0, the device takes the liberties that its API leaves it, and this seed chooses how."""
    unpromised: tuple[frozenset[int], frozenset[int]] = (frozenset(), frozenset())
    """The widths of float that the worst device rounds towards zero in a shader, and those that it flushes."""

    @property
    def liberties(self) -> "Liberties":
        truncated, flushed = self.unpromised if self.worst_case else (frozenset(), frozenset())
        flushed |= {32} if self.flushes_denormals and not self.is_ptx else set()
        return Liberties(int(self.worst_case), tuple(sorted(truncated)), tuple(sorted(flushed)))


class Liberties(NamedTuple):
    """What a `Source` says of its device, in the form that a translation needs."""

    worst_case: int = 0
    truncated: tuple[int, ...] = ()
    flushed: tuple[int, ...] = ()


NO_LIBERTIES = Liberties()


@dataclass(eq=False)
class Memory:
    """One allocation. The engine never writes to these arrays: a launch that stores puts new ones in their place."""

    data: Bytes
    written: Bytes | None = None
    """For each byte, 1 if it has been given a value. None if all have."""

    @property
    def parts(self) -> list[Bytes]:
        return [self.data] if self.written is None else [self.data, self.written]

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.parts)

    def copy(self) -> "Memory":
        return Memory(*(each.copy() for each in self.parts))


@dataclass(frozen=True)
class View:
    """An array that a kernel is given. Views of one `Memory` are aliased."""

    name: str
    memory: Memory
    offset: int
    nbytes: int
    element_bytes: int
    """The unit in which findings count."""


@dataclass(frozen=True)
class Image:
    """Its texels lie row by row with no gaps."""

    texels: View
    extent: tuple[int, int, int]
    """Width, height, and depth or layers."""
    channels: int = 0
    channel_type: int = 0
    """SPIR-V's number for it. Only OpenCL needs these two, since a shader declares its format."""


@dataclass(frozen=True)
class Packed:
    """What is passed by value: push constants, a uniform block, a number or structure of OpenCL, a PTX parameter."""

    data: bytes
    addresses: Mapping[int, "View | Packed"] = field(default_factory=dict)
    """The array, or the constant data, whose 64-bit address goes at each of these offsets."""


def texture(texels: View, channel: np.dtype[Any], shape: Sequence[int], type: TextureType) -> Packed:
    """What a texture or surface of CUDA's is the address of: its array, then numbers that ptx/textures.py reads."""
    extent, axes = type.extent(shape), type.axes * (type.view != "BUFFER")
    texel = texels.nbytes // math.prod(extent)
    format = texel // channel.itemsize, channel.itemsize, "uif".index(channel.kind)
    modes = ADDRESS_MODES.index(type.address), type.linear, type.normalized_coordinates, type.normalized_values
    return Packed(struct.pack("<8x11I", *format, axes, *extent, *modes), {0: replace(texels, element_bytes=texel)})


@dataclass(frozen=True)
class Shared:
    """The memory behind a `__local` pointer, or CUDA's dynamic shared memory."""

    name: str
    """If it is empty, the kernel's own declaration gives the name and the element."""
    nbytes: int
    element_bytes: int


@dataclass(frozen=True)
class Binding:
    set: int
    binding: int
    element: int = 0


@dataclass(frozen=True)
class PushConstants:
    pass


@dataclass(frozen=True)
class DynamicShared:
    pass


@dataclass(frozen=True)
class ModuleVariable:
    """Of PTX, in the global or the constant space."""

    symbol: str


@dataclass(frozen=True)
class GridBarrier:
    """The words on which the blocks of a cooperative launch meet. The engine provides them."""


Slot = Binding | PushConstants | DynamicShared | GridBarrier | ModuleVariable | int
"""A number is a position among the kernel's parameters."""
Argument = View | Image | Packed | Shared


@dataclass(frozen=True)
class Launch:
    grid: tuple[int, ...]
    """In blocks. Its length is the number of dimensions."""
    block: tuple[int, ...]
    arguments: Mapping[Slot, Argument]
    width: int
    """Of a subgroup: one of `WIDTHS`."""
    seed: int = 0
    """Chooses the order of blocks and threads. With 0 they go up, with 1 down, and with any other at random."""
    budget: int | None = None
    """In steps, of which an instruction is one. A launch that needs more runs a sample of its blocks."""
    variables: dict[str, Memory] = field(default_factory=dict)
    """The module's, by symbol. The engine adds those that are missing, with their first values.

    What one that is too short lacks is unwritten.
    """
    is_lenient: bool = False
    """Whether to pass over the faults that would not end it on a GPU, such as races."""
    is_strict: bool = False
    """Whether threads that wait for each other in PTX must be at one place, and none of them may have exited."""
    is_patient: bool = False
    """Whether its result is needed, so that no limit of steps holds unless the user has set one."""
    traced: int = 0
    """How many of its first accesses to list."""
    offset: tuple[int, ...] = ()
    """OpenCL's global offset, below 2**32."""
    trusts_shared: bool = False
    """Whether to pass over races and unwritten reads in shared memory, which a compiler manages and not the author."""
    is_told: bool = True
    """Whether the open ledgers hear of its findings. If not, that is left to the caller."""
    advises: bool = False
    """Whether a race is worth some more runs, for hints on what to do about it."""
    block_steps: int | None = None
    """A lower limit on the steps of one block than the user's."""

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...]
    """Those that no allowance covers."""
    blocks_run: int
    blocks: int
    """Unless all were run, the arrays that the kernel writes hold only a part of its result."""
    steps: int
    uses_width: bool
    """Whether the kernel has a subgroup's operation or scope, or reads its size. If not, one width stands for all."""
    truncated: bool = False
    """Whether it was ended for having faults at too many places."""
    printed: str = ""
    accesses: tuple["Accesses", ...] = ()
    """Of a launch that is traced."""
    ledger: Ledger = field(default_factory=Ledger, compare=False)
    is_reused: bool = field(default=False, compare=False)
    """Whether an equal launch had been run before, so that this one was not."""
    has_too_many_turns: bool = False
    """Whether a thread went past its source's `most_turns`."""


@dataclass(frozen=True)
class Accesses:
    """Those of one action to one array, in the order in which they were made."""

    array: str
    scope: str
    action: str
    records: NDArray[np.void]
    """With the fields `block`, `thread`, `site`, `offset` and `size`."""
