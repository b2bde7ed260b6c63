"""The plain reads in NVIDIA's headers that break the checker's rules on purpose. A user cannot mend those."""

import re

from crosswarp.engine.ir import Action, Scope, Site, Trait

_CUB = re.compile(r"[/\\]cccl[/\\]cub[/\\]")


def as_meant(read: Site) -> Site:
    if (read.place.file or "").endswith("cuda_bf16.hpp") and read.place.function == "atomicAdd":
        # Before sm_90 it is a loop of compare-and-swap, which starts from a plain read.
        return read._replace(action=Action.ATOMIC_READ, traits=Trait.STRONG.value, scope=Scope.DEVICE)
    return in_cub(read)


def in_cub(read: Site) -> Site:
    """CUB moves the unset items of a partial tile along with the rest, and a merge reads one key ahead."""
    if not _CUB.search(file := read.place.file or ""):
        return read
    is_merge = file.endswith("merge_sort.cuh")
    return read._replace(traits=read.traits | Trait.COPIES.value | Trait.BLIND.value * is_merge)
