"""Show this machine's devices and their capabilities."""

import argparse
import json
import sys

from crosswarp.cli import _screen
from crosswarp.discovery.survey import survey
from crosswarp.report.model import FORMAT, to_plain
from crosswarp.target.registry import find_kind, kinds


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kinds", nargs="*", metavar="KIND", help="only these kinds of target")
    parser.add_argument("--json", action="store_true", help="print the `devices` of a conformance report")


def run(arguments: argparse.Namespace) -> int:
    from crosswarp.report.terminal import render_capabilities

    surveys = survey([kind.name for kind in [*map(find_kind, arguments.kinds)] or kinds()])
    devices = [device for found in surveys.values() for device in found.devices]
    if arguments.json:
        print(json.dumps({"format": FORMAT, "devices": to_plain(devices)}, indent=1))
    elif devices:
        print(render_capabilities(devices, _screen.width(), _screen.has_color()))
    for kind, found in surveys.items():
        for line in found.broken + [f"There is no {kind} device; see `crosswarp doctor`."] * (not found.devices):
            print(line, file=sys.stderr)
    return 0 if devices else 1
