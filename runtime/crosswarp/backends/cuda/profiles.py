"""CUDA's profiles: an architecture, or a file of `cudaDeviceProp`'s fields."""

from functools import cache
from typing import Any

from crosswarp.checker.cuda_profile import GENERATIONS, CudaProfile
from crosswarp.target.profile_file import Node

_SOURCE = "NVIDIA's CCCL, cuda::arch_traits"
_OTHERS = (62, 72, 87, 100, 103, 110, 120, 121)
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
    return [_of_architecture(number, f"{generation}, ", _SOURCE) for number, generation in GENERATIONS.items()]


@cache
def unlisted() -> list[CudaProfile]:
    return [_of_architecture(number, "", "What every GPU of the architecture has") for number in _OTHERS]


def _of_architecture(number: int, generation: str, source: str) -> CudaProfile:
    name = f"sm_{number}"
    return CudaProfile(
        name=name, device=f"NVIDIA {generation}{name}", source=source, in_fleet=number in _FLEET, architecture=number
    )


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
