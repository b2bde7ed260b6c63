"""Read a `.cu` file through Clang: the device code that one kernel needs, its signature and its symbol.

    the user's files --expansion--> their text --outline, selection--> one kernel's text --Clang--> its types and PTX

That text is all that is kept. NVRTC compiles it for a GPU, and Clang for the checker.
"""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import eq, ge, gt, le, lt, ne

from crosswarp.engine import clang, cuda_c
from crosswarp.engine.cuda_c import command
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.nvptx import ptx_name
from crosswarp.engine.ptx.module import Module
from crosswarp.errors import ArgumentError, CompileError, DeviceError, Error
from crosswarp.frontends import ptx
from crosswarp.frontends.cuda import constants, leniency
from crosswarp.frontends.cuda.debug_types import DebugTypes
from crosswarp.frontends.cuda.expansion import expand
from crosswarp.frontends.cuda.outline import Declaration
from crosswarp.frontends.cuda.selection import PROBE, Program, Selection
from crosswarp.frontends.files import Files
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.signature import NoSuchConstant
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.signature import Signature

_ORDER = sorted(cuda_c.ARCHITECTURES, key=lambda each: each != cuda_c.DEFAULT_ARCHITECTURE)
_BY_ARCHITECTURE = re.compile(r"__CUDA_ARCH|\bNV_(IF|DISPATCH)_|\bCUB_PTX_|\b_CG_HAS_|\b_CCCL_|\b__cccl_")
_RARER = (61, 70, 86, 89)
"""The other architectures that have a profile."""
_COMPARISON = re.compile(r"__CUDA_ARCH__\s*\)?\s*([<>]=?|[=!]=)\s*(\d+)")
_OPERATORS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
_UNLIKELY = 7919


def read(request: Request) -> Entry:
    try:
        clang.library_of(command.compiler())
        # With a cold cache, building the engine's core takes as long as all the rest. Its errors come again later.
        with ThreadPoolExecutor(1) as aside:
            aside.submit(_build_core)
            return _read(request)
    except NotCheckable as error:
        raise DeviceError(str(error)) from None


def _build_core() -> None:
    from crosswarp.engine.native import machine  # Importing crosswarp does not load LLVM.

    machine.core_object()


def _read(request: Request) -> Entry:
    selections = _selections(request.files(), request.entry)
    good = [each for each in selections.values() if isinstance(each, Selection)]
    missing = [*dict.fromkeys(name for each in good for name in each.program.expansion.missing)]
    source = cuda_c.naming_passed_over(missing) + _joined(selections)
    # Where the text is the same, the first architecture that takes it speaks for the others.
    built: dict[str, Entry] = {}
    failures: list[Error] = []
    lacking = {name: place for each in good for name, place in constants.lacking_values(each)}
    for architecture, selection in selections.items():
        if not isinstance(selection, Selection):
            failures.append(selection)
        elif selection.source not in built:
            try:
                source = _mended(source, architecture)
                built[selection.source] = _entry(selection.name, source, architecture, lacking, request)
            except CompileError as error:
                failures.append(_explained(error, selection))
                if not cuda_c.depends_on_architecture(source):
                    break
    if not built:
        raise failures[0]
    if unused := request.constants.keys() - lacking.keys():
        key = min(unused, key=str)
        raise NoSuchConstant(
            f"the kernel uses no `__constant__` or `__device__` variable `{key}` that lacks a value", key
        )
    first, *_ = entries = list(built.values())
    bounds = [each.max_threads for each in entries]
    return replace(
        first,
        code=lambda block: Code(source),
        own_block=good[0].own_block(),
        files={name: text for each in good for name, text in each.program.expansion.files.items()},
        needs=tuple({need.capability: need for each in entries for need in each.needs}.values()),
        has_dynamic_shared=any(each.has_dynamic_shared for each in entries),
        max_threads=None if None in bounds else max(filter(None, bounds)),
        variables={symbol: value for each in entries for symbol, value in each.variables.items()},
    )


def _mended(source: str, architecture: int) -> str:
    """So that Clang takes it."""
    source = leniency.mended(source)
    while True:
        try:
            cuda_c.llvm_text(source, command.Build(architecture))
        except CompileError as error:
            if (mended := leniency.mended(source, str(error))) == source:
                raise
            source = mended
        else:
            return source


def _entry(name: str, source: str, architecture: int, lacking: Mapping[str, str], request: Request) -> Entry:
    types = DebugTypes(cuda_c.llvm_text(source, command.Build(architecture)))
    symbol = types.address_in(PROBE)
    signature = Signature(name, symbol, types.parameters(name, symbol))
    compiled = cuda_c.source_of(source, symbol, architecture=architecture)
    module = Module(compiled.binary.decode())
    values = constants.first_values(types, lacking, request.constants)
    used = {each.name for each in module.reached(compiled.entry).variables if each.space == "const"}
    unset = {
        symbol: f"{lacking[name]}: nothing sets `{name}`, since the file's host code does not run; "
        f"give load_kernel constants={{{name!r}: values}}"
        for name, symbol, _ in types.variables()
        if name in lacking and symbol not in values and ptx_name(symbol) in used
    }
    entry = ptx.entry_of(module, compiled.entry, signature, source)
    return replace(entry, variables=values | dict.fromkeys(unset, b""), incomplete=next(iter(unset.values()), None))


def _selections(files: Files, wanted: str | None) -> dict[int, Selection | Error]:
    """For each architecture, with the default first."""

    def select(architecture: int) -> Selection | Error:
        try:
            return _select(files, wanted, architecture)
        except (CompileError, ArgumentError) as error:
            return error

    first = select(_ORDER[0])
    if not any(map(_BY_ARCHITECTURE.search, (*files.texts.values(), *map(str, files.defines.values())))):
        return dict.fromkeys(_ORDER, first)
    order = [*_ORDER, *_told_apart(files)]
    with ThreadPoolExecutor() as threads:
        return dict(zip(order, [first, *threads.map(select, order[1:])], strict=True))


def _told_apart(files: Files) -> list[int]:
    """Each reading takes time, so a rarer architecture gets one only if a comparison tells it from the one below."""
    tests = {found for text in files.texts.values() for found in _COMPARISON.findall(text)}

    def answers(architecture: int) -> list[bool]:
        return [_OPERATORS[sign](10 * architecture, int(number)) for sign, number in tests]

    chosen: list[int] = []
    for each in _RARER:
        read = [*_ORDER, *chosen]
        below = max((other for other in read if other < each), default=min(read))
        chosen += [each] * (answers(each) != answers(below))
    return chosen


def _select(files: Files, wanted: str | None, architecture: int) -> Selection:
    program = Program(files.path, expand(files, architecture), architecture)
    selection = Selection(program, wanted)
    if tested := program.expansion.doubtful_macros():
        # A missing header can change code that compiles without it through the macros that the files test.
        guess = "".join(f"#ifndef {name}\n#define {name} {_UNLIKELY}\n#endif\n" for name in tested)
        try:
            other = Selection(Program(files.path, expand(files, architecture, guess), architecture), wanted).source
        except (CompileError, ArgumentError):
            other = None
        if other != selection.source:
            raise CompileError(
                f"cannot find {', '.join(program.expansion.missing)}, and the kernel depends on macros that "
                f"could be there, among {', '.join(tested)}; name the folder in include_dirs"
            )
    return selection


def _joined(selections: Mapping[int, Selection | Error]) -> str:
    """One text for all architectures. One that lies between two of ours gets the text of the lower."""
    texts = {
        architecture: each.source if isinstance(each, Selection) else f"#error {_first_error(each)!r}\n"
        for architecture, each in sorted(selections.items(), reverse=True)
    }
    if len(set(texts.values())) == 1:
        return texts[_ORDER[0]]
    *later, oldest = texts
    branches = (
        f"if __CUDA_ARCH__ >= {each}0\n{texts[each]}#el" for each in later if texts[each] != _below(texts, each)
    )
    return f"#{''.join(branches)}se\n{texts[oldest]}#endif\n"


def _below(texts: Mapping[int, str], architecture: int) -> str:
    return texts[max(each for each in texts if each < architecture)]


def _first_error(error: Error) -> str:
    lines = str(error).split("\n")
    return next((line for line in lines if "error: " in line), lines[0])


def _explained(error: CompileError, selection: Selection) -> CompileError:
    return CompileError("\n".join([str(error), *_notes(str(error), selection)]))


def _notes(log: str, selection: Selection) -> Iterator[str]:
    program = selection.program
    if "the entry:" in log and "overloaded function" in log:
        yield f"`{selection.name}` fits no one kernel: look at its template's arguments, or add its parameters"
    if "kernel launch from" in log or "reference to __global__ function" in log:
        yield "load_kernel does not cover launches from a kernel"
    for name in dict.fromkeys(re.findall(r"(?:undeclared identifier|no member named|no template named) '(\w+)'", log)):
        named: list[Declaration] = [each for each in program.declarations if name in each.names]
        for each in [each for each in named if each not in selection.kept][:1]:
            what = "a kernel, and load_kernel does not cover launches from a kernel" if each.is_kernel else "host code"
            yield "{}:{}: `{}` is {}".format(*program.origin(each.at), name, what)
    if missing := program.expansion.missing:
        yield f"These headers are missing: {', '.join(missing)}. If one is needed, name its folder in include_dirs"
