"""Read a `.comp` file, which glslang compiles to SPIR-V."""

import re
import shutil
import subprocess
from pathlib import Path

from crosswarp.checker.listing import Listing
from crosswarp.errors import CompileError, DeviceError
from crosswarp.frontends.files import Files
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.spirv import read_binary
from crosswarp.runtime.cache import cached_file

_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*", re.MULTILINE)


def read(request: Request) -> Entry:
    source, binary = _compiled(request.files())
    return read_binary(request.path, binary, request.entry, source)


def _compiled(files: Files) -> tuple[str, bytes]:
    """The source and the binary."""
    program = shutil.which("glslangValidator") or shutil.which("glslang")
    if program is None:
        raise DeviceError(f"{files.path} needs glslangValidator: `apt install glslang-tools`, or load a .spv file")
    source = files.joined()
    listing = Listing(source, files.texts)
    # Nothing may come before the version, not even a macro.
    version = _VERSION.search(listing.text)
    text = f"{version[0] if version else ''}\n{_VERSION.sub('', listing.text)}"

    def where(found: re.Match[str]) -> str:
        return "{}:{}:".format(*listing.origins[min(max(int(found[1]) - 2, 0), len(listing.origins) - 1)])

    def produce(path: Path) -> None:
        (path.parent / "kernel.comp").write_text(text, encoding="utf-8")
        command = [program, "--quiet", "--target-env", "vulkan1.1", "-o", path.name, "kernel.comp"]
        done = subprocess.run(command, cwd=path.parent, capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode:
            log = re.sub(r"kernel\.comp:(\d+):", where, (done.stdout + done.stderr).removeprefix("kernel.comp\n"))
            raise CompileError(f"{files.path} does not compile:\n{log}")

    return source, cached_file([program, str(Path(program).stat().st_mtime), text], ".spv", produce).read_bytes()
