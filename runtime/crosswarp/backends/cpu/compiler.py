"""The host's C compiler, which turns kernels into shared libraries."""

import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from crosswarp.errors import CompileError, DeviceError
from crosswarp.runtime.cache import cached_file

# A kernel may see one array as two types, and never reads errno.
_FLAGS = ("-std=gnu11", "-O3", "-fPIC", "-shared", "-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=fast")
# Not -ffast-math, whose start-up code would make the whole process flush denormals.
_FAST_MATH = ("-fassociative-math", "-freciprocal-math", "-fno-signed-zeros", "-fno-trapping-math")
_OPENMP_PROBE = "int probe(int n) {\n#pragma omp parallel reduction(+ : n)\n++n;\nreturn n;\n}\n"


def _remedy() -> str:
    command = "xcode-select --install" if platform.system() == "Darwin" else "apt install gcc"
    return f"install GCC or Clang (`{command}`), or name one in CC"


class CCompiler:
    """The one that `CC` names, or else the first of cc, gcc and clang."""

    def __init__(self) -> None:
        # Kernels call aligned_alloc, which no C library of Windows has.
        if platform.system() == "Windows":
            raise DeviceError("the cpu target needs Linux or macOS; on Windows, use WSL")
        chosen = os.environ.get("CC", "").strip()
        try:
            candidates = [shlex.split(chosen)] if chosen else [["cc"], ["gcc"], ["clang"]]
        except ValueError:
            candidates = []
        found = next((command for command in candidates if shutil.which(command[0])), None)
        if found is None:
            missing = f"CC is `{chosen}`, which is not a program" if chosen else "there is no C compiler on PATH"
            raise DeviceError(f"{missing}; {_remedy()}")
        self._command = found
        self.version = self._run(["--version"]).stdout.partition("\n")[0]
        self._native, self._predefined = self._describe_processor()

    def _run(self, arguments: Sequence[str], source: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self._command, *arguments]
        return subprocess.run(command, input=source, capture_output=True, encoding="utf-8", errors="replace")

    def _describe_processor(self) -> tuple[list[str], str]:
        """The flags for this processor, and the macros that they define, which name its features."""
        for flags in (["-march=native"], ["-mcpu=native"], []):
            macros = self._run([*flags, "-dM", "-E", "-x", "c", "-"])
            if macros.returncode == 0 and "__GNUC__" in macros.stdout:
                return flags, "\n".join(sorted(macros.stdout.splitlines()))
        raise DeviceError(
            f"`{shlex.join(self._command)}` does not work as a C compiler ({macros.stderr.strip()}); {_remedy()}"
        )

    def defines(self, macro: str) -> bool:
        return f"#define {macro} " in self._predefined

    @cached_property
    def _openmp(self) -> list[str]:
        try:
            self._library(_OPENMP_PROBE, ["-fopenmp"], "a test of OpenMP")
        except CompileError:
            return []
        return ["-fopenmp"]

    def compile(self, source: str, name: str, fast_math: bool = False, processor: str | None = None) -> Path:
        tuning = [f"-march={processor}"] if processor else self._native
        return self._library(source, [*tuning, *self._openmp, *(_FAST_MATH if fast_math else ())], f"kernel `{name}`")

    def _library(self, source: str, flags: Sequence[str], what: str) -> Path:
        def produce(path: Path) -> None:
            result = self._run([*_FLAGS, *flags, "-Wno-psabi", "-x", "c", "-", "-o", str(path), "-lm"], source)
            if result.returncode:
                raise CompileError(f"{self.version} refused {what}:\n{result.stderr}")

        return cached_file([*self._command, self.version, self._predefined, *_FLAGS, *flags, source], ".so", produce)
