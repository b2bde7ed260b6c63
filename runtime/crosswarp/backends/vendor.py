"""A GPU vendor's own compiler, which can judge a kernel with no GPU. What it makes is never run."""

import os
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, ClassVar, TypeVar

from crosswarp.errors import CompileError, DeviceError, Error
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.processes.child import describe_exit
from crosswarp.processes.worker import Died, Worker
from crosswarp.runtime.profile import Profile

T = TypeVar("T")

_TIME_TO_START = 60.0


@dataclass(frozen=True)
class Description:
    version: str
    profile: Profile
    """Of the device that it compiles for."""
    build: str = ""
    """Tells apart installations that give the same version."""


@dataclass(frozen=True)
class Resources:
    """None where the compiler does not tell."""

    registers: int | None = None
    spill_bytes: int | None = None
    private_bytes: int | None = None
    shared_bytes: int | None = None
    width: int | None = None


class Lost(DeviceError):
    """The compiler's process gave no verdict. Its `outcome` is `crashed` or `timeout`."""

    def __init__(self, outcome: str, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


class VendorCompiler(ABC):
    """All of the vendor's code runs through `run` or `call`, in another process and under a time limit."""

    name: ClassVar[str]
    default_device: ClassVar[str]

    def __init__(self, device: str | None = None) -> None:
        self.device = device or self.default_device
        self.timeout = _TIME_TO_START
        self._worker: tuple[Worker, IO[bytes]] | None = None

    @abstractmethod
    def describe(self) -> Description:
        """Comes first. Raises DeviceError, with the way to get it, if the compiler is missing."""

    @abstractmethod
    def compile(self, kernel: CompiledKernel, folder: Path) -> Resources:
        """For a kernel that fits its device, given an empty folder. Raises CompileError with the compiler's words."""

    def environment(self) -> Mapping[str, str]:
        return os.environ

    def run(self, folder: Path, *command: str) -> str:
        """What the program prints."""
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=min(self.timeout, 2**20),
            )
        except subprocess.TimeoutExpired as error:
            raise self._lost(None, error.output or b"") from None
        except OSError as error:
            raise DeviceError(f"{command[0]} does not start: {error.strerror}") from None
        if done.returncode < 0:
            raise self._lost(done.returncode, done.stdout)
        words = done.stdout.decode(errors="replace").strip()
        if done.returncode:
            raise CompileError(words or f"it {describe_exit(done.returncode)}")
        return words

    def call(self, function: Callable[..., T], *args: object) -> T:
        """For a compiler that is a library. The function, its arguments and its result are pickled."""
        if self._worker is None:
            log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
            self._worker = Worker(self.timeout, env=self.environment(), stderr=log), log
        worker, printed = self._worker
        worker.timeout = self.timeout
        printed.truncate(0)
        try:
            result, error = worker.call(_caught, function, *args)
        except Died as death:
            printed.seek(0)
            raise self._lost(death.status, printed.read()) from None
        if isinstance(error, CompileError):  # A driver's interface has only a status, so it prints its reasons.
            printed.seek(0)
            raise CompileError(f"{error}\n{printed.read().decode(errors='replace')}".strip())
        if error:
            raise error
        value: T = result
        return value

    def _lost(self, status: int | None, printed: bytes) -> Lost:
        fate = f"had no end after {self.timeout:g} s" if status is None else describe_exit(status)
        message = f"its process {fate}\n{printed.decode(errors='replace')}".strip()
        return Lost("timeout" if status is None else "crashed", message)

    def close(self) -> None:
        """It starts again when it is needed."""
        if self._worker is not None:
            for each in self._worker:
                each.close()
        self._worker = None


def _caught(function: Callable[..., Any], *args: object) -> tuple[Any, Error | None]:
    try:
        return function(*args), None
    except Error as error:
        return None, error


def stamp(*paths: str | Path) -> str:
    """Changes when one of the files is replaced."""
    return repr([(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)])
