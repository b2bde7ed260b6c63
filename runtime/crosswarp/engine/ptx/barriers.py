"""Barriers of a warp and of a block."""

from crosswarp.engine.ir import BOOL, I32, I64, Action, Constant, Scope, Site, Space, Special, Trait, Value
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.formulas import mode
from crosswarp.engine.ptx.lanes import kind_of, read_mask
from crosswarp.engine.ptx.ordered import ALL_MEMORY
from crosswarp.engine.ptx.syntax import Opcode, Operand
from crosswarp.engine.ptx.tables import instruction

_NAMES = 16
_ZERO = Constant(I32, 0)


def _names(action: str) -> str:
    return " ".join(f"{stem}{cta}.{action}" for stem in ("bar", "barrier") for cta in ("", ".cta"))


def _site(c: Context, scope: Scope, memory: int = ALL_MEMORY) -> Site:
    site = Site(Action.BARRIER, c.builder.place, traits=Trait.INDEPENDENT.value, scope=scope, meets=scope)
    return site._replace(acquires=memory, releases=memory)


def _wait_in_warp(c: Context, mask: Value, memory: int = ALL_MEMORY) -> None:
    site = _site(c, Scope.SUBGROUP, memory)._replace(note="warp barrier", kind=kind_of(c, f"warp {memory}"))
    c.builder.barrier(site, [mask])


@instruction("bar.warp.sync", results=0)
def _warp_barrier(c: Context, op: Opcode, mask: Operand) -> None:
    _wait_in_warp(c, read_mask(c, mask))


@instruction("cw.bar.shared", "warp", results=0)
def _shared_only(c: Context, op: Opcode) -> None:
    """For the kernels of other back ends, written as CUDA. Their barriers can leave global memory out."""
    if op.has("warp"):
        _wait_in_warp(c, Constant(I64, 2**64 - 1), 1 << Space.SHARED)
    else:
        c.builder.barrier(_site(c, Scope.BLOCK, 1 << Space.SHARED))


def _wait(c: Context, op: Opcode, name: Operand, count: Operand | None, vote: Value = _ZERO) -> None:
    b, site, number = c.builder, _site(c, Scope.BLOCK), c.read(name, I32)
    if op.name == "barrier" and not op.has("aligned"):
        site = site._replace(kind=kind_of(c, "arrive" if op.has("arrive") else "red" if op.has("red") else "sync"))
    c.undefined_if(b.compare("uge", number, _NAMES), f"a barrier's number must be below {_NAMES}")
    threads = _ZERO if count is None else c.read(count, I32)
    if count is not None:
        b.program.uses_width = True
        is_wrong = b.op("or", b.compare("eq", threads, 0), b.compare("ne", b.op("and", threads, c.width - 1), 0))
        c.undefined_if(is_wrong, f"a barrier's count must be a positive multiple of {c.width}")
        site = site._replace(traits=site.traits | Trait.COUNTED.value | Trait.ARRIVES.value * op.has("arrive"))
    is_plain = number == _ZERO and count is None and vote is _ZERO
    b.barrier(site, () if is_plain else (number, threads, vote))


@instruction(_names("sync"), "aligned", results=0)
def _sync(c: Context, op: Opcode, name: Operand, count: Operand | None = None) -> None:
    _wait(c, op, name, count)


@instruction(_names("arrive"), "aligned", results=0)
def _arrive(c: Context, op: Opcode, name: Operand, count: Operand) -> None:
    _wait(c, op, name, count)


@instruction(_names("red"), "aligned popc and or")
def _reduce(c: Context, op: Opcode, result: Operand, name: Operand, *rest: Operand) -> None:
    b, how = c.builder, mode(op, "popc and or")
    _wait(c, op, name, rest[0] if rest[1:] else None, c.read(rest[-1], BOOL))
    votes, voters = (b.special(Special.ACTIVE, word) for word in range(2))
    c.write(result, {"popc": votes, "and": b.compare("eq", votes, voters), "or": b.compare("ne", votes, 0)}[how])
