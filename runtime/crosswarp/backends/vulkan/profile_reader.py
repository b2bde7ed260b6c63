"""Read the Vulkan Profiles format, which Khronos, `vulkaninfo --json` and vulkan.gpuinfo.org write.

A fact keeps its name when Vulkan promotes or renames its structure, so facts are read by name from any structure.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from crosswarp.backends.vulkan import facts as vk
from crosswarp.backends.vulkan.facts import Facts
from crosswarp.backends.vulkan.profile import VulkanProfile
from crosswarp.backends.vulkan.requirements import FEATURE_NAMES
from crosswarp.errors import ArgumentError
from crosswarp.target import profile_file
from crosswarp.target.profile_file import Node

MATRICES = "crosswarp-cooperative-matrices"
"""The format has no place for their shapes."""

_PROPERTIES = vk.LIMITS | {name: least for _, fields in vk.PROPERTIES.values() for name, least in fields.items()}
_IN_VULKAN_1_1 = {"subgroupSupportedStages": "supportedStages", "subgroupSupportedOperations": "supportedOperations"}
_INDEPENDENCE = {0: vk.ONLY_32, 1: vk.ALL, 2: vk.NONE}
_ENUMS = {"deviceType": {4: vk.CPU}, "driverID": {0: "", 4: vk.NVIDIA, 13: vk.LLVMPIPE, 14: vk.MOLTENVK}}
_FORMAT_USES = {
    "optimalTilingFeatures": ("image", vk.STORAGE_IMAGE),
    "bufferFeatures": ("buffer", vk.STORAGE_TEXEL_BUFFER),
}
_NOT_THE_SAME_FEATURE = re.compile(r"VkPhysicalDeviceBuffer(Device)?AddressFeaturesEXT")


def read(root: Node, part: str = "") -> VulkanProfile:
    profiles = root["profiles"].members()
    name = list(profiles)[root["profiles"].choose(list(profiles), part, "profile")]
    chosen = profiles[name]
    api = api_version(chosen["api-version"])
    stated = _of_profile(root, name, ())
    if "vendorID" not in stated:  # A profile of many devices lists the uses of a format that it adds, not all of them.
        stated = {fact: value for fact, value in stated.items() if value or ":" not in fact}
    facts = vk.completed(stated, api)
    matrices = {
        vendor: [{field: value.number() for field, value in product.members().items()} for product in products]
        for vendor, products in root.get(MATRICES, {}).members().items()
    }
    return VulkanProfile(
        device=facts["deviceName"] or chosen.get("label", name).text(),
        driver=f"{facts['driverName']} {facts['driverInfo']}".strip(),
        document=root.value,
        api=api,
        facts=facts,
        matrices=matrices,
    )


def api_version(node: Node) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,3})\.(\d{1,4})(\.\d+)?", node.text())):
        raise node.expected("a version such as 1.3.204")
    if (version := (int(found[1]), int(found[2]))) < (1, 1):
        raise node.wrong(f"is {node.value}, and crosswarp's kernels need Vulkan 1.1")
    return version


def _of_profile(root: Node, name: str, within: tuple[str, ...]) -> Facts:
    """All of its parts hold, and those of the profiles that it builds on. Of a list of parts, any one may be all."""
    profile, defined = root["profiles"][name], root.get("capabilities", {}).members()

    def of_part(node: Node) -> Facts:
        if node.text() not in defined:
            raise node.wrong(f"names `{node.value}`, which `capabilities` lacks")
        return _of_capability(defined[node.value])

    parts = []
    for base in profile.get("profiles", []):
        if base.text() in (*within, name):
            raise base.wrong(f"makes `{base.value}` build on itself")
        parts.append(_of_profile(_file_with(base, root), base.value, (*within, name)))
    for each in profile["capabilities"]:
        parts.append(
            reduce(_either, map(of_part, each)) if each.value and isinstance(each.value, list) else of_part(each)
        )
    return reduce(_both, parts, {})


def _file_with(base: Node, root: Node) -> Node:
    """Android's profiles build on those of other files."""
    if base.value in root["profiles"].members():
        return root
    for path in sorted(root.file.parent.glob("*.json")):
        with suppress(ArgumentError):
            if base.value in (other := profile_file.read(path))["profiles"].members():
                return other
    raise base.wrong(f"names the profile `{base.value}`, which is in no file of that folder")


def _ordered(name: str, a: Any, b: Any) -> tuple[Any, Any]:
    """What promises less, and what promises more."""
    if isinstance(a, tuple):
        return tuple(map(min, a, b)), tuple(map(max, a, b))
    key = [vk.NONE, vk.ONLY_32, vk.ALL].index if name.endswith("Independence") else None
    less, more = sorted((a, b), key=key)
    return (more, less) if name == "minSubgroupSize" else (less, more)


def _both(a: Facts, b: Facts) -> Facts:
    return a | b | {name: _ordered(name, a[name], b[name])[1] for name in a.keys() & b.keys()}


def _either(a: Facts, b: Facts) -> Facts:
    shared = (name for name in a if name in b and (a[name] == b[name] or name not in ("vendorID", *_ENUMS)))
    return {name: _ordered(name, a[name], b[name])[0] for name in shared}


def _of_capability(node: Node) -> Facts:
    node.members(("extensions", "features", "properties", "formats"))
    parts = [dict.fromkeys(node.get("extensions", {}).members(), True)]
    for structure, fields in _structures(node.get("features", {})):
        if not _NOT_THE_SAME_FEATURE.fullmatch(structure):
            renamed = {"cooperativeMatrix": "cooperativeMatrixNV"} if structure.endswith("NV") else {}
            parts.append(
                {renamed.get(name, name): each.truth() for name, each in fields.members(FEATURE_NAMES).items()}
            )
    for _, fields in _structures(node.get("properties", {})):
        parts += [properties(fields), properties(fields.get("limits", {}))]
    formats = node.get("formats", {}).members()
    for name in (name for name in vk.FORMATS if f"VK_FORMAT_{name}" in formats):
        for _, fields in _structures(formats[f"VK_FORMAT_{name}"]):
            stated = ((_FORMAT_USES[key], each) for key, each in fields.members().items() if key in _FORMAT_USES)
            parts.append({f"{use}:{name}": any(_flags(each, bit).values()) for (use, bit), each in stated})
    return reduce(_both, parts)


def _structures(node: Node) -> Iterator[tuple[str, Node]]:
    for name, fields in node.members().items():
        if not name.startswith("Vk"):
            raise fields.wrong("must be the name of a structure, such as VkPhysicalDeviceProperties")
        yield name, fields


def properties(fields: Node) -> Facts:
    facts: Facts = {}
    for spelled, node in fields.members((*_PROPERTIES, *_IN_VULKAN_1_1, "limits")).items():
        name = _IN_VULKAN_1_1.get(spelled, spelled)
        if name == "supportedOperations":
            facts |= _flags(node, vk.SUBGROUP_OPERATIONS)
        elif name in _PROPERTIES:
            facts[name] = _property(name, node)
    return facts


def _property(name: str, node: Node) -> Any:
    if name.endswith("Stages"):
        return any(_flags(node, vk.COMPUTE_STAGE).values()) or node.value == ["VK_SHADER_STAGE_ALL"]
    if name.endswith("Independence"):
        if (value := _enum(node, _INDEPENDENCE)) not in _INDEPENDENCE.values():
            raise node.expected(" or ".join(_INDEPENDENCE.values()))
        return value
    if name in _ENUMS:
        return _enum(node, _ENUMS[name])
    if name == "subgroupSize":
        return node.width() if node.value else 1
    match _PROPERTIES[name]:
        case bool():
            return node.truth()
        case str():
            return node.text()
        case tuple():
            return node.axes()
    return node.number(int(name == "maxComputeWorkGroupInvocations"))


def _enum(node: Node, names: Mapping[int, str]) -> str:
    """Older tools write numbers, and so do new ones for a value that they have no name for."""
    if isinstance(node.value, str) and not node.value.isdecimal():
        return node.value.removesuffix("_KHR")
    return names.get(node.number(), str(node.value))


def _flags(node: Node, bits: Mapping[str, int]) -> dict[str, bool]:
    if type(node.value) is int:
        return {name: bool(node.value & bit) for name, bit in bits.items()}
    given = {each.text().replace("_2_", "_").removesuffix("_KHR") for each in node}
    return {name: name in given for name in bits}
