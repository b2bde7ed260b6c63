"""What the passes do around atomics, while loops and subgroup operations. The suites run them on each target."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.checker import checking
from crosswarp.tir.stmt import DOUBLE_BUFFER, Shuffle
from crosswarp.tir.visit import kernels_of, walk_stmts

GRID = "cuda -grid_barrier=1"


def block(blocks=1, threads=64, dtype="int32"):
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (256,), dtype), ib.argument("b", (256,), dtype)
    bx, tx = ib.thread("blockIdx.x", blocks), ib.thread("threadIdx.x", threads)
    return ib, a, b, bx, tx, ib.allocate(dtype, (64,), "tile", scope="shared")


def cell(ib, value):
    held = ib.allocate("int32", (1,), "cell")
    held[0] = value
    return held


def lowered(ib, target, kinds):
    (kernel,) = kernels_of(cw.lower(ib.function(), target=target))
    return [stmt for stmt in walk_stmts(kernel.body) if isinstance(stmt, kinds)]


def run(ib, target, *arrays):
    on_device = [cw.nd.array(each, cw.device(target)) for each in arrays]
    cw.build(ib.function(), None, cw.device(target).target)(*on_device)
    return [each.numpy() for each in on_device]


def test_a_barrier_parts_an_atomic_from_a_plain_access_but_not_from_another_atomic(barriers):
    ib, a, b, _, tx, tile = block()
    ib.atomic("add", tile, a[tx], 1)
    ib.atomic("max", tile, 63 - tx, 1)
    assert barriers(ib) == []
    b[tx] = tile[tx]
    assert barriers(ib) == ["shared"]


def test_a_tile_with_atomics_shares_its_memory_with_no_other(synchronized):
    ib, _, b, _, tx, tile = block()
    b[tx] = ib.atomic("exchange", tile, tx, 1)
    ib.atomic("store", ib.allocate("int32", (64,), "later", scope="shared"), 63 - tx, 1)
    assert {each.name for each in kernels_of(synchronized(ib))[0].allocations} == {"tile", "later"}


@pytest.mark.parametrize(("order", "expected"), [("relaxed", ["shared", "global"]), ("acq_rel", ["shared+"])])
def test_a_kernel_that_orders_its_blocks_itself_gets_no_grid_barrier(barriers, order, expected):
    ib, a, b, bx, tx, _ = block(blocks=2)
    ib.emit(tir.storage_sync("shared"))
    a[bx * 64 + tx] = ib.atomic("add", b, 255, 1, order=order)
    b[bx * 64 + tx] = a[127 - bx * 64 - tx]
    assert barriers(ib, GRID) == expected


def test_shared_atomics_that_outlive_a_launch_need_no_narrower_scope():
    ib, _, b, bx, tx, tile = block(blocks=4)
    tile[tx] = 0
    ib.atomic("add", tile, tx % 2, bx)
    ib.emit(tir.storage_sync("global"))
    b[bx * 64 + tx] = tile[tx % 2]
    _, counts = run(ib, "cuda -ordered_atomics=0 -grid_barrier=0", *np.zeros((2, 256), "int32"))
    assert counts.tolist() == [32 * (n // 64) for n in range(256)]


def test_memory_whose_size_only_the_kernel_knows_is_refused_without_threads_too():
    ib, _, b, _, tx, _ = block()
    lanes = ib.allocate("int32", (ib.subgroup("size"),), "lanes")
    lanes[0] = 1
    b[tx] = lanes[0]
    with pytest.raises(cw.ScheduleError, match="lanes.* its size"):
        cw.lower(ib.function(), target="cpu")


def test_a_loop_whose_turns_all_threads_share_needs_no_vote(barriers):
    for start, count in ((lambda a, tx: a[0], 2), (lambda a, tx: a[tx], 2 * 3 + 1)):
        ib, a, b, _, tx, tile = block()
        with ib.while_loop((left := cell(ib, start(a, tx)))[0] > 0):
            tile[tx] = left[0]
            b[tx] += tile[63 - tx]
            left[0] -= 1
        assert len(barriers(ib)) == count


def test_a_grid_barrier_in_a_while_loop_is_refused(barriers):
    ib, a, *_ = block(blocks=2)
    with ib.while_loop(a[0]):
        ib.emit(tir.storage_sync("global"))
    with pytest.raises(cw.ScheduleError, match=r"global barrier in the loop `while a\[0\] != 0`"):
        barriers(ib, GRID)


def test_a_barrier_under_what_an_atomic_gave_is_refused(barriers):
    ib, a, *_ = block()
    with ib.if_scope(ib.atomic("add", a, 0, 1) < 5):
        ib.emit(tir.storage_sync("shared"))
    with pytest.raises(cw.ScheduleError, match="may differ between threads"):
        barriers(ib)


def test_an_atomic_that_every_thread_would_repeat_is_refused():
    ib = tir.ir_builder.create()
    a = ib.argument("a", (256,), "int32")
    ib.thread("blockIdx.x", 2)
    ticket = ib.atomic("add", a, 0, 1)
    a[1 + ticket * 8 + ib.thread("threadIdx.x", 8)] = 0
    with pytest.raises(cw.ScheduleError, match=r"outside the scope of threadIdx\.x"):
        cw.lower(ib.function(), target="cuda")


@pytest.mark.parametrize("message", ["in a while loop", "must keep its place"])
def test_double_buffering_moves_nothing_past_a_condition_or_an_acquire(message):
    ib, a, b, _, tx, tile = block()
    with ib.for_range(0, 4), ib.while_loop(b[0]) if "while" in message else ib.new_scope():
        ib.atomic("load", b, 0, order="acquire")
        with ib.new_scope():
            ib.pragma(DOUBLE_BUFFER, (tile.buffer,))
            tile[tx] = a[tx]
    with pytest.raises(cw.ScheduleError, match=f"`tile` is double-buffered.*{message}"):
        cw.lower(ib.function(), target="cuda")


def test_a_load_is_made_again_after_an_acquire():
    ib, a, b, _, tx, tile = block()
    first = ib.let("first", a[tx] * a[tx])
    ib.atomic("load", tile, 0, order="acquire")
    b[tx] = first + a[tx] * a[tx]
    assert cw.build(ib.function(), None, "cuda").get_source().count("a[tx]") == 2


def test_old_devices_get_fences_and_relaxed_updates():
    ib, a, _, _, tx, _ = block()
    ib.atomic("store", a, tx, ib.atomic("load", a, 255, scope="block", order="acquire"), order="release")
    steps = [str(stmt) for stmt in lowered(ib, "cuda -profile=sm_61", tir.Atomic | tir.Fence)]
    assert steps == [
        "old = atomic_compare_exchange(a[255], 0, 0, device, relaxed)",
        "fence(block, acquire)",
        "fence(device, release)",
        "old_1 = atomic_exchange(a[threadIdx.x], old, device, relaxed)",
    ]


@pytest.mark.parametrize(
    ("text", "dtype", "order", "capability"),
    [
        ("opencl -ordered_atomics=0", "int32", "release", "ordered_atomics"),
        ("vulkan", "int32", "seq_cst", "sequential_consistency"),
        ("vulkan -int64_atomics=0", "float64", "relaxed", "int64_atomics"),
    ],
)
def test_what_nothing_can_stand_in_for_is_a_need(text, dtype, order, capability):
    ib, a, *_ = block(dtype=dtype)
    ib.atomic("add", a, 0, 1, order=order)
    with pytest.raises(cw.UnsupportedError) as raised:
        cw.build(ib.function(), None, text)
    assert raised.value.capability == capability


@pytest.mark.parametrize(
    ("text", "is_loop"), [("cuda", False), ("vulkan -atomic_float32_add=1", False), ("vulkan", True)]
)
def test_float_addition_is_a_loop_only_where_the_device_lacks_it(text, is_loop):
    ib, a, *_ = block(dtype="float32")
    ib.atomic("add", a, 0, 1)
    assert len(lowered(ib, text, tir.While)) == is_loop


def test_the_loop_for_floats_ends_on_nan_and_tells_the_zeros_apart():
    ib, a, b, *_ = block(threads=1, dtype="float32")
    for place, op in enumerate(("add", "max", "min")):
        ib.atomic(op, a, place, b[place])
    ib.atomic("compare_exchange", a, 3, 5, expected=0)
    ib.atomic("compare_exchange", a, 4, 5, expected=b[1])
    before, given = (np.resize(np.float32(each), 256) for each in ([np.nan, 1, np.nan, -0.0, np.nan], [1, np.nan]))
    np.testing.assert_array_equal(run(ib, "cpu", before, given)[0][:5], [np.nan, np.nan, np.nan, 0, 5])


def test_threads_that_run_as_a_loop_can_wait_for_a_later_one():
    ib, a, b, _, tx, _ = block()
    turn, tries = cell(ib, -1), cell(ib, 0)
    with ib.while_loop((turn[0] < 63 - tx) & (tries[0] < 1000)):
        turn[0] = ib.atomic("compare_exchange", a, 0, 64 - tx, expected=63 - tx)
        tries[0] += 1
    b[tx] = turn[0]
    assert run(ib, "cpu", *np.zeros((2, 256), "int32"))[1][:64].tolist() == list(range(63, -1, -1))


@pytest.mark.parametrize(
    ("options", "width", "kinds"),
    [
        ("-subgroup_arithmetic=1 -subgroup_shuffle=1", None, {tir.Subgroup}),
        ("-subgroup_shuffle=1", None, {Shuffle}),
        ("-subgroup_arithmetic=1 -subgroup_shuffle=1", 4, {Shuffle}),
        ("-subgroup_arithmetic=1 -subgroup_shuffle=1", 16, {tir.Barrier}),
        ("", None, {tir.Barrier}),
    ],
)
def test_a_scan_takes_the_best_form_that_the_device_has(options, width, kinds):
    ib, a, b, _, tx, _ = block()
    b[tx] = ib.subgroup("inclusive_add", a[tx], width=width)
    found = lowered(ib, f"vulkan -thread_warp_size=8 {options}", tir.Subgroup | Shuffle | tir.Barrier)
    assert set(map(type, found)) == kinds


@pytest.mark.parametrize(
    ("profile", "op", "kind"),
    [
        ("apple", "exclusive_max", Shuffle),
        ("apple", "inclusive_xor", Shuffle),
        ("apple", "exclusive_add", tir.Subgroup),
        ("apple", "reduce_max", tir.Subgroup),
        ("intel", "exclusive_max", tir.Subgroup),
    ],
)
def test_metal_scans_only_sums_and_products(profile, op, kind):
    ib, a, b, _, tx, _ = block()
    b[tx] = ib.subgroup(op, a[tx])
    found = lowered(ib, cw.device(f"vulkan -profile={profile}").target, tir.Subgroup | Shuffle)
    assert set(map(type, found)) == {kind}


@pytest.mark.parametrize("loop", ["while", "for"])
def test_the_engine_counts_the_turns_that_a_driver_limits(loop):
    dev = cw.device("vulkan")
    if (limit := dev.capabilities.max_loop_iterations) > 2**20:
        pytest.skip("this driver has no limit")
    ib, a, b, _, tx, _ = block(threads=2)
    with ib.while_loop(b[tx] < a[tx]) if loop == "while" else ib.for_range(0, a[tx]):
        b[tx] += 1

    def turns(count):
        with checking():
            return run(ib, "vulkan", np.resize(np.int32([5, count]), 256), np.zeros(256, "int32"))[1][:2].tolist()

    # The test that ends the loop counts too.
    assert turns(limit - 1) == [5, limit - 1]
    with pytest.raises(cw.UnsupportedError, match=f"max_loop_iterations = {limit}"):
        turns(limit)
