"""The Vulkan driver. Importing it loads the system's Vulkan loader."""

from crosswarp.runtime.drivers.vulkan.driver import VulkanDriver, discover

__all__ = ["VulkanDriver", "discover"]
