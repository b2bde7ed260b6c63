from functools import lru_cache

import numpy as np
import pytest

from crosswarp.engine import cuda_c
from crosswarp.engine.launch import Launch, Memory, Packed, View
from crosswarp.engine.run import run


@lru_cache(maxsize=8)
def _source(body, params, warp_size):
    halves = "#include <cuda_fp16.h>" * ("__half" in body)
    groups = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;" if "cg::" in body else "\n"
    headers = f"{halves}\n{groups}\n"
    text = f'{headers}extern "C" __global__ void k({params}) {{\n{body}\n}}'
    return cuda_c.source_of(text, "k", width=warp_size, is_own=True)


@pytest.fixture(scope="session")
def launch():
    """Runs the body of a CUDA kernel on NumPy arrays, in place, and gives its findings."""

    def start(body, params, *args, grid=1, block=32, warp_size=32, checking=True):
        names = [each.split()[-1] for each in params.split(",") if each]
        views = {
            i: View(name, Memory(arg.reshape(-1).view(np.uint8)), 0, arg.nbytes, arg.itemsize)
            for i, (name, arg) in enumerate(zip(names, args, strict=True))
            if isinstance(arg, np.ndarray)
        }
        slots = {i: Packed(bytes(8), {0: views[i]}) if i in views else Packed(x.tobytes()) for i, x in enumerate(args)}
        extents = [(*np.atleast_1d(extent).tolist(), 1, 1)[:3] for extent in (grid, block)]
        options = {"is_lenient": not checking, "is_patient": True, "is_strict": True}
        findings = run(_source(body, params, warp_size), Launch(*extents, slots, warp_size, **options)).findings
        for i, view in views.items():
            args[i].reshape(-1).view(np.uint8)[:] = view.memory.data
        return findings

    return start
