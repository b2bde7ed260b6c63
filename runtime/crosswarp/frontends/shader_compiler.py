"""Run a program that compiles a shader to SPIR-V."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from crosswarp.errors import CompileError
from crosswarp.frontends.files import Files, read_text
from crosswarp.spirv.debug import strings

OUTPUT = "kernel.spv"


def compiled(path: Path, command: Sequence[str], inputs: Mapping[str, str] | None = None) -> bytes:
    """The command runs in a new folder that holds `inputs`, and writes `OUTPUT` there."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (inputs or {}).items():
            Path(folder, name).write_text(text, encoding="utf-8")
        command = [os.path.abspath(command[0]), *command[1:]]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
        except (OSError, ValueError) as error:
            raise CompileError(f"cannot run {command[0]} for {path}: {error}") from None
        if done.returncode == 0 and Path(folder, OUTPUT).exists():
            return Path(folder, OUTPUT).read_bytes()
    log = re.sub(r"\x1b\[[\d;]*m", "", (done.stdout + done.stderr).decode(errors="replace")).strip()
    silent = f"{Path(command[0]).name} gave no code, and ended with status {done.returncode}"
    raise CompileError(f"{path} does not compile:\n{log or silent}")


def preprocessor_options(files: Files) -> Iterable[str]:
    yield from (f"-I{folder.resolve()}" for folder in files.include_dirs)
    yield from (f"-D{name}={value}" for name, value in files.defines.items())


def cited_files(binary: bytes) -> dict[str, str]:
    """The text of the files that a compiler has just read by itself."""
    names = (name for name in strings(binary).values() if os.path.isabs(name) and os.path.isfile(name))
    return {name: read_text(Path(name)) for name in names}
