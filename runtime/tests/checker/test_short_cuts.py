"""What makes the checker fast hides nothing: reads that skip the core, and launches that several cores share."""

import threading

import numpy as np
import pytest

from crosswarp.engine import limits
from crosswarp.engine.native import machine
from crosswarp.engine.repeats import reusing


@pytest.fixture(autouse=True)
def _every_launch_runs():
    with reusing(False):
        yield


# Each thread reads `count` elements from `first` on, at one place in the code.
SUMS = """
__shared__ int tile[64];
if (threadIdx.x != gap) tile[threadIdx.x] = in[threadIdx.x];
__syncthreads();
const int* from = is_shared ? tile : in;
int total = 0;
for (int i = 0; i < count; i++) total += *(const int*)((const char*)(from + first) + stride * i);
if (threadIdx.x == writer) tile[5] = total;
out[threadIdx.x] = total;
"""
SUMS_TAKE = "const int* in, int* out, int is_shared, int first, int count, int stride, int gap, int writer"


def sums(launch, is_shared, first=0, count=64, stride=4, gap=-1, writer=-1):
    values, out = np.arange(64, dtype="int32") ** 2, np.zeros(64, "int32")
    numbers = np.array([is_shared, first, count, stride, gap, writer], "int32")
    kinds = {each.kind for each in launch(SUMS, SUMS_TAKE, values, out, *numbers, block=64)}
    assert kinds or (out == values.sum()).all()
    return kinds


@pytest.mark.parametrize("is_shared", [0, 1])
def test_a_read_is_judged_though_the_one_before_it_was_right(launch, is_shared):
    assert not sums(launch, is_shared)
    assert sums(launch, is_shared, count=65) == {"out_of_bounds"}
    assert sums(launch, is_shared, first=63, count=65, stride=-4) == {"out_of_bounds"}
    assert sums(launch, is_shared, count=2, stride=6) == {"misaligned"}


def test_a_later_read_of_shared_memory_must_be_written_too(launch):
    assert sums(launch, 1, gap=40) == {"uninitialized"}


def test_reads_that_left_no_note_race_with_a_store_of_the_last_thread(launch):
    assert sums(launch, 1, writer=63) == {"race"}


HALVES = """
__shared__ int tiles[2][32];
tiles[0][threadIdx.x] = 1;
for (int turn = 0; turn < 6; turn++) {
    __syncthreads();
    int total = 0;
    for (int i = 0; i < 32; i++) total += tiles[turn % 2][i];
    if (turn == late && threadIdx.x == culprit) tiles[turn % 2][17] = 0;
    out[threadIdx.x] = tiles[1 - turn % 2][threadIdx.x] = total;
}
"""


@pytest.mark.parametrize("culprit", [-1, 0, 31])
def test_one_half_of_a_double_buffer_may_be_stored_to_while_the_other_is_read(launch, culprit):
    out = np.zeros(32, "int32")
    found = launch(HALVES, "int* out, int late, int culprit", out, np.int32(4), np.int32(culprit))
    assert {each.kind for each in found} == ({"race"} if culprit >= 0 else set())
    assert found or (out == 32**6).all()


LONG = """
int i = blockIdx.x * blockDim.x + threadIdx.x;
unsigned x = i;
for (int turn = 0; turn < 2000; turn++) x = x * 3 + 1;
out[i] = x;
if (threadIdx.x == 0) {
    if (blockIdx.x == reader) out[i] += spare[place];
    if (blockIdx.x == writer) ((char*)spare)[2] = 1;
    if (blockIdx.x == other) spare[0] = 1;
}
"""
BLOCKS = 256


@pytest.fixture
def long(launch, monkeypatch):
    def run(threads, reader=-1, writer=-1, other=-1, place=0):
        monkeypatch.setenv(limits.THREADS.variable, str(threads))
        out, numbers = np.zeros(BLOCKS * 32, "uint32"), np.array([reader, writer, other, place], "int32")
        params = "unsigned* out, int* spare, int reader, int writer, int other, int place"
        return list(map(str, launch(LONG, params, out, np.zeros(2, "int32"), *numbers, grid=BLOCKS))), out

    return run


def test_cores_share_a_long_launch(long, monkeypatch):
    asked, core = [], machine.core
    monkeypatch.setattr(machine, "core", lambda *name: asked.extend(name) or core(*name))
    findings, out = long(4, reader=100, writer=200, place=1)
    expected = [(i * 3**2000 + 3**2000 // 2) % 2**32 for i in range(BLOCKS * 32)]
    assert (findings, out.tolist(), asked) == ([], expected, ["cw_help"] * 3)


@pytest.mark.parametrize(
    "fault",
    [
        *({"reader": block, "writer": 250} for block in (0, 100, 120, 140, 255)),
        *({"other": block, "writer": 0} for block in (100, 120, 255)),
        {"reader": 200, "place": 2},
    ],
    ids=str,
)
def test_findings_do_not_depend_on_the_number_of_cores(long, fault):
    alone = long(1, **fault)[0]
    assert len(alone) == 1
    assert long(8, **fault)[0] == alone


def test_a_launch_needs_no_helper_that_the_system_refuses(long, monkeypatch):
    started, helped, start, core = [], [], threading.Thread.start, machine.core

    def start_only_one(thread):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    expected = long(1)[1].tolist()
    monkeypatch.setattr(threading.Thread, "start", start_only_one)
    monkeypatch.setattr(machine, "core", lambda *name: helped.append if name else core())
    findings, out = long(4)
    assert (findings, out.tolist(), helped) == ([], expected, [])


# Block 100 is slow, and at fault. The blocks after 102 never end unless that one has run.
CHASE = """
unsigned x = threadIdx.x, block = blockIdx.x;
for (int turn = 0; turn < (block == 100 ? 400000 : 2000); turn++) x = x * 3 + 1;
if (threadIdx.x == 0) {
    if (block == 100) next[2] = x;
    if (block == 102) next[0] = 1;
    if (block > 102) for (int at = 0; at != 1; at = next[at]) {}
}
"""


def test_a_fault_on_one_core_ends_the_blocks_of_the_others(launch, monkeypatch):
    found = []
    for threads in "12":
        monkeypatch.setenv(limits.THREADS.variable, threads)
        found.append(list(map(str, launch(CHASE, "int* next", np.zeros(2, "int32"), grid=1024))))
    assert len(found[0]) == 2
    assert found[1] == found[0]
