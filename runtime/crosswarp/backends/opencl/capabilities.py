"""What an OpenCL device can do, beyond what every device states."""

from dataclasses import dataclass

from crosswarp.target.capabilities import Capabilities


@dataclass(frozen=True)
class OpenCLCapabilities(Capabilities):
    """Adds the widths of the floats that keep to IEEE 754 in each way. float16 and the embedded profile need not."""

    signed_zero_inf_nan_widths: str = "16,32,64"
    denormal_widths: str = "16,32,64"
    round_to_even_widths: str = "16,32,64"
    sound_vector_functions: bool = False
    """False on PoCL, and where the driver is not known. See `faults`."""
