"""A private temporary folder that stands in for a kernel cache that cannot be written.

The process that makes it hands it to its children, so that they share its entries and do not warn again.
"""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from pathlib import Path

VARIABLE = "_CROSSWARP_SPARE_CACHE"
# Waits for the end of its input, which comes even when its parent is killed.
_SWEEPER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"

_lock = threading.Lock()


def existing() -> Path | None:
    folder = os.environ.get(VARIABLE, "")
    return Path(folder) if os.path.isdir(folder) else None


def get(complaint: str) -> Path:
    """The first call makes it, and warns with `complaint`."""
    with _lock:
        if folder := existing():
            return folder
        folder = Path(tempfile.mkdtemp(prefix="crosswarp-cache-")).absolute()
        sweeper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SWEEPER, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        atexit.register(_remove, folder, sweeper, os.getpid())
        os.environ[VARIABLE] = str(folder)
    warnings.warn(complaint, stacklevel=1)
    return folder


def _remove(folder: Path, sweeper: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
        sweeper.kill()
        sweeper.communicate()
