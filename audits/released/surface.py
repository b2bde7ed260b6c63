"""What the release's docs/api.md lists, and which of it this tree has lost."""

import ast
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from audits import api

_BULLET = re.compile(r"( *)- (`[^`]+`(?:, `[^`]+`)*)")
_ENTRY_POINTS = {"crosswarp.cli.main", "pytest_crosswarp.plugin"}
"""The command and the plugin, which have pages of their own."""


class Surface:
    def __init__(self, page: str) -> None:
        self.modules: list[str] = []
        self.names: dict[str, str] = {}
        """By full name, each with its parameters in brackets, or nothing."""
        self.members: dict[tuple[str, str], str] = {}
        """The same, by the full name of the class and the member's own."""
        owner = ""
        for line in page.splitlines():
            if line.startswith("## "):
                self.modules.append(line.removeprefix("## "))
            elif bullet := _BULLET.match(line):
                for name, parameters in re.findall(r"`\.?(\w+)([^`]*)`", bullet[2]):
                    if bullet[1]:
                        self.members[owner, name] = parameters
                    else:
                        owner = f"{self.modules[-1]}.{name}"
                        self.names[owner] = parameters

    def is_private(self, dotted: str) -> bool:
        """For a path such as `crosswarp.tir.expr.Var`. What other packages hold is not private."""
        parts = dotted.split(".")
        if parts[0] not in ("crosswarp", "pytest_crosswarp"):
            return False
        if any(f"{each}.".startswith(f"{dotted}.") for each in (*self.modules, *_ENTRY_POINTS)):
            return False
        starts = (".".join(parts[:end]) for end in range(2, len(parts) + 1))
        return not any(each in self.names or each in _ENTRY_POINTS for each in starts)

    def parameters_of_classes(self) -> set[str]:
        """The page does not list a field again that is among its class's parameters."""
        classes = (listed for name, listed in self.names.items() if listed and name.rpartition(".")[2][0].isupper())
        return {name for listed in classes for name in _parameters(listed)}

    def losses(self) -> Iterator[str]:
        """Each listed name, member or parameter that a program could no longer use as listed."""
        found: dict[str, Any] = {}
        for name, parameters in self.names.items():
            module, _, short = name.rpartition(".")
            try:
                found[name] = getattr(import_module(module), short)
            except (AttributeError, ImportError) as error:
                yield f"{name}: {error}"
            else:
                yield from _changed_parameters(name, parameters, found[name])
        for (owner, member), parameters in self.members.items():
            if cls := found.get(owner):
                if not _has_member(cls, member):
                    yield f"{owner}.{member} is gone"
                else:
                    yield from _changed_parameters(f"{owner}.{member}", parameters, getattr(cls, member, None))


def _has_member(cls: type, name: str) -> bool:
    return hasattr(cls, name) or any(name in api.members(base) for base in cls.__mro__)


def _changed_parameters(name: str, listed: str, value: Any) -> Iterator[str]:
    if not listed:
        return
    if not callable(value):
        yield f"{name} cannot be called"
        return
    if inspect.isclass(value):
        value = getattr(value, "__new__" if issubclass(value, str) else "__init__")
    now = {key: each for key, each in inspect.signature(value).parameters.items() if key not in ("self", "cls")}
    then = _parameters(listed)
    if all(each.kind is each.POSITIONAL_ONLY for each in now.values()):
        # The page leaves out a closing `/`.
        now = {key: each.replace(kind=each.POSITIONAL_OR_KEYWORD) for key, each in now.items()}
    for place, old in enumerate(then.values()):
        if old.kind in (old.VAR_POSITIONAL, old.VAR_KEYWORD):
            if all(each.kind is not old.kind for each in now.values()):
                yield f"{name} no longer takes {old}"
        elif (new := now.get(old.name)) is None or new.kind not in (old.kind, new.POSITIONAL_OR_KEYWORD):
            yield f"{name} no longer takes `{old.name}` as it did"
        elif old.kind is not old.KEYWORD_ONLY and list(now).index(old.name) != place:
            yield f"{name} takes `{old.name}` in another place"
        elif old.default is not old.empty and (
            new.default is new.empty or old.default not in ("...", repr(new.default))
        ):
            yield f"{name} has lost the default `{old.name}={old.default}`"
    for new in now.values():
        if new.name not in then and new.default is new.empty and new.kind not in (new.VAR_POSITIONAL, new.VAR_KEYWORD):
            yield f"{name} now needs `{new.name}`"


def _parameters(listed: str) -> dict[str, inspect.Parameter]:
    """Each default is its text, which is `...` where the page does not show it."""
    (function,) = ast.parse(f"def _{listed}: pass").body
    assert isinstance(function, ast.FunctionDef)
    args, each = function.args, inspect.Parameter
    positional = [*args.posonlyargs, *args.args]
    defaults = [*[None] * (len(positional) - len(args.defaults)), *args.defaults]
    rows = [
        *(
            (arg, each.POSITIONAL_OR_KEYWORD if arg in args.args else each.POSITIONAL_ONLY, default)
            for arg, default in zip(positional, defaults, strict=True)
        ),
        (args.vararg, each.VAR_POSITIONAL, None),
        *((arg, each.KEYWORD_ONLY, default) for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True)),
        (args.kwarg, each.VAR_KEYWORD, None),
    ]
    return {
        arg.arg: each(arg.arg, kind, default=ast.unparse(default) if default else each.empty)
        for arg, kind, default in rows
        if arg
    }
