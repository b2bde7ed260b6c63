import re
from functools import lru_cache

import numpy as np
import pytest

from crosswarp.checker.driver import EmulatedDriver
from crosswarp.checker.engine import load_engine
from crosswarp.checker.launch import Binary, Call, run
from crosswarp.checker.program import Program


@lru_cache(maxsize=8)
def _binary(body, params, warp_size, instrumented, portable_fibers):
    headers = "#include <cuda_fp16.h>\n#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;\n"
    source = f'{headers}extern "C" __global__ void k({params}) {{\n{body}\n}}'
    pointers = tuple(re.findall(r"\* (\w+)", params))
    program = Program("k", "k", source, pointers, warp_size, cooperative="this_grid" in body)
    return Binary(program, instrumented, load_engine(portable_fibers))


@pytest.fixture(scope="session")
def launch():
    """Runs the body of a CUDA kernel on NumPy arrays, in place, and gives its findings."""

    def start(body, params, *args, grid=1, block=32, warp_size=32, instrumented=True, portable_fibers=False):
        driver = EmulatedDriver()
        hosts = {i: arg.reshape(-1).view(np.uint8) for i, arg in enumerate(args) if isinstance(arg, np.ndarray)}
        memories = {i: driver.allocate(host.size) for i, host in hosts.items()}
        for i, host in hosts.items():
            driver.write(memories[i], host)
        extents = [(*np.atleast_1d(extent).tolist(), 1, 1)[:3] for extent in (grid, block)]
        binary = _binary(body, params, warp_size, instrumented, portable_fibers)
        call = Call(binary, *extents, [memories.get(i, arg) for i, arg in enumerate(args)])
        findings = run([call], load_engine(portable_fibers))
        for i, host in hosts.items():
            driver.read(memories[i], host)
        return findings

    return start
