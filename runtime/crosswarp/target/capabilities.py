"""What a device can do, as plain data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cache

Capability = bool | int | str


@dataclass(frozen=True)
class Capabilities(Mapping[str, Capability]):
    """Read it by attribute or by name. An outside back end derives from it to add its own.

    The defaults serve a target that names no device. They allow every type, and rely on no optional operation, so a
    module built that way runs wherever it can; each call compares its needs with the real device.
    """

    device_class: str = "gpu"
    """`gpu`, or `cpu` for a driver that runs kernels on the host's cores."""

    int8: bool = True
    int16: bool = True
    int64: bool = True
    float16: bool = True
    float64: bool = True

    thread_warp_size: int = 1
    subgroup_barrier: bool = False
    """Warps are full, `thread_warp_size` wide, and can wait for themselves alone."""
    subgroup_shuffle: bool = False
    integer_dot_product: bool = False
    matrix_units: str = field(default="", kw_only=True)
    """The products that a warp takes in one step, as type, rows, columns and depth: `float16:16x8x16,int8:16x8x32`."""
    grid_barrier: bool = False
    int64_atomics: bool = field(default=True, kw_only=True)
    """On global and on shared memory. Atomics on float64 need them too."""
    atomic_float32_add: bool = field(default=False, kw_only=True)
    atomic_float64_add: bool = field(default=False, kw_only=True)
    ordered_atomics: bool = field(default=True, kw_only=True)
    """Whether atomics can acquire, release, only load or store, and name a scope. If not, fences stand in for them."""
    sequential_consistency: bool = field(default=True, kw_only=True)
    """Whether the order `seq_cst` means more than `acq_rel`."""
    denormals: bool = True
    """Whether float32 arithmetic keeps denormal numbers, rather than flush them to zero."""

    max_threads_per_block: int = 1024
    max_shared_memory_per_block: int = 48 * 1024
    max_blocks_per_axis: int = 65535
    max_resident_blocks: int = 128
    """How many surely run at once, as a grid barrier needs. A kernel with more is split at its grid barriers."""
    max_buffers: int = 1024
    max_buffer_bytes: int = 2**40
    max_loop_iterations: int = 2**62
    """In total, for one thread. Lower only where a driver is known to cut loops short."""
    vector_bytes: int = 16
    """The width of the vector registers that one thread can use."""

    def __getitem__(self, name: str) -> Capability:
        """For one that is a list, `name=item` tells whether it has the item."""
        own, is_item, item = str(name).partition("=")
        if own not in _names(type(self)):
            raise KeyError(name)
        value: Capability = getattr(self, own)
        return item in str(value).split(",") if is_item else value

    def __iter__(self) -> Iterator[str]:
        return iter(_names(type(self)))

    def __len__(self) -> int:
        return len(_names(type(self)))


@cache
def _names(kind: type[Capabilities]) -> dict[str, None]:
    return dict.fromkeys(each.name for each in fields(kind))
