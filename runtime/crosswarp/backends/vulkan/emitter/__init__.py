"""Write SPIR-V 1.3 for Vulkan 1.1, word by word."""

from crosswarp.backends.vulkan.emitter.writer import emit

__all__ = ["emit"]
