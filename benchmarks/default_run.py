"""The tests of a release's default run, there and here, each with empty caches and then with full ones.

    python -m benchmarks.default_run [COMMIT]

It needs the repository's history, and a machine that does nothing else.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RELEASE, GOALS = "af4aaa6", {"Empty": 0.8, "Full": 0.4}
COMMAND = ("scripts/run", "pytest", "--targets=cuda,opencl,vulkan")
_ONLY = "CROSSWARP_BENCHMARK_TESTS"


def with_caches(caches: Path) -> dict[str, str]:
    """The drivers keep theirs under XDG_CACHE_HOME. Python keeps its compiled modules, as it does by default."""
    variables = os.environ | {"CROSSWARP_CACHE_DIR": str(caches / "crosswarp"), "XDG_CACHE_HOME": str(caches)}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    return variables


def timed(command: Sequence[str], checkout: Path, caches: Path, may_fail: bool = False) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=with_caches(caches), capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    print(
        done.stdout[0 if done.returncode else done.stdout.rfind("\ntotal ") :], done.stderr, file=sys.stderr, flush=True
    )
    if done.returncode and not (may_fail and done.returncode == pytest.ExitCode.TESTS_FAILED):
        raise SystemExit(f"the command failed in {checkout}, so its time shows nothing")
    return seconds


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """As a plugin, this module leaves out the tests that are newer than the release."""
    wanted = set(Path(os.environ[_ONLY]).read_text().splitlines())
    items[:] = [item for item in items if item.nodeid in wanted]


def _tests(checkout: Path, caches: Path) -> set[str]:
    """This also installs, which is not timed."""
    command = [*COMMAND, "--collect-only", "-q"]
    listed = subprocess.check_output(command, cwd=checkout, env=with_caches(caches), text=True)
    return set(re.findall(r"(?m)^suites/\S+::.*$", listed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit", nargs="?", default=RELEASE)
    commit = parser.parse_args().commit
    with tempfile.TemporaryDirectory() as name:
        folder, release = Path(name), Path(name, "release")
        subprocess.run(["git", "clone", "--quiet", ROOT, release], check=True)
        subprocess.run(["git", "checkout", "--quiet", "--detach", commit], cwd=release, check=True)
        theirs, ours = (_tests(checkout, folder / "unused") for checkout in (release, ROOT))
        print(f"{len(theirs & ours)} of the {len(theirs)} tests of {commit} are here", *sorted(theirs - ours), sep="\n")
        (folder / "tests").write_text("\n".join(theirs))
        gone = [f"--deselect={each}" for each in theirs - ours]
        os.environ[_ONLY] = str(folder / "tests")
        print(f"| Caches | At {commit} | Here | Ratio | Goal |\n|---|---|---|---|---|")
        for caches, goal in GOALS.items():
            # The release has no workaround for lavapipe's rounding on processors without AVX-512.
            before = timed([*COMMAND, *gone], release, folder / "theirs", may_fail=True)
            now = timed([*COMMAND, "-p", "benchmarks.default_run"], ROOT, folder / "ours")
            verdict = f"{goal}, {'met' if now <= goal * before else 'missed'}"
            print(f"| {caches} | {before:.0f} s | {now:.0f} s | {now / before:.2f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
