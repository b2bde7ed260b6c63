"""Hold runs on profiles to what docs/profiles.md says of them.

`predicts` runs the suites on this machine's Vulkan devices and on their exported profiles, and compares each case.
`fits` runs them on every built-in profile, and looks for a built-in operator that xfailed on a limit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from crosswarp.report.model import Report, Result
from crosswarp.runtime.profile import profiles
from crosswarp.target.needs import is_limit
from crosswarp_suites import catalog

_OPERATORS = (*(each.__name__.rpartition(".")[2] for each in catalog.SUITES), "test_dense", "test_graphs", "test_onnx")
"""The other suites write out their kernels or schedules, with the sizes that they are about."""


def _verdict(result: Result | None) -> str:
    return "not run" if result is None else " ".join(filter(None, [result.outcome, result.capability]))


def mispredictions(report: Report, real: str, simulated: str) -> Iterator[str]:
    on_real, on_profile = (
        {each.case: each for each in report.results if each.device == id} for id in (real, simulated)
    )
    if not any(each.launches for each in on_real.values()):
        yield f"no kernel ran on {real}"
    for case in sorted(on_real.keys() | on_profile.keys()):
        if (actual := _verdict(on_real.get(case))) != (predicted := _verdict(on_profile.get(case))):
            yield f"{case}: {actual} on {real}, but {predicted} on {simulated}"


def misfits(report: Report) -> Iterator[str]:
    for result in report.results:
        of_operator = Path(result.nodeid.partition("::")[0]).stem in _OPERATORS
        if result.outcome == "xfailed" and is_limit(result.capability or "") and of_operator:
            yield f"{result.nodeid}: {result.reason}"


def _run(targets: Iterable[str], path: Path, more: Sequence[str]) -> tuple[Report, list[str]]:
    path.unlink(missing_ok=True)
    options = [f"--targets={';'.join(targets)}", f"--conformance-json={path}", *more]
    status = subprocess.run([sys.executable, "-m", "pytest", *options]).returncode
    return Report.load(path), ["the run failed"] * bool(status)


def _predicts(path: Path, more: Sequence[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        export = [sys.executable, "-m", "crosswarp.cli", "devices", "vulkan", "--json", "--export", folder]
        exported = json.loads(subprocess.run(export, check=True, stdout=subprocess.PIPE).stdout)["devices"]
        report, complaints = _run(["vulkan", *(each["target"] for each in exported)], path, more)
    for index, profile in enumerate(exported):
        complaints += mispredictions(report, real := f"vulkan:{index}", profile["id"])
        outcomes = [each.outcome for each in report.results if each.device == real]
        print(f"compared {len(outcomes)} cases, of which {outcomes.count('xfailed')} xfail, with {profile['name']}")
    return complaints


def _fits(path: Path, more: Sequence[str]) -> list[str]:
    report, complaints = _run((str(each.target) for each in profiles()), path, more)
    return [*complaints, *misfits(report)]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m audits.profiles", description=__doc__, allow_abbrev=False)
    parser.add_argument("claim", choices=("predicts", "fits"))
    parser.add_argument("report", type=Path, help="is written by the run. Further arguments go to pytest")
    options, more = parser.parse_known_args(arguments)
    complaints = (_predicts if options.claim == "predicts" else _fits)(options.report, more)
    print("\n".join(complaints) or "as documented")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
