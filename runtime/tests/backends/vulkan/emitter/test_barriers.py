import os
import subprocess
import sys

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.backends.vulkan.emitter.audit import barrier_operands, check_barriers
from crosswarp.spirv.grammar import Op
from crosswarp.spirv.instructions import decode, encode, id_bound
from crosswarp.tir.expr import LANE_IDX, WARP_IDX
from crosswarp.tir.stmt import Shuffle

SUBGROUPS = "vulkan -subgroup_barrier=1 -thread_warp_size=8"
WIDTH = "LP_NATIVE_VECTOR_WIDTH"
WORDS = ["int32", "uint32", "float32"]


def with_barriers(*barriers):
    ib = tir.ir_builder.create()
    out = ib.argument("out", (8,), "int32")
    tx = ib.thread("threadIdx.x", 8)
    for barrier in barriers:
        out[tx] = tx
        ib.emit(barrier)
    return ib


def test_each_barrier_has_the_operands_that_vulkan_needs(write):
    barriers = [tir.Barrier(scope, fences_global) for fences_global in (False, True) for scope in ("shared", "warp")]
    (kernel,) = write(with_barriers(*barriers), SUBGROUPS, warp_size=8).kernels
    assert barrier_operands(kernel.spirv) == [(2, 2, 0x108), (3, 3, 0x108), (2, 2, 0x148), (3, 3, 0x148)]
    assert check_barriers(kernel.tir, kernel.spirv) == 4


def test_only_a_global_fence_makes_buffers_coherent(write):
    assert "OpDecorate %out Coherent" in write(with_barriers(tir.Barrier("shared", True))).get_source()
    assert "Coherent" not in write(with_barriers(tir.Barrier("shared"))).get_source()


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [(0x108, 0x008, r"\(3, 3, 0x8\)"), (0x108, 0x088, r"\(3, 3, 0x88\)"), (3, 2, r"\(2, 2, 0x108\)")],
    ids=["no WorkgroupMemory", "SubgroupMemory instead", "another scope"],
)
def test_the_audit_fails_on_a_changed_operand(write, old, new, found):
    (kernel,) = write(with_barriers(tir.Barrier("warp")), SUBGROUPS, warp_size=8).kernels
    changed = [
        each._replace(operands=(*each.operands[:2], new)) if (each.opcode, each.operands[2:]) == (43, (old,)) else each
        for each in decode(kernel.spirv)
    ]
    with pytest.raises(cw.InternalError, match=rf"barrier 0 .* is {found}, but must be \(3, 3, 0x108\)"):
        check_barriers(kernel.tir, encode(changed, id_bound(kernel.spirv)))


def test_the_audit_fails_on_a_dropped_barrier(write):
    (kernel,) = write(with_barriers(tir.Barrier("shared"))).kernels
    kept = [each for each in decode(kernel.spirv) if each.opcode != Op.ControlBarrier]
    with pytest.raises(cw.InternalError, match="is absent"):
        check_barriers(kernel.tir, encode(kept, id_bound(kernel.spirv)))


def shuffled(dtype, width):
    ib = tir.ir_builder.create()
    a, out = ib.argument("a", (2, width), dtype), ib.argument("out", (2, width), dtype)
    ib.thread("threadIdx.x", 2 * width)
    moved = tir.Var("moved", tir.DType(dtype))
    ib.emit(Shuffle(moved, a[WARP_IDX, LANE_IDX], LANE_IDX ^ 3))
    out[WARP_IDX, LANE_IDX] = moved
    return ib


@pytest.mark.parametrize("dtype", WORDS)
def test_a_shuffle_moves_any_word(run, vulkan, dtype):
    width = vulkan.capabilities.thread_warp_size
    data = np.nan_to_num(np.random.default_rng(0).integers(0, 256, (2, width * 4), np.uint8).view(dtype))
    moved = run(shuffled(dtype, width), data, np.zeros_like(data), warp_size=width)
    np.testing.assert_array_equal(moved, data[:, np.arange(width) ^ 3])


@pytest.mark.parametrize("dtype", ["int8", "float64"])
def test_a_shuffle_of_another_width_is_never_written(write, dtype):
    with pytest.raises(cw.InternalError, match="no pass lowered it"):
        write(shuffled(dtype, 8), f"{SUBGROUPS} -subgroup_shuffle=1", warp_size=8)


@pytest.mark.parametrize("warps", [1, "all"])
def test_warps_are_full_and_exchange_through_shared_memory(run, vulkan, warps):
    width = vulkan.capabilities.thread_warp_size
    if "llvmpipe" in vulkan.name and WIDTH in os.environ:
        assert width == int(os.environ[WIDTH]) // 32
    warps = vulkan.capabilities.max_threads_per_block // width if warps == "all" else warps
    ib = tir.ir_builder.create()
    a, out = ib.argument("a", (warps, width), "int32"), ib.argument("out", (warps, width), "int32")
    ib.thread("threadIdx.x", warps * width)
    tile = ib.allocate("int32", (warps, width), "tile", scope="shared")
    tile[WARP_IDX, LANE_IDX] = a[WARP_IDX, LANE_IDX]
    ib.emit(tir.storage_sync("warp"))
    out[WARP_IDX, LANE_IDX] = tile[WARP_IDX, width - 1 - LANE_IDX]
    data = np.arange(1, warps * width + 1, dtype="int32").reshape(warps, width)
    np.testing.assert_array_equal(run(ib, data, np.zeros_like(data), warp_size=width), data[:, ::-1])


@pytest.mark.parametrize("width", [4, 16])
def test_the_other_subgroup_widths_of_lavapipe(vulkan, width):
    if "llvmpipe" not in vulkan.name:
        pytest.skip("only lavapipe can change its width")
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "a_shuffle_moves or warps_are_full"]
    done = subprocess.run(command, env={**os.environ, WIDTH: str(32 * width)}, capture_output=True, text=True)
    assert f"{len(WORDS) + 2} passed" in done.stdout, done.stdout + done.stderr
