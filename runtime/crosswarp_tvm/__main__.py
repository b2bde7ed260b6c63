"""Runs a script that was written for TVM."""

import runpy
import sys
from pathlib import Path

from crosswarp_tvm import install

if __name__ == "__main__":
    del sys.argv[0]
    if not sys.argv or not Path(sys.argv[0]).is_file():
        sys.exit("usage: python -m crosswarp_tvm SCRIPT [ARGUMENTS], where SCRIPT is a file")
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    install()
    runpy.run_path(sys.argv[0], run_name="__main__")
