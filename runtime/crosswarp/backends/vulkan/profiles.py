"""The built-in profiles of Vulkan, whose facts are in `profiles.toml`."""

import tomllib
from functools import cache
from pathlib import Path

from crosswarp.backends.vulkan import facts as vk
from crosswarp.backends.vulkan.profile import VulkanProfile
from crosswarp.backends.vulkan.profile_reader import api_version, properties
from crosswarp.target.profile_file import Node


@cache
def built_in() -> list[VulkanProfile]:
    path = Path(__file__).with_name("profiles.toml")
    entries = Node(tomllib.loads(path.read_text("utf-8")), path).members()
    return [_profile(name, entry) for name, entry in entries.items()]


def _profile(name: str, entry: Node) -> VulkanProfile:
    api = api_version(entry["api"])
    lacking = dict.fromkeys(entry.get("lacks", "").text().split(), False)
    has = entry.get("has", "").text().replace("buffer:extended", " ".join(f"buffer:{x}" for x in vk.EXTENDED_FORMATS))
    facts = vk.completed(properties(entry) | vk.having(has) | lacking, api)
    return VulkanProfile(
        name=name,
        device=entry["device"].text(),
        driver=f"{facts['driverName']} {facts['driverInfo']}".strip(),
        source=entry["source"].text(),
        in_fleet=entry.get("fleet", False).truth(),
        api=api,
        facts=facts,
        matrices=entry.get("matrices", {}).value,
    )
