"""What a project says of its kernels: `[tool.crosswarp]` in pyproject.toml, and compile_commands.json."""

import json
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from crosswarp.errors import ArgumentError
from crosswarp.frontends.files import read_text
from crosswarp.screening.given import is_file
from crosswarp.screening.wanted import Sweep, Wanted, assignments

_DATABASE = "compile_commands.json"
_SIZES = (int, str, list)
_OF_A_BUILD = {"defines": dict, "include-dirs": list}
_OF_A_PROJECT = {**_OF_A_BUILD, "exclude": list, "compile-commands": str, "launch": list}
_OF_A_LAUNCH = {
    **_OF_A_BUILD,
    **dict.fromkeys(("file", "entry", "sweep"), str),
    **dict.fromkeys(("grid", "block", "shared-bytes"), _SIZES),
    "warp-size": int,
    "args": dict,
    "constants": dict,
}
_TYPE_NAMES = {dict: "a table", list: "an array", str: "a string", int: "a whole number", _SIZES: "one to three sizes"}


@dataclass(frozen=True)
class Project:
    root: Path
    common: Wanted = field(default_factory=Wanted)
    launches: Sequence[tuple[Path, Wanted]] = ()
    exclude: Sequence[str] = ()
    database: Path | None = None

    def excludes(self, path: Path) -> bool:
        if not path.is_relative_to(self.root):
            return False
        inside = path.relative_to(self.root)
        return any(fnmatch(each.as_posix(), pattern) for pattern in self.exclude for each in (inside, *inside.parents))

    def launches_of(self, path: Path) -> list[Wanted]:
        return [wanted for file, wanted in self.launches if file == path]


class Projects:
    """Each file is read once."""

    def __init__(self, database: Path | None = None) -> None:
        self._database = database
        self.around, self._commands = cache(self._around), cache(_commands)

    def _around(self, folder: Path) -> Project:
        """That of the nearest pyproject.toml that has our table."""
        file = folder / "pyproject.toml"
        if file.is_file() and (project := _read(file)):
            return project
        is_top = folder == folder.parent or (folder / ".git").exists()
        return Project(folder) if is_top else self.around(folder.parent)

    def flags(self, path: Path) -> Wanted:
        """The macros and the folders of headers with which the project builds the file."""
        project = self.around(path.parent)
        near = (folder / place / _DATABASE for folder in path.parents for place in (".", "build"))
        database = self._database or project.database or next((each for each in near if each.is_file()), None)
        commands = self._commands(database / _DATABASE if database.is_dir() else database) if database else {}
        # A header has no command of its own.
        beside = (each for file, each in commands.items() if file.parent == path.parent and file.suffix == ".cu")
        return project.common.over(commands.get(path) or (path.suffix == ".cuh" and next(beside, None)) or Wanted())


def _read(file: Path) -> Project | None:
    try:
        tools = tomllib.loads(read_text(file)).get("tool")
    except tomllib.TOMLDecodeError as error:
        raise ArgumentError(f"{file} is not TOML: {error}") from None
    if not isinstance(tools, dict) or (table := tools.get("crosswarp")) is None:
        return None
    root, where = file.parent, "[tool.crosswarp]"
    try:
        common, launches = _wanted(_checked(table, _OF_A_PROJECT), root), []
        for number, each in enumerate(table.get("launch", ()), 1):
            where = f"launch {number} of [tool.crosswarp]"
            if "file" not in _checked(each, _OF_A_LAUNCH):
                raise ArgumentError("it needs a `file`")
            if not (path := _path(root, each["file"])).is_file():
                raise ArgumentError(f"there is no file {path}")
            launches.append((path, _wanted(each, root)))
    except ArgumentError as error:
        raise ArgumentError(f"{file}, {where}: {error}") from None
    database = _path(root, table["compile-commands"]) if "compile-commands" in table else None
    exclude = [str(each).replace("\\", "/").removeprefix("./").rstrip("/") for each in table.get("exclude", ())]
    return Project(root, common, launches, exclude, database)


def _checked(table: Any, types: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(table, dict):
        raise ArgumentError("it must be a table")
    for key, value in table.items():
        if key not in types:
            raise ArgumentError(f"it has the key `{key}`, which is none of {', '.join(types)}")
        if not isinstance(value, types[key]):
            raise ArgumentError(f"`{key}` must be {_TYPE_NAMES[types[key]]}, not {value!r}")
    return table


def _path(root: Path, name: object) -> Path:
    if "\0" in str(name):
        raise ArgumentError(f"a path cannot hold a NUL, as {name!r} does")
    return (root / str(name).replace("\\", "/")).resolve()


def _text(value: object) -> str:
    return (
        ",".join(map(_text, value))
        if isinstance(value, list)
        else str(int(value) if value is True or value is False else value)
    )


def _flat(table: Mapping[str, object], root: Path, prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads `size.x = 4` as a table in a table."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, root, f"{prefix}{name}.")
        else:
            yield prefix + name, str(_path(root, value)) if is_file(text := _text(value)) else text


def _wanted(table: Mapping[str, Any], root: Path) -> Wanted:
    grid, block, shared = (_text(table[key]) if key in table else None for key in ("grid", "block", "shared-bytes"))
    args, constants = (dict(_flat(table.get(key, {}), root)) for key in ("args", "constants"))
    sweep = Sweep.parse(table["sweep"]) if "sweep" in table else None
    return replace(
        Wanted(table.get("entry"), grid, block, shared, table.get("warp-size"), sweep, args, constants),
        defines={name: _text(value) for name, value in table.get("defines", {}).items()},
        include_dirs=tuple(_path(root, each) for each in table.get("include-dirs", ())),
    )


def _commands(database: Path) -> dict[Path, Wanted]:
    """The first command of each file."""
    made: dict[Path, Wanted] = {}
    try:
        for entry in json.loads(read_text(database)):
            folder = _path(database.parent, entry["directory"])
            if (file := _path(folder, entry["file"])).suffix.lower() not in (".c", ".cc", ".cpp") and file not in made:
                made[file] = _flags(entry.get("arguments") or shlex.split(entry["command"]), folder)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise ArgumentError(f"{database} is not a database of compile commands: {cause}") from None
    return made


_LONG = {"--define-macro": "-D", "--undefine-macro": "-U", "--include-path": "-I", "--options-file": "@", "-optf": "@"}
_LONG |= dict.fromkeys(("-isystem", "-iquote", "--system-include"), "-I")
_FOR_THE_HOST = re.compile(r"(?:-Xcompiler|--compiler-options)=?(.*)")


def _options(words: Sequence[str], folder: Path, depth: int = 4) -> Iterator[tuple[str, str]]:
    """CMake gives nvcc its folders in a file of options."""
    rest = iter(words)
    for word in rest:
        if passed := _FOR_THE_HOST.fullmatch(word):  # The host's preprocessor reads the device's code too.
            inner = re.split(r"[,\s]+", passed[1] or next(rest, ""))
            yield from _options([re.sub("^/(?=[DUI])", "-", each) for each in inner], folder, depth)
        elif option := next((each for each in (*_LONG, "-D", "-U", "-I", "@") if word.startswith(each)), None):
            value = word.removeprefix(option).removeprefix("=") or next(rest, "")
            if (option := _LONG.get(option, option)) != "@":
                yield option, value
            elif depth and (file := _path(folder, value)).is_file():
                yield from _options(shlex.split(read_text(file)), folder, depth - 1)


def _flags(words: Sequence[str], folder: Path) -> Wanted:
    defines: dict[str, str] = {}
    folders = []
    options = list(_options(words, folder))
    if any(Path(each).stem == "nvcc" for each in words[:2]):  # It takes lists, and may follow a launcher.
        options = [
            (option, each.replace("\\,", ",")) for option, value in options for each in re.split(r"(?<!\\),", value)
        ]
    for option, value in options:
        if option == "-D":
            defines |= assignments("-D", [value], "1")
        elif option == "-U":
            defines.pop(value, None)
        else:
            folders.append(_path(folder, value))
    return Wanted(defines=defines, include_dirs=tuple(folders))
