"""First use on macOS and Windows, as far as Linux can pose as them: by name, and without what Python lacks there.

Drivers, compilers, paths and the kernel stay those of Linux.
"""

import platform
import subprocess
import sys

import pytest

import crosswarp as cw
from crosswarp.backends.cpu.compiler import CCompiler
from crosswarp.backends.cuda import driver as cuda
from crosswarp.engine import clang
from crosswarp.engine.cuda_c import command

AS_WINDOWS = """
import importlib, os, pkgutil, platform, signal, subprocess, sys, warnings
import numpy, pytest, xdist

platform.system = lambda: "Windows"
for name in "fork", "getsid", "killpg", "sched_getaffinity", "setsid", "WNOHANG":
    delattr(os, name)
del signal.SIGKILL
subprocess.Popen.kill = subprocess.Popen.terminate
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "resource", "termios"]))
start = subprocess.Popen.__init__

def start_as_on_windows(*args, pass_fds=(), preexec_fn=None, **options):
    assert not pass_fds and not preexec_fn
    start(*args, **options)

subprocess.Popen.__init__ = start_as_on_windows
for package in map(importlib.import_module, ["crosswarp.runtime", "crosswarp.checker", "pytest_crosswarp"]):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)

import crosswarp as cw
from crosswarp import cli, tune
from crosswarp.processes.worker import Worker

worker = Worker(60)
assert worker.call(abs, -1) == 1
worker.close()
dev = cw.device("opencl")
array = cw.nd.array(numpy.ones(4, "float32"), dev)
cw.load_kernel(sys.argv[1])(1, 4, array)
print(array.numpy().sum())
"""
KERNEL = "#define T float\n__kernel void twice(__global T* a) { a[get_global_id(0)] *= 2; }\n"


@pytest.fixture
def pose(monkeypatch):
    monkeypatch.setattr(command, "_installed", lambda: ())
    return lambda system: monkeypatch.setattr(platform, "system", lambda: system)


def test_modules_import_a_worker_starts_and_a_cl_file_runs_without_posix(tmp_path):
    (path := tmp_path / "twice.cl").write_text(KERNEL)
    done = subprocess.run([sys.executable, "-c", AS_WINDOWS, path], capture_output=True, text=True, timeout=120)
    assert done.stdout == "8.0\n", done.stderr


@pytest.mark.parametrize(
    ("system", "use", "message"),
    [
        ("Windows", CCompiler, "the cpu target needs Linux or macOS"),
        ("Darwin", cuda.discover, "no CUDA for macOS"),
    ],
)
def test_what_a_platform_lacks_is_said_in_a_sentence(pose, system, use, message):
    pose(system)
    with pytest.raises(cw.DeviceError, match=message) as refusal:
        use()
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("system", "message"), [("Darwin", "none for macOS"), ("Linux", "pip install nvidia-cuda")])
def test_a_cu_file_says_that_it_needs_nvidias_headers(pose, tmp_path, system, message):
    pose(system)
    (path := tmp_path / "k.cu").write_text("__global__ void k() {}")
    with pytest.raises(cw.DeviceError, match=message):
        cw.load_kernel(path)


def test_a_cl_file_is_read_by_a_g_plus_plus_that_is_clang_but_not_by_a_stub(pose, tmp_path, monkeypatch):
    pose("Darwin")
    (path := tmp_path / "twice.cl").write_text(KERNEL)
    real, program = clang.find_clang(), tmp_path / "g++"
    monkeypatch.delenv("CROSSWARP_CLANG", raising=False)
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    program.write_text("#!/bin/sh\necho 'clang: no developer tools were found'; exit 1\n")
    program.chmod(0o755)
    with pytest.raises(cw.DeviceError, match="needs a preprocessor"):
        cw.load_kernel(path)
    with pytest.raises(cw.DeviceError, match="xcode-select --install"):
        CCompiler()
    program.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "Apple clang version 17.0.0" || exec {real} "$@"\n')
    assert "a: float32[]" in repr(cw.load_kernel(path))
