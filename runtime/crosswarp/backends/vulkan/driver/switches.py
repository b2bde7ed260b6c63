"""Ask for an extension's features, and turn them on."""

from collections.abc import Container

from crosswarp.backends.vulkan.driver.api import ffi, struct
from crosswarp.backends.vulkan.features import FEATURES

_UNWANTED = {
    "bufferDeviceAddressCaptureReplay",
    "bufferDeviceAddressMultiDevice",
    "cooperativeMatrixRobustBufferAccess",
}
"""No shader needs these, and they can cost time."""


class Switches:
    """An extension's structure of features, which is a header and then only booleans."""

    def __init__(self, extension: str, on: Container[str] = ()) -> None:
        if isinstance(known := FEATURES[extension], str):
            kind = struct(f"PhysicalDevice{known}").sType
            self.structure = f"VkPhysicalDevice{known}"
            self._names = [name for name, _ in ffi.typeof(self.structure).fields[2:]]
        else:
            _, vendor, *parts = extension.split("_")
            self.structure = f"VkPhysicalDevice{''.join(map(str.capitalize, parts))}Features{vendor}"
            kind, self._names = known[0], known[1].split()
        header = ffi.sizeof("VkBaseOutStructure") // 4
        words = ffi.new("uint32_t[]", [kind, *[0] * (header - 1), *(name in on for name in self._names), 0])
        self._values = words + header
        self.pointer = ffi.gc(ffi.cast("VkBaseOutStructure*", words), lambda _: words)

    def states(self) -> dict[str, bool]:
        return {name: bool(self._values[place]) for place, name in enumerate(self._names) if name not in _UNWANTED}
