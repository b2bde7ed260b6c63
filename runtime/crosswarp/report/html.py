"""A report as one page that needs no other file. The results travel as JSON, which the page shows only as text."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, replace
from importlib.resources import files

import jinja2
from markupsafe import Markup

from crosswarp.report import summary, tables
from crosswarp.report.compilations import of_compiler, tally
from crosswarp.report.model import BROKEN, Measurement, Report, to_plain

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class _Bar:
    measurement: Measurement
    length: float
    limit: float | None
    """Like `length`, in percent of the row's scale."""


def render(report: Report) -> str:
    assets = files(__package__) / "page"
    script = "\n".join((assets / name).read_text("utf-8") for name in ("findings.js", "tables.js", "report.js"))
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"tally": summary.tally, "figure": _figure, "slug": lambda name: name.split()[-1]}
    environment.filters |= {"counts": summary.check_counts, "gaps": summary.check_gaps, "checks": summary.checks}
    environment.filters |= {"amount": _amount, "breakable": _breakable}
    results = [
        {
            **to_plain(replace(result, lacks=[], modules=[])),
            "lacks": list(map(str, result.unmet)),
            "status": summary.status(result),
            "gaps": summary.check_gaps(summary.checks([result])),
        }
        for result in report.results
    ]
    labels = {device.id: device.label for device in report.devices}
    found = report._portability()
    listed = {"kernels": tables.kernels(found, labels), "compiled": tables.compiled(report)}
    data = json.dumps({"devices": labels, "results": results, "findings": to_plain(report.findings), "tables": listed})
    capabilities = dict.fromkeys(name for device in report.devices for name in device.capabilities)
    return environment.from_string((assets / "report.html").read_text("utf-8")).render(
        report=report,
        suites=summary.by_suite(report),
        columns=summary.by_device(report),
        warnings=summary.warnings(report),
        has_gaps=any(result.outcome not in ("passed", "skipped") for result in report.results),
        has_kernels=bool(found.kernels),
        changes=[summary.gains(each, labels) for each in found.changes],
        compilers=[(each, tally(of_compiler(each, report.compilations))) for each in report.compilers],
        weak=summary.weak_passes(report),
        allowed=summary.weak_passes(report, allowed=True),
        unused=summary.unused_allowances(report),
        broken=sum(result.outcome in BROKEN for result in report.results),
        causes={device: summary.xfail_causes(each) for device, each in summary.by_device(report).items()},
        capabilities={name: [device.capabilities.get(name) for device in report.devices] for name in capabilities},
        measurements=_bars(report),
        style=Markup((assets / "report.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(data.replace("<", "\\u003c")),
    )


def _figure(value: float) -> str:
    return "∞" if value > 1e300 else f"{value:.3g}"


def _amount(value: int) -> str:
    """A limit of ten digits is too wide for a column, and is mostly a power of two or just below one."""
    if value < 10**6:
        return str(value)
    power = (value - 1).bit_length()
    if (below := 2**power - value) > 8:
        return f"{value:,}"
    return f"2{str(power).translate(_SUPERSCRIPTS)}" + f"\xa0-\xa0{below}" * bool(below)


def _breakable(text: str) -> Markup:
    """So that a narrow column breaks it between its parts, rather than at any letter."""
    return Markup("<wbr>").join(re.split(r"(?<=[_,:])", text))


def _bars(report: Report) -> dict[str, list[_Bar | None]]:
    """For each name, the measurement nearest to its limit on each device, on one scale."""
    worst: dict[str, dict[str, Measurement]] = {}
    for result in report.results:
        for each in result.measurements:
            row = worst.setdefault(each.name, {})
            row[result.device] = max(row.get(result.device, each), each, key=lambda m: m.value / (m.limit or 1))
    bars = {}
    for name, row in sorted(worst.items()):
        figures = [figure for each in row.values() for figure in (each.value, each.limit or 0) if figure < 1e300]
        scale = max([*figures, 0]) / 96 or 1
        drawn = {
            device: _Bar(each, min(max(each.value / scale, 0), 100), each.limit and min(each.limit / scale, 100))
            for device, each in row.items()
        }
        bars[name] = [drawn.get(device.id) for device in report.devices]
    return bars
