"""What a Vulkan device can do, beyond what every device states."""

from dataclasses import dataclass

from crosswarp.target.capabilities import Capabilities


@dataclass(frozen=True)
class VulkanCapabilities(Capabilities):
    """Adds the float controls. Each lists the widths, such as `16,32,64`, for which it can be asked."""

    denormals: bool = False
    sequential_consistency: bool = False
    subgroup_vote: bool = False
    subgroup_ballot: bool = False
    subgroup_arithmetic: bool = False
    signed_zero_inf_nan_widths: str = ""
    denormal_widths: str = ""
    round_to_even_widths: str = ""
    sound_widened_comparisons: bool = False
    """False on lavapipe, and where the driver is not known. See `compare_unsigned`."""
    sound_float16_round_trips: bool = False
    """False on NVIDIA's driver, and where the driver is not known. See `round_before_narrowing`."""
    sound_rounding_functions: bool = False
    """False on lavapipe, and where the driver is not known. See `round_from_floor`."""
    sound_fences: bool = False
    """False on lavapipe, and where the driver is not known. See `fences_in_step`."""
    sound_subgroup_scans: bool = False
    """False on MoltenVK, which scans only sums and products, and where the driver is not known."""
