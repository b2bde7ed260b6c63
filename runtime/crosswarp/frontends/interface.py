"""What a front end is given, and what it gives: code for a driver, and the signature that calls are held to."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from crosswarp.errors import ArgumentError
from crosswarp.frontends.files import Files
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.signature import Signature
from crosswarp.target.needs import Need

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    """The arguments of `load_kernel`."""

    path: Path
    entry: str | None
    defines: Mapping[str, object]
    include_dirs: Sequence[StrPath]
    constants: Mapping[Any, ArrayLike]
    """By name, or in a shader by id."""

    def files(self) -> Files:
        """For a language that has C's preprocessor."""
        given = self.include_dirs
        folders = [given] if isinstance(given, str | os.PathLike | None) else list(given)
        if not all(isinstance(folder, str | os.PathLike) for folder in folders):
            raise ArgumentError(f"include_dirs is a list of paths, not {given!r}")
        macros = {name: int(value) if isinstance(value, bool) else value for name, value in self.defines.items()}
        return Files(self.path, [Path(folder) for folder in folders], macros)


@dataclass(frozen=True)
class OwnBlock:
    """A block that a kernel's file tells of."""

    size: tuple[int, ...]
    origin: str
    is_sure: bool = True
    """Whether the kernel is known to be launched with it."""
    others: tuple[tuple[int, ...], ...] = ()
    """The other sizes with which the file launches it."""


@dataclass(frozen=True)
class Entry:
    """One kernel of a file, before the sizes of its launch are known."""

    kind: str
    """Of the devices that can run it."""
    signature: Signature
    code: Callable[[tuple[int, ...]], Code]
    """For blocks of this size."""
    needs: tuple[Need, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of each file that the code's `#line` directives name."""
    has_dynamic_shared: bool = False
    static_shared_bytes: Callable[[tuple[int, ...]], int] = lambda block: 0
    """What the kernel itself declares, for blocks of this size. OpenCL's is not read."""
    max_threads: int | None = None
    """From CUDA's `__launch_bounds__`."""
    required_block: tuple[int, ...] | None = None
    """From OpenCL's `reqd_work_group_size`, or PTX's `.reqntid`."""
    variables: Mapping[str, bytes] = field(default_factory=dict)
    """The first values of CUDA's variables, by symbol. That of a `__constant__` one that nothing sets is empty."""
    incomplete: str | None = None
    """Why a plain launch would not be the one that the file's host code makes."""
    own_block: OwnBlock | None = None
    """A shader's local size, or the block of a launch in CUDA's host code."""
    default_constants: tuple[str, ...] = ()
    """The specialization constants that were not given, other than those of the local size."""


@dataclass(frozen=True)
class FrontEnd:
    """Reads one kind of file."""

    read: Callable[[Request], Entry]
    takes: tuple[str, ...] = ()
    """Which of `defines`, `constants` and `subgroup_size` mean something in its language."""
