import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.checker import checking
from crosswarp.tir.dtype import SCALAR_NAMES
from crosswarp.tir.stmt import Shuffle
from crosswarp.tir.visit import kernels_of, walk_stmts

STEP = ["warp", "warp"]


def row_sums(extent, groups=1, *, leader_only=False):
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (groups, extent), "int32"), ib.argument("b", (groups, extent), "int32")
    tx, ty = ib.thread("threadIdx.x", extent), ib.thread("threadIdx.y", groups)
    total = tir.thread_allreduce(te.sum, a[ty, tx], tx)
    ib.emit(total)
    with ib.if_scope(tx.equal(0) if leader_only else True):
        b[ty, tx] = total.results[0]
    return ib


@pytest.mark.parametrize(
    ("strategy", "extent", "groups", "expected"),
    [
        ("tree", 1, 4, []),
        ("tree", 64, 1, ["shared"] * 7),
        ("tree", 33, 1, ["shared"] * 6),
        ("warp_sync", 32, 2, [*STEP * 5, "warp"]),
        ("warp_sync", 64, 1, ["shared", *STEP * 5, "shared"]),
        ("warp_sync", 26, 4, ["shared", "shared", "warp", *STEP * 3, "shared"]),
        ("shuffle", 16, 4, []),
        ("shuffle", 1024, 1, ["shared"]),
        ("auto", 1024, 1, ["shared"]),
    ],
)
def test_barriers_of_each_strategy(barriers, strategy, extent, groups, expected):
    assert barriers(row_sums(extent, groups), allreduce=strategy) == expected


@pytest.mark.parametrize("dtype", [*SCALAR_NAMES, "float16x2"])
def test_every_type_is_shuffled_in_words_of_32_bits(synchronized, dtype):
    ib = tir.ir_builder.create()
    a, tx = ib.argument("a", (2,), dtype), ib.thread("threadIdx.x", 2)
    largest = tir.thread_allreduce(te.max, a[tx], tx)
    ib.emit(largest)
    a[tx] = largest.results[0]
    (kernel,) = kernels_of(synchronized(ib, "cuda", allreduce="shuffle"))
    moved = {stmt.var.dtype for stmt in walk_stmts(kernel.body) if isinstance(stmt, Shuffle)}
    assert moved in ({"int32"}, {"uint32"}, {"float32"})


def test_nobody_waits_for_a_result_that_only_the_first_thread_uses(barriers):
    assert barriers(row_sums(64, leader_only=True), allreduce="tree") == ["shared"] * 6


@pytest.mark.parametrize(("strategy", "lacking"), [("warp_sync", "subgroup_barrier"), ("shuffle", "subgroup_shuffle")])
def test_forced_strategy_never_turns_into_another(synchronized, strategy, lacking):
    with pytest.raises(cw.UnsupportedError) as raised:
        synchronized(row_sums(64), f"cuda -{lacking}=0", allreduce=strategy)
    assert raised.value.capability == lacking


@pytest.mark.parametrize(
    ("text", "extent", "block", "warp_size"),
    [
        ("cuda", 16, (16, 2, 1), 32),
        ("cuda", 11, (32, 1, 1), 32),
        ("vulkan", 11, (22, 1, 1), None),
        ("vulkan -subgroup_barrier=1 -thread_warp_size=8", 11, (24, 1, 1), 8),
        ("cpu", 11, (1, 1, 1), None),
    ],
)
def test_blocks_are_flat_and_warps_full_where_they_must_be(synchronized, text, extent, block, warp_size):
    (kernel,) = kernels_of(synchronized(row_sums(extent, 2), text))
    assert (kernel.block, kernel.warp_size) == (block, warp_size)


@pytest.mark.parametrize("strategy", ["warp_sync", "shuffle"])
@pytest.mark.parametrize(("width", "extent", "groups"), [(4, 64, 1), (8, 26, 3), (16, 100, 1), (64, 33, 3)])
def test_sums_are_right_and_without_findings_at_each_width(strategy, width, extent, groups):
    text, options = f"cuda -thread_warp_size={width}", cw.BuildOptions(allreduce=strategy)
    module = cw.build(row_sums(extent, groups).function(), None, text, options=options)
    x = np.arange(groups * extent, dtype="int32").reshape(groups, extent) ** 2
    assert not cw.check(module, x, x, warp_size=width).findings
    dev = cw.device(text)
    if dev.emulated:  # A GPU has only its own width.
        b = cw.nd.empty(x.shape, "int32", dev)
        with checking(True):
            module(cw.nd.array(x, dev), b)
        assert (b.numpy() == x.sum(1, keepdims=True)).all()


def test_warp_sync_is_a_race_without_the_sync_between_load_and_store():
    def lockstep(source):
        lines = source.splitlines()
        del lines[[number for number, line in enumerate(lines) if "__syncwarp" in line][1]]
        return "\n".join(lines)

    options = cw.BuildOptions(allreduce="warp_sync", postprocess=lockstep)
    x = np.ones((1, 64), "int32")
    findings = cw.check(cw.build(row_sums(64).function(), None, "cuda", options=options), x, x, warp_size=32).findings
    assert {finding.kind for finding in findings} == {"race"}
