"""A device as its API describes it, whether a driver was asked or a file was read."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from crosswarp.argument_types import checked
from crosswarp.errors import Error
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Dispatch
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.needs import Fit, Lack, amounts, refuse_kernels, unmet, worst
from crosswarp.target.profiles import built_in
from crosswarp.target.registry import find_kind, kinds
from crosswarp.target.target import Target

FLEET = "fleet"
"""Stands for a spread of the built-in profiles, wherever several targets can be named."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile(ABC):
    """From `cw.profiles`. A real driver decides what it can run by one too, so an exported profile agrees with it."""

    kind: ClassVar[str]
    name: str = ""
    """What `-profile=` takes, for one that is built in."""
    device: str
    """What messages call it."""
    driver: str = ""
    source: str = ""
    """Where its facts come from."""
    in_fleet: bool = False
    document: Any = field(default=None, repr=False)
    """What a driver said, in the format of its kind's files."""

    @cached_property
    def capabilities(self) -> Capabilities:
        return self._capabilities()

    @abstractmethod
    def _capabilities(self) -> Capabilities:
        """The one mapping from the API's features and limits."""

    @property
    def target(self) -> Target:
        return Target(self.kind).with_attrs(profile=self.name)

    @property
    @abstractmethod
    def widths(self) -> tuple[int, ...]:
        """Of the subgroups that it can have. There are none if it does not tell."""

    @property
    def arch(self) -> str | None:
        return None

    @property
    def hidden_extensions(self) -> tuple[str, ...]:
        """Those that the engine's compiler has, and it lacks."""
        return ()

    def compiled_lacks(self, kernel: CompiledKernel) -> list[Lack]:
        """What a driver learns from its own compiler."""
        return []

    def at_width(self, width: int) -> Capabilities:
        """What it offers a target that asks for subgroups of this width."""
        return replace(self.capabilities, thread_warp_size=width) if width in self.widths else self.capabilities

    def most_shared_bytes(self) -> int:
        return self.capabilities.max_shared_memory_per_block

    def unpromised(self, kernel: CompiledKernel) -> tuple[frozenset[int], frozenset[int]]:
        """As a driver's."""
        return frozenset(), frozenset()

    def lacks(self, kernel: CompiledKernel, known: Collection[str] = ()) -> Iterable[Lack]:
        """What its code and its block need beyond the capabilities. What repeats a `known` lack is left out."""
        return ()

    def fit(self, kernel: CompiledKernel) -> Fit:
        """All that can be told without a call, at the width of subgroup that the kernel asks for."""
        offered = self.at_width(kernel.fixed_width or self.capabilities.thread_warp_size)
        if kernel.shared_bytes:
            offered = replace(offered, max_shared_memory_per_block=self.most_shared_bytes())
        return self.completed(kernel, unmet(kernel.needs, offered, {}))

    def completed(self, kernel: CompiledKernel, lacks: list[Lack]) -> Fit:
        """The kernel's unmet `needs`, with what a driver would refuse it for next."""
        more = list(self.lacks(kernel, {each.capability for each in lacks}))
        with suppress(Error):  # Without a type that it needs, it may not compile.
            more += self.compiled_lacks(kernel)
        return Fit(kernel.name, amounts(kernel.needs), worst([*lacks, *more]))

    def require_kernel(self, kernel: CompiledKernel) -> None:
        if lacks := worst(self.lacks(kernel)):
            refuse_kernels([Fit(kernel.name, amounts(kernel.needs), lacks)], self.device)

    def require_launch(self, dispatch: Dispatch) -> None:  # noqa: B027
        """Raises UnsupportedError for what its arguments need."""

    def __repr__(self) -> str:
        return f"<Profile {self.name} of {self.kind}: {self.device}>"


@checked
def profiles(kind: str | None = None) -> list[Profile]:
    """The built-in profiles, or those of one kind. `cw.device(profile.target)` simulates one."""
    chosen = kinds() if kind is None else [find_kind(kind)]
    return [profile for each in chosen for profile in built_in(each).values()]


def fleet() -> list[Profile]:
    return [profile for profile in profiles() if profile.in_fleet]
