"""The suites on the fleet and on one profile, each with empty caches, and with `--warm` then with full ones.

    python -m benchmarks.fleet [--warm] [--report PATH] [pytest's arguments]

It needs a machine that does nothing else.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.default_run import ROOT, timed
from crosswarp.runtime.profile import fleet

GOAL = 4
ONE = "vulkan -profile=amd-wave32"
"""It lacks no type, so it runs nearly every test, and its API is the one that compiles fastest."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--warm", action="store_true")
    parser.add_argument("--report", help="where to write the fleet's report, as JSON")
    given, rest = parser.parse_known_args()
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", *rest]
    report = [f"--conformance-json={Path(given.report).absolute()}"] if given.report else []
    runs = {"one": [*command, f"--targets={ONE}"], "fleet": [*command, "--targets=fleet", *report]}
    print(f"| Caches | `{ONE}` | {len(fleet())} profiles | Ratio | Goal of {GOAL} |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for caches in ("Empty", "Full")[: 1 + given.warm]:
            one, all_ = (timed(each, ROOT, Path(folder, name)) for name, each in runs.items())
            verdict = "Met" if all_ <= GOAL * one else "Missed"
            print(f"| {caches} | {one:.0f} s | {all_:.0f} s | {all_ / one:.1f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
