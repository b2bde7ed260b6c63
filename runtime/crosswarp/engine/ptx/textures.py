"""Textures over linear memory, which `tex1Dfetch` reads. `launch.texture` lays out what their handles point to."""

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import F16, F32, I8, I16, I32, I64, Constant, Value
from crosswarp.engine.ptx.context import Context, items
from crosswarp.engine.ptx.syntax import Address, Opcode, Operand
from crosswarp.engine.ptx.tables import instruction

_SIGNED, _FLOAT = 1, 2


@instruction("tex.1d", "v4")
def _fetch(c: Context, op: Opcode, results: Operand, source: Operand) -> None:
    """Past either end it gives zeros, as on a GPU."""
    if [each.bits for each in op.types] != [32, 32] or op.type.scalar.is_float or len(items(results)) != 4:
        raise NotCheckable(f"the checker reads textures only as `tex1Dfetch` does, and not with `{op.text}`")
    if not isinstance(source, Address) or source.coordinates is None:
        raise Mismatch("it needs a texture and a coordinate in brackets")
    b, handle = c.builder, c.read(source.base, I64)
    index = c.read(items(source.coordinates)[0], I32)
    (start,) = c.load(handle, I64)
    count, channels, size, kind = (c.load(b.op("add", handle, offset), I32)[0] for offset in (8, 12, 16, 20))
    texel = b.op("add", start, b.op("mul", b.convert(index, I64), b.convert(b.op("mul", channels, size), I64)))
    values = [b.variable(Constant(I32, 0)) for _ in range(4)]
    for channel, value in enumerate(values):
        with b.when(b.op("and", b.compare("ult", index, count), b.compare("ugt", channels, channel))):
            for type in (I8, I16, I32):
                with b.when(b.compare("eq", size, type.size)):
                    (stored,) = c.load(b.op("add", texel, channel * type.size), type)
                    b.assign(value, _widened(c, stored, kind))
    c.write_all(results, values)


def _widened(c: Context, stored: Value, kind: Value) -> Value:
    """To 32 bits, whatever type the instruction names."""
    b = c.builder
    whole = b.select(b.compare("eq", kind, _SIGNED), b.convert(stored, I32, signed=True), b.convert(stored, I32))
    if stored.type is not I16:
        return whole
    return b.select(b.compare("eq", kind, _FLOAT), b.bitcast(b.convert(b.bitcast(stored, F16), F32), I32), whole)
