"""How long a `.cu` file takes from its text to a verdict, here and in a release.

    python -m benchmarks.cuda_files [COMMIT]

Each figure is the least of three, in fresh processes. It needs the repository's history, GCC for the release, and a
machine that does nothing else.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from benchmarks.default_run import RELEASE, ROOT

_REPEATS, _SHORT, _LONG, _GROWTH_GOAL = 3, 1_000, 10_000, 12
_SMALL = """__global__ void k(int* a) {
    __shared__ int tile[64];
    tile[threadIdx.x] = a[threadIdx.x] + %d;
    a[threadIdx.x] = tile[63 - threadIdx.x];
}"""
_PROGRAM = """
import sys, time
import numpy as np
import crosswarp as cw
assert cw.__file__.startswith(sys.argv[2])
start = time.perf_counter()
result = cw.check(cw.load_kernel(sys.argv[1]).bind(1, 64), np.zeros(64, "int32"))
assert {finding.kind for finding in result.findings} == {"race"}, result
print(time.perf_counter() - start)
"""


def long_kernel(lines: int) -> str:
    """Its only race is on its last line, so a verdict needs them all."""
    steps = "".join(f"    x = (x ^ {i}u) * 3u + a[(threadIdx.x + {i}) % 63];\n" for i in range(lines))
    return f"__global__ void k(int* a) {{\n    unsigned x = threadIdx.x;\n{steps}    a[63] = x;\n}}"


def seconds(runtime: Path, text: str, warm_up: str | None = None) -> float:
    """With an empty cache, or with one that holds only what another file has left."""
    times = []
    for _ in range(_REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            variables = os.environ | {"CROSSWARP_CACHE_DIR": f"{folder}/cache", "PYTHONPATH": str(runtime)}
            for each in filter(None, (warm_up, text)):
                (path := Path(folder, "k.cu")).write_text(each)
                command = [sys.executable, "-c", _PROGRAM, str(path), str(runtime)]
                done = subprocess.run(command, env=variables, cwd=folder, stdout=subprocess.PIPE, check=True)
        times.append(float(done.stdout))
    return min(times)


def release_in(folder: Path, commit: str) -> Path:
    """Its package, with the entry point by which it finds its own `cuda` back end."""
    archive = subprocess.run(["git", "archive", commit, "runtime"], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    project = subprocess.check_output(["git", "show", f"{commit}:pyproject.toml"], cwd=ROOT, text=True)
    points = tomllib.loads(project)["project"]["entry-points"]["crosswarp.backends"]
    (metadata := folder / "runtime" / "crosswarp-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: crosswarp\nVersion: 0\n")
    lines = (f"{name} = {value}\n" for name, value in points.items())
    (metadata / "entry_points.txt").write_text("".join(["[crosswarp.backends]\n", *lines]))
    return folder / "runtime"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit", nargs="?", default=RELEASE)
    commit = parser.parse_args().commit
    cases = {
        "A small file, with an empty cache": (_SMALL % 1, None),
        "A second small file": (_SMALL % 1, _SMALL % 2),
        f"{_SHORT:,} lines": (long_kernel(_SHORT), _SMALL % 2),
        f"{_LONG:,} lines": (long_kernel(_LONG), _SMALL % 2),
    }
    print(f"| File | At {commit} | Here | Ratio |\n|---|---|---|---|")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        runtimes = release_in(Path(folder).resolve(), commit), ROOT / "runtime"
        for name, case in cases.items():
            before, now = (seconds(runtime, *case) for runtime in runtimes)
            rows.append((before, now))
            print(f"| {name} | {before:.2f} s | {now:.2f} s | {now / before:.2f} |", flush=True)
    cold, _, short, long = rows
    growth = long[1] / short[1]
    print(f"\nAn empty cache takes no longer than at {commit}: {'met' if cold[1] <= cold[0] else 'MISSED'}")
    print(
        f"Ten times the lines take {growth:.1f} times as long, and {long[0] / short[0]:.1f} times at {commit} "
        f"(goal {_GROWTH_GOAL}: {'met' if growth <= _GROWTH_GOAL else 'MISSED'})"
    )


if __name__ == "__main__":
    main()
