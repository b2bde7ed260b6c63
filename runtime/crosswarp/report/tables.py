"""The page's long tables, as rows of text. A cell is its text, or that with the outcome that colours it."""

from collections.abc import Mapping

from crosswarp.report import summary
from crosswarp.report.compilations import of_compiler
from crosswarp.report.model import Report
from crosswarp.report.portability import KernelReach, Portability

Row = list[str | tuple[str, str]]


def kernels(found: Portability, labels: Mapping[str, str]) -> list[Row]:
    return [
        [
            f"{each.kernel}\n{each.test}",
            summary.needs_of(each),
            "\n".join(labels[device] for device in each.least) or ("none", "xfailed"),
            (_kept_from(each, labels), "failed" if each.failed else "xfailed"),
            summary.gain_of(each),
        ]
        for each in sorted(found.kernels, key=lambda each: -len(each.refused) - len(each.failed))
    ]


def _kept_from(reach: KernelReach, labels: Mapping[str, str]) -> str:
    causes: dict[str, list[str]] = {"its test failed": reach.failed} if reach.failed else {}
    for each in reach.refused:
        causes.setdefault(summary.spelled(each.lacks), []).append(each.device)
    return "\n".join(f"{cause}: {', '.join(labels[each] for each in devices)}" for cause, devices in causes.items())


def compiled(report: Report) -> list[Row]:
    made = (each for compiler in report.compilers for each in of_compiler(compiler, report.compilations))
    return [
        [
            f"{each.kernel}{', lowered again' * each.rebuilt}\n{summary.some(each.tests)}",
            each.compiler,
            ("compiled" if each.outcome == "compiled" else each.summary, each.outcome),
            *(
                "-" if figure is None else str(figure)
                for figure in (each.registers, each.spill_bytes, each.private_bytes, each.shared_bytes, each.width)
            ),
        ]
        for each in sorted(made, key=lambda each: (not each.is_fault, not each.spill_bytes, -(each.registers or 0)))
    ]
