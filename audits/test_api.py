"""The public surface is what docs/api.md lists: all of it described, and all that the manual uses."""

import re

import pytest

from audits import api

ROOT = api.PAGE.parents[1]

PROMISED = {
    "crosswarp": "ArgumentError BuildOptions CompileError Device DeviceError Error InternalError KernelFault Module "
    "ScheduleError Target UnsupportedError build check device devices load_kernel load_module lower",
    "crosswarp.nd": "array empty",
    "crosswarp.te": "var size_var const placeholder compute reduce_axis sum min max comm_reducer scan extern "
    "thread_axis create_schedule decl_tensor_intrin if_then_else all any floordiv floormod derivatives",
    "crosswarp.tir": "storage_sync thread_allreduce",
    "crosswarp.tir.ir_builder": "create",
    "crosswarp.ops": "dense relu schedule implementations",
    "crosswarp.testing": "parameter parameters fixture parametrize_targets exclude_targets known_failing_targets "
    "requires requires_cuda uses_gpu enabled_targets device_enabled dispatch assert_allclose assert_conforms",
    "crosswarp_tvm": "install",
    "crosswarp.Target": "kind keys attrs current",
    "crosswarp.Device": "id kind name driver emulated capabilities target sync",
    "crosswarp.Module": "entry_name kernels get_source time_evaluator save",
    "crosswarp.Timing": "mean",
    "crosswarp.KernelFault": "findings",
    "crosswarp.UnsupportedError": "capability",
    "crosswarp.BuildOptions": "allreduce fast_math insert_barriers postprocess compile",
    "crosswarp.nd.NDArray": "numpy copyfrom shape dtype device",
    "crosswarp.checker.CheckResult": "findings",
    "crosswarp.checker.Finding": "kind",
    "crosswarp.backends.CompiledKernel": "name source spirv",
    "crosswarp.ops.Implementation": "name compute schedule",
    "crosswarp.te.Schedule": "cache_read cache_write rfactor",
    "crosswarp.te.Stage": "split fuse reorder tile bind unroll vectorize parallel compute_at compute_inline "
    "compute_root set_scope set_store_predicate double_buffer storage_align tensorize pragma env_threads",
}


def test_the_reference_is_current():
    assert api.PAGE.read_text() == api.reference(), "run: python -m audits.api"


def test_every_public_name_is_described():
    assert [name for name in api.public() if not api.description(name)] == []


@pytest.mark.parametrize("owner", PROMISED)
def test_what_users_rely_on_stays_public(owner):
    """Writing the reference anew would accept the loss of any name; these cannot go."""
    if owner in api.MODULES:
        present = {name.removeprefix(f"{owner}.") for name in api.public()}
    else:
        present = set(api.members(api.public()[owner]))
    assert set(PROMISED[owner].split()) <= present


def test_the_manual_and_the_examples_use_only_public_names():
    aliases = {"cw": "crosswarp", "cw.nd": "crosswarp.nd", "tir.ir_builder": "crosswarp.tir.ir_builder"}
    aliases |= {name: f"crosswarp.{name}" for name in ("te", "tir", "ops", "testing", "tune", "backends")}
    aliases["npu"] = "crosswarp_npu"
    use = re.compile(rf"(?<![\w./])({'|'.join(sorted(aliases, key=len, reverse=True))})\.(?!md\b|py\b)(\w+)")
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    texts = (file.read_text() for file in files if not re.search(r"import (tvm|topi)|from tvm", file.read_text()))
    used = {f"{aliases[module]}.{name}" for text in texts for module, name in use.findall(text)}
    assert "crosswarp.te.compute" in used
    assert used - {*api.public(), *api.MODULES} == set()
