import subprocess
import sys

import pytest

SCATTERING = """
import ctypes, mmap
import numpy as np
import crosswarp as cw
from crosswarp.engine.native import machine

libc = ctypes.CDLL(None)
libc.mmap.restype, libc.mmap.argtypes = ctypes.c_size_t, [ctypes.c_size_t] * 6

def reserve(size):
    return libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, 0, 0)

class Scattered(machine.Loaded):
    def __init__(self, binary):
        # Leaves one gap, of a page, above a great reserve such as the CUDA emulator's.
        page, floor = reserve(mmap.PAGESIZE), reserve(1 << 36)
        for shift in range(30, 11, -1):
            while reserve(1 << shift) > floor:
                pass
        libc.munmap(ctypes.c_size_t(page), ctypes.c_size_t(mmap.PAGESIZE))
        super().__init__(binary)

machine.Loaded = Scattered
ib = cw.tir.ir_builder.create()
x, i = ib.argument("x", (64,), "float16"), ib.thread("threadIdx.x", 64)
x[i // 2] = x[i] / 3
module = cw.build(ib.function("halve"), None, "vulkan", options=cw.BuildOptions(insert_barriers=False))
assert {each.kind for each in cw.check(module, np.ones(64, "float16")).findings} == {"race"}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts on how Linux places mappings")
def test_code_and_its_constants_stay_near_each_other_in_a_crowded_address_space():
    done = subprocess.run([sys.executable, "-c", SCATTERING], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
