import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing, tir
from crosswarp.tir.stmt import MatrixStep
from crosswarp.tir.visit import kernels_of, walk_stmts

RDNA4 = "vulkan -profile=amd-rdna4"


def block(dtype="float16", total="float32", depth=32, threads=64, scope="shared"):
    ib = tir.ir_builder.create()
    out, thread = ib.argument("out", (16, 16), total), ib.thread("threadIdx.x", threads)
    sums = ib.allocate(total, (16, 16), "sums", "shared")
    a, b = ib.allocate(dtype, (16, depth), "a", scope), ib.allocate(dtype, (depth, 16), "b", "shared")

    def each_element(view, value):
        with ib.for_range(0, view.buffer.constant_size // threads) as turn:
            view[turn * threads + thread] = value(turn * threads + thread)

    for view, start in ((sums, 0), (a, 1), (b, 2)):
        each_element(view, lambda at, start=start: start)

    def finish():
        each_element(out, lambda at: sums[at])
        return ib.function()

    return ib, thread, (sums, a, b), finish


def repeated(turns=3, **options):
    ib, _, tiles, finish = block(**options)
    with ib.for_range(0, turns):
        ib.multiply_accumulate(*tiles)
    return finish()


def steps(stmt):
    return [each for each in walk_stmts(stmt) if isinstance(each, MatrixStep)]


def lowered(func, target, **options):
    return kernels_of(cw.lower(func, target=target, options=cw.BuildOptions(**options)))[0].body


@pytest.mark.parametrize(
    ("built_for", "options", "units"),
    [
        ("cuda", {}, set()),
        ("cuda -profile=sm_70", {}, set()),
        ("cuda -profile=sm_75", {}, {"float16:16x8x8"}),
        ("cuda -profile=sm_75", {"dtype": "bfloat16"}, set()),
        ("cuda -profile=sm_75", {"dtype": "int8", "total": "int32"}, {"int8:8x8x16"}),
        ("cuda -arch=sm_90", {"dtype": "bfloat16"}, {"bfloat16:16x8x16"}),
        ("cuda -profile=sm_90 -arch=sm_75", {}, {"float16:16x8x8"}),
        ("cuda -profile=sm_80", {"depth": 8}, {"float16:16x8x8"}),
        ("cuda -profile=sm_80", {"depth": 4}, set()),
        ("cuda -profile=sm_80", {"total": "float16"}, set()),
        ("cuda -profile=sm_80 -thread_warp_size=16", {}, set()),
        ("cuda -profile=sm_80 -matrix_units=", {}, set()),
        (RDNA4, {"dtype": "bfloat16"}, {"bfloat16:16x16x16"}),
        (RDNA4, {"threads": 32}, set()),
        (f"{RDNA4} -int16=0", {"dtype": "bfloat16"}, set()),
        ("opencl -matrix_units=float16:16x16x16", {}, set()),
    ],
)
def test_it_takes_the_first_unit_that_fits_and_otherwise_loops(built_for, options, units):
    assert {each.unit for each in steps(lowered(repeated(**options), built_for))} == units


def test_sums_stay_in_registers_unless_the_loop_uses_the_total_or_barriers_are_by_hand():
    def stores_in_loops(body):
        loops = (each for each in walk_stmts(body) if isinstance(each, tir.For))
        return any(step.name == "store" for loop in loops for step in steps(loop))

    ib, thread, (sums, a, b), finish = block()
    with ib.for_range(0, 3):
        ib.multiply_accumulate(sums, a, b)
        sums[thread] *= 2
    scaled = finish()
    assert not stores_in_loops(lowered(repeated(), RDNA4))
    assert stores_in_loops(lowered(repeated(), RDNA4, insert_barriers=False))
    assert stores_in_loops(lowered(scaled, RDNA4))
    out = cw.nd.empty((16, 16), dev=cw.device(RDNA4))
    cw.build(scaled, target=RDNA4)(out)
    np.testing.assert_array_equal(out.numpy().ravel(), [64 * (8 + 4 + 2)] * 64 + [64 * 3] * 192)


def test_the_checker_sees_the_accesses_of_a_matrix_unit():
    module = cw.build(repeated(), target=RDNA4, options=cw.BuildOptions(insert_barriers=False))
    assert "race" in {finding.kind for finding in cw.check(module, np.zeros((16, 16), "float32")).findings}


def test_a_saved_module_needs_the_very_unit_that_it_was_built_for(tmp_path):
    cw.build(repeated(), target="cuda -profile=sm_80").save(tmp_path / "saved")
    out = cw.nd.empty((16, 16), dev=cw.device("cuda -profile=sm_75"))
    with pytest.raises(cw.UnsupportedError, match="needs matrix_units=float16:16x8x16, which"):
        cw.load_module(tmp_path / "saved")(out)


def test_a_tile_that_a_loop_of_atomics_holds_as_bits_is_multiplied_in_loops():
    ib, thread, tiles, finish = block()
    ib.atomic("max", tiles[0], thread % 2, thread.astype("float32"))
    ib.multiply_accumulate(*tiles)
    out = cw.nd.empty((16, 16), dev=cw.device(RDNA4))
    cw.build(finish(), target=RDNA4)(out)
    assert out.numpy().ravel().tolist() == [64 + 62, 64 + 63] + [64] * 254


@pytest.mark.parametrize("text", [RDNA4, "cuda -profile=sm_80 -grid_barrier=0"])
def test_a_total_outlives_a_grid_barrier_that_ends_the_launch(text):
    ib = tir.ir_builder.create()
    x, out = ib.argument("x", (2, 16, 16), "float16"), ib.argument("out", (2, 16, 16))
    bx, row, column = ib.thread("blockIdx.x", 2), ib.thread("threadIdx.y", 16), ib.thread("threadIdx.x", 16)
    tile, sums = (ib.allocate(each.dtype, (16, 16), scope="shared") for each in (x, out))
    tile[row, column], sums[row, column] = x[bx, row, column], 0
    ib.multiply_accumulate(sums, tile, tile)
    ib.emit(tir.storage_sync("global"))
    ib.multiply_accumulate(sums, tile, tile, transpose_b=True)
    out[bx, row, column] = sums[column, row]
    dev, data = cw.device(text), testing.integer_data((2, 16, 16), "float16")
    module = cw.build(ib.function(), target=text)
    testing.assert_conforms(module, dev, [data], lambda x: (x @ x + x @ x.mT).mT, exact=True)


def test_atomics_and_exchanges_through_global_memory_keep_to_vulkans_memory_model():
    ib, thread, tiles, finish = block(threads=128)
    scratch, count = ib.argument("scratch", (128,), "float32"), ib.argument("count", (1,), "int32")
    ib.multiply_accumulate(*tiles)
    scratch[thread] = thread.astype("float32")
    tiles[0][thread] += scratch[127 - thread]
    ib.atomic("add", count, 0, 1)
    module, dev = cw.build(finish(), target=RDNA4), cw.device(RDNA4)
    assert "Coherent" not in module.get_source()
    assert "VulkanMemoryModelDeviceScope" in module.get_source()
    arrays = cw.nd.empty((16, 16), dev=dev), cw.nd.empty(128, dev=dev), cw.nd.array(np.zeros(1, "int32"), dev)
    assert not cw.check(module, *(each.numpy() for each in arrays)).findings
    module(*arrays)
    assert (arrays[0].numpy().ravel()[:128].tolist(), arrays[2].numpy()[0]) == (list(range(191, 63, -1)), 128)


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({"scope": "local"}, lambda s, a, b: (s, a, b), "`a`: a tile must be in shared memory"),
        ({}, lambda s, a, b: (s, b, a), r"it takes \[m, k\] by \[k, n\] into \[m, n\]"),
        ({"total": "int32"}, lambda s, a, b: (s, a, b), "the total one of that kind"),
        ({"dtype": "float32", "depth": 16}, lambda s, a, b: (a, a, b), "a buffer of its own"),
        ({}, lambda s, a, b: (s.window((16, 16), (1, 0)), a, b), "ends past its 256 elements"),
        ({}, lambda s, a, b: (s.window((16,)), a, b), "two axes of constant extent"),
        ({}, lambda s, a, b: (s.window((2, 32)), b.window((2, 32)), b.window((2, 32))), "takes"),
        ({}, lambda s, a, b: (s.window((2, 32)), a.window((2, 2)), a.window((2, 32))), "overlap"),
        ({}, lambda s, a, b: (s, a[0, 0], b), "takes whole buffers, or windows"),
    ],
)
def test_wrong_tiles_are_refused(options, call, message):
    with pytest.raises(cw.ScheduleError, match=message):
        tir.multiply_accumulate(*call(*block(**options)[2]))


def test_all_threads_must_run_it_on_the_same_tiles():
    ib, thread, tiles, finish = block()
    with ib.if_scope(thread < 32):
        ib.multiply_accumulate(*tiles)
    with pytest.raises(cw.ScheduleError, match="into `sums` depends on `threadIdx.x < 32`"):
        cw.lower(finish(), target="cuda")
    ib, thread, (sums, a, b), finish = block()
    ib.multiply_accumulate(sums, a.window((16, 16), (0, thread // 32 * 16)), b.window((16, 16)))
    with pytest.raises(cw.ScheduleError, match="on the same tiles"):
        cw.lower(finish(), target="cuda")


@pytest.mark.parametrize(("units", "message"), [("float16", "lists items such as"), ("int8:4x4x4", "CUDA has no")])
def test_a_wrong_list_of_units_is_refused(units, message):
    with pytest.raises(cw.ArgumentError, match=message):
        cw.lower(repeated(), target=f"cuda -matrix_units={units}")


def test_a_device_without_small_integers_stores_narrow_floats_in_words():
    target = "vulkan -profile=vulkan-minimum"

    def build(size):
        x = te.placeholder((size,), "float32", "x")
        y = ops.astype(x, "float8_e5m2")
        return cw.build(ops.schedule([y], target), [x, y], target)

    dev, data = cw.device(target), testing.random_data(68)
    out = cw.nd.empty(68, "float8_e5m2", dev)
    build(68)(cw.nd.array(data, dev), out)
    assert out.numpy().tobytes() == data.astype(out.dtype.numpy).tobytes()
    with pytest.raises(cw.UnsupportedError, match="needs int8"):
        build(67)
