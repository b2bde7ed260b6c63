import numpy as np
import pyopencl as cl
import pyopencl.tools
import pytest

import crosswarp as cw
from crosswarp.checker import checking
from crosswarp.watching import Watch

# One kernel for most cases, since each takes a while to compile.
SOURCE = """\
#include <step.h>
typedef struct { char unused; int shift; } Move;
__kernel void move(__global const int* from, __global int* to, __local int* tile, Move by, int mode, float add) {
    size_t i = get_global_id(0), t = get_local_id(0);
    if (mode == 0) to[i + by.shift] = from ? from[i] * FACTOR + add : get_global_offset(0);
    if (mode == 1 || mode == 2) {
        tile[t] = from[i];
        if (mode == 1) barrier(CLK_LOCAL_MEM_FENCE);
        to[i] = tile[get_local_size(0) - 1 - t];
    }
    if (mode == 3) to[0] = 1;  // crosswarp: allow race, all store 1
    if (mode == 4) step_past(to);
}
__kernel void pick(__read_only image2d_t image, sampler_t sampler, __global int* to, int x) {
    to[0] = read_imagei(image, sampler, (int2)(x, 1)).y;
}
"""
MOVE = np.dtype([("unused", "i1"), ("shift", "i4")], align=True)


@pytest.fixture(scope="module")
def queue():
    return cl.CommandQueue(cl.Context([cw.device("opencl")._driver._device]))


@pytest.fixture(scope="module")
def program(queue, tmp_path_factory):
    folder = tmp_path_factory.mktemp("headers")
    (folder / "step.h").write_text("void step_past(__global int* p) {\n    p[-1] = 0;\n}\n")
    return cl.Program(queue.context, SOURCE).build(["-I", str(folder), "-D", "FACTOR=3", "-cl-mad-enable"])


@pytest.fixture(scope="module")
def kernel(program):
    return cl.Kernel(program, "move")


@pytest.fixture(autouse=True)
def watch():
    with Watch(["pyopencl"]) as watch:
        yield watch


@pytest.fixture
def move(queue, kernel):
    def launch(source, target, mode=0, shift=0, n=64, block=(16,), tile=64, **options):
        by = np.array((0, shift), MOVE)
        arguments = source, target, cl.LocalMemory(tile), by, np.int32(mode), np.float32(1)
        return kernel(queue, (n,), block, *arguments, **options)

    return launch


def counting(queue, n=64, flags=0):
    return cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR | flags, hostbuf=np.arange(n, dtype="i4"))


def read(queue, buffer):
    cl.enqueue_copy(queue, host := np.empty(buffer.size // 4, "i4"), buffer)
    return host.tolist()


def only_finding(launch, *args, **options):
    with pytest.raises(cw.KernelFault) as raised:
        launch(*args, **options)
    [finding] = raised.value.findings
    return finding


def checks(watch):
    [tally] = watch.tallies()
    return tally.checks


def test_a_right_launch_is_counted_and_the_driver_runs_it(watch, queue, move):
    unwritten = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 256)
    move(unwritten, unwritten)
    move(counting(queue, flags=cl.mem_flags.HOST_NO_ACCESS), unwritten)
    assert read(queue, unwritten) == [3 * i + 1 for i in range(64)]
    assert (checks(watch).full, checks(watch).none) == (2, {})


def test_a_race_in_local_memory_is_cited_and_never_reaches_the_driver(watch, queue, move):
    move(counting(queue), counting(queue), mode=1)
    finding = only_finding(move, counting(queue), target := counting(queue), mode=2)
    assert (finding.kind, finding.buffer) == ("race", "tile")
    assert {(step.line, step.text) for step in finding.steps} == {
        (line, SOURCE.splitlines()[line - 1].strip()) for line in (7, 9)
    }
    assert read(queue, target) == list(range(64))
    assert len(watch.tallies()[0].faults) == 1


def test_bounds_are_those_of_the_buffer_the_local_memory_and_the_header(queue, move):
    past = only_finding(move, counting(queue), counting(queue), shift=1)
    assert (past.kind, past.buffer, past.element) == ("out_of_bounds", "to", 64)
    with pytest.raises(cw.KernelFault, match=r"shared `tile\[15\]`"):
        move(counting(queue), counting(queue), mode=1, tile=60)
    [step] = only_finding(move, None, counting(queue), mode=4).steps
    assert (step.file.endswith("step.h"), step.line) == (True, 2)


def test_sub_buffers_have_their_own_bounds_and_share_their_parents_memory(queue, move):
    unit = queue.device.mem_base_addr_align // 8
    whole, n = counting(queue, unit), unit // 4
    first, second = whole[unit : 2 * unit], whole[2 * unit : 3 * unit]
    move(first, second, n=n)
    assert read(queue, second) == [3 * i + 1 for i in range(n, 2 * n)]
    assert only_finding(move, first, second, n=n, shift=1).kind == "out_of_bounds"
    assert only_finding(move, second, whole, n=n, shift=2 * n + 1).kind == "race"
    assert only_finding(move, whole, whole, n=n, shift=1).kind == "race"


def test_a_global_offset_and_sizes_in_blocks(queue, move):
    move(None, target := counting(queue), n=32, global_offset=(32,))
    assert read(queue, target) == [*range(32), *[32] * 32]
    assert only_finding(move, None, target, n=32, global_offset=(33,)).element == 64
    move(None, target, n=2, global_offset=(2,), g_times_l=True)
    assert only_finding(move, None, target, n=2, global_offset=(3,), g_times_l=True).element == 64


def test_with_no_local_size_the_checker_says_which_it_chose(queue, move):
    move(counting(queue, 61), counting(queue, 61), n=61, block=None)
    with pytest.raises(cw.KernelFault, match=r"no local size.*chose \(60,\)"):
        move(counting(queue), counting(queue), mode=1, n=60, block=None)


def test_a_null_pointer_and_an_allowed_race(queue, move):
    assert "null" in only_finding(move, counting(queue), None).reason
    move(None, target := counting(queue), mode=3)
    assert read(queue, target)[0] == 1


def test_arguments_that_were_set_earlier_one_by_one_or_by_their_types(queue, program):
    kernel, source, target = cl.Kernel(program, "move"), counting(queue), counting(queue)
    kernel.set_scalar_arg_dtypes([None, None, None, MOVE, np.int32, np.float32])
    kernel(queue, (64,), (16,), source, target, cl.LocalMemory(64), by := np.zeros((), MOVE), 0, 2)
    by["shift"] = 1  # Too late to count.
    cl.enqueue_nd_range_kernel(queue, kernel, (64,), (16,))
    assert read(queue, target) == [3 * i + 2 for i in range(64)]
    kernel.set_arg(4, np.int32(2))
    assert only_finding(cl.enqueue_nd_range_kernel, queue, kernel, (64,), (16,)).kind == "race"


def test_an_image_and_a_sampler(watch, queue, program):
    image = cl.image_from_array(queue.context, np.arange(24, dtype="i4").reshape(2, 3, 4), 4)
    pick, target = cl.Kernel(program, "pick"), counting(queue, 1)

    def launch(addressing, x):
        sampler = cl.Sampler(queue.context, False, addressing, cl.filter_mode.NEAREST)
        pick(queue, (1,), (1,), image, sampler, target, np.int32(x))

    launch(cl.addressing_mode.NONE, 2)
    launch(cl.addressing_mode.CLAMP_TO_EDGE, 3)
    assert (read(queue, target), checks(watch).full) == ([21], 2)
    assert only_finding(launch, cl.addressing_mode.NONE, 3).kind == "out_of_bounds"


def test_what_cannot_be_checked_runs_and_is_counted_with_its_reason(watch, queue, move, program, monkeypatch):
    gate = cl.UserEvent(queue.context)
    move(None, target := counting(queue), wait_for=[gate])
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert read(queue, target) == [0] * 64
    linked = cl.Program(queue.context, [queue.device], program.binaries).build()
    arguments = None, target, cl.LocalMemory(4), np.zeros((), MOVE), np.int32(3), np.float32(0)
    linked.move(queue, (64,), (16,), *arguments)
    assert read(queue, target)[0] == 1
    monkeypatch.setenv("CROSSWARP_CHECK_BUDGET", "1000")
    move(None, counting(queue, 1 << 16), n=1 << 16)
    waiting, binary = checks(watch).none
    assert ("user event" in waiting, "no source" in binary, sum(checks(watch).part.values())) == (True, True, 1)


def test_a_launch_that_the_driver_refuses_or_that_is_empty_is_not_counted(watch, queue, move):
    with pytest.raises(cl.Error):
        move(None, counting(queue), n=1 << 20, block=(1 << 20,))
    move(None, None, n=0, allow_empty_ndrange=True)
    assert not watch.tallies()


def test_a_pool_gets_its_buffer_back(queue, move):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    move(None, pool(256)).wait()
    assert pool.active_blocks == 0


def test_crosswarps_own_launches_are_left_to_its_own_check(watch):
    kernel = cw.load_source("__kernel void fill(__global int* x) { x[get_global_id(0)] = 7; }", "opencl")
    with checking(False):
        kernel(1, 4, x := cw.nd.empty(4, "int32", cw.device("opencl")))
    assert (x.numpy().tolist(), watch.tallies()) == ([7] * 4, [])
