"""The thread IR: what one thread does, on scalars, whatever instruction set it was written in.

Registers may be assigned many times. There are no calls: front ends inline them.
"""

from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple

from crosswarp.engine.launch import Slot


@dataclass(frozen=True, eq=False)
class Type:
    name: str
    bits: int
    llvm: str
    """Floats narrower than 32 bits are held as integers, since not every processor has them."""
    exponent_bits: int = 0

    @property
    def is_float(self) -> bool:
        return self.exponent_bits > 0

    @property
    def size(self) -> int:
        return max(1, self.bits // 8)


INTEGERS = {bits: Type(f"int{bits}", bits, f"i{bits}") for bits in (1, 4, 8, 16, 32, 64, 128)}
BOOL, I4, I8, I16, I32, I64, I128 = INTEGERS.values()
F16, F32, F64 = Type("float16", 16, "i16", 5), Type("float32", 32, "float", 8), Type("float64", 64, "double", 11)
BF16, E4M3, E5M2 = Type("bfloat16", 16, "i16", 8), Type("e4m3", 8, "i8", 4), Type("e5m2", 8, "i8", 5)
E2M1 = Type("e2m1", 4, "i4", 2)


class Register:
    __slots__ = ("type",)

    def __init__(self, type: Type) -> None:
        self.type = type


class Constant(NamedTuple):
    type: Type
    bits: int
    """Never negative."""

    @property
    def signed(self) -> int:
        return self.bits - (self.bits >> self.type.bits - 1 << self.type.bits)


Value = Register | Constant


class Rounding(IntEnum):
    NEAREST_EVEN, TOWARD_ZERO, UP, DOWN = range(4)


class Scope(IntEnum):
    THREAD, SUBGROUP, BLOCK, DEVICE = range(4)


class Space(IntEnum):
    GLOBAL, SHARED, IMAGE, PRIVATE = range(4)


class Action(IntEnum):
    READ, WRITE, ATOMIC_READ, ATOMIC_WRITE, ATOMIC_UPDATE, FENCE, BARRIER, EXCHANGE, POLL, USE = range(10)
    COMMIT_COPIES, AWAIT_COPIES = 10, 11
    """Fences for copies in the background. The size of the second is how many of the latest commits it leaves out."""


class Trait(IntFlag):
    POLLS = 1
    """A loop may be waiting for what this reads."""
    WHOLE = 2
    """Every lane of the subgroup must come here."""
    ANY_SPACE = 4
    """The address may be in one of the thread's own variables."""
    OVERWRITES = 8
    """An atomic whose old value may be unwritten, or a read with padding, of which all but the first byte may."""
    COPIES = 16
    """It moves an aggregate, parts of which may be unset."""
    PREEMPTS = 32
    """An atomic after which the block may be set aside, or the wait at which it then rests."""
    ASYNCHRONOUS = 64
    """An access of an asynchronous copy, or the wait that orders those and no others."""
    INDEPENDENT = 1 << 7
    """A wait of threads that have no order of their own. One that exits has arrived, and a barrier passes on fences."""
    NAMED = 1 << 8
    """A wait whose offers say who meets: a mask of lanes, or a barrier's number."""
    COUNTED = 1 << 9
    """A barrier that opens once a number of threads have come."""
    ARRIVES = 1 << 10
    """Such a barrier, at which the thread is counted but does not stay."""
    STRONG = 1 << 11
    """An atomic or volatile access to which the rules of core/strong.h apply."""
    VOLATILE = 1 << 12
    """A volatile read has the action of an atomic one. A volatile write has that of a plain one."""
    TESTED = 1 << 13
    """What a strong access reads may decide a branch."""
    AWAITED = 1 << 14
    """It may decide whether a loop around the access goes on."""
    BLIND = 1 << 15
    """An atomic that learns nothing from the releases before it, or a read whose bytes may all be unwritten."""
    BACKGROUND = 1 << 16
    """An access of a copy that goes on until it is waited for, or an atomic that releases those and nothing else."""
    GATHERS = 1 << 17
    """An atomic on a barrier in memory. What it releases cannot be acquired until the phase ends."""
    COMPLETES = 1 << 18
    """Such an atomic that ends the phase."""


class Special(IntEnum):
    """The 32-bit numbers that a thread can ask for. The first four and `OFFSET` have three axes; `ACTIVE` has four."""

    LOCAL_ID, BLOCK_ID, BLOCK_SIZE, GRID_SIZE, FLAT_ID, WIDTH, DIMENSIONS, ACTIVE = 0, 3, 6, 9, 12, 13, 14, 15
    OFFSET = 19


class Origin(IntEnum):
    """Why a value is unset, unless it comes from a variable. Those have the numbers that follow."""

    INACTIVE_LANE, LANE_PAST_WIDTH, ZERO_DIVISOR, OUTSIDE_IMAGE, WRONG_SAMPLER = 1, 2, 3, 4, 5


class Place(NamedTuple):
    file: str | None
    line: int
    """Without a file, the number of an instruction."""
    function: str = ""
    caller: "Place | None" = None


class Site(NamedTuple):
    """An access, a fence or a wait, as the core sees it."""

    action: Action
    place: Place
    size: int = 0
    """In bytes. Of an exchange, the number of values. Of a barrier, 1 if all must offer one value."""
    alignment: int = 1
    traits: int = 0
    scope: Scope = Scope.THREAD
    """Of an atomic, or within which memory is ordered."""
    reach: Scope = Scope.DEVICE
    """Within which a write is made available, or a read can see the writes of others."""
    meets: Scope = Scope.THREAD
    """Who waits here together."""
    acquires: int = 0
    """A bit for each `Space`."""
    releases: int = 0
    note: str = ""
    """What a trap says, or what a finding calls a wait."""
    kind: int = 0
    """If it is not 0, threads meet at different waits of this kind."""
    is_undefined: bool = False
    """Whether a trap stands for undefined behaviour, and not for the kernel's own wish to stop."""


class Access(NamedTuple):
    site: Site
    offsets: tuple[int, ...]
    """Of each scalar."""
    storage: int = 0
    """Where the address is known to come from, or 0."""


LARGEST_ACCESS = 256
STORAGE_SHIFT, MIDDLE = 48, 1 << 47


def address_of(storage: int) -> int:
    """core/access.h explains the layout."""
    return storage << STORAGE_SHIFT | MIDDLE


class Storage(NamedTuple):
    """A variable, or the memory of an argument."""

    name: str
    space: Space
    size: int = 0
    element_bytes: int = 1
    data: bytes | None = None
    """What a variable in global memory starts as."""
    slot: Slot | None = None
    is_extent: bool = False
    """Whether it holds the sizes and the format of the image in that slot, as six numbers of 32 bits."""
    is_constant: bool = False
    """Whether a store to it is undefined."""


class Instruction:
    """`Builder` has a method for each `op`, which says what it does."""

    __slots__ = ("detail", "op", "operands", "place", "results")

    def __init__(
        self, op: str, results: tuple[Register, ...], operands: tuple[Value, ...], detail: Any, place: Place
    ) -> None:
        self.op, self.results, self.operands, self.detail, self.place = op, results, operands, detail, place


def site_of(each: Instruction) -> Site | None:
    site = each.detail.site if isinstance(each.detail, Access) else each.detail
    return site if isinstance(site, Site) else None


def add_traits(each: Instruction, traits: int) -> None:
    site = site_of(each)
    assert site
    site = site._replace(traits=site.traits | int(traits))
    each.detail = each.detail._replace(site=site) if isinstance(each.detail, Access) else site


EFFECTS = frozenset(
    {"load", "store", "move", "peek", "commit", "fence", "forget", "offer", "trap", "require", "store_unset", "burn"}
    | {"check_index", "print", "count", "jump", "branch", "switch", "wait", "end"}
)
"""The instructions that are kept though nothing uses their results."""


@dataclass(eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    """The last is a `jump`, `branch`, `switch`, `wait` or `end`."""
    targets: list["Block"] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    """Of the source that it stands for, which may have left no instruction."""
    choice: int | None = None
    """If it ends with a branch of the source: a number that tells it from the others of its line."""


@dataclass
class Program:
    blocks: list[Block]
    """In structured order: what follows a branch or a loop comes after all of it."""
    storages: list[Storage]
    """The first stands for the null pointer."""
    uses_width: bool
    has_bare_addresses: bool = False
    """Whether accesses leave it to `provenance` to say where their addresses come from."""
