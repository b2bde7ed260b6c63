import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import crosswarp as cw
from benchmarks.atomic_weakenings import atomic_mutants
from benchmarks.barrier_mutation import Subject, judge
from crosswarp import tir

ROOT = Path(__file__).parents[2]
WITHOUT_WORKGROUP_MEMORY = """
import dataclasses, importlib, sys, pytest
from benchmarks.weakenings import barriers_in, with_operands
build = importlib.import_module("crosswarp.build")

def weakened(kernel):
    changes = {at: (3, 3, each[2] & ~0x100) for at, each in barriers_in(kernel.spirv).items() if each[0] == 3}
    code = dataclasses.replace(kernel.code, binary=with_operands(kernel.spirv, changes))
    return dataclasses.replace(kernel, code=code)

build._after_hooks = weakened
sys.exit(pytest.main(sys.argv[1:]))
"""


def test_the_allreduce_suite_fails_if_subgroup_barriers_leave_out_shared_memory():
    test = "suites/crosswarp_suites/test_sync.py::test_missing_lanes_contribute_the_identity"
    command = [sys.executable, "-c", WITHOUT_WORKGROUP_MEMORY, test, "--targets=vulkan", "--device-isolation=off", "-q"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert "1 failed, 2 passed" in done.stdout, done.stdout + done.stderr
    assert all(each in done.stdout for each in ("warp_sync", "race on shared", "does not order shared memory"))


def exchanges():
    """Among a warp and among a block through shared memory, and through both shared and global memory."""
    ib = tir.ir_builder.create()
    a, b, tx = ib.argument("a", (16,)), ib.argument("b", (16,)), ib.thread("threadIdx.x", 16)
    near, far = (ib.allocate("float32", (16,), name, scope="shared") for name in ("near", "far"))
    near[tx] = a[tx]
    ib.emit(tir.storage_sync("warp"))
    far[tx] = b[tx] = near[tx // 8 * 8 + 7 - tx % 8]
    ib.emit(tir.stmt.Barrier("shared", fences_global=True))
    a[tx] = far[15 - tx] + b[15 - tx]
    return ib.function("exchanges")


@pytest.mark.parametrize(("kind", "changes"), [("vulkan", 7 + 8 + 1), ("opencl", 3 + 5), ("cuda", 1 + 2)])
def test_every_weakening_of_a_needed_barrier_is_a_race(kind, changes):
    target = cw.Target(kind).with_attrs(thread_warp_size=8, subgroup_barrier=True)
    module = cw.build(exchanges(), None, target, options=cw.BuildOptions(insert_barriers=False))
    verdicts = list(judge(Subject("", module.plan, None, [[np.ones(16, "float32")] * 2])))
    assert [each for each in verdicts if not each.by_checker] == []
    assert len(verdicts) == changes


@pytest.mark.parametrize(
    "kind", ["vulkan", pytest.param("opencl", marks=pytest.mark.full), pytest.param("cuda", marks=pytest.mark.full)]
)
def test_every_weakening_of_a_needed_atomic_is_a_race(kind):
    ib = tir.ir_builder.create()
    a, bx = ib.argument("a", (3,), "int32"), ib.thread("blockIdx.x", 2)
    a[bx] = 1
    with ib.if_scope(ib.atomic("add", a, 2, 1, order="acq_rel").equal(1)):
        a[1 - bx] = 2
    module = cw.build(ib.function("hand_over"), None, kind)
    verdicts = list(judge(Subject("", module.plan, None, [[np.zeros(3, "int32")]]), atomic_mutants))
    found = [each.change for each in verdicts if each.by_checker]
    assert found == ["has only the block's scope", "does not acquire", "does not release"]
