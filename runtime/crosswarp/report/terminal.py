"""Reports as text."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from textwrap import TextWrapper

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from crosswarp.report import compilations, summary
from crosswarp.report.compilations import Compilation, CompilerInfo
from crosswarp.report.model import BROKEN, DeviceInfo, Report, Result
from crosswarp.report.portability import KernelReach, Portability

_STYLES = {"passed": "green", **dict.fromkeys(BROKEN, "bold red")}
_HEAD_BREAKS = re.compile(r"(?=\+)| (?=\()|(?<=:)(?=simulated-)|(?<=:simulated-)")
_WORDS = {summary.IDLE: "no launch"}
_ALLOWANCES_LISTED, _KERNELS_LISTED, _CHANGES_LISTED = 30, 10, 5
_UNLIMITED, _FILES_LISTED = 10_000, 20


def render(report: Report, width: int = 120, color: bool = False) -> str:
    """The table of suite by device, the devices, the xfails, the weak passes, and what the run did not show."""
    results = summary.by_device(report)
    rows = [[Text(suite), *map(_cell, cells.values())] for suite, cells in summary.by_suite(report).items()]
    totals = [
        [Text("total"), *map(_cell, results.values())],
        [Text("launches"), *(Text(str(sum(each.launches for each in column))) for column in results.values())],
    ]
    checks = {device.label: summary.checks(results[device.id]) for device in report.devices}
    counts = [summary.check_counts(each) for each in checks.values()]
    totals += [[Text(name), *(Text(str(each[name])) for each in counts)] for name in (counts[0] if counts else ())]
    parts: list[Table | Text] = [*_tables("suite", report.devices, [rows, totals], width)]
    parts += [Text(f"{device.label}: {device.name}; {device.driver}") for device in report.devices]
    if any(summary.status(result) == summary.IDLE for result in report.results):
        parts.append(Text("no launch: passed, but launched no kernel on its device"))
    causes = {device.label: summary.xfail_causes(results[device.id]) for device in report.devices}
    for label in filter(causes.get, causes):
        parts.append(Text(f"\nxfailed on {label}", "yellow"))
        parts += [Text(f"{count:6} {cause}") for cause, count in causes[label].items()]
    wrapper = TextWrapper(max(width, 20), subsequent_indent=" " * 7, break_long_words=False, break_on_hyphens=False)
    for label, each in checks.items():
        if gaps := summary.check_gaps(each):
            parts.append(Text(f"\nlaunches on {label}", "yellow"))
            parts += [Text(wrapper.fill(f"{count:6} {gap}")) for count, gap in gaps]
    if weak := summary.weak_passes(report):
        parts += [Text("\nweak passes", "yellow"), *(Text(f"  {line}") for line in weak)]
    if allowed := sum(bool(result.weak_allowed) for result in report.results):
        parts.append(Text(f"\nweak passes marked allow_weak: {allowed}"))
    parts += [*_allowances(report), *_coverage(report)]
    if summary.compares_devices(report.devices):
        parts += _portability(report._portability(), {device.id: device.label for device in report.devices}, wrapper)
    parts += _compilers(report.compilers, report.compilations)
    if warnings := summary.warnings(report):
        parts.append(Text("\n" + "\n".join(warnings), "bold yellow"))
    return _printed(parts, color)


def render_kernel_files(report: Report, color: bool = False) -> str:
    """What a run without device tests has to show."""
    parts = [*_allowances(report), *_coverage(report), *_compilers(report.compilers, report.compilations)]
    return _printed([*parts, *map(Text, compilations.idle(report.compilers, report.compilations))], color)


def _portability(found: Portability, labels: Mapping[str, str], wrapper: TextWrapper) -> Iterator[Text]:
    if least := Counter(device for each in found.kernels for device in each.least or [""]):
        yield Text("\nkernels, by the least device of each kind that can run them")
        yield from (Text(f"{count:6} {labels.get(device, 'none')}") for device, count in least.most_common())
    alike: dict[tuple[str, ...], list[KernelReach]] = {}
    for each in sorted(found.kernels, key=lambda each: -len(each.change.steps[0].devices) if each.change else 0):
        if each.refused:
            alike.setdefault((each.kernel, *_reach(each, labels)), []).append(each)
    if alike:
        yield Text("\nkernels that some device cannot run", "yellow")
    for (kernel, *lines), (first, *rest) in list(alike.items())[:_KERNELS_LISTED]:
        yield Text(f"  {kernel} in {first.test}" + f" and {summary.counted(len(rest), 'more test')}" * bool(rest))
        yield from (Text(wrapper.fill(f"    {line}")) for line in lines)
    if left := sum(map(len, list(alike.values())[_KERNELS_LISTED:])):
        yield Text(f"  and {left} more, which the HTML report has")
    if found.changes:
        yield Text("\nthe changes that would gain the most, each by itself", "yellow")
    for best, *lesser in (summary.gains(each, labels) for each in found.changes[:_CHANGES_LISTED]):
        yield from (Text(wrapper.fill(line)) for line in (f"  {best}", *(f"    {each}" for each in lesser)))


def _reach(reach: KernelReach, labels: Mapping[str, str]) -> Iterator[str]:
    lacks = summary.spelled(lack for each in reach.refused for lack in each.lacks)
    tried = reach.fits + len(reach.refused) + len(reach.failed)
    yield f"{len(reach.refused)} of {summary.counted(tried, 'device')} cannot meet {lacks}"
    yield f"least device: {', '.join(labels[each] for each in reach.least) or 'none'}"
    yield summary.gain_of(reach)


def _compilers(compilers: Sequence[CompilerInfo], made: Sequence[Compilation]) -> Iterator[Text]:
    for compiler in compilers:
        own = compilations.of_compiler(compiler, made)
        counts = compilations.tally(own)
        style = "bold red" if any(each.is_fault for each in own) else "" if counts.keys() == {"compiled"} else "yellow"
        yield Text(f"\nkernels given to {compiler.name}, to compile only: {compiler.device}; {compiler.version}", style)
        yield Text("  " + (", ".join(f"{count} {name}" for name, count in counts.items()) or "none"))
        lacking: dict[str, list[Compilation]] = {}
        for each in filter(lambda each: each.lacks, own):
            lacking.setdefault(repr([lack.capability for lack in each.lacks]), []).append(each)
        for group in sorted(lacking.values(), key=len, reverse=True):
            yield Text(f"{len(group):6} needs {summary.spelled(lack for each in group for lack in each.lacks)}")
        # Those that fail or spill, and else the one with the most registers.
        notable = [each for each in own if each.is_fault or each.spill_bytes]
        notable = notable or [each for each in own if each.registers][:1]
        for each in notable[:_KERNELS_LISTED]:
            yield Text(f"  {each.kernel} in {summary.some(each.tests)}: {each.summary.splitlines()[0]}")
        if notable[_KERNELS_LISTED:]:
            yield Text(f"  and {len(notable) - _KERNELS_LISTED} more that fail or spill, which the HTML report has")


def _allowances(report: Report) -> Iterator[Text]:
    allowed, unused = summary.allowed_findings(report), summary.unused_allowances(report)
    for title, lines in ((f"allowed findings: {len(allowed)}", allowed), ("allowances that matched nothing", unused)):
        if lines:
            yield from (Text(f"\n{title}", "yellow"), *(Text(f"  {line}") for line in lines[:_ALLOWANCES_LISTED]))
        if lines[_ALLOWANCES_LISTED:]:
            yield Text(f"  and {len(lines) - _ALLOWANCES_LISTED} more, which the HTML report has")


def _coverage(report: Report) -> list[Text]:
    if not report.coverage:
        return []
    gaps = [each for each in report.coverage if not each.is_whole]
    whole = len(report.coverage) - len(gaps)
    lines = [
        f"{whole} of {len(report.coverage)} had every line run and every branch taken",
        *map(str, gaps[:_FILES_LISTED]),
    ]
    lines += [f"and {len(gaps) - _FILES_LISTED} more, which the HTML report has"] * (len(gaps) > _FILES_LISTED)
    return [Text("\ncoverage of kernel files", "yellow" if gaps else ""), *(Text(f"  {line}") for line in lines)]


def render_capabilities(devices: Sequence[DeviceInfo], width: int = 120, color: bool = False) -> str:
    names = dict.fromkeys(name for device in devices for name in device.capabilities)
    rows = [[Text(name), *(_capability(device.capabilities.get(name)) for device in devices)] for name in names]
    legend = [Text(f"{device.label}: {device.name}; {device.driver}") for device in devices]
    return _printed([*_tables("capability", devices, [rows], width), *legend], color)


def _capability(value: object) -> Text:
    if isinstance(value, bool):
        return Text("yes", "green") if value else Text("no", "yellow")
    return Text("-" if value is None else str(value))


def _cell(results: Iterable[Result]) -> Text:
    counts = summary.tally(results)
    lines = [Text(f"{count} {_WORDS.get(name, name)}", _STYLES.get(name, "yellow")) for name, count in counts.items()]
    return Text("\n").join(lines) if lines else Text("-")


def _tables(
    corner: str, devices: Sequence[DeviceInfo], sections: list[list[list[Text]]], width: int
) -> Iterable[Table]:
    """One table, or several where the devices do not fit side by side. Nothing is ever cut short."""
    heads = [corner, *(_HEAD_BREAKS.sub("\n", device.label) for device in devices)]
    rows = [[*map(Text, heads)], *(row for section in sections for row in section)]
    widths = [3 + max(line.cell_len for cell in column for line in cell.split()) for column in zip(*rows, strict=True)]
    groups: list[list[int]] = []
    for column in range(1, len(heads)):
        if not groups or sum(widths[each] for each in groups[-1]) + widths[column] > width:
            groups.append([0])
        groups[-1].append(column)
    for group in groups:
        table = Table(box=box.ASCII2, show_edge=False, pad_edge=False)
        for column in group:
            table.add_column(Text(heads[column]), vertical="top")
        for section in sections:
            for row in section:
                table.add_row(*(row[column] for column in group))
            table.add_section()
        yield table


def _printed(parts: Iterable[Table | Text], color: bool) -> str:
    out = io.StringIO()
    console = Console(file=out, width=_UNLIMITED, force_terminal=color, color_system="standard" if color else None)
    for part in parts:
        console.print(part)
        if isinstance(part, Table):
            console.line()
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())
