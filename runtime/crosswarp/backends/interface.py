"""What a back end joins: a kind of target, its passes, an emitter and drivers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from crosswarp.checker.simulated import SimulatedDriver
from crosswarp.codegen.emitter import Emitter
from crosswarp.kernel.compiled import Code, CompiledKernel
from crosswarp.passes.context import Pass
from crosswarp.passes.pipeline import PASSES
from crosswarp.runtime.driver import Driver
from crosswarp.runtime.profile import Profile
from crosswarp.target.kind import TargetKind
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.profile_file import Node
from crosswarp.target.registry import backends
from crosswarp.target.target import Target
from crosswarp.te.schedule import Schedule
from crosswarp.te.tensor import Tensor
from crosswarp.tir.stmt import Kernel


@dataclass(frozen=True)
class Profiles:
    """The profiles of a kind whose kernels the engine runs."""

    built_in: Callable[[], Sequence[Profile]]
    read: Callable[[Node, str], Profile]
    """From a file's JSON, and what follows `#` in its name."""
    unlisted: Callable[[], Sequence[Profile]] = tuple
    """More that `-profile=` takes by name, and that `cw.profiles` leaves out."""

    @staticmethod
    @cache
    def simulate(profile: Profile, worst_case: int) -> Driver:
        return SimulatedDriver(profile, worst_case)


@dataclass(frozen=True)
class Backend:
    """The object behind a `crosswarp.backends` entry point. Importing its module must load no driver."""

    kind: TargetKind
    emit: Callable[[Kernel, Target, BuildOptions], Code]
    discover: Callable[[], Sequence[Driver]]
    """The devices in a stable order. If there are none, it raises DeviceError to say why, and how to get one."""
    stand_in: bool = False
    """Whether it is asked only when the kind's other back ends find no device."""
    passes: tuple[Pass, ...] = PASSES
    """From a function to a host plan whose kernels `emit` takes."""
    needs: Callable[[Kernel], Iterable[Need]] = lambda kernel: ()
    """What a lowered kernel needs of the capabilities that the back end has added."""
    formats: Mapping[str, Callable[[CompiledKernel], str]] = field(default_factory=dict)
    """More views of a kernel, for `Module.get_source`."""
    schedule: Callable[[Schedule, Target], None] | None = None
    """For a device that has no use for blocks of threads: schedules every stage, in the place of `ops.schedule`."""
    operators: Mapping[str, Callable[[Any, Target], Tensor]] = field(default_factory=dict)
    """Its own implementations, by the operator's name. Each is given the operator's checked arguments."""
    faults: Mapping[str, Callable[[Kernel], bool]] = field(default_factory=dict)
    """For each capability that a faulty driver lacks, whether a lowered kernel could meet that fault.

    The passes work around it for a target that lacks the capability. For any other, such a kernel needs it.
    """
    emitter: type[Emitter] | None = None
    """The class behind `emit`, in the C family. The checker asks CUDA's what it has named each array."""
    check_saved: Callable[[CompiledKernel, bool], None] = lambda kernel, has_digest: None
    """Raises CompileError for a kernel from a saved module whose code is damaged. A digest has ruled out an edit."""
    profiles: Profiles | None = None
    compilers: Callable[[], Sequence[Any]] = tuple
    """The classes, derived from `vendor.VendorCompiler`, that `--compilers` can give its kernels to."""


def backend_of(kind: TargetKind) -> Backend:
    """The one that compiles for this kind."""
    backend: Backend = backends(kind)[0]
    return backend
