"""Write SPIR-V 1.3 for Vulkan 1.1, word by word."""
