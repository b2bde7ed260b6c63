"""Find the variables that are only a table of constants.

To index a constant array, glslang first stores all of it in a variable. Every thread would do so at every lookup.
"""

from collections import defaultdict

from crosswarp.engine.spirv.context import Context
from crosswarp.engine.spirv.module import Op
from crosswarp.engine.spirv.types import Type

_SMALLEST = 16
_CHAINS = ("AccessChain", "InBoundsAccessChain")


def table_in(c: Context, variable: int, type: Type, initial: int | None) -> int | None:
    """The constant that the variable holds whenever it is read, if there is one."""
    if type.kind != "Array" or type.count < _SMALLEST or c.module.is_opencl:
        return None
    values, filled = {initial} - {None}, set()
    for op, block in _users(c)[variable]:
        if op.name == "Store" and op.words[0] == variable:
            values.add(op.words[1])
            filled.add(block)
        elif not _only_reads(c, op, variable) or not (initial or filled & {block, None}):
            return None
    only = values.pop() if len(values) == 1 else None
    is_constant = only and only in c.module.declared and c.module.declared[only].name == "ConstantComposite"
    return only if is_constant else None


def _only_reads(c: Context, op: Op, pointer: int) -> bool:
    if op.name in _CHAINS and op.words[2] == pointer:
        return all(_only_reads(c, user, op.words[1]) for user, _ in _users(c)[op.words[1]])
    return op.name == "Load"


def _users(c: Context) -> dict[int, list[tuple[Op, int | None]]]:
    """Each with its block, which is None for a function's first. A literal may pass for a use, which is safe."""
    if "users" not in c.memo:
        c.memo["users"] = users = defaultdict(list)
        for function in c.module.functions.values():
            for position, (label, block) in enumerate(function.blocks.items()):
                for op in block:
                    for word in op.words[2 * (op.name in (*_CHAINS, "Variable")) :]:
                        users[word].append((op, label if position else None))
    found: dict[int, list[tuple[Op, int | None]]] = c.memo["users"]
    return found


def is_used(c: Context, id: int) -> bool:
    """By any instruction but the one that defines it."""
    return len(_users(c)[id]) > 1
