"""Each supported operator of ONNX, with its converter."""

from crosswarp_suites.onnx_import.operators import (
    attention,
    bits,
    elementwise,
    layout,
    linear,
    losses,
    normalization,
    optimizers,
    quantization,
    recurrent,
    reduction,
    resampling,
    scattering,
    windows,
)
from crosswarp_suites.onnx_import.operators.values import Converter

_FAMILIES = (
    attention, bits, elementwise, layout, linear, losses, normalization, optimizers, quantization,
    recurrent, reduction, resampling, scattering, windows,
)  # fmt: skip
CONVERTERS: dict[str, Converter] = {name: each for family in _FAMILIES for name, each in family.CONVERTERS.items()}
