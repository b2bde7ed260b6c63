"""Hold the default devices to an exact list of what they do not run.

The plugin turns any UnsupportedError into an xfail, so a compiler that wrongly refused a kernel would leave the run
green. `python -m audits.xfails REPORT` compares a run's xfails and skips with xfails.toml; `--update` rewrites it.
"""

import argparse
import difflib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

EXPECTED = Path(__file__).with_suffix(".toml")
HEADER = "# [device.capability], then each test with its number of such cases. Written by audits/xfails.py.\n"

# Debian 12's devices, as patterns for "kind name driver". Other versions have other capabilities.
DEFAULT_DEVICES = {
    "cpu": r"^cpu ",
    "emulator": r"^cuda .*emulat",
    "lavapipe": r"^vulkan llvmpipe.*\b22\.3\.",
    "pocl": r"^opencl .*\b3\.1\+debian",
}


def describe(label: str, results: Sequence[dict[str, Any]]) -> str:
    """One device's part of the file. Case ids are left out, since they can hold a device's index or width."""
    counts: dict[str, Counter[str]] = {}
    for result in results:
        if result["outcome"] in ("xfailed", "skipped"):
            test = result["nodeid"].partition("[")[0].rpartition("/")[2]
            counts.setdefault(result["capability"] or result["outcome"], Counter())[test] += 1
    lines = [f"[{label}]"]
    for cause, tests in sorted(counts.items()):
        lines += [f"[{label}.{cause}]", *(f'"{test}" = {count}' for test, count in sorted(tests.items()))]
    return "\n".join(lines)


def observed(report: dict[str, Any]) -> dict[str, str]:
    """The part of the file for each default device that launched a kernel in this run."""
    parts = {}
    for device in report["devices"]:
        results = [result for result in report["results"] if result["device"] == device["id"]]
        for label, pattern in DEFAULT_DEVICES.items():
            matches = re.search(pattern, "{kind} {name} {driver}".format_map(device), re.IGNORECASE)
            if matches and any(result["launches"] for result in results):
                parts[label] = describe(label, results)
    return parts


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m audits.xfails", description=__doc__)
    parser.add_argument("report", type=Path, help="from a run of all the suites with --conformance-json")
    parser.add_argument("--update", action="store_true", help="accept the run's xfails")
    parser.add_argument("--expected", type=Path, default=EXPECTED)
    parser.add_argument(
        "--devices", nargs="+", choices=DEFAULT_DEVICES, default=DEFAULT_DEVICES, help="those it ran on"
    )
    options = parser.parse_args(arguments)

    before = options.expected.read_text()
    parts = {part[1 : part.index("]")]: part.strip() for part in before.split("\n\n")[1:]}
    seen = observed(json.loads(options.report.read_text()))
    after = "\n".join([HEADER, *(f"{part}\n" for _, part in sorted((parts | seen).items()))])
    if absent := sorted(set(options.devices) - seen.keys()):
        print(f"not compared, since no kernel ran on Debian 12's version: {', '.join(absent)}")
        if not seen or os.environ.get("CI"):
            return 1
    if options.update:
        options.expected.write_text(after)
    elif after != before:
        print(*difflib.unified_diff(before.splitlines(), after.splitlines(), "expected", "run", lineterm=""), sep="\n")
        print(f"If the devices are the cause, accept this with: {parser.prog} --update {options.report}")
        return 1
    print(f"xfails are as listed on {', '.join(sorted(seen))}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
