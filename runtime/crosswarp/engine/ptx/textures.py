"""Textures and surfaces. Their formats and modes are known only at the launch, so the code asks as it runs.

`launch.texture` lays out what their handles point to. The formulas are those of "Texture Fetching" in the CUDA
Programming Guide. A texture has one level, which every lookup reads.
"""

from collections.abc import Sequence
from functools import reduce

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import BOOL, F16, F32, I8, I16, I32, I64, Action, Constant, Register, Rounding, Value
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import Context, items
from crosswarp.engine.ptx.formulas import mode, read
from crosswarp.engine.ptx.syntax import Address, Opcode, Operand
from crosswarp.engine.ptx.tables import instruction
from crosswarp.kernel.places import ADDRESS_MODES

_SIGNED, _FLOAT = 1, 2
_CLAMP, _BORDER, _WRAP, _MIRROR = map(ADDRESS_MODES.index, ("clamp", "border", "wrap", "mirror"))
_AXES = {"1d": 1, "2d": 2, "3d": 3, "a1d": 2, "a2d": 3, "cube": 3, "acube": 3}
"""Of the array, in which layers and faces come first."""
_GEOMETRIES = " ".join(_AXES)
_FRACTIONS = 256
"""The weights of a filter have 8 bits."""


class _Texture:
    def __init__(self, c: Context, source: Operand) -> None:
        if not isinstance(source, Address) or source.coordinates is None:
            raise Mismatch("it needs a texture and a coordinate in brackets")
        self.c, self.coordinates, handle = c, items(source.coordinates), read(c, source.base, I64)
        self.start = self._number(c.load(handle.value, I64)[0])
        facts = (self._number(c.load((handle + offset).value, I32)[0]) for offset in range(8, 52, 4))
        self.channels, self.size, self._kind, self._axes, *self.extent, self._address = (next(facts) for _ in range(8))
        self._is_linear, self._in_fractions, self._reads_fractions = (each.to(BOOL) for each in facts)

    def _number(self, value: Value) -> Number:
        return Number(self.c.builder, value)

    def _variable(self, first: Number) -> Number:
        return self._number(self.c.builder.variable(first.value))

    def _assign(self, variable: Number, value: Number) -> None:
        assert isinstance(variable.value, Register)
        self.c.builder.assign(variable.value, value.value)

    def require_axes(self, count: int, is_fetch: bool = False) -> None:
        wrong = self._axes > 1 if is_fetch else ~self._axes.equals(count)
        self.c.undefined_if(
            wrong.value, f"this needs a cw.Texture whose texels lie along {count} ax{'ei'[count == 1]}s"
        )

    def row(self, rest: Sequence[Number]) -> Number:
        """The address of the first texel with these other coordinates."""
        flat = self.start.like(0)
        for index, extent in reversed(list(zip(rest, self.extent, strict=False))):
            flat = (flat + index.to(I64)) * extent.to(I64)
        return self.start + flat * (self.channels * self.size).to(I64)

    def fetch(self, position: Sequence[Number]) -> list[Number]:
        """Four words, which are zeros outside the texture."""
        b, words = self.c.builder, [self._variable(self.size.like(0)) for _ in range(4)]
        inside = reduce(Number.__and__, (x.compare("ult", n) for x, n in zip(position, self.extent, strict=False)))
        texel = self.row(position[1:]) + position[0].to(I64) * (self.channels * self.size).to(I64)
        with b.when(inside.value), b.loop(0, self.channels.value) as counter:
            channel = self._number(counter)
            for type in (I8, I16, I32):
                with b.when(self.size.equals(type.size).value):
                    word = self._widened(
                        self._number(self.c.load((texel + channel.to(I64) * type.size).value, type)[0])
                    )
                    for number, each in enumerate(words):
                        self._assign(each, channel.equals(number).choose(word, each))
        return words

    def _widened(self, stored: Number) -> Number:
        """To 32 bits, whatever type the instruction names."""
        if stored.type is I32:
            return stored
        is_signed, most = self._kind.equals(_SIGNED), (1 << stored.type.bits) - 1
        whole = is_signed.choose(stored.to(I32, signed=True), stored.to(I32))
        fraction = is_signed.choose(whole.to(F32, True) / (most >> 1), whole.to(F32) / most).op("maxnum", -1)
        word = self._reads_fractions.choose(fraction.as_type(I32), whole)
        if stored.type is I8:
            return word
        return self._kind.equals(_FLOAT).choose(stored.as_type(F16).to(F32).as_type(I32), word)

    def in_texels(self, point: Sequence[Number]) -> list[Number]:
        return [self._in_fractions.choose(x * n.to(F32), x) for x, n in zip(point, self.extent, strict=False)]

    def _addressed(self, index: Number, extent: Number) -> Number:
        """It stays outside only where that stands for the border."""
        period = self._address.equals(_MIRROR).choose(extent * 2, extent)
        wrapped = (index.op("srem", period) + period).op("urem", period)
        repeated = (wrapped < extent).choose(wrapped, period - 1 - wrapped)
        bounded = self._address.equals(_CLAMP).choose(index.clamp(0, extent - 1), index)
        return (self._address.equals(_WRAP) | self._address.equals(_MIRROR)).choose(repeated, bounded)

    def corner(self, starts: Sequence[Number], corner: Number, layer: Sequence[Number]) -> list[Number]:
        """Each bit of `corner` says whether to take the next texel along an axis."""
        steps = (x.to(I32, True, Rounding.DOWN).op("sadd.sat", corner.field(axis, 1)) for axis, x in enumerate(starts))
        return self.fetch([*map(self._addressed, steps, self.extent), *layer])

    def filtered(self, point: Sequence[Number], layer: Sequence[Number]) -> list[Number]:
        """The nearest texel, or the weighted sum of those around the point."""
        starts = [self._is_linear.choose(each - 0.5, each) for each in point]
        totals = [self._variable(self.size.like(0)) for _ in range(4)]
        with self.c.builder.loop(0, self._is_linear.choose(self.size.like(1 << len(point)), 1).value) as counter:
            corner, weight = self._number(counter), self._number(self.c.builder.constant(F32, 1))
            for axis, start in enumerate(starts):
                fraction = ((start - start.op("floor")) * _FRACTIONS).op("rint") / _FRACTIONS
                weight *= corner.field(axis, 1).to(BOOL).choose(fraction, 1 - fraction)
            for total, word in zip(totals, self.corner(starts, corner, layer), strict=True):
                summed = total.as_type(F32) + weight * word.as_type(F32)
                self._assign(total, self._is_linear.choose(summed.as_type(I32), word))
        return totals

    def located(self, geometry: str) -> tuple[list[Number], list[Number]]:
        """The point of a lookup in texels, and its layer if it has one."""
        self.require_axes(_AXES[geometry])
        has_layers, last = geometry.startswith("a"), self.extent[_AXES[geometry] - 1] - 1
        layer = [read(self.c, self.coordinates[0], I32)] * has_layers
        point = [
            read(self.c, each, F32)
            for each in self.coordinates[has_layers:][: 3 if "cube" in geometry else int(geometry[-2])]
        ]
        if "cube" not in geometry:
            return self.in_texels(point), [each.op("umin", last) for each in layer]
        face, point = _on_cube(*point)
        face += layer[0].op("umin", last.op("udiv", 6)) * 6 if layer else 0
        return [x * n.to(F32) for x, n in zip(point, self.extent, strict=False)], [face]


def _on_cube(x: Number, y: Number, z: Number) -> tuple[Number, list[Number]]:
    """The face that a direction points to, and the place on it from 0 to 1."""
    along_x, along_y = (abs(x) > abs(y)) & (abs(x) > abs(z)), abs(y) > abs(z)
    major = along_x.choose(x, along_y.choose(y, z))
    back = major < 0
    s = along_x.choose(back.choose(z, -z), along_y.choose(x, back.choose(-x, x)))
    t = along_x.choose(-y, along_y.choose(back.choose(-z, z), -y))
    side = back.to(I32)
    return along_x.choose(side, along_y.choose(side + 2, side + 4)), [(each / abs(major) + 1) / 2 for each in (s, t)]


def _require_plain(op: Opcode, results: Operand, surplus: Sequence[Operand]) -> None:
    if surplus or any(each.bits != 32 or each.lanes > 1 for each in op.types) or len(items(results)) != 4:
        raise NotCheckable(f"the checker runs `{op.text}` only for 32 bits, with no offset, comparison or residency")


@instruction("tex", f"v4 base level grad {_GEOMETRIES}")
def _look_up(c: Context, op: Opcode, results: Operand, source: Operand, *detail: Operand) -> None:
    _require_plain(op, results, detail[op.has("level") + 2 * op.has("grad") :])
    texture, geometry = _Texture(c, source), mode(op, _GEOMETRIES)
    if op.type.scalar.is_float:
        words = texture.filtered(*texture.located(geometry))
    elif geometry == "1d":
        texture.require_axes(1, is_fetch=True)
        words = texture.fetch([read(c, texture.coordinates[0], I32)])
    else:
        raise NotCheckable(
            f"the checker takes whole numbers for coordinates only as `tex1Dfetch` does, not `{op.text}`"
        )
    c.write_all(results, [each.value for each in words])


@instruction("tld4", "v4 r g b a 2d")
def _gather(c: Context, op: Opcode, results: Operand, source: Operand, *surplus: Operand) -> None:
    _require_plain(op, results, surplus)
    texture, channel = _Texture(c, source), "rgba".index(mode(op, "r g b a"))
    starts = [each - 0.5 for each in texture.located("2d")[0]]
    corners = (texture.corner(starts, texture.size.like(corner), ()) for corner in (2, 3, 1, 0))
    c.write_all(results, [each[channel].value for each in corners])


def _on_surface(c: Context, op: Opcode, place: Operand, count: int, action: Action) -> tuple[Number, Number]:
    """The address, and whether to access it. The first coordinate counts bytes."""
    surface, geometry, nbytes = _Texture(c, place), mode(op, _GEOMETRIES), count * op.type.whole.size
    surface.require_axes(_AXES[geometry])
    position = [read(c, each, I32) for each in surface.coordinates[: _AXES[geometry]]]
    position = [*position[1:], position[0]] if geometry.startswith("a") else position
    ends = [surface.extent[0] * surface.channels * surface.size - (nbytes - 1), *surface.extent[1:]]
    if op.has("clamp"):
        position = [x.clamp(0, end - 1) for x, end in zip(position, ends, strict=False)]
    address = surface.row(position[1:]) + position[0].to(I64)
    if op.has("zero"):
        return address, reduce(Number.__and__, (x.compare("ult", end) for x, end in zip(position, ends, strict=False)))
    for x, end in zip(position, ends, strict=False):
        checked = c.builder.check_index(address.value, x.to(I64, True).value, end.to(I64).value, c.site(action, nbytes))
        address = Number(c.builder, checked)
    return address, Number(c.builder, Constant(BOOL, 1))


_OF_SURFACES = "v2 v4 1d 2d 3d a1d a2d trap clamp zero ca cg cs cv wb wt"


@instruction("suld.b", _OF_SURFACES)
def _read_surface(c: Context, op: Opcode, results: Operand, source: Operand) -> None:
    b, type, count = c.builder, op.type.whole, len(items(results))
    address, is_wanted = _on_surface(c, op, source, count, Action.READ)
    values = [b.variable(Constant(type, 0)) for _ in range(count)]
    with b.when(is_wanted.value):
        for variable, value in zip(values, c.load(address.value, type, count), strict=True):
            b.assign(variable, value)
    c.write_all(results, values)


@instruction("sust.b", _OF_SURFACES, results=0)
def _write_surface(c: Context, op: Opcode, target: Operand, values: Operand) -> None:
    address, is_wanted = _on_surface(c, op, target, len(items(values)), Action.WRITE)
    with c.builder.when(is_wanted.value):
        c.store(address.value, c.read_all(values, op.type.whole))
