"""The table of operators in the docs. `python -m crosswarp_suites.catalog PAGE` writes it anew."""

import inspect
import sys
from pathlib import Path

from crosswarp import ops
from crosswarp_suites import (
    test_atomic_operators,
    test_conv_transpose,
    test_elementwise,
    test_grid_sample,
    test_layout,
    test_linear,
    test_normalization,
    test_reduction,
    test_resize,
    test_scatter,
    test_sorting,
    test_transformer,
)
from crosswarp_suites.entries import FLOATS, INTEGERS, Entry

SUITES = (
    test_elementwise,
    test_reduction,
    test_layout,
    test_linear,
    test_conv_transpose,
    test_resize,
    test_grid_sample,
    test_normalization,
    test_transformer,
    test_sorting,
    test_scatter,
    test_atomic_operators,
)
HEADER = "| Suite | Operator | Types tested |\n"


def entries() -> dict[str, tuple[str, list[Entry]]]:
    """For each operator, its suite and its entries."""
    found: dict[str, tuple[str, list[Entry]]] = {}
    for suite in SUITES:
        for entry in suite.ENTRIES:
            found.setdefault(entry.name, (suite.__name__.rpartition("test_")[2], []))[1].append(entry)
    return found


def _signature(name: str) -> str:
    parameters = inspect.signature(getattr(ops, name)).parameters.values()
    return f"{name}({', '.join(str(each.replace(annotation=each.empty)) for each in parameters)})"


def _types(dtypes: set[str]) -> str:
    words: list[str] = []
    for word, family in (("floats", FLOATS), ("integers", INTEGERS), ("bool", ["bool"])):
        words += [word] if dtypes.issuperset(family) else [dtype for dtype in family if dtype in dtypes]
    return ", ".join(words)


def with_current_table(page: str) -> str:
    """The table ends the page."""
    rows = [
        f"| {suite} | `{_signature(name)}` | {_types({dtype for entry in own for dtype in entry.dtypes})} |\n"
        for name, (suite, own) in entries().items()
    ]
    return "".join([page.partition(HEADER)[0], HEADER, "|---|---|---|\n", *rows])


if __name__ == "__main__":
    (path,) = map(Path, sys.argv[1:])
    path.write_text(with_current_table(path.read_text("utf-8")), "utf-8")
