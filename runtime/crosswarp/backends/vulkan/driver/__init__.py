"""The Vulkan driver. Importing it loads the system's Vulkan loader."""

from crosswarp.backends.vulkan.driver.driver import VulkanDriver, discover

__all__ = ["VulkanDriver", "discover"]
