"""The emulated CUDA device, which stands in where there is no GPU."""

from collections.abc import Sequence
from dataclasses import replace

from crosswarp.backends import cuda
from crosswarp.runtime.driver import Driver


def _discover() -> Sequence[Driver]:
    from crosswarp.checker.emulator import EmulatedDriver

    return [EmulatedDriver()]


backend = replace(cuda.backend, discover=_discover, stand_in=True)
