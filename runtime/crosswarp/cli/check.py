"""Check the kernels of files and folders for races and other faults, with no GPU.

What is not given is guessed. The status is 0 with no findings, 1 with findings, and 2 where a kernel could not be
checked. A finding that may come from a guess is shown as possible, and does not set the status. A kernel that one
of --compilers refuses counts as a finding. One that needs what a --profile lacks is listed, as an xfail would be.
"""

import argparse
import io
import math
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="FILE", help="a kernel's file, or a folder of them")
    add("--entry", metavar="NAME", help="one kernel, such as 'reduce<float, 256>' (default: each)")
    add("--grid", metavar="X[,Y[,Z]]", help="in blocks, such as 4 or 'cdiv(n, 64)'")
    add("--block", metavar="X[,Y[,Z]]", help="in threads")
    many = {"action": "append", "default": [], "metavar": "NAME=VALUE"}
    add("--arg", **many, help="n=50, y=float32[n], x=data.npy or p=null")  # type: ignore[arg-type]
    add("--constant", **many, help="a specialization constant, or a __constant__ variable")  # type: ignore[arg-type]
    add("--shared-bytes", metavar="BYTES", help="of dynamic shared memory, or of each __local parameter")
    add("--warp-size", type=int, metavar="LANES", help="check at this width alone")
    add("--sweep", metavar="NAME=FIRST..LAST", help="find the smallest size that fails")
    add("-D", action="append", default=[], dest="defines", metavar="NAME[=VALUE]", help="define a macro")
    add("-I", action="append", default=[], dest="include_dirs", type=Path, metavar="FOLDER", help="search for headers")
    add("--compile-commands", type=Path, metavar="PATH", help="take -D and -I from this compile_commands.json")
    listed = {"action": "append", "default": []}
    add("--profile", **listed, metavar="NAME|FILE|fleet", help="compare each kernel's needs with these devices")  # type: ignore[arg-type]
    add("--compilers", **listed, metavar="NAMES", help="also compile it with radv, ocloc, ptxas or metal")  # type: ignore[arg-type]
    add("--compiler-timeout", type=_seconds, metavar="SECONDS", help="for one kernel, or 0 for none (default: 60)")
    add("--allowances", type=Path, metavar="FILE", help="findings to allow (default: crosswarp-allow.toml)")
    add("--sarif", type=Path, metavar="PATH", help="write the findings as SARIF")
    add("--lcov", type=Path, metavar="PATH", help="write which lines and branches were run")
    add("--allow-empty", action="store_true", help="succeed though the files have no kernel")


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def run(arguments: argparse.Namespace) -> int:
    from crosswarp import vendors
    from crosswarp.screening.command import Outputs, screen
    from crosswarp.screening.elsewhere import Elsewhere, chosen_profiles
    from crosswarp.screening.wanted import Sweep, Wanted, assignments

    if isinstance(sys.stdout, io.TextIOWrapper):  # A kernel's text may have letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    wanted = Wanted(
        *(arguments.entry, arguments.grid, arguments.block, arguments.shared_bytes, arguments.warp_size),
        sweep=None if arguments.sweep is None else Sweep.parse(arguments.sweep),
        args=assignments("--arg", arguments.arg),
        constants=assignments("--constant", arguments.constant),
        defines=assignments("-D", arguments.defines, "1"),
        include_dirs=tuple(arguments.include_dirs),
    )
    outputs = Outputs(arguments.sarif, arguments.lcov)
    profiles = chosen_profiles(arguments.profile)
    with ExitStack() as stack:
        compilers = [
            stack.enter_context(closing(each))
            for each in vendors.chosen(arguments.compilers, arguments.compiler_timeout)
        ]
        settings = arguments.compile_commands, arguments.allowances, outputs, arguments.allow_empty
        return screen(arguments.paths, wanted, *settings, Elsewhere(profiles, compilers))
