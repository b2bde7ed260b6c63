"""What `uv build` makes is all that an installation has, so nothing may be left out of it."""

import subprocess
import tomllib
import zipfile
from configparser import ConfigParser
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PACKAGES = [*ROOT.glob("runtime/crosswarp*"), ROOT / "plugin/pytest_crosswarp", ROOT / "suites/crosswarp_suites"]
METADATA = f"crosswarp-{PROJECT['version']}.dist-info/"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """uv makes it from the sdist, so a file that the sdist lacks is missing here too."""
    folder = tmp_path_factory.mktemp("dist")
    done = subprocess.run(["uv", "build", "--out-dir", folder, ROOT], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(wheel):
    sources = {
        path.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {"crosswarp/py.typed", "pytest_crosswarp/py.typed", "crosswarp/engine/cuda_c/prelude/small.h"} <= sources
    assert {name for name in wheel if not name.startswith(METADATA)} == sources


def test_the_wheel_has_its_licence_and_every_entry_point_s_module(wheel):
    assert f"{METADATA}licenses/LICENSE" in wheel
    groups = ConfigParser()
    groups.read_string(wheel[f"{METADATA}entry_points.txt"].decode())
    assert groups.sections() == ["console_scripts", "crosswarp.backends", "pytest11"]
    for entry in (entry for group in groups.values() for entry in group.values()):
        module = entry.partition(":")[0].replace(".", "/")
        assert f"{module}.py" in wheel or f"{module}/__init__.py" in wheel
