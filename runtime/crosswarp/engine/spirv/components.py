"""Find the components of a vector in memory that an OpenCL kernel's source really names.

Clang loads a whole vector for `v[i].x`, and loads, changes and stores it for `v[i].x = 1`. Taken as they stand, those
would race with a thread that has `v[i].y`, and read what nothing has written.
"""

from collections import defaultdict
from collections.abc import Iterator

from crosswarp.engine.spirv.context import Context
from crosswarp.engine.spirv.module import Module, Op

_ID_OPERANDS = {"Load": 3, "Store": 2, "CompositeExtract": 3, "CompositeInsert": 4, "VectorShuffle": 4, "Variable": 0}
"""The words after these many are literals."""


def touched(c: Context) -> list[int] | None:
    """By the load or store that is being translated. None for all."""
    if not c.module.is_opencl:
        return None
    if "components" not in c.memo:
        blocks = (block for function in c.module.functions.values() for block in function.blocks.values())
        c.memo["components"] = dict(each for block in blocks for each in _narrowed(c.module, block))
    found: dict[int, list[int]] = c.memo["components"]
    return found.get(c.op.number)


def _narrowed(module: Module, block: list[Op]) -> Iterator[tuple[int, list[int]]]:
    """Assumes what holds for unoptimized code: a load whose one user in its block takes it apart has no other."""
    loads = [op for op in block if op.name == "Load" and module.declared[op.words[0]].name == "TypeVector"]
    users = defaultdict(list)
    for op in block if loads else ():
        for word in op.words[0 if op.name == "Store" else 2 : _ID_OPERANDS.get(op.name)]:
            users[word].append(op)
    for load in loads:
        length, (_, loaded, pointer, *_) = module.declared[load.words[0]].words[2], load.words
        if len(users[loaded]) != 1:
            continue
        [user] = users[loaded]
        match user.name, user.words[2:]:
            case "CompositeExtract", (_, lane):
                yield load.number, [lane]
                continue
            case "CompositeInsert", (_, whole, lane) if whole == loaded:
                picks = [length if each == lane else each for each in range(length)]
            case "VectorShuffle", (first, _, *picks) if first == loaded:
                pass
            case _:
                continue
        kept = sorted({pick for pick in picks if pick < length})
        [after, *others] = users[user.words[1]] or [user]
        is_stored_back = after.name == "Store" and after.words[0] == pointer and not others
        if is_stored_back and len(picks) == length and all(picks[lane] == lane for lane in kept):
            yield from ((load.number, []), (after.number, [lane for lane in range(length) if lane not in kept]))
        else:
            yield load.number, kept
