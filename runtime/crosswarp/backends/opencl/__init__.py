"""The `opencl` target."""

from collections.abc import Sequence

from crosswarp.backends.opencl.emitter import OpenCLEmitter
from crosswarp.errors import DeviceError
from crosswarp.runtime.driver import Backend, Driver
from crosswarp.target import language
from crosswarp.target.capabilities import OpenCLCapabilities
from crosswarp.target.kind import TargetKind

KIND = TargetKind("opencl", ("gpu", "generic"), OpenCLCapabilities(), language.OPENCL)


def _discover() -> Sequence[Driver]:
    try:
        from crosswarp.backends.opencl import driver as opencl
    except ImportError as error:
        raise DeviceError(f"pyopencl cannot be imported ({error}); `pip install 'crosswarp[opencl]'`") from None
    return opencl.discover()


backend = Backend(KIND, OpenCLEmitter.emit, _discover)
