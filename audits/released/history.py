"""The release's files, from git."""

import io
import subprocess
import zipfile
from pathlib import Path

RELEASE = "af4aaa67d1716caedc9cc7992cc068373d756f12"
ROOT = Path(__file__).parents[2]


class HistoryMissing(Exception):
    pass


def archive(*paths: str) -> zipfile.ZipFile:
    done = subprocess.run(["git", "archive", "--format=zip", RELEASE, *paths], cwd=ROOT, capture_output=True)
    if done.returncode:
        raise HistoryMissing(
            f"git cannot read the release {RELEASE[:7]} ({done.stderr.decode().strip()}). "
            "This needs a clone with its history; in a shallow one, run `git fetch --unshallow`."
        )
    return zipfile.ZipFile(io.BytesIO(done.stdout))


def text(path: str) -> str:
    return archive(path).read(path).decode()
