"""Built modules in the checker: through `check`, and on the emulated device."""

import re
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.checker import NotCheckable, check, checking
from crosswarp.checker.as_cuda import as_cuda, lower_for_check
from crosswarp.checker.copies import Arguments
from crosswarp.checker.driver import EngineDriver
from crosswarp.checker.emulator import EmulatedDriver
from crosswarp.checker.verdict import run
from crosswarp.runtime.array import NDArray
from crosswarp.tir.stmt import NOTHING, Barrier
from crosswarp.tir.visit import map_kernels, rewrite_stmts

WIDTHS = (4, 8, 16, 32, 64)
AS_WRITTEN = cw.BuildOptions(insert_barriers=False)
every_kind = pytest.mark.parametrize("kind", ["cuda", "opencl", "vulkan"])


def build(ib, target="cuda", options=AS_WRITTEN):
    return cw.build(ib.function("f"), None, target, options=options)


def start(size=64, blocks=1):
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (size * blocks,)), ib.argument("b", (size * blocks,))
    return ib, a, b, ib.thread("blockIdx.x", blocks) * size + ib.thread("threadIdx.x", size)


def arrays(size=64):
    return np.arange(size, dtype=np.float32), np.zeros(size, np.float32)


def kinds(result):
    return {(finding.kind, finding.scope, finding.buffer) for finding in result.findings}


@pytest.fixture
def emulator():
    return cw.Device("cuda:0", cw.Target("cuda -grid_barrier=1"), EmulatedDriver())


def warp_sum(width, in_lockstep):
    ib, a, b, tx = start(width)
    buf = ib.allocate("float32", (2 * width,), "red_buf", "shared")
    buf[tx], buf[tx + width] = a[tx], 0
    ib.emit(tir.storage_sync("shared"))
    for offset in (width >> step for step in range(1, width.bit_length())):
        if in_lockstep:
            buf[tx] = buf[tx] + buf[tx + offset]
        else:
            total = ib.let("total", buf[tx] + buf[tx + offset])
            ib.emit(tir.storage_sync("warp"))
            buf[tx] = total
        ib.emit(tir.storage_sync("warp"))
    b[tx] = buf[0]
    return ib


@pytest.mark.parametrize("width", WIDTHS)
def test_the_lockstep_reduction_is_a_race_on_every_run(width):
    target = f"cuda -thread_warp_size={width}"
    wrong = build(warp_sum(width, in_lockstep=True), target)
    first, *again = (check(wrong, *arrays(width)) for _ in range(3))
    assert kinds(first) == {("race", "shared", "red_buf")}
    assert {finding.warp_size for finding in first.findings} == {width}
    assert len(first.findings) == width.bit_length() - 1
    assert all(str(result) == str(first) for result in again)
    right = check(build(warp_sum(width, in_lockstep=False), target), *arrays(width))
    assert (right.findings, right.warp_sizes) == ((), (width,))


@every_kind
def test_a_kernel_for_wide_warps_races_in_narrow_ones(kind):
    module = build(warp_sum(32, in_lockstep=False), f"{kind} -thread_warp_size=32 -subgroup_barrier=1")
    assert not check(module, *arrays(32)).findings
    assert kinds(check(module, *arrays(32), warp_size=8)) == {("race", "shared", "red_buf")}


def reverse(synced):
    ib, a, b, tx = start()
    tile = ib.allocate("float32", (64,), "tile", "shared")
    tile[tx] = a[tx]
    if synced:
        ib.emit(tir.storage_sync("shared"))
    b[tx] = tile[63 - tx]
    return ib


@every_kind
def test_any_target_is_checked_at_every_width_on_copies(kind):
    a, b = arrays()
    result = check(build(reverse(synced=False), kind), a, b)
    (finding,) = result.findings
    assert (finding.kind, result.warp_sizes, len(result.sources)) == ("race", WIDTHS, 1)
    lines = result.sources[finding.kernel, finding.warp_size].splitlines()
    cited = [lines[step.line - 1].strip() for step in finding.steps]
    assert cited == [step.text for step in finding.steps]
    words = ["OpLoad", "OpStore"] if kind == "vulkan" else ["b[tx] = tile[63 - tx];", "tile[tx] = a[tx];"]
    assert all(word in line for word, line in zip(words, cited, strict=True))
    assert str(result).startswith("1 finding in `f` at warp widths 4, 8, 16, 32, 64\n\nrace on shared `tile[")
    assert not check(build(reverse(synced=True), kind), a, b).findings
    assert not b.any()


@pytest.mark.parametrize("kind", ["cuda", "opencl"])
def test_the_postprocessed_source_is_what_is_checked(kind):
    options = cw.BuildOptions(postprocess=lambda source: re.sub(r"(__syncthreads|barrier)\(.*\);", "", source))
    assert kinds(check(build(reverse(synced=True), kind, options), *arrays())) == {("race", "shared", "tile")}


def test_a_binary_that_cannot_be_read_gets_no_verdict():
    with pytest.raises(NotCheckable, match="BuildOptions.compile"):
        check(build(reverse(synced=True), "opencl", cw.BuildOptions(compile=str.encode)), *arrays())


@every_kind
@pytest.mark.parametrize("fenced", [False, True])
def test_only_cuda_orders_global_memory_at_every_barrier(kind, fenced):
    ib, a, b, tx = start()
    a[tx] = 1
    ib.emit(tir.storage_sync("shared"))
    b[tx] = a[63 - tx]
    target = cw.Target(kind)

    def set_fence(stmt):
        return replace(stmt, fences_global=fenced) if isinstance(stmt, Barrier) else stmt

    plan = lower_for_check(ib.function(), target, AS_WRITTEN)
    plan = map_kernels(plan, lambda kernel: replace(kernel, body=rewrite_stmts(kernel.body, set_fence)))
    plan = as_cuda(plan, target, AS_WRITTEN)
    with nullcontext() if fenced or kind == "cuda" else pytest.raises(cw.KernelFault, match="not order global memory"):
        run(plan, Arguments(plan.parameters, arrays()), EngineDriver())


@pytest.mark.parametrize("text", ["cuda -grid_barrier=1", "vulkan"])
def test_a_missing_grid_barrier_is_a_race(text):
    def exchange(barrier):
        ib, a, b, i = start(32, blocks=2)
        a[i] = 1
        ib.emit(barrier)
        b[i] = a[63 - i]
        return check(build(ib, text), *arrays())

    assert kinds(exchange(NOTHING)) == {("race", "global", "a")}
    assert not exchange(tir.storage_sync("global")).findings


def test_a_later_grid_barrier_does_not_hide_a_race_before_it():
    ib, a, b, i = start(32, blocks=2)
    ib.emit(tir.storage_sync("global"))
    a[i] = 1
    b[i] = a[63 - i]
    ib.emit(tir.storage_sync("global"))
    a[i] = 2
    assert kinds(check(build(ib, "cuda -grid_barrier=1"), *arrays())) == {("race", "global", "a")}


@pytest.mark.parametrize(("filled", "expected"), [(3, {("uninitialized", "local", "own")}), (4, set())])
def test_an_unwritten_local_element_is_found(filled, expected):
    ib, a, b, tx = start()
    own = ib.allocate("float32", (4,), "own")
    with ib.for_range(0, filled) as k:
        own[k] = a[k]
    b[tx] = own[tx % 4]
    assert kinds(check(build(ib), *arrays())) == expected


def test_a_vector_past_a_local_array_is_found():
    ib, a, b, tx = start()
    own = ib.allocate("float32", (3,), "own")
    own[tx % 3] = a[tx]
    b[tx] = own[tx % 3]
    widen = cw.BuildOptions(postprocess=lambda source: source.replace("  b[", "  *(float4*)own = float4{};\n  b["))
    (finding,) = check(build(ib, options=widen), *arrays()).findings
    assert (finding.kind, finding.scope, finding.element) == ("out_of_bounds", "local", 3)


def copy_first(count):
    ib, a, b, tx = start()
    with ib.if_scope(tx < count):
        b[tx] = a[tx]
    return build(ib)


def test_unwritten_global_memory_is_tracked_across_launches_and_host_writes(emulator):
    a, (b, c) = cw.nd.array(arrays()[0], emulator), (cw.nd.empty(64, "float32", emulator) for _ in range(2))
    with checking(True):
        copy_first(40)(a, b)
        copy_first(40)(b, c)
        with pytest.raises(cw.KernelFault, match=r"uninitialized read of global `a\[40\]`"):
            copy_first(64)(b, c)
        copy_first(64)(b.copyfrom(a), c)
    np.testing.assert_array_equal(c.numpy(), np.arange(64))


def test_a_view_has_its_own_bounds_and_shares_what_is_written(emulator):
    whole = cw.nd.empty(4096, "float32", emulator)
    view = NDArray((64,), whole.dtype, emulator, emulator._driver.view(whole._memory, 4096, 256))
    view.copyfrom(arrays()[0])
    ib, a, b, tx = start()
    b[tx] = a[tx + ib.scalar("shift")]
    out = cw.nd.empty(64, "float32", emulator)
    with checking(True):
        copy_first(64)(view, out)
        with pytest.raises(cw.KernelFault, match=r"out-of-bounds access on global `a\[64\]`"):
            build(ib)(view, out, 1)


def test_one_array_given_twice_races_with_itself(emulator):
    ib, a, b, tx = start()
    b[tx] = a[63 - tx]
    both = cw.nd.array(arrays()[0], emulator)
    with checking(True), pytest.raises(cw.KernelFault, match="race on global"):
        build(ib)(both, both)


def test_the_switch_holds_for_calls_that_are_already_recorded(emulator):
    module, args = build(reverse(synced=False)), [cw.nd.array(array, emulator) for array in arrays()]
    with checking(False):
        module(*args)
        with checking(True), pytest.raises(cw.KernelFault) as fault:
            module(*args)
        module(*args)
    assert [finding.kind for finding in fault.value.findings] == ["race"]


@pytest.mark.parametrize(
    ("args", "warp_size", "message"),
    [
        (arrays(), 12, "warp_size must be one of 4, 8"),
        (arrays()[:1], None, "takes 2 arguments"),
        ((*arrays(), 1), None, "takes 2 arguments"),
        (arrays(63), None, "must have shape"),
        ((np.zeros(64), np.zeros(64)), None, "must be float32"),
        (([0.0] * 64, arrays()[1]), None, "`a` must be a NumPy array"),
    ],
)
def test_bad_arguments_are_refused(args, warp_size, message):
    with pytest.raises(cw.ArgumentError, match=message):
        check(build(reverse(synced=True)), *args, warp_size=warp_size)
