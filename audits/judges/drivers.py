"""Judges of launches."""

import shutil
from pathlib import Path

import pytest

from audits.judges.judge import LaunchJudge, Unavailable
from crosswarp.runtime.device import Device


class Oclgrind(LaunchJudge):
    """Takes the place of every OpenCL device. It exits with 0 whatever it finds, so only its log tells."""

    kind = "opencl"

    def prepare(self, patch: pytest.MonkeyPatch) -> None:
        program = shutil.which("oclgrind")
        drivers = sorted(Path(program).resolve().parents[1].glob("lib*/*/liboclgrind-rt-icd.so")) if program else []
        if not drivers:
            raise Unavailable("Oclgrind (Debian's oclgrind)")
        variables = {
            "OCL_ICD_VENDORS": str(drivers[0]),
            "OCLGRIND_LOG": str(self.log),
            "OCLGRIND_DATA_RACES": "1",
            "OCLGRIND_UNIFORM_WRITES": "1",
            "OCLGRIND_UNINITIALIZED": "1",
            # It counts over the whole process, and falls silent at the limit.
            "OCLGRIND_MAX_ERRORS": str(2**31 - 1),
            # The optimizer drops accesses that we want judged, and makes instructions that Oclgrind cannot follow.
            "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
            # A cached program has no source lines to quote.
            "PYOPENCL_NO_CACHE": "1",
        }
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.delenv("OCL_ICD_FILENAMES", raising=False)
        self._never_free_buffers(patch)

    def _never_free_buffers(self, patch: pytest.MonkeyPatch) -> None:
        """Oclgrind gives a new buffer the address of a freed one, and with it the record of what was initialized."""
        from crosswarp.backends.opencl.driver import OpenCLDriver

        allocate, kept = OpenCLDriver.allocate, []

        def allocate_and_keep(driver: OpenCLDriver, nbytes: int) -> object:
            kept.append(allocate(driver, nbytes))
            return kept[-1]

        patch.setattr(OpenCLDriver, "allocate", allocate_and_keep)

    def covers(self, device: Device) -> bool:
        return "Oclgrind" in device.name


class ValidationLayers(LaunchJudge):
    """Khronos's validation of Vulkan calls, with synchronization validation."""

    kind = "vulkan"

    def prepare(self, patch: pytest.MonkeyPatch) -> None:
        settings = {
            "debug_action": "VK_DBG_LAYER_ACTION_LOG_MSG",
            "log_filename": self.log,
            "report_flags": "error,warn",
            # By default a message is dropped after its tenth time, and later tests would pass.
            "duplicate_message_limit": 0,
            "enables": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT,"
            "VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT",
            # The cache would let a module that was seen in an earlier run go by.
            "disables": "VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT",
        }
        path = self.folder / "vk_layer_settings.txt"
        path.write_text("".join(f"khronos_validation.{name} = {value}\n" for name, value in settings.items()))
        patch.setenv("VK_LAYER_SETTINGS_PATH", str(path))
        patch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")

    def covers(self, device: Device) -> bool:
        # The loader passes over a layer that it cannot find. One that has read our settings has opened its log.
        return self.log.exists() and "libVkLayer_khronos_validation" in Path("/proc/self/maps").read_text()
