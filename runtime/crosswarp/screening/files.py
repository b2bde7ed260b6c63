"""Go through files and folders, and give a report on each kernel."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from crosswarp.errors import ArgumentError, Error
from crosswarp.frontends.files import Files
from crosswarp.frontends.kernel import FRONT_ENDS, Kernel, load_kernel
from crosswarp.frontends.signature import ChoiceNeeded, NoKernel, NoSuchConstant, NoSuchKernel
from crosswarp.screening import given
from crosswarp.screening.elsewhere import Answer, Elsewhere
from crosswarp.screening.examination import Verdict, examine
from crosswarp.screening.project import Projects
from crosswarp.screening.setting import Setting
from crosswarp.screening.sweep import swept
from crosswarp.screening.wanted import Wanted

_MOST_INSTANCES = 4
_NOT_SOURCES = ("CMakeCache.txt", "pyvenv.cfg")
"""A folder with one of these holds what a tool made."""
_GLSL = (r"#\s*version\b|\blocal_size_[xyz]", r"\bmain\s*\(")
_SIGNS_OF_A_KERNEL = {
    ".comp": _GLSL,
    ".glsl": (*_GLSL, r"\blocal_size_[xyz]|\bgl_((Global|Local)Invocation|WorkGroup)"),
    **dict.fromkeys((".hlsl", ".slang"), (r'(?i)\bnumthreads\b|"compute"',)),
}
"""These suffixes are for headers and for other stages too."""


@dataclass(frozen=True)
class Report:
    path: Path
    name: str
    """Empty if it is about the whole file."""
    verdict: Verdict | None = None
    problem: str = ""
    """Why it was not checked."""
    notes: tuple[str, ...] = ()
    elsewhere: Answer = field(default_factory=Answer)


def files_in(paths: Iterable[Path]) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise ArgumentError(f"there is no file or folder {path}")
        # A kernel in a header is checked with the file that includes it, which may be needed to compile it.
        inside = sorted(_walk(path), key=lambda each: (each.suffix == ".cuh", each)) if path.is_dir() else [path]
        found += (each.absolute() if each.is_symlink() else each.resolve() for each in inside)
    return list(dict.fromkeys(found))


def _walk(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = [
            each
            for each in inner
            if not each.startswith(".") and not any(Path(folder, each, name).exists() for name in _NOT_SOURCES)
        ]
        yield from (Path(folder, name) for name in names if Path(name).suffix.lower() in FRONT_ENDS)


class Screening:
    def __init__(self, wanted: Wanted, projects: Projects, elsewhere: Elsewhere, has_several: bool = False) -> None:
        """Of several files, not all need have the entry that is wanted."""
        self._wanted, self._projects, self._has_several = wanted, projects, has_several
        self._elsewhere = elsewhere
        self._included: set[str] = set()
        self._taken: set[str] = set()
        self._constants_taken: set[str] = set()
        self._has_loaded = False

    @property
    def unused(self) -> list[str]:
        """What the command line gives, and no kernel so far has."""
        names = [f"the parameter `{each}`" for each in _names_given(self._wanted) if each not in self._taken]
        names += [f"the constant `{each}`" for each in self._wanted.constants if each not in self._constants_taken]
        return names if self._has_loaded else []

    def is_header_seen(self, path: Path) -> bool:
        return path.suffix == ".cuh" and str(path) in self._included

    def reports(self, path: Path) -> Iterator[Report]:
        launches = self._projects.around(path.parent).launches_of(path.resolve())
        if self.is_header_seen(path) and not launches:
            return
        flags, own, entry = self._projects.flags(path), self._wanted, self._wanted.entry
        takes = FRONT_ENDS[suffix].takes if (suffix := path.suffix.lower()) in FRONT_ENDS else ()
        if "defines" not in takes:
            flags, own = replace(flags, defines={}), replace(own, defines={}) if self._has_several else own
        if "constants" not in takes and self._has_several:
            own = replace(own, constants={})
        launches = [each for each in launches if not entry or _is_among(entry, [each.entry or entry])]
        for launch in launches:
            reports = self._of_entry(path, own.over(launch).over(flags))
            if first := next(reports, None):
                yield first
                yield from reports
            elif launch.entry or not entry:
                yield Report(
                    path, launch.entry or "", problem="pyproject.toml launches it, but there is no such kernel"
                )
        if not launches or not (entry or any(each.entry is None for each in launches)):
            listed = [each.entry for each in launches if each.entry]
            yield from self._of_entry(path, own.over(flags), listed)

    def _of_entry(
        self, path: Path, wanted: Wanted, listed: Sequence[str] = (), settings: tuple[str, ...] = ()
    ) -> Iterator[Report]:
        """`listed` has the kernels that have launches of their own."""
        name = wanted.entry or ""
        try:
            if name and _is_among(name, listed):
                return
            kernel = self._load(path, wanted)
            if not _is_among(name := kernel.name, listed):
                verdict = self._elsewhere.as_they_run_it(self._verdict(kernel, wanted, settings))
                yield Report(path, name, verdict, elsewhere=self._elsewhere.answer(verdict))
        except NoKernel:
            return
        except ChoiceNeeded as choice:
            yield from self._of_choices(path, wanted, listed, choice)
        except Error as error:
            if isinstance(error, NoSuchKernel) and self._has_several and self._wanted.entry:
                return
            hint = "\nIts template's arguments were guessed; give them with --entry" * bool(settings)
            yield Report(path, name, problem=_for_the_command_line(str(error)) + hint)
        except Exception as error:  # The other kernels still get their verdicts.
            yield Report(path, name, problem=f"this is a fault in crosswarp: {error!r}")

    def _load(self, path: Path, wanted: Wanted) -> Kernel:
        """A constant of the command line may be another kernel's."""
        if _has_no_kernel(path, wanted):
            raise NoKernel
        constants = {
            int(name) if name.isdecimal() else name: given.constant(text, wanted)
            for name, text in wanted.constants.items()
        }
        while True:
            try:
                kernel = load_kernel(
                    path, wanted.entry, defines=wanted.defines, include_dirs=wanted.include_dirs, constants=constants
                )
            except NoSuchConstant as error:
                if str(error.key) not in self._wanted.constants:
                    raise
                constants = {key: value for key, value in constants.items() if key != error.key}
            else:
                self._constants_taken.update(map(str, constants))
                return kernel

    def _of_choices(self, path: Path, wanted: Wanted, listed: Sequence[str], choice: ChoiceNeeded) -> Iterator[Report]:
        choices = [each for each in choice.choices if not _is_among(each, listed) and each != wanted.entry]
        if not choices and not (choice.choices and listed):
            yield Report(path, wanted.entry or "", problem=f"{choice}, with --entry")
        most = _MOST_INSTANCES if choices and choices[0].endswith(">") else len(choices)
        for number, each in enumerate(choices[:most], 1):
            left = len(choices) - most if number == most else 0
            notes = (f"the file makes {left} more of this template, such as `{choices[-1]}`; name one with --entry",)
            settings = ("the template's arguments",) * choice.are_guessed
            for report in self._of_entry(path, replace(wanted, entry=each), listed, settings):
                yield replace(report, notes=report.notes + notes * (left > 0))

    def _verdict(self, kernel: Kernel, wanted: Wanted, settings: tuple[str, ...]) -> Verdict:
        self._included.update(kernel._entry.files)
        self._has_loaded, sweep = True, wanted.sweep
        if sweep and sweep.name in wanted.defines:
            raise ArgumentError(f"`{sweep.name}` is a macro, and a sweep does not compile the kernel again")
        parameters = kernel._entry.signature.parameters
        names = [each.name + member for each in parameters for member in [one.name for one in each.members] or [""]]
        taken: set[str] = set()
        for name in _names_given(wanted):
            if name in wanted.names_used or any(re.match(rf"{re.escape(name)}($|[.[])", each) for each in names):
                taken.add(name)
            elif name not in _names_given(self._wanted):
                raise ArgumentError(f"its launch gives `{name}`, but it has {', '.join(names) or 'no parameter'}")
        self._taken |= taken
        if sweep is None or sweep.name not in taken:
            return examine(Setting(kernel, wanted, settings))
        return swept(sweep, lambda n: Setting(kernel, Wanted(args={sweep.name: str(n)}).over(wanted), settings))


def _names_given(wanted: Wanted) -> list[str]:
    return [*wanted.args, *([wanted.sweep.name] if wanted.sweep else ())]


def _is_among(entry: str, entries: Iterable[str]) -> bool:
    """Whatever its template's arguments or its parameters. A name may leave out its outer namespaces."""

    def outwards(name: str) -> list[str]:
        return re.findall(r"[^:\s]+", re.split(r"[<(]", name.replace("(anonymous namespace)", ""))[0])[::-1]

    return any(all(a == b for a, b in zip(outwards(entry), outwards(each), strict=False)) for each in entries)


def _has_no_kernel(path: Path, wanted: Wanted) -> bool:
    if wanted.entry or not (signs := _SIGNS_OF_A_KERNEL.get(path.suffix.lower())):
        return False
    text = Files(path, wanted.include_dirs, {}).joined()
    return "#error cannot find" not in text and not all(re.search(each, text) for each in signs)


def _for_the_command_line(message: str) -> str:
    """The front ends name the options of `load_kernel`."""
    message = message.replace("in include_dirs", "with -I").replace("Give include_dirs", "Give -I")
    if re.search(r"has -?\d+ elements, and needs at least one|a size in .* divides by zero", message):
        return f"{message}; give the --block and the --constant NAME=VALUE that size it"
    return message
