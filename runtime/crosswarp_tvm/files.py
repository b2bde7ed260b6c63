"""`tvm.contrib.utils`."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path


class TempDirectory:
    """A new folder, which goes with this object."""

    def __init__(self, custom_path: str | None = None) -> None:
        if custom_path:
            os.mkdir(custom_path)  # Refuses one that is there, which must not be removed later.
        self.temp_dir = custom_path or tempfile.mkdtemp()
        self.path = Path(self.temp_dir).absolute()
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def relpath(self, name: str) -> str:
        return os.path.join(self.temp_dir, name)

    def __truediv__(self, name: str | Path) -> Path:
        return self.path / name

    def listdir(self) -> list[str]:
        return os.listdir(self.path)
