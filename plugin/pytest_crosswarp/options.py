"""The command line, ini settings and markers."""

import argparse
import math
import os
from pathlib import Path

import pytest

from pytest_crosswarp.hooks import Conventions, conventions

TARGETS_VARIABLE = "CROSSWARP_TARGETS"
DEFAULT_TIMEOUT = 300.0
DEFAULT_WORKERS_PER_GPU = 4
WATCHABLE = ("pyopencl", "triton")

MARKERS = (
    "full: run only under --full",
    "large: too big for slow simulators; has its GPU to itself under xdist",
    "gpu: uses a CUDA, OpenCL or Vulkan device",
    "device_timeout(seconds): this test's own --device-timeout",
    "allow_weak(reason): this test is meant to pass weakly, so --strict-verdicts lets it",
    "crosswarp(...): set by crosswarp.testing and the `target` fixture; not for direct use",
)


def add(parser: pytest.Parser) -> None:
    group = parser.getgroup("crosswarp", "running on devices (crosswarp)")

    def option(flag: str, help: str, **settings: object) -> None:
        group.addoption(flag, dest="crosswarp_" + flag[2:].replace("-", "_"), help=help, **settings)

    option(
        "--targets",
        "kinds (cuda), devices (vulkan:1), `fleet` or full target strings ('vulkan -profile=adreno'), "
        "separated by commas, or by ';' if one has a space. "
        f"Default: ${TARGETS_VARIABLE}, the crosswarp_targets setting, or every CUDA, OpenCL and Vulkan device",
        metavar="TARGETS",
    )
    option("--allow-missing-targets", "report a target with no device as not run, and go on", action="store_true")
    option("--require-hardware", "count emulated, simulated and software devices as missing", action="store_true")
    option("--worst-case", "simulate each device with every freedom that its API leaves", action="store_true")
    option("--without-capability", "run as if the devices lacked these", metavar="NAMES", action="append")
    option("--check-kernels", "check each launch before its driver gets it. Default: on", choices=("on", "off"))
    option("--reuse-launches", "let the checker run equal launches once. Default: on", choices=("on", "off"))
    option(
        "--watch",
        f"check the kernels that tests launch through these libraries, separated by commas: {', '.join(WATCHABLE)}",
        metavar="LIBRARIES",
        type=_libraries,
        action="extend",
    )
    option(
        "--compilers",
        "also give each kernel to these GPU vendors' compilers, which need no GPU, separated by commas: radv, ocloc, "
        "ptxas, metal. Each may name its device, as in ptxas:sm_90",
        metavar="NAMES",
        action="append",
    )
    option(
        "--compiler-timeout",
        "the limit for one kernel in one of those compilers, or 0 for none. Default: 60",
        metavar="SECONDS",
        type=_seconds,
    )
    option(
        "--device-timeout",
        f"the limit for one device test, or 0 for none. Default: {DEFAULT_TIMEOUT:g}",
        metavar="SECONDS",
        type=_seconds,
    )
    option(
        "--device-isolation",
        "run files with device tests in a process that is replaced when it dies. Default: on, except under --pdb",
        choices=("on", "off"),
    )
    option(
        "--workers-per-gpu",
        f"how many xdist workers may use one GPU at a time. Default: {DEFAULT_WORKERS_PER_GPU}",
        metavar="COUNT",
        type=_count,
    )
    option("--allowances", "a TOML file that allows findings. Default: crosswarp-allow.toml", metavar="FILE")
    option("--expectations", "a TOML file of known failures", metavar="FILE")
    option("--write-expectations", "add an entry for each failure of this run to this file", metavar="FILE")
    option("--strict-verdicts", "fail a weak pass, such as one on two identical inputs", action="store_true")
    option("--full", "add the tests and parameters marked `full`", action="store_true")
    option("--conformance-json", "write the report as JSON", metavar="PATH")
    option("--conformance-html", "write the report as one HTML page", metavar="PATH")
    option("--kernel-lcov", "write the coverage of kernel files as LCOV", metavar="PATH")
    parser.addini("crosswarp_targets", "the default for --targets")


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def marked_timeout(item: pytest.Item, mark: pytest.Mark) -> float:
    try:
        return _seconds(", ".join(map(str, [*mark.args, *mark.kwargs.values()])))
    except argparse.ArgumentTypeError as error:
        raise pytest.UsageError(f"the device_timeout of {item.nodeid}: {error}") from None


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _libraries(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in WATCHABLE]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(WATCHABLE)}")
    return names


def path(config: pytest.Config, name: str) -> Path | None:
    """From where pytest was started, wherever a test has gone since."""
    given: str | None = config.getoption(f"crosswarp_{name}")
    return config.invocation_params.dir / os.path.expanduser(given) if given else None


def any_given(config: pytest.Config) -> bool:
    given = vars(config.option)
    return any(given[name] is not None and given[name] is not False for name in given if name.startswith("crosswarp_"))


def named_targets(config: pytest.Config) -> str | None:
    given: str | None = config.getoption("crosswarp_targets")
    if given is not None:
        return given
    return targets_in_environment() or config.getini("crosswarp_targets").strip() or None


def targets_in_environment() -> str | None:
    other = (conventions() or Conventions()).targets_variable
    return next(filter(None, (os.environ.get(name, "").strip() for name in (TARGETS_VARIABLE, other))), None)
