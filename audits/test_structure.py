"""What the import contracts cannot say: circles between files, public names, and deleting a back end."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import grimp
import pytest

from audits import api

ROOT = Path(__file__).parents[1]
AROUND = ["runtime/crosswarp_npu", "runtime/crosswarp_tvm", "suites/crosswarp_suites"]
KINDS = ["cpu", "cuda", "opencl", "vulkan"]

# A load names its buffer, whose shape is expressions. Operators and `repr` are methods of the nodes.
NODES = {f"crosswarp.tir.{name}" for name in ("buffer", "construct", "expr", "operand", "printer", "stmt")}


def test_only_the_nodes_of_the_ir_import_each_other():
    graph = grimp.build_graph("crosswarp", "pytest_crosswarp", *(Path(each).name for each in AROUND), cache_dir=None)
    in_circles = {
        module
        for module in graph.modules
        if graph.find_modules_directly_imported_by(module) & graph.find_downstream_modules(module)
    }
    assert in_circles == NODES


@pytest.mark.parametrize("package", AROUND)
def test_a_package_around_the_core_imports_only_public_names(package):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.update(f"{node.module}.{alias.name}" for alias in node.names)
    from_core = {name for name in imported if name.partition(".")[0] in ("crosswarp", "pytest_crosswarp")}
    assert from_core
    assert from_core - {*api.public(), *api.MODULES} == set()


USERS_TEST = """
import crosswarp as cw
from crosswarp import ops, te, testing


def test_double(target, dev):
    x = te.placeholder((5,))
    y = ops.add(x, x)
    module = cw.build(ops.schedule([y], target), [x, y], target)
    testing.assert_conforms(module, dev, [testing.random_data(5)], lambda x: x + x)
"""


@pytest.mark.parametrize("kind", KINDS)
def test_a_back_end_is_deleted_with_its_folder_and_its_entry_points(kind, tmp_path):
    site = tmp_path / "site"
    shutil.copytree(ROOT / "runtime/crosswarp", site / "crosswarp")
    shutil.rmtree(site / "crosswarp/backends" / kind)
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["crosswarp.backends"]
    kept = [f"{name} = {value}" for name, value in points.items() if f"backends.{kind}" not in value]
    (metadata := site / "crosswarp-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: crosswarp\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("\n".join(["[crosswarp.backends]", *kept]))
    (tmp_path / "test_double.py").write_text(USERS_TEST)
    paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", "--device-isolation=off", *arguments]
        environment = {**os.environ, "PYTHONPATH": paths}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    others = run(f"--targets={','.join(each for each in KINDS if each != kind)}")
    assert others.returncode == 0, others.stdout + others.stderr
    assert f"unknown target '{kind}'" in run(f"--targets={kind}").stderr
