"""Intel's offline compiler, which has the same front end and back end as the OpenCL driver of its GPUs."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from crosswarp.backends.opencl.compiled_needs import OPTIONAL
from crosswarp.backends.opencl.profile import (
    ATOMIC_QUERIES,
    DENORM,
    EXACT_DIVISION,
    INF_NAN,
    MINIMUMS,
    ROUND_TO_NEAREST,
    OpenCLProfile,
)
from crosswarp.backends.vendor import Description, Resources, VendorCompiler, stamp
from crosswarp.errors import CompileError, DeviceError
from crosswarp.kernel.compiled import CompiledKernel

_EXTENSIONS = (
    *("cl_khr_fp16", "cl_khr_fp64", "cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"),
    *("cl_khr_integer_dot_product", "cl_ext_float_atomics", "cl_intel_subgroups", "cl_intel_required_subgroup_size"),
    *(f"cl_khr_subgroup{each}" for each in ("s", "_ballot", "_shuffle", "_non_uniform_vote", "_extended_types")),
    "cl_khr_subgroup_non_uniform_arithmetic",
    *OPTIONAL,
)
_PROBE = "".join(f'#ifdef {name}\n#pragma message "has {name}"\n#endif\n' for name in dict.fromkeys(_EXTENSIONS))
_PROBE += "__attribute__((intel_reqd_sub_group_size(WIDTH))) __kernel void probe(__global int *a) { *a = 1; }\n"
_LATEST = "-cl-std=CL3.0"
_EVERY_ORDER_AND_SCOPE = 127


class Ocloc(VendorCompiler):
    name, default_device = "ocloc", "tgllp"

    def describe(self) -> Description:
        if not (program := shutil.which("ocloc")):
            raise DeviceError("ocloc is not on PATH. On Debian 12, it is in intel-opencl-icd")
        self._program = str(Path(program).absolute())
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            version = self.run(folder, self._program, "query", "OCL_DRIVER_VERSION")
            with suppress(FileNotFoundError):  # Where older releases put their answer.
                version = (folder / "OCL_DRIVER_VERSION").read_text().strip("\0\n ")
            self._profile = self._probe(folder)
        # The compiler proper is a library with a version of its own, which ocloc does not tell.
        places = ("lib*/libigc.so.?", "lib/*-gnu/libigc.so.?", "local/lib*/libigc.so.?")
        libraries = sorted(path for place in places for path in Path("/usr").glob(place) if path.exists())
        return Description(f"ocloc {version}", self._profile, stamp(program, *libraries))

    def _probe(self, folder: Path) -> OpenCLProfile:
        """It tells no limits, so a block gets the most that any of Intel's GPUs allows."""
        try:
            log, widths, shared_kib = self._build(folder, _PROBE, _LATEST, "-DWIDTH=8"), [8, 16, 32], 64
        except CompileError:  # Xe-HPC and Xe2.
            log, widths, shared_kib = self._build(folder, _PROBE, _LATEST, "-DWIDTH=16"), [16, 32], 128
        floats = DENORM | INF_NAN | ROUND_TO_NEAREST
        facts = {
            "CL_PLATFORM_NAME": "Intel(R) OpenCL Graphics",
            "CL_DEVICE_VERSION": "OpenCL 3.0",
            "CL_DEVICE_EXTENSIONS": " ".join(re.findall(r"warning: has (\w+)", log)),
            "CL_DEVICE_MAX_WORK_GROUP_SIZE": 1024,
            "CL_DEVICE_MAX_WORK_ITEM_SIZES": (1024, 1024, 1024),
            "CL_DEVICE_LOCAL_MEM_SIZE": shared_kib * 1024,
            "CL_DEVICE_MAX_PARAMETER_SIZE": 2048,
            "CL_DEVICE_SINGLE_FP_CONFIG": floats | EXACT_DIVISION,
            **dict.fromkeys(ATOMIC_QUERIES, _EVERY_ORDER_AND_SCOPE),
            "CL_DEVICE_HALF_FP_CONFIG": floats,
            "CL_DEVICE_IMAGE_SUPPORT": True,
            "CL_DEVICE_SUB_GROUP_SIZES_INTEL": tuple(widths),
        }
        return OpenCLProfile(device=f"Intel {self.device}", facts=MINIMUMS | facts)

    def _build(self, folder: Path, source: str, *options: str) -> str:
        (folder / "kernel.cl").write_text(source, "utf-8", "replace")
        files = ["-file", "kernel.cl", "-out_dir", "out", "--format", "zebin"]
        try:
            return self.run(
                folder, self._program, "compile", *files, "-device", self.device, "-options", " ".join(options)
            )
        except CompileError as error:
            raise CompileError(str(error).partition("\nCommand was:")[0]) from None

    def compile(self, kernel: CompiledKernel, folder: Path) -> Resources:
        options = self._profile.build_options(kernel)
        try:
            log = self._build(folder, kernel.source, *options)
        except CompileError as refusal:
            if kernel.lowered or _LATEST in options:
                raise
            try:
                log = self._build(folder, kernel.source, *options, _LATEST)
            except CompileError:
                raise refusal from None
        binary = b"".join(path.read_bytes() for path in folder.glob("out/*.bin"))
        return _resources(binary, kernel.symbol, bool(re.search(rf"kernel {re.escape(kernel.symbol)} .* spilled", log)))


def _resources(binary: bytes, symbol: str, has_spilled: bool) -> Resources:
    """The binary's section `.ze_info` is YAML, which leaves out what is zero."""
    if symbol.encode() not in binary:
        raise CompileError(f"ocloc succeeded, but its binary has no kernel `{symbol}`")
    entries = re.findall(rb"\n  - name: +'?%b'?((?:\n    .*)+)" % re.escape(symbol.encode()), binary)
    if not (entry := next((each for each in entries if b"execution_env" in each), None)):
        return Resources()

    def figure(pattern: bytes) -> int:
        return sum(map(int, re.findall(pattern + rb": +(\d+)", entry)))

    # Scratch memory belongs to a hardware thread, which runs all the lanes of a subgroup. It comes in powers of two.
    lanes = figure(b"simd_size") or 1
    scratch = figure(rb"type: +scratch\n +usage: .*\n +size") if has_spilled else 0
    spilled = (figure(b"spill_size") or scratch) // lanes
    return Resources(figure(b"grf_count"), spilled, shared_bytes=figure(b"slm_size"), width=lanes)
