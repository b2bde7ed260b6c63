"""CUDA's profiles: an architecture, or a file of `cudaDeviceProp`'s fields."""

from functools import cache
from typing import Any

from crosswarp.checker.cuda_profile import CudaProfile
from crosswarp.target.profile_file import Node

_SOURCE = "NVIDIA's CCCL, cuda::arch_traits"
_GENERATIONS = {61: "Pascal", 70: "Volta", 75: "Turing", 80: "Ampere", 86: "Ampere", 89: "Ada", 90: "Hopper"}
_FLEET = (61, 90)
_NUMBERS = {
    "multiProcessorCount": "multiprocessors",
    "maxThreadsPerBlock": "threads",
    "sharedMemPerBlock": "shared_bytes",
    "sharedMemPerBlockOptin": "opt_in_bytes",
    "totalGlobalMem": "memory_bytes",
}
PROPERTIES = ("major", "minor", "warpSize", "maxGridSize", *_NUMBERS)


@cache
def built_in() -> list[CudaProfile]:
    return [
        CudaProfile(
            name=f"sm_{number}",
            device=f"NVIDIA {generation}, sm_{number}",
            source=_SOURCE,
            in_fleet=number in _FLEET,
            architecture=number,
        )
        for number, generation in _GENERATIONS.items()
    ]


def read(root: Node, part: str = "") -> CudaProfile:
    stated = root.members((*PROPERTIES, "name", "driver", "cooperativeLaunch"))
    architecture = 10 * root["major"].number(1) + root["minor"].number()
    name = root.get("name", f"sm_{architecture}").text()
    root.choose([name], part, "device")
    given: dict[str, Any] = {
        field: stated[key].number(int(field == "threads")) for key, field in _NUMBERS.items() if key in stated
    }
    return CudaProfile(
        device=name,
        driver=root.get("driver", "").text(),
        document=root.value,
        architecture=architecture,
        cooperative=root.get("cooperativeLaunch", architecture >= 60).truth(),
        warp_size=root.get("warpSize", CudaProfile.warp_size).width(),
        blocks=min(root.get("maxGridSize", [CudaProfile.blocks] * 3).axes()),
        **given,
    )
