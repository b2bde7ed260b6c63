"""The choice among stand-ins, laid out as NVIDIA's wheels are, and then the wheels that are really installed."""

import ctypes
import locale
import platform
import tomllib
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import crosswarp as cw
from crosswarp import tir
from crosswarp.backends.cuda import nvrtc, nvrtc_library
from crosswarp.backends.cuda.nvrtc_library import choose

PROJECT = tomllib.loads((Path(__file__).parents[4] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
PLAIN_INSTALL = [each for each in PROJECT["dependencies"] if each.startswith("nvidia")]
ARCHS = {12: [50, 61, 70, 75, 90], 13: [75, 90, 100]}
LIBRARIES = {
    ("Linux", 12): ["cuda_nvrtc/lib/libnvrtc-builtins.so.12.4", "cuda_nvrtc/lib/libnvrtc.so.12"],
    ("Linux", 13): ["cu13/lib/libnvrtc-builtins.so.13.4", "cu13/lib/libnvrtc.so.13"],
    ("Windows", 12): ["cuda_nvrtc/bin/nvrtc-builtins64_124.dll", "cuda_nvrtc/bin/nvrtc64_120_0.dll"],
    ("Windows", 13): ["cu13/bin/x86_64/nvrtc-builtins64_134.dll", "cu13/bin/x86_64/nvrtc64_130_0.dll"],
}
DECOYS = ["cuda_nvrtc/lib/libnvrtc.alt.so.12", "cuda_nvrtc/bin/nvrtc64_120_0.alt.dll"]
HEADERS = {12: ["cuda_runtime/include", "cuda_cccl/include"], 13: ["cu13/include", "cu13/include/cccl"]}


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """The folder of NVIDIA's wheels, which starts empty. All else that the machine has is hidden."""
    folder = tmp_path / "nvidia"
    monkeypatch.setattr(nvrtc_library, "find_spec", lambda name: SimpleNamespace(submodule_search_locations=[folder]))
    monkeypatch.setattr(nvrtc_library, "_toolkits", list)
    monkeypatch.setattr(nvrtc_library, "_system_library", lambda: None)
    monkeypatch.setattr(nvrtc_library, "_load", cache(nvrtc_library._load.__wrapped__))
    return folder


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def install(wheels, monkeypatch):
    """Puts stand-ins there, and gives the list of the files that get loaded."""
    loaded = []

    def load(name):
        loaded.append(Path(name).relative_to(wheels).as_posix())
        if not (text := Path(name).read_text()):
            raise OSError("file too short")
        archs = ARCHS[int(text)]

        def answer(*values):
            return lambda *places: [setattr(at._obj, "value", value) for at, value in zip(places, values, strict=True)]

        return SimpleNamespace(
            nvrtcGetErrorString=SimpleNamespace(),
            nvrtcVersion=answer(int(text), 4),
            nvrtcGetNumSupportedArchs=answer(len(archs)),
            nvrtcGetSupportedArchs=lambda array: array.__setitem__(slice(None), archs),
        )

    def install(*majors, system="Linux"):
        monkeypatch.setattr(platform, "system", lambda: system)
        monkeypatch.setattr(ctypes, "CDLL", load)
        for name in DECOYS:
            write(wheels / name)
        for major in majors:
            for name in LIBRARIES[system, major]:
                write(wheels / name, str(major))
            for name in HEADERS[major]:
                (wheels / name).mkdir(parents=True)
            write(wheels / HEADERS[major][0] / "cuda_runtime_api.h", f"#define CUDART_VERSION  {major}040\n")
        return loaded

    return install


@pytest.mark.parametrize("system", ["Linux", "Windows"])
@pytest.mark.parametrize(
    ("arch", "driver", "major"),
    [("sm_61", 13, 12), ("sm_70", None, 12), ("sm_75", None, 13), ("sm_90a", 13, 13), ("sm_90", 12, 12)],
)
def test_the_newest_that_fits_is_chosen_with_its_own_files(install, wheels, system, arch, driver, major):
    loaded = install(12, 13, system=system)
    chosen = choose(arch, driver)
    assert chosen.version == f"{major}.4"
    assert loaded[-2:] == LIBRARIES[system, major]
    assert list(chosen.headers) == [wheels / name for name in HEADERS[major]]


def test_a_toolkit_adds_headers_only_to_its_own_version(install, tmp_path, monkeypatch):
    install(12, 13)
    write(tmp_path / "toolkit/include/cuda_runtime_api.h", "#define CUDART_VERSION 13000\n")
    monkeypatch.setattr(nvrtc_library, "_toolkits", lambda: [(tmp_path / "toolkit",)])
    assert choose("sm_75").headers[-1] == tmp_path / "toolkit/include"
    assert tmp_path / "toolkit/include" not in choose("sm_61").headers


@pytest.mark.parametrize(
    ("majors", "arch", "driver", "error", "message"),
    [
        ([], "sm_75", None, cw.DeviceError, r"not installed; `pip install 'crosswarp\[nvrtc\]'`"),
        ([], "sm_61", 13, cw.DeviceError, r"not installed; `pip install 'crosswarp\[nvrtc12\]'`"),
        ([13], "sm_70", None, cw.CompileError, r"13.4 cannot compile for sm_70; `pip install 'crosswarp\[nvrtc12\]'`"),
        ([13], "sm_90", 12, cw.CompileError, r"under a driver for CUDA 12; `pip install 'crosswarp\[nvrtc12\]'`"),
        ([12], "sm_100", 13, cw.CompileError, r"`pip install 'crosswarp\[nvrtc\]'`"),
        ([12, 13], "sm_100", 12, cw.CompileError, "13.4 or 12.4 cannot.*--upgrade nvidia-cuda-nvrtc-cu12`"),
        ([12], "sm_75", 11, cw.CompileError, "update NVIDIA's driver to one for CUDA 12"),
        ([12, 13], "sm_35", None, cw.CompileError, "from sm_50 on"),
    ],
)
def test_when_none_fits_it_says_what_to_install(install, majors, arch, driver, error, message):
    install(*majors)
    with pytest.raises(error, match=message):
        choose(arch, driver)


def test_macos_is_not_told_to_install_what_does_not_exist(install):
    install(system="Darwin")
    with pytest.raises(cw.DeviceError, match="none for macOS"):
        choose("sm_75")


def test_a_damaged_copy_hides_no_other(install, wheels):
    install(12, 13)
    write(wheels / LIBRARIES["Linux", 13][1])
    assert choose("sm_75").version == "12.4"
    with pytest.raises(cw.CompileError, match="cannot be loaded .file too short"):
        choose("sm_100")


@pytest.mark.parametrize(("extra", "arch"), [("nvrtc", "sm_75"), ("nvrtc12", "sm_61")])
def test_an_extra_alone_compiles_float16_and_a_grid_barrier(wheels, tmp_path, monkeypatch, extra, arch):
    try:
        files = [file for each in PLAIN_INSTALL + EXTRAS[extra] for file in distribution(Requirement(each).name).files]
    except PackageNotFoundError:
        if extra == "nvrtc":
            raise
        pytest.skip("`tox -e lowest` has this extra")
    for file in files:
        if file.parts[0] == "nvidia" and not (link := tmp_path / file).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.locate())
    monkeypatch.setenv("CROSSWARP_CACHE_DIR", str(tmp_path / "cache"))
    ib = tir.ir_builder.create()
    out = ib.argument("out", (128,), "float16")
    i = ib.thread("blockIdx.x", 2) * 64 + ib.thread("threadIdx.x", 64)
    out[i] = out[i] * out[i]
    ib.emit(tir.storage_sync("global"))
    out[127 - i] += 1
    (kernel,) = cw.build(ib.function(), None, "cuda -grid_barrier=1").kernels
    assert "cooperative_groups.h" in kernel.source
    encoding = locale.getencoding()
    assert nvrtc.compile_cubin(kernel.source, arch).read_bytes().startswith(b"\x7fELF")
    assert locale.getencoding() == encoding
