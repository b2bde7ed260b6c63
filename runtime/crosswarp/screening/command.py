"""Run `crosswarp check`, and print as it goes."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from crosswarp.engine.coverage import covering
from crosswarp.engine.ledger import allowing, listed_as_unused
from crosswarp.errors import ArgumentError
from crosswarp.report import sarif
from crosswarp.screening.elsewhere import Elsewhere
from crosswarp.screening.files import Report, Screening, files_in
from crosswarp.screening.project import Projects
from crosswarp.screening.text import counted, doubt, shown, some, text
from crosswarp.screening.wanted import Wanted


@dataclass(frozen=True)
class Outputs:
    sarif: Path | None
    lcov: Path | None


def screen(
    paths: Sequence[Path],
    wanted: Wanted,
    database: Path | None,
    allowances: Path | None,
    outputs: Outputs,
    may_be_empty: bool,
    elsewhere: Elsewhere,
) -> int:
    """The status."""
    projects = Projects(database)
    found = files_in(paths)
    files = [each for each in found if not projects.around(each.parent).excludes(each)]
    screening = Screening(wanted, projects, elsewhere, has_several=len(found) > 1)
    with allowing(allowances) as ledger, covering() as coverage:
        reports = list(_printed(screening, files))
    reported = {each.path for each in reports}
    empty = [shown(each) for each in files if each not in reported and not screening.is_header_seen(each)]
    notes = [f"no kernel in {some(empty)}"] * bool(empty and (reports or may_be_empty) and not wanted.entry)
    notes += [f"{counted(len(found) - len(files), 'file')} excluded by pyproject.toml"] * (len(files) < len(found))
    if notes:
        print(*notes, sep="\n", end="\n\n")
    if closing := elsewhere.closing():
        print(shown("\n".join(closing)), end="\n\n")
    if coverage:
        print("\n  ".join(["lines run:", *str(coverage).split("\n")]), end="\n\n")
    for paragraph in listed_as_unused(ledger.unused):
        print(shown(paragraph), end="\n\n")
    if outputs.sarif:
        sarif.write(outputs.sarif, _results(reports), _problems(reports), ledger.unused)
    if outputs.lcov:
        outputs.lcov.parent.mkdir(parents=True, exist_ok=True)
        outputs.lcov.write_text(coverage.lcov(), encoding="utf-8", errors="surrogateescape")
    if unused := screening.unused:
        raise ArgumentError(f"no kernel has {unused[0]}")
    if not reports:
        if may_be_empty and not wanted.entry:
            return 0
        entry = f" `{wanted.entry}`" * bool(wanted.entry)
        raise ArgumentError(f"found no kernel{entry} in {', '.join(map(str, paths))}")
    verdicts = [each.verdict for each in reports if each.verdict and not each.verdict.request]
    faults, unchecked = sum(len(each.faults) for each in verdicts), len(reports) - len(verdicts)
    refused, idle = sum(bool(each.elsewhere.faults) for each in reports), elsewhere.idle()
    if idle:
        print(*idle, sep="\n", end="\n\n")
    counts = {
        "possible": sum(len(each.judged) for each in verdicts) - faults,
        "allowed": sum(len(each.allowed) for each in verdicts),
        "not checked": unchecked,
        "beyond a profile": elsewhere.unmet,
        "failed in a vendor's compiler": refused,
    }
    parts = [f"{counted(faults, 'finding')} in {counted(len(verdicts), 'kernel')}"] * bool(verdicts)
    print(", ".join([*parts, *(f"{count} {what}" for what, count in counts.items() if count)]))
    return 1 if faults or refused else 2 if unchecked or idle else 0


def _results(reports: Sequence[Report]) -> Iterator[sarif.Result]:
    for report in reports:
        if verdict := report.verdict:
            yield from (sarif.Result(each.finding, report.path, doubt(each)) for each in verdict.judged)
            yield from (sarif.Result(each, report.path) for each in verdict.allowed)


def _problems(reports: Sequence[Report]) -> Iterator[sarif.Problem]:
    for each in reports:
        if problem := each.verdict.request if each.verdict else each.problem:
            yield sarif.Problem(f"`{each.name}`: " * bool(each.name) + problem, each.path)
        yield from (sarif.Problem(fault.complaint, each.path) for fault in each.elsewhere.faults)


def _printed(screening: Screening, files: Sequence[Path]) -> Iterator[Report]:
    """A terminal shows a bar. Elsewhere, each report is numbered by its file."""
    console, has_several = Console(stderr=True), len(files) > 1
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    has_bar = has_several and console.is_terminal
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = progress.add_task("", total=len(files))
    for number, path in enumerate(files):
        progress.update(task, completed=number, description=shown(path))
        reports = screening.reports(path)
        while True:
            with progress if has_bar else nullcontext():
                if (report := next(reports, None)) is None:
                    break
            print(
                f"[{number + 1}/{len(files)}] " * (has_several and not has_bar) + text(report), end="\n\n", flush=True
            )
            yield report
