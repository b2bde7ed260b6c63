"""Lays out the release's tests in a folder, without its crosswarp and its plugin, and runs them."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path

from audits.released import history
from audits.released.pruning import prune
from audits.released.surface import Surface

HERE = Path(__file__).parent
TESTS = ("runtime/tests", "plugin/tests", "suites/tests", "suites/crosswarp_suites", "checks/test_docs.py")
"""The tests of the release's benchmarks and other checks are about tools that it did not ship."""
MATERIAL = ("README.md", "docs", "examples", "pyproject.toml")
SCAFFOLDING = {
    "runtime/tests/conftest.py": "runtime/tests/conftest.py",
    "runtime/tests/runtime/conftest.py": "runtime/tests/conftest.py",
    "runtime/tests/compat/conftest.py": "runtime/tests/tvm_spellings/conftest.py",
    "plugin/tests/fake_backend.py": "plugin/tests/fake_backend.py",
}
"""These hold no test, but use private names to set up whole folders of tests. This tree's files take their places."""
KINDS = ("a lifted refusal", "a corrected verdict", "a compiler's wording", "an addition")


def read_exceptions(text: str, tests: Collection[str]) -> dict[str, str]:
    """The reason for each id."""
    reasons = {}
    for entry in tomllib.loads(text).get("exception", ()):
        if entry.keys() != {"test", "kind", "reason"} or entry["kind"] not in KINDS or not entry["reason"]:
            raise ValueError(f"an exception has a test, a reason and a kind ({', '.join(KINDS)}), unlike {entry}")
        if entry["test"].partition("[")[0] not in tests:
            raise ValueError(f"the exception {entry['test']} names none of the release's public tests")
        reasons[entry["test"]] = f"{entry['kind']}: {entry['reason']}"
    return reasons


def stage(folder: Path) -> None:
    history.archive(*TESTS, *MATERIAL).extractall(folder)
    surface = Surface((folder / "docs/api.md").read_text("utf-8"))
    conftests = [path for path in folder.rglob("conftest.py") if path.relative_to(folder).as_posix() not in SCAFFOLDING]
    tests = [path for path in folder.rglob("test_*.py") if not path.is_relative_to(folder / "examples")]
    private_fixtures: dict[Path, set[str]] = {}
    kept, left_out = list[str](), list[str]()
    for path in [*sorted(conftests, key=lambda path: len(path.parts)), *tests]:
        inherited = next((private_fixtures[above] for above in path.parents if above in private_fixtures), set())
        pruned = prune(path.read_text("utf-8"), surface, inherited)
        path.write_text(pruned.source if pruned.kept or path in conftests else "", "utf-8")
        if path in conftests:
            private_fixtures[path.parent] = pruned.fixtures
        kept += [f"{path.relative_to(folder).as_posix()}::{name}" for name in pruned.kept]
        left_out += pruned.left_out
    for released, present in SCAFFOLDING.items():
        shutil.copy(history.ROOT / present, folder / released)
    shutil.copy(HERE / "hooks.py", folder / "conftest.py")
    plan = {
        "release": history.RELEASE[:7],
        "kept": len(kept),
        "left_out": len(left_out),
        "members": sorted({member for _, member in surface.members} | surface.parameters_of_classes()),
        "exceptions": read_exceptions((HERE / "exceptions.toml").read_text("utf-8"), kept),
    }
    (folder / "plan.json").write_text(json.dumps(plan))


def run(folder: Path, arguments: Sequence[str]) -> int:
    """pytest's exit status. Paths among the arguments are the release's, and take the place of `TESTS`."""
    # First on the path, so that `crosswarp_suites` is the release's, in child processes too.
    path = os.pathsep.join(filter(None, [str(folder / "suites"), os.environ.get("PYTHONPATH")]))
    # Named, so that a missing device ends the run. These are the plugin's defaults, and `--targets` overrides them.
    settings = ["-o", "crosswarp_targets=cuda,opencl,vulkan", "-o", f"testpaths={' '.join(TESTS)}"]
    command = [sys.executable, "-m", "pytest", *settings, *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": path}).returncode
