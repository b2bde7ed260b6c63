import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te
from crosswarp.backends import opencl
from crosswarp.passes import pipeline
from crosswarp.runtime.cache import DIRECTORY_VARIABLE
from crosswarp.target import registry


@pytest.fixture
def _verify_each_pass():
    """It would keep the cache out."""


@pytest.fixture(autouse=True)
def lowered(tmp_path, monkeypatch):
    """A list that grows whenever the passes run."""
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    module, runs = import_module("crosswarp.build"), []
    run_passes = module._run_passes
    monkeypatch.setattr(module, "_run_passes", lambda *args: runs.append(args) or run_passes(*args))
    return runs


def build(target="opencl", addend=1.0, factor=4, name="x", **options):
    x = te.placeholder((te.var("n"),), name=name)
    y = te.compute(x.shape, lambda i: x[i] + addend, name="y")
    s = te.create_schedule(y.op)
    block, thread = s[y].split(y.op.axis[0], factor)
    s[y].bind(block, te.thread_axis("blockIdx.x"))
    s[y].bind(thread, te.thread_axis("threadIdx.x"))
    return cw.build(s, [x, y], target, options=cw.BuildOptions(**options))


@pytest.mark.parametrize("kind", ["opencl", "vulkan", "cuda", "cpu"])
def test_a_second_build_skips_the_passes_and_runs_alike(kind, lowered):
    dev = cw.device(kind)
    first, second = build(dev.target), build(dev.target)
    assert len(lowered) == 1
    assert (first.get_source(), first.get_source("tir")) == (second.get_source(), second.get_source("tir"))
    assert all(a is b for a, b in zip(second.plan.lowered.params, second.plan.func.params, strict=True))
    x, y = (cw.nd.array(np.arange(7, dtype="float32"), dev) for _ in range(2))
    second(x, y)
    assert list(y.numpy()) == list(range(1, 8))


def test_whatever_differs_is_compiled_apart(lowered):
    changes = [{}, {"addend": 0.0}, {"addend": -0.0}, {"factor": 8}, {"name": "z"}, {"fast_math": True}]
    changes += [{"target": "opencl -max_blocks_per_axis=7"}, {"target": "cuda"}]
    for change in changes * 2:
        build(**change)
    assert len(lowered) == len(changes)


def test_devices_share_a_build_unless_they_differ_in_what_it_looked_at(lowered):
    plain = build("vulkan")
    other = build("vulkan -thread_warp_size=64 -int8=0 -max_buffers=4 -round_to_even_widths=32")
    assert len(lowered) == 1
    assert other.kernels[0].target.capabilities.max_buffers == 4
    assert ["RoundingModeRTE" in each.get_source() for each in (plain, other)] == [False, True]
    with pytest.raises(cw.UnsupportedError, match="max_threads_per_block = 4"):
        build("vulkan -max_threads_per_block=2")


def test_a_capability_that_only_some_devices_are_asked_for_is_in_their_key(lowered):
    def source(options):
        ib = cw.tir.ir_builder.create()
        x = ib.argument("x", (8,), "int32")
        thread = ib.thread("threadIdx.x", 8)
        x[thread] = 1
        ib.emit(cw.tir.Barrier("warp"))
        return cw.build(ib.function(), None, f"vulkan {options}").get_source("tir")

    devices = [f"-subgroup_barrier={has} -thread_warp_size={width}" for has in (0, 1) for width in (16, 32)]
    kept = [source(each) for each in devices * 2]
    assert len(lowered) == 3
    with pipeline.verifying_each_pass():
        assert kept == [source(each) for each in devices] * 2


def test_hooks_run_on_every_build(lowered):
    for mark in "ab":
        assert build(postprocess=lambda source, mark=mark: f"{source}// {mark}").get_source().endswith(f"}}\n// {mark}")
    assert len(lowered) == 1


def test_the_back_ends_steps_are_part_of_the_key(lowered, monkeypatch):
    def own_pass(func, context):
        return func

    ours = opencl.backend
    fewer = tuple(step for step in ours.passes if step.__name__ != "merge_branches")
    counts = []
    for passes in (ours.passes, fewer, (*ours.passes, own_pass)):
        monkeypatch.setattr(registry, "registered", lambda passes=passes: [replace(ours, passes=passes)])
        lowered.clear()
        build(), build()
        counts.append(len(lowered))
    assert counts == [1, 1, 2]  # The source of a pass from outside is in no key.


def test_verifying_each_pass_runs_each_pass(lowered):
    build()
    with pipeline.verifying_each_pass():
        build()
    assert len(lowered) == 2


@pytest.mark.filterwarnings("ignore:cannot write the kernel cache")
def test_building_needs_no_cache_that_can_be_written(tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert "__kernel" in build().get_source()


def test_another_process_finds_the_entry_until_the_compiler_is_edited(tmp_path):
    shutil.copytree(Path(cw.__file__).parent, tmp_path / "crosswarp")
    script = """
import crosswarp as cw
ib = cw.tir.ir_builder.create()
ib.argument("x", (1,), "int32")[0] = 1
cw.build(ib.function(), None, "opencl")
"""

    def entries():
        subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
        return len(list(tmp_path.glob("cache/*/*/*.json")))

    first = entries()
    assert entries() == first > 0
    with (tmp_path / "crosswarp/passes/unroll.py").open("a") as source:
        source.write("# An edit.\n")
    assert entries() == 2 * first
