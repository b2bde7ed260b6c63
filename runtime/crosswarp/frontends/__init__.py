"""Kernels that users have written in CUDA, OpenCL C, GLSL or SPIR-V."""

from crosswarp.frontends.kernel import Kernel, load_kernel, load_source

__all__ = ["Kernel", "load_kernel", "load_source"]
