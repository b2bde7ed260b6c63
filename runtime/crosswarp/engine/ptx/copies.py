"""`cp.async`: copies to shared memory that are under way until they are waited for."""

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import BOOL, I8, I32, I64, INTEGERS, Action, Constant, Site, Trait, Value
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.syntax import Not, Opcode, Operand, Register
from crosswarp.engine.ptx.tables import instruction

_MOST_COMMITS = 0xFFFF


def _site(c: Context, action: Action, size: int) -> Site:
    return c.site(action, size)._replace(traits=Trait.BACKGROUND.value)


def _bytes_taken(c: Context, size: int, given: Operand) -> Value:
    if isinstance(given, Not) or (isinstance(given, Register) and given.bits == 1):
        return c.builder.select(c.read(given, BOOL), Constant(I32, 0), size)
    taken = c.read(given, I32)
    c.undefined_if(c.builder.compare("ugt", taken, size), f"the copy takes more from its source than its {size} bytes")
    return taken


def _first_bytes(c: Context, source: Value, size: int, taken: Value) -> list[Value]:
    """With zeros after them."""
    b, read = c.builder, _site(c, Action.READ, size)
    if taken == Constant(I32, size):
        return list(c.load(source, I32, size // 4, read))
    data, is_whole = b.variable(Constant(INTEGERS[8 * size], 0)), b.compare("uge", taken, size)
    with b.when(is_whole):
        b.assign(data, c.pack(c.load(source, I32, size // 4, read)))
    with b.loop(0, b.convert(b.select(is_whole, 0, taken), I64)) as position:
        [byte] = c.load(b.op("add", source, position), I8, 1, _site(c, Action.READ, 1))
        shift = b.convert(b.op("mul", position, 8), data.type)
        b.assign(data, b.op("or", data, b.op("shl", b.convert(byte, data.type), shift)))
    return c.unpack(data, I32)


@instruction("cp.async.ca cp.async.cg", "shared shared::cta global L2::cache_hint L2::64B L2::128B L2::256B", results=0)
def _copy(c: Context, op: Opcode, target: Operand, source: Operand, length: Operand, *rest: Operand) -> None:
    size, rest = c.constant(length), rest[: len(rest) - op.has("L2::cache_hint")]
    if size not in ((16,) if op.has("cg") else (4, 8, 16)):
        raise Mismatch(f"it cannot copy {size} bytes")
    taken = _bytes_taken(c, size, *rest) if rest else Constant(I32, size)
    words = _first_bytes(c, c.address(source, "global"), size, taken)
    c.store(c.address(target, "shared"), words, _site(c, Action.WRITE, size))


@instruction("cp.async.commit_group", results=0)
def _commit(c: Context, op: Opcode) -> None:
    c.builder.fence(Site(Action.COMMIT_COPIES, c.builder.place))


@instruction("cp.async.wait_group", results=0)
def _wait(c: Context, op: Opcode, latest: Operand) -> None:
    c.builder.fence(Site(Action.AWAIT_COPIES, c.builder.place, min(c.constant(latest), _MOST_COMMITS)))


@instruction("cp.async.wait_all", results=0)
def _wait_for_all(c: Context, op: Opcode) -> None:
    _commit(c, op)
    c.builder.fence(Site(Action.AWAIT_COPIES, c.builder.place))
