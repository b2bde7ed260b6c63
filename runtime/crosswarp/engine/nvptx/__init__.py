"""Turn the LLVM IR that Clang makes of CUDA into PTX for the engine."""

from crosswarp.engine.nvptx.module import ptx_name, to_ptx

__all__ = ["ptx_name", "to_ptx"]
