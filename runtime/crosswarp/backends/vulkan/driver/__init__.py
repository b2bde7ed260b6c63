"""The Vulkan driver. Importing it loads the system's Vulkan loader."""
