"""scripts/run, in a copy of the checkout's top folder, with stand-ins for the installers."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STAND_INS = {
    "apt-get": "",
    "ldconfig": "echo libvulkan.so.1",
    "nvidia-smi": 'cat "$HOME/gpus"',
    "sudo": "exit 1",
    "uv": 'echo "$@" >>"$HOME/uv.log"; [ "$1" != sync ] || install -D /bin/true "$UV_PROJECT_ENVIRONMENT/bin/python"',
}


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    for name in ("pyproject.toml", "uv.lock"):
        shutil.copy(ROOT / name, folder)
    for name, driver in [("swiftshader", "vk_swiftshader_icd.json"), ("intel", "lib/libintelocl.so")]:
        for file in (".installed", driver):
            (folder / ".tools" / name / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / ".tools" / name / file).touch()
    return folder


@pytest.fixture
def run(checkout, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name, body in STAND_INS.items():
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)
    drivers = {"VK_DRIVER_FILES": "/own.json", "OCL_ICD_FILENAMES": "/own.so"}
    environment = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(tmp_path), **drivers}
    return lambda *arguments: subprocess.run(
        [checkout / "scripts/run", *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
    )


def test_the_command_keeps_its_folder_arguments_and_exit_status(run, tmp_path):
    done = run("sh", "-c", 'echo "$PWD|$0|$1"; exit 7', "two words", "*")
    assert (done.returncode, done.stdout) == (7, f"{tmp_path}|two words|*\n")


def test_the_environment_is_installed_again_only_when_the_lock_changes(run, checkout):
    message = "installing the locked Python environment"
    assert message in run("true").stderr
    assert message not in run("true").stderr
    (checkout / "uv.lock").write_text("another")
    assert message in run("true").stderr


@pytest.mark.parametrize(
    ("gpus", "extra"),
    [
        ("9.0, 580.178.04", "cuda"),
        ("12.0, 590.44", "cuda"),
        ("9.0, 575.57.08", "cuda12"),
        ("7.0, 580.178.04", "cuda12"),
        ("6.1, 580.178.04\n7.5, 580.178.04", "cuda12"),
    ],
)
def test_an_old_gpu_or_driver_gets_cuda_12_in_place_of_13(run, checkout, tmp_path, gpus, extra):
    (tmp_path / "gpus").write_text(gpus)
    other = "13" if extra == "cuda12" else "12"
    (checkout / f".venv/lib/python3.11/site-packages/cupy_cuda{other}x-14.2.0.dist-info").mkdir(parents=True)
    assert run("true").returncode == 0
    *_, removal, sync = (line.split() for line in (tmp_path / "uv.log").read_text().splitlines())
    assert (removal[1], removal[-1]) == ("uninstall", f"cupy-cuda{other}x")
    assert {"cuda", "cuda12"} & set(sync) == {extra}


def test_only_the_benchmarks_ask_for_their_peer(run):
    assert "libclblast1" in run("true", "-m", "benchmarks").stderr
    assert "libclblast1" not in run("true").stderr


def test_a_vendor_s_compiler_is_installed_only_on_request(run):
    for name, program, package in [("metal", "spirv-cross", "spirv-cross"), ("ocloc", "ocloc", "intel-opencl-icd")]:
        assert package not in run("true").stderr
        assert (package in run("--with", name, "true").stderr) == (shutil.which(program) is None)


def test_with_adds_devices_and_only_hides_the_others(run, checkout):
    show = ["sh", "-c", 'echo "$VK_DRIVER_FILES|${OCL_ICD_FILENAMES-unset}|${OCL_ICD_VENDORS-unset}"']
    vulkan = checkout / ".tools/swiftshader/vk_swiftshader_icd.json"
    opencl = checkout / ".tools/intel/lib/libintelocl.so"
    assert run("--with", "swiftshader,intel", *show).stdout == f"{vulkan}:/own.json|{opencl}:/own.so|unset\n"
    assert run("--only=swiftshader,intel", *show).stdout == f"{vulkan}|unset|{opencl}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage:"),
        (["--with"], "--with needs names"),
        (["--with", "mali", "true"], "unknown name 'mali'"),
        (["--fast", "true"], "unknown option '--fast'"),
    ],
)
def test_a_bad_command_line_is_refused_before_anything_is_installed(run, checkout, arguments, message):
    done = run(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (checkout / ".venv").exists()
