"""Simplify a kernel with what its launch says of thread positions and sizes."""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.tir.bounds import Facts
from crosswarp.tir.simplify import simplify_stmt
from crosswarp.tir.stmt import Kernel


def simplify_kernel(kernel: Kernel, context: Context) -> Kernel:
    """Simplifies it with what its launch says of positions and sizes."""
    return replace(kernel, body=simplify_stmt(kernel.body, Facts.of(kernel)))
