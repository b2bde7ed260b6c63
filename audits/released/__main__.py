"""Run the latest release's tests and examples against this tree. Other arguments go to pytest, as `-n 2` and `-k`."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from audits.released import history, staging

QUICK = (
    "checks/test_docs.py::test_page_runs[docs/backends.md]",
    "checks/test_docs.py::test_example_runs_outside_the_checkout[accelerator.py]",
    "plugin/tests/test_parametrization.py::test_parameters_and_explicit_targets",
    "runtime/tests/checker/test_check.py::test_the_postprocessed_source_is_what_is_checked",
    "runtime/tests/compat/test_autotvm.py",
    "runtime/tests/compat/test_names.py",
    "runtime/tests/handwritten/test_opencl_and_vulkan.py::test_a_shader_keeps_its_own_bindings_and_local_size",
    "runtime/tests/npu/test_legality.py",
    "runtime/tests/ops/test_arguments.py",
    "runtime/tests/runtime/test_arguments.py",
    "runtime/tests/target/test_target.py",
    "runtime/tests/te/test_illegal_schedules.py",
    "runtime/tests/tir/test_construct.py",
    "runtime/tests/tune/test_log.py",
    "suites/crosswarp_suites/test_sync.py::test_transpose_through_shared_memory",
)


def main() -> int | str:
    parser = argparse.ArgumentParser("python -m audits.released", description=__doc__, allow_abbrev=False)
    parser.add_argument("--quick", action="store_true", help="only the fixed part that CI runs")
    options, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="crosswarp-released-") as name:
        folder = Path(name).resolve()
        try:
            staging.stage(folder)
        except (history.HistoryMissing, ValueError) as error:
            return str(error)
        names_and_files = subprocess.run([sys.executable, "-m", "pytest", "-q", staging.HERE], cwd=history.ROOT)
        status = staging.run(folder, [*QUICK, *arguments] if options.quick else arguments)
    return status or ("The release's names or stored files failed, above." if names_and_files.returncode else 0)


if __name__ == "__main__":
    sys.exit(main())
