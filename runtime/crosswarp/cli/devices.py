"""Show this machine's devices and their capabilities, or those of profiles."""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from crosswarp.cli import _screen
from crosswarp.discovery.survey import Survey, described, survey
from crosswarp.errors import ArgumentError
from crosswarp.report.model import FORMAT, DeviceInfo, to_plain
from crosswarp.runtime.device import device
from crosswarp.runtime.profile import FLEET, fleet, profiles
from crosswarp.target.registry import find_kind, kinds
from crosswarp.target.target import Target


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kinds",
        nargs="*",
        metavar="KIND",
        help="only these kinds; or `fleet`, or a target such as 'vulkan -profile=mali'",
    )
    parser.add_argument("--json", action="store_true", help="print the `devices` of a conformance report")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--profiles", action="store_true", help="list the built-in profiles, with their sources")
    instead.add_argument(
        "--export", nargs="?", const=".", metavar="FOLDER", help="write a profile of each device. Default folder: ."
    )


def run(arguments: argparse.Namespace) -> int:
    from crosswarp.report.terminal import render_capabilities

    names = [name for name in arguments.kinds if not _simulated(name)]
    devices = [described(device(target)) for name in arguments.kinds for target in _simulated(name)]
    chosen = [kind.name for kind in (map(find_kind, names) if arguments.kinds else kinds())]
    if arguments.profiles:
        devices += [described(device(each.target)) for kind in chosen for each in profiles(kind)]
    surveys = {} if arguments.profiles else survey(chosen)
    devices += [each for found in surveys.values() for each in found.devices]
    if arguments.export is not None:
        devices = _export([*surveys.values()], Path(arguments.export))
    if arguments.json:
        print(json.dumps({"format": FORMAT, "devices": to_plain(devices)}, indent=1))
    elif arguments.export is not None:
        print("\n".join(f"{each.name}\n  --targets={shlex.quote(each.target)}" for each in devices))
    elif arguments.profiles:
        print("\n".join(f"{each.target}: {each.name}\n  {each.source}" for each in devices))
    elif devices:
        print(render_capabilities(devices, _screen.width(), _screen.has_color()))
    for kind, found in surveys.items():
        for line in found.broken + [f"There is no {kind} device; see `crosswarp doctor`."] * (not found.devices):
            print(line, file=sys.stderr)
    return 0 if devices else 1


def _simulated(name: str) -> list[Target]:
    if name.lower() == FLEET:
        return [each.target for each in fleet()]
    return [Target(name)] if "-profile" in name else []


def _export(surveys: Sequence[Survey], folder: Path) -> list[DeviceInfo]:
    """What the files simulate."""
    written = []
    for found in surveys:
        for each in (each for each in found.devices if each.id in found.profiles):
            words = re.findall(r"[a-z0-9]+", f"{each.id} {each.name.partition(' (')[0]}".lower())
            path = folder / f"{'-'.join(words)[:48].rstrip('-')}.json"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(found.profiles[each.id], indent=1) + "\n", "utf-8")
            except OSError as error:
                raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
            written.append(described(device(Target(each.kind).with_attrs(profile=str(path)))))
    if not written:
        raise ArgumentError(
            "there is no device to export: only a CUDA GPU, and OpenCL and Vulkan devices, have profiles"
        )
    return written
