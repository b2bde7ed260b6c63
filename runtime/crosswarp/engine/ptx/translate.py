"""Translate one kernel of a module."""

import re

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import InvalidModule, LimitExceeded, NotCheckable
from crosswarp.engine.ir import Place, Program
from crosswarp.engine.ptx import (
    atomics,
    barriers,
    bits,
    comparisons,
    conversions,
    copies,
    floats,
    integers,
    lanes,
    libdevice,
    marks,
    mbarriers,
    memory,
    printing,
    products,
    specials,
    textures,
    video,
)
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.flow import Inliner
from crosswarp.engine.ptx.module import Module

_REGISTERED = (
    atomics,
    barriers,
    copies,
    lanes,
    mbarriers,
    bits,
    comparisons,
    conversions,
    floats,
    integers,
    libdevice,
    marks,
    memory,
    printing,
    products,
    textures,
    video,
)
"""Importing them fills the tables of instructions and functions."""
_SHORT_LOCALS = re.compile(r"\bmov\.[bu]32\s+%SPL\b")
"""LLVM's stack pointer under `nvptx-short-ptr`, which Triton sets."""
_SIGNS_OF_DAMAGE = (Mismatch, LookupError, ValueError, TypeError, AttributeError, ArithmeticError)


def translate(text: str, entry: str, width: int, worst_case: int = 0) -> Program:
    module = Module(text)
    kernels = sorted(name for name, each in module.functions.items() if each.is_kernel and each.span)
    if entry not in kernels:
        raise InvalidModule(f"this PTX has no kernel `{entry}`; it has {', '.join(kernels) or 'none'}")
    if max(module.functions[entry].directives.get("reqnctapercluster") or (1,)) > 1:
        raise NotCheckable("the checker does not run clusters, and the kernel asks for them, as by `__cluster_dims__`")
    c, inliner = _context(width, module.architecture, worst_case), None
    if _SHORT_LOCALS.search(text):
        c.short_spaces.add("local")
    try:
        if specials.RESERVED_SHARED in text:
            specials.reserve_shared(c, is_cleared="atom." in text)
        inliner = Inliner(c, module, entry)
        inliner.inline(module.functions[entry], None)
    except RecursionError:
        raise LimitExceeded("the kernel's calls are nested too deeply to be checked") from None
    except NotCheckable as refusal:
        raise NotCheckable(f"{refusal}{_cited(c.builder.place)}") from None
    except _SIGNS_OF_DAMAGE as error:
        statement, cause = inliner and inliner.statement, f": {error}" if isinstance(error, Mismatch) else ""
        where = f" at line {statement.line}, `{statement.opcode.text}`{_cited(c.builder.place)}" if statement else ""
        raise InvalidModule(f"this PTX is not valid{where}{cause or ': its operands do not fit'}") from error
    c.builder.end()
    c.builder.program.has_bare_addresses = True
    return c.builder.program


def _context(width: int, architecture: int, worst_case: int) -> Context:
    if not worst_case:
        return Context(width, architecture)
    from crosswarp.engine.worst.cuda import WorstContext

    return WorstContext(width, architecture, worst_case)


def _cited(place: Place) -> str:
    """The kernel's own line is the one that its author knows."""
    while place.caller:
        place = place.caller
    return f" (at {place.file}:{place.line})" if place.file else ""
