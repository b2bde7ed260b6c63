"""The README's command here and in a release, one after the other, each with empty caches and then with full ones.

    python -m benchmarks.default_run [COMMIT]

It needs the repository's history, and a machine that does nothing else.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE, GOAL = "af4aaa6", 1.3
COMMAND = ("scripts/run", "pytest", "--targets=cuda,opencl,vulkan")


def timed(command: Sequence[str], checkout: Path, caches: Path) -> float:
    """The drivers keep their caches under XDG_CACHE_HOME."""
    variables = os.environ | {"CROSSWARP_CACHE_DIR": str(caches / "crosswarp"), "XDG_CACHE_HOME": str(caches)}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    print(
        done.stdout[0 if done.returncode else done.stdout.rfind("\ntotal ") :], done.stderr, file=sys.stderr, flush=True
    )
    if done.returncode:
        raise SystemExit(f"the command failed in {checkout}, so its time shows nothing")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit", nargs="?", default=RELEASE)
    commit = parser.parse_args().commit
    with tempfile.TemporaryDirectory() as folder:
        release = Path(folder, "release")
        subprocess.run(["git", "clone", "--quiet", ROOT, release], check=True)
        subprocess.run(["git", "checkout", "--quiet", "--detach", commit], cwd=release, check=True)
        checkouts = {"release": release, "here": ROOT}
        for checkout in checkouts.values():  # Installing is not timed.
            subprocess.run([*COMMAND[:2], "--version"], cwd=checkout, check=True)
        rows = {
            caches: [timed(COMMAND, checkout, Path(folder, f"caches-{name}")) for name, checkout in checkouts.items()]
            for caches in ("Empty", "Full")
        }
    print(f"| Caches | At {commit} | Here | Ratio | Goal of {GOAL} |\n|---|---|---|---|---|")
    for caches, (before, now) in rows.items():
        verdict = "Met" if now <= GOAL * before else "Missed"
        print(f"| {caches} | {before:.0f} s | {now:.0f} s | {now / before:.2f} | {verdict} |")


if __name__ == "__main__":
    main()
