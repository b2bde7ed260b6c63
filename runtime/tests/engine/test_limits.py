"""Whatever it is given, the engine ends soon, with a verdict or a clear error, and the process lives."""

import os
import random
import signal
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te
from crosswarp.checker import opencl_launch, shader_arguments, shader_source
from crosswarp.engine.errors import Endless, InvalidModule, LimitExceeded, NotCheckable
from crosswarp.engine.launch import Launch, Memory, View
from crosswarp.engine.run import run
from crosswarp.spirv.instructions import Instruction, decode, rewritten
from crosswarp.spirv.opcodes import NAMES

MUTANTS = int(os.environ.get("CROSSWARP_MUTANTS", "150"))


def ints(count):
    return np.zeros(count, "int32")


def test_an_endless_loop_is_named(opencl, monkeypatch):
    monkeypatch.setenv("CROSSWARP_CHECK_BLOCK_STEPS", "1e6")
    kernel = opencl("""kernel void k(global int* a, int n) {
        for (uint i = 0; i != n; i += 2)
            a[get_global_id(0)] += i;
    }""")
    with pytest.raises(Endless, match=r"(?s)endless loop.*k\.cl:2: for .*CROSSWARP_CHECK_BLOCK_STEPS"):
        kernel(4, 8, ints(32), 1)
    with pytest.raises(Endless):
        kernel(1, 1, ints(1), 1_000_000)
    monkeypatch.setenv("CROSSWARP_CHECK_BLOCK_STEPS", "1e8")
    assert not kernel(1, 1, ints(1), 1_000_000).findings


def test_a_launch_that_is_too_long_or_too_large(opencl, monkeypatch):
    kernel = opencl("kernel void k(global int* a, int n) { if (get_global_id(0) < n) a[get_global_id(0)] = 1; }")
    monkeypatch.setenv("CROSSWARP_CHECK_LAUNCH_STEPS", "1e9")
    with pytest.raises(LimitExceeded, match="too many steps.*CROSSWARP_CHECK_LAUNCH_STEPS"):
        kernel(2**31, 64, ints(1), 1)
    monkeypatch.setenv("CROSSWARP_CHECK_MB", "2")
    for count in (2**18, 2**20):
        with pytest.raises(LimitExceeded, match="CROSSWARP_CHECK_MB"):
            kernel(count // 64, 64, ints(count), count)


def test_a_signal_ends_a_long_launch(opencl, monkeypatch, request):
    # A shell starts a background job with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    monkeypatch.setenv("CROSSWARP_CHECK_LAUNCH_STEPS", "1e18")
    kernel = opencl("kernel void k(global int* a) { if (a[0]) a[1] = 2; }")
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        kernel(2**32 - 1, 1024, ints(2))


def test_variables_that_no_memory_holds(opencl):
    kernel = opencl("""kernel void k(global int* a) {
        int own[1L << 34];
        own[a[0]] = 1; barrier(0); a[get_local_id(0)] = own[a[1]];
    }""")
    with pytest.raises(LimitExceeded, match="too much memory"):
        kernel(1, 64, ints(64))


def test_calls_that_multiply(opencl, monkeypatch):
    monkeypatch.setenv("CROSSWARP_CHECK_INSTRUCTIONS", "5000")
    functions = "".join(f"void f{n + 1}() {{ f{n}(); f{n}(); }}\n" for n in range(40))
    with pytest.raises(LimitExceeded, match="CROSSWARP_CHECK_INSTRUCTIONS"):
        opencl(f"void f0() {{}}\n{functions} kernel void k() {{ f40(); }}")(1, 1)


def test_a_budget_takes_a_sample_that_ends_with_the_last_block(opencl):
    kernel = opencl("kernel void k(global int* a) { a[get_global_id(0)] = 1; }")
    whole = kernel(1000, 8, ints(8000))
    sample = kernel(1000, 8, ints(7999), budget=whole.steps // 10)
    assert whole.blocks_run == whole.blocks == sample.blocks == 1000
    assert 50 < sample.blocks_run < 150
    assert [each.kind for each in sample.findings] == ["out_of_bounds"]


def row_sums(target):
    """With loops, shared memory, barriers and shuffles."""
    x, k = te.placeholder((2, 40), name="x"), te.reduce_axis((0, 40), "k")
    y = te.compute((2,), lambda i: te.sum(te.exp(x[i, k]), axis=k), "y")
    schedule = te.create_schedule(y.op)
    schedule[y].bind(y.op.axis[0], te.thread_axis("blockIdx.x"))
    schedule[y].bind(schedule[y].split(k, factor=16)[1], te.thread_axis("threadIdx.x"))
    [kernel] = cw.build(schedule, [x, y], target).kernels
    views = [View(name, Memory(np.zeros(size, "uint8")), 0, size, 4) for name, size in (("x", 320), ("y", 8))]
    if target == "opencl":
        return opencl_launch.source(kernel), Launch((2,), (16,), opencl_launch.arguments(kernel, views, ()), 8)
    return shader_source.source(kernel), Launch((2,), (16,), shader_arguments.arguments(kernel, views, ()), 8)


def mutate(binary, rng):
    instructions = decode(binary)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(instructions)), rng.choice(instructions)
        opcode, words = instructions[at].opcode, list(instructions[at].operands)
        how = rng.randrange(8)
        if how < 4 and words:
            position = rng.randrange(len(words))
            near = (words[position] + rng.choice([-1, 1])) % 2**32
            words[position] = [rng.choice([0, 1, 2**31, 2**32 - 1]), near, near, rng.choice([0, *other.operands])][how]
        opcode, words = rng.choice(list(NAMES)) if how == 4 else opcode, words[:-1] if how == 5 else words
        instructions[at : at + 1] = [Instruction(opcode, tuple(words))] * (how != 6) + [other] * (how == 7)
    return rewritten(binary, instructions)


@pytest.mark.parametrize("built_for", ["vulkan -thread_warp_size=8", "opencl"])
def test_a_damaged_module_gives_a_verdict_or_a_clear_error(built_for, monkeypatch, tmp_path):
    source, launch = row_sums(built_for)
    assert not run(source, launch).findings
    for name, limit in {"CACHE_DIR": tmp_path, "CHECK_BLOCK_STEPS": 10**6, "CHECK_INSTRUCTIONS": 20_000}.items():
        monkeypatch.setenv(f"CROSSWARP_{name}", str(limit))
    for length in range(0, len(source.binary), len(source.binary) // 20 + 1):
        with pytest.raises(InvalidModule):
            run(replace(source, binary=source.binary[:length]), launch)
    rng, ends = random.Random(0), Counter()
    for _ in range(MUTANTS):
        try:
            ends[bool(run(replace(source, binary=mutate(source.binary, rng)), launch).findings)] += 1
        except (InvalidModule, NotCheckable, LimitExceeded) as error:
            ends[type(error)] += 1
    assert ends.keys() >= {False, InvalidModule}
