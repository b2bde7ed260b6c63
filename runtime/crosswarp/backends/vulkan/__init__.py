"""The `vulkan` target."""

from collections.abc import Sequence

from crosswarp.backends.interface import Backend, Profiles
from crosswarp.backends.vulkan import language, profile_reader, profiles
from crosswarp.backends.vulkan.capabilities import VulkanCapabilities
from crosswarp.backends.vulkan.compare_unsigned import compare_unsigned, orders_widened_integers
from crosswarp.backends.vulkan.emitter import subgroups
from crosswarp.backends.vulkan.emitter.writer import emit
from crosswarp.backends.vulkan.fences_in_step import fences_in_step, orders_in_ragged_loops
from crosswarp.backends.vulkan.round_before_narrowing import round_before_narrowing, widens_float16_results
from crosswarp.backends.vulkan.round_from_floor import calls_rounding_functions, round_from_floor
from crosswarp.backends.vulkan.saved import check_saved
from crosswarp.errors import DeviceError
from crosswarp.passes.context import each_kernel
from crosswarp.passes.legalize.expand_small_types import expand_small_types
from crosswarp.passes.legalize.wrap_overflow import wrap_overflow
from crosswarp.passes.pipeline import passes_with
from crosswarp.passes.sync.hoist_barriers import hoist_barriers
from crosswarp.runtime.driver import Driver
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
    from crosswarp.backends.vulkan.driver.driver import discover

    try:
        return discover()
    except DeviceError as error:
        raise DeviceError(f"no Vulkan driver works here ({error}). {_HOW_TO_INSTALL}") from None


def _compilers() -> Sequence[type]:
    from crosswarp.backends.vulkan.metal import Metal
    from crosswarp.backends.vulkan.radv import Radv

    return [Radv, Metal]


backend = Backend(
    KIND,
    emit,
    _discover,
    passes=passes_with(
        hoist_barriers=[each_kernel(fences_in_step), each_kernel(hoist_barriers)],
        expand_small_types=[each_kernel(expand_small_types), each_kernel(round_before_narrowing)],
        expand_functions=[each_kernel(round_from_floor)],
        wrap_overflow=[each_kernel(wrap_overflow), each_kernel(compare_unsigned)],
    ),
    needs=subgroups.needs,
    faults={
        "sound_fences": orders_in_ragged_loops,
        "sound_rounding_functions": calls_rounding_functions,
        "sound_float16_round_trips": widens_float16_results,
        "sound_widened_comparisons": orders_widened_integers,
    },
    check_saved=check_saved,
    profiles=Profiles(profiles.built_in, profile_reader.read),
    compilers=_compilers,
)
