"""The `opencl` target."""

from collections.abc import Sequence

from crosswarp.backends.interface import Backend, Profiles
from crosswarp.backends.opencl import atomics, faults, language, profiles
from crosswarp.backends.opencl.capabilities import OpenCLCapabilities
from crosswarp.backends.opencl.emitter import OpenCLEmitter
from crosswarp.errors import DeviceError
from crosswarp.passes.context import each_kernel
from crosswarp.passes.pipeline import passes_with
from crosswarp.runtime.driver import Driver
from crosswarp.target.kind import TargetKind

KIND = TargetKind("opencl", ("gpu", "generic"), OpenCLCapabilities(), language.OPENCL)


def _discover() -> Sequence[Driver]:
    try:
        from crosswarp.backends.opencl import driver as opencl
    except ImportError as error:
        raise DeviceError(f"pyopencl cannot be imported ({error}); `pip install 'crosswarp[opencl]'`") from None
    return opencl.discover()


def _compilers() -> Sequence[type]:
    from crosswarp.backends.opencl.ocloc import Ocloc

    return [Ocloc]


backend = Backend(
    KIND,
    OpenCLEmitter.emit,
    _discover,
    passes=passes_with(expand_functions=[each_kernel(faults.expand_functions_for_driver)]),
    needs=atomics.needs,
    faults={"sound_vector_functions": faults.calls_vector_functions},
    profiles=Profiles(profiles.built_in, profiles.read),
    compilers=_compilers,
)
