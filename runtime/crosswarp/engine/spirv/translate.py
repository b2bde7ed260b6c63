"""Translate one kernel of a module."""

from collections.abc import Collection

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import InvalidModule, NotCheckable
from crosswarp.engine.ir import I64, Constant, Program
from crosswarp.engine.launch import NO_LIBERTIES, Liberties
from crosswarp.engine.spirv import arithmetic, calls, cooperative, copies, images, subgroups, sync, tensors
from crosswarp.engine.spirv.context import Context
from crosswarp.engine.spirv.flow import inline
from crosswarp.engine.spirv.flushing import FlushingContext
from crosswarp.engine.spirv.module import Module, Op
from crosswarp.engine.spirv.variables import kernel_argument, start_variables

_REGISTERED = (arithmetic, calls, cooperative, images, subgroups, sync, tensors)
"""Importing them fills the table of instructions."""
_SIGNS_OF_DAMAGE = (Mismatch, LookupError, ValueError, TypeError, ZeroDivisionError, RecursionError, StopIteration)


def _context(module: Module, entry: int, width: int, liberties: Liberties) -> Context:
    if liberties.worst_case:
        from crosswarp.engine.worst.spirv import WorstContext

        return WorstContext(module, entry, width, liberties.flushed, liberties.truncated, liberties.worst_case)
    return (
        FlushingContext(module, entry, width, liberties.flushed) if liberties.flushed else Context(module, entry, width)
    )


def translate(
    binary: bytes, entry: str, width: int, nulls: Collection[int] = (), liberties: Liberties = NO_LIBERTIES
) -> tuple[Program, dict[str, str]]:
    """And the text of the files that the module holds. Only cooperative matrices need the width."""
    module = Module(binary)
    if module.entries.get(entry) not in module.functions:
        raise InvalidModule(f"this SPIR-V has no compute kernel `{entry}`; it has {sorted(module.entries) or 'none'}")
    c, function = _context(module, module.entries[entry], width, liberties), module.functions[module.entries[entry]]
    c.op = Op("EntryPoint", (), 1, None)
    try:
        start_variables(c)
        copies.start(c)
        arguments = [
            (Constant(I64, 0),) if position in nulls else kernel_argument(c, position, parameter)
            for position, parameter in enumerate(function.parameters)
        ]
        inline(c, function, arguments, None, None)
    except _SIGNS_OF_DAMAGE as error:
        if module.unknown:
            raise NotCheckable(f"the checker cannot read Op{module.unknown[0]}, which the module declares") from None
        cause = f": {error}" if isinstance(error, Mismatch | ValueError) else ""
        raise InvalidModule(f"this SPIR-V is not valid at instruction {c.op.number}, Op{c.op.name}{cause}") from error
    c.builder.end()
    return c.builder.program, module.texts
