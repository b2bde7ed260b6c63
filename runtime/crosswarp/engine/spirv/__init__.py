"""Translate SPIR-V, in Vulkan's and OpenCL's flavours, into thread IR. `translate.translate` is the way in."""
