"""Takes out of a file of tests whatever uses a private name, directly or through a helper, constant or fixture.

Whole top-level statements go, as blank lines, so the tests that stay keep their text and their line numbers.
"""

import ast
import re
import symtable
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cache
from typing import TypeGuard

from audits.released.surface import Surface

EVERY_TEST = "<autouse>"
"""Among the names of private fixtures, this stands for one that every test gets."""
_IMPORT_IN_TEXT = re.compile(r"from ([\w.]+) import ([\w, ]+)")


@dataclass
class Pruned:
    source: str
    kept: list[str]
    left_out: list[str]
    """The names of test functions."""
    fixtures: set[str]
    """The private ones, with those that the file inherits."""


def prune(source: str, surface: Surface, inherited: Set[str] = frozenset()) -> Pruned:
    """`inherited` names the private fixtures of the conftest.py files above this one."""
    body = ast.parse(source).body
    imported = dict(pair for node in body for pair in _imports(node, surface))
    statements = [node for node in body if not isinstance(node, ast.Import | ast.ImportFrom)]
    private = {name for name, path in imported.items() if surface.is_private(path)}
    fixtures = set(inherited).difference(*map(_bound, statements))
    dropped: list[ast.stmt] = []

    def depends_on_private(node: ast.stmt) -> bool:
        return bool((fixtures and _requested(node) & fixtures) or (private and _read(node) & private))

    found = [node for node in statements if any(_is_private(each, imported, surface) for each in ast.walk(node))]
    while found := found or [node for node in statements if node not in dropped and depends_on_private(node)]:
        dropped += found
        private.update(*map(_bound, found))
        fixtures.update(*map(_provided, found))
        found = []

    lines = source.split("\n")
    for node in body:
        if node in dropped:
            _replace(lines, node, "")
        elif isinstance(node, ast.ImportFrom) and any(
            surface.is_private(f"{node.module}.{a.name}") for a in node.names
        ):
            public = [(name, *path.rsplit(".", 1)) for name, path in _imports(node, surface) if name not in private]
            _replace(lines, node, "; ".join(f"from {module} import {own} as {name}" for name, module, own in public))
    kept = [node.name for node in statements if _is_test(node) and node not in dropped]
    return Pruned("\n".join(lines), kept, [node.name for node in dropped if _is_test(node)], fixtures)


def _replace(lines: list[str], node: ast.stmt, text: str) -> None:
    start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
    count = (node.end_lineno or node.lineno) - start
    lines[start : start + count] = [text, *[""] * (count - 1)]


def _imports(node: ast.AST, surface: Surface) -> Iterator[tuple[str, str]]:
    """Each bound name with its path. `tir.stmt.For` counts as `tir.For`, since that is public and the same class."""
    if isinstance(node, ast.Import):
        yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            path, above = f"{node.module}.{alias.name}", f"{str(node.module).rpartition('.')[0]}.{alias.name}"
            yield alias.asname or alias.name, above if surface.is_private(path) and above in surface.names else path


def _is_private(node: ast.AST, imported: dict[str, str], surface: Surface) -> bool:
    match node:
        case ast.ImportFrom(module=module, names=names):
            return any(surface.is_private(f"{module}.{alias.name}") for alias in names)
        case ast.Import(names=names):
            return any(surface.is_private(alias.name) for alias in names)
        case ast.Attribute(attr=name) if not name.startswith("__"):
            start, _, rest = _dotted(node).partition(".")
            if start in imported:
                return surface.is_private(f"{imported[start]}.{rest}")
            return name.startswith("_") and start != "self"
        case ast.Constant(value=str(text)):
            # A test may name a module in a string, or hold the text of another program.
            paths = [
                f"{module}.{n.strip()}" for module, names in _IMPORT_IN_TEXT.findall(text) for n in names.split(",")
            ]
            return any(map(surface.is_private, [text] if re.fullmatch(r"\w+(\.\w+)+", text) else paths))
    return False


def _dotted(node: ast.expr) -> str:
    """`a.b.c`, without a start if it is not a plain name."""
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _is_test(node: ast.stmt) -> TypeGuard[ast.FunctionDef]:
    return isinstance(node, ast.FunctionDef) and node.name.startswith("test")


def _fixture_decorator(node: ast.stmt) -> str:
    return next((text for text in map(ast.unparse, getattr(node, "decorator_list", ())) if "fixture" in text), "")


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    local = {
        id(name) for each in ast.walk(node) if isinstance(each, ast.comprehension) for name in ast.walk(each.target)
    }
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name) and id(each) not in local)
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


@cache
def _read(node: ast.stmt) -> set[str]:
    """The global names that it reads."""
    tables, names = [symtable.symtable(ast.unparse(node), "", "exec")], set[str]()
    for table in tables:
        tables += table.get_children()
        names.update(each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced())
    return names


def _provided(node: ast.stmt) -> set[str]:
    """The fixtures that it defines. `testing.parameter` makes one by assignment."""
    if decorator := _fixture_decorator(node):
        return {EVERY_TEST} if "autouse" in decorator else _bound(node)
    if isinstance(node, ast.Assign) and "testing.parameter" in ast.unparse(node.value):
        return _bound(node)
    return {EVERY_TEST} if "pytestmark" in _bound(node) else set()


@cache
def _requested(node: ast.stmt) -> set[str]:
    if not (isinstance(node, ast.FunctionDef) and (_is_test(node) or _fixture_decorator(node))):
        return set()
    marks = [text for text in map(ast.unparse, node.decorator_list) if "usefixtures" in text]
    return {EVERY_TEST, *(arg.arg for arg in node.args.args), *re.findall(r"'(\w+)'", " ".join(marks))}
