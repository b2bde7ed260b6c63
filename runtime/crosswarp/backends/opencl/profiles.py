"""OpenCL's profiles: the minimum, and what `clinfo --json` writes."""

from dataclasses import replace
from functools import cache
from typing import Any

from crosswarp.backends.opencl.profile import ATOMIC_QUERIES, EMBEDDED_MINIMUMS, MINIMUMS, OpenCLProfile
from crosswarp.target.profile_file import Node

BIT_FIELDS = ("CL_DEVICE_TYPE", "CL_DEVICE_SINGLE_FP_CONFIG", "CL_DEVICE_HALF_FP_CONFIG", *ATOMIC_QUERIES)
_POSITIVE = ("CL_DEVICE_ADDRESS_BITS", "CL_DEVICE_MAX_WORK_GROUP_SIZE")


@cache
def built_in() -> list[OpenCLProfile]:
    source = "The OpenCL 3.0 API Specification, List of supported param_names by clGetDeviceInfo, full profile"
    return [replace(_profile({}), name="opencl-minimum", device="OpenCL's minimum", source=source, in_fleet=True)]


def read(root: Node, part: str = "") -> OpenCLProfile:
    """Its `devices` has an entry for each of its `platforms`."""
    platforms = list(root.get("platforms", []))
    found = [
        (platforms[position : position + 1], device)
        for position, each in enumerate(root["devices"])
        for device in (each.get("online", []) if each.members() else ())
    ]
    names = [device.get("CL_DEVICE_NAME", "").text().strip() for _, device in found]
    platform, device = found[root["devices"].choose(names, part, "device")]
    nodes = {name: node for each in (*platform, device) for name, node in each.members(MINIMUMS).items()}
    facts = {name: _fact(name, node) for name, node in nodes.items() if name in MINIMUMS}
    return replace(_profile(facts), document=root.value)


def _fact(name: str, node: Node) -> Any:
    if name in BIT_FIELDS:
        return (node["raw"] if isinstance(node.value, dict) else node).number()
    if name == "CL_DEVICE_SUB_GROUP_SIZES_INTEL":
        return tuple(each.width() for each in node)
    match MINIMUMS[name]:
        case bool():
            return node.truth()
        case str():
            return node.text().strip()
        case tuple():
            return node.axes()
    return node.number(int(name in _POSITIVE))


def _profile(stated: dict[str, Any]) -> OpenCLProfile:
    facts: dict[str, Any] = (
        MINIMUMS | (EMBEDDED_MINIMUMS if stated.get("CL_DEVICE_PROFILE") == "EMBEDDED_PROFILE" else {}) | stated
    )
    driver = f"{facts['CL_PLATFORM_NAME']} {facts['CL_DRIVER_VERSION']}".strip()
    return OpenCLProfile(device=facts["CL_DEVICE_NAME"], driver=driver, facts=facts)
