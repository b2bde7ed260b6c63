"""The `cuda` target."""

import re
from collections.abc import Mapping, Sequence

from crosswarp.backends.cuda import atomics, language, profiles
from crosswarp.backends.cuda.emitter import CudaEmitter
from crosswarp.backends.interface import Backend, Profiles
from crosswarp.runtime.driver import Driver
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.kind import TargetKind
from crosswarp.target.matrix_units import mma_units


def _of_architecture(settings: Mapping[str, object]) -> dict[str, str]:
    """`-arch` decides which `mma` compile, whatever the device has."""
    found = re.search(r"_(\d{2,3})[af]?$", str(settings.get("arch", "")))
    return {"matrix_units": mma_units(int(found[1]))} if found else {}


KIND = TargetKind(
    "cuda",
    ("gpu", "generic"),
    Capabilities(
        thread_warp_size=32,
        subgroup_barrier=True,
        subgroup_shuffle=True,
        integer_dot_product=True,
        atomic_float32_add=True,
    ),
    language.CUDA,
    implied=_of_architecture,
)


def _discover() -> Sequence[Driver]:
    from crosswarp.backends.cuda import driver as cuda

    return cuda.discover()


def _compilers() -> Sequence[type]:
    from crosswarp.backends.cuda.ptxas import Ptxas

    return [Ptxas]


backend = Backend(
    KIND,
    CudaEmitter.emit,
    _discover,
    needs=atomics.needs,
    emitter=CudaEmitter,
    profiles=Profiles(profiles.built_in, profiles.read, profiles.unlisted),
    compilers=_compilers,
)
