"""The `vulkan` target."""

from collections.abc import Sequence

from crosswarp.backends.vulkan.emitter import emit
from crosswarp.backends.vulkan.emitter.float_controls import VulkanCapabilities
from crosswarp.errors import DeviceError
from crosswarp.runtime.driver import Backend, Driver
from crosswarp.target import language
from crosswarp.target.kind import TargetKind

KIND = TargetKind("vulkan", ("gpu", "generic"), VulkanCapabilities(), language.SPIRV)

_HOW_TO_INSTALL = (
    "Install your GPU's Vulkan driver, or one that runs on the CPU: `apt install libvulkan1 mesa-vulkan-drivers`, "
    "or without root conda-forge's `libvulkan-loader` and `mesa-lavapipe`. On macOS the driver is MoltenVK"
)


def _discover() -> Sequence[Driver]:
    try:
        import vulkan  # noqa: F401
    except ImportError as error:
        raise DeviceError(
            f"the `vulkan` package cannot be imported ({error}). Run `pip install 'crosswarp[vulkan]'`"
        ) from None
    except OSError:
        raise DeviceError(f"the Vulkan loader (libvulkan) was not found. {_HOW_TO_INSTALL}") from None
    from crosswarp.backends.vulkan.driver import discover

    try:
        return discover()
    except DeviceError as error:
        raise DeviceError(f"no Vulkan driver works here ({error}). {_HOW_TO_INSTALL}") from None


backend = Backend(KIND, emit, _discover)
