"""The instructions on integers and bits, as the PTX manual defines them."""

import operator
from functools import partial

from runtime.tests.instructions.exact import clamp, signed
from runtime.tests.instructions.forms import form, lanewise, spellings, width_of

WHOLE, BITS, WORDS, LONG = "u16 s16 u32 s32 u64 s64", "b16 b32 b64", "u32 s32", "u32 s32 u64 s64"
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
JOINS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def bit(x, position):
    return x >> position & 1


def from_bits(width, function):
    return sum(function(position) << position for position in range(width))


def parts(x, width, type):
    found = [x >> at & (1 << width) - 1 for at in range(0, 32, width)]
    return [signed(each, width) if type[0] == "s" else each for each in found]


def _same(opcode, type, count, function, architecture=75):
    return form(f"{opcode}.{type}", type, f"{type} " * count, lanewise(type, function), architecture)


def _quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _divided(name, type):
    """A divisor of zero is a finding, so it is made 1."""
    function = _quotient if name == "div" else lambda a, b: a - b * _quotient(a, b)
    plain = _same(name, type, 2, lambda a, b: function(a, b or 1))
    return plain._replace(code=f".reg .pred p; setp.eq.{type} p, a1, 0; selp.{type} a1, 1, a1, p; {plain.code}")


def _product(part, type, a, b):
    return a * b >> width_of(type) if part == "hi" else a * b


def product_of_24(part, type, a, b):
    x, y = (signed(each, 24) if type == "s32" else each % 2**24 for each in (a, b))
    return x * y >> 16 if part == "hi" else x * y


def _dot(left, right, part, a, b, c):
    bytes = parts(b, 8, right)[2 * (part == "hi") :]
    return c + sum(map(operator.mul, parts(a, 16 if part else 8, left), bytes))


def arithmetic():
    for type in WHOLE.split():
        for name, function in {"add": operator.add, "sub": operator.sub, "min": min, "max": max}.items():
            yield _same(name, type, 2, function)
        yield from (_divided("div", type), _divided("rem", type))
        yield _same("sad", type, 3, lambda a, b, c: c + abs(a - b))
        if type[0] == "s":
            yield from (_same("abs", type, 1, abs), _same("neg", type, 1, operator.neg))
    for type in ("u16x2", "s16x2"):
        for name, function in {"add": operator.add, "min": min, "max": max}.items():
            yield _same(name, type, 2, function, 90)
    for type in ("s32", "s16x2"):
        yield _same("min.relu", type, 2, lambda a, b: max(0, min(a, b)), 90)
        yield _same("max.relu", type, 2, lambda a, b: max(0, a, b), 90)
    yield _same("add.sat", "s32", 2, lambda a, b: clamp(a + b, "s32"))
    yield _same("sub.sat", "s32", 2, lambda a, b: clamp(a - b, "s32"))
    for name, part, type in spellings("mul", "lo hi", WHOLE) + spellings("mul24", "lo hi", WORDS):
        multiply = partial(_product if name == "mul" else product_of_24, part, type)
        yield _same(f"{name}.{part}", type, 2, multiply)
        name = name.replace("mul", "mad")
        yield _same(f"{name}.{part}", type, 3, lambda a, b, c, f=multiply: f(a, b) + c)
        if (part, type) == ("hi", "s32"):
            yield _same(f"{name}.hi.sat", type, 3, lambda a, b, c, f=multiply: clamp(f(a, b) + c, "s32"))
    for type, wide in {"u16": "u32", "s16": "s32", "u32": "u64", "s32": "s64"}.items():
        yield form(f"mul.wide.{type}", wide, f"{type} {type}", operator.mul)
        yield form(f"mad.wide.{type}", wide, f"{type} {type} {wide}", lambda a, b, c: a * b + c)
    for left, right in spellings(WORDS, WORDS):
        yield _same(f"dp4a.{left}", right, 3, partial(_dot, left, right, ""))
        yield from (_same(f"dp2a.{part}.{left}", right, 3, partial(_dot, left, right, part)) for part in ("lo", "hi"))
    yield from _with_carries()


def _carried(name, part, type, gives, flag, a, b, c=0):
    modulus = 1 << width_of(type)
    if part:
        a, b = _product(part, type, a, b), c
    taken = flag * name.endswith("c")
    total = a % modulus - b % modulus - taken if name.startswith("sub") else a % modulus + b % modulus + taken
    return total, int(not 0 <= total < modulus) if gives else flag


def _with_carries():
    """The flag is set and read by the instruction's own kind, since a GPU keeps a borrow as the opposite of a carry."""
    for name, part in [(each, "") for each in ("add", "addc", "sub", "subc")] + spellings("mad madc", "lo hi"):
        for type, *gives in spellings(LONG, "- cc" if name.endswith("c") else "cc"):
            opcode = ".".join(filter(None, (name, part, *gives, type)))
            before, after = "add.cc.u32 t, t, 0xffffffff;", "addc.u32 d1, 0, 0;"
            if name.startswith("sub"):
                before, after = "sub.cc.u32 t, 0, t;", "subc.u32 d1, 0, 0; neg.s32 d1, d1;"
            code = f".reg .b32 t; selp.u32 t, 1, 0, a0; {before} {opcode} d0, a1, a2{', a3' * bool(part)}; {after}"
            operands = "pred " + f"{type} " * (2 + bool(part))
            yield form(opcode, f"{type} u32", operands, partial(_carried, name, part, type, gives))._replace(code=code)


def _find_highest(width, gives_shift, a):
    position = (~a if a < 0 else a).bit_length() - 1
    return width - 1 - position if gives_shift and position >= 0 else position


def _find_nth(mask, base, offset):
    positions = range(base, 32) if offset > 0 else range(base, -1, -1) if offset < 0 else [base]
    found = [each for each in positions if bit(mask, each)][max(abs(offset) - 1, 0) :]
    return found[0] if found else -1


def _extract(type, a, start, length):
    last = width_of(type) - 1
    fill = bit(a, min(start + length - 1, last)) if type[0] == "s" and length else 0
    return from_bits(last + 1, lambda i: bit(a, start + i) if i < length and start + i <= last else fill)


def _insert(width, a, b, start, length):
    return from_bits(width, lambda i: bit(a, i - start) if start <= i < start + length else bit(b, i))


def _count(mode, count):
    return min(count, 32) if mode == "clamp" else count % 32


def _extend(mode, type, a, count):
    length = _count(mode, count)
    return signed(a, length) if type == "s32" and length else a % (1 << length)


def _mask(mode, start, length):
    return from_bits(32, lambda i: 0 <= i - _count(mode, start) < _count(mode, length))


def _funnel(direction, mode, a, b, count):
    whole = b << 32 | a
    return whole << _count(mode, count) >> 32 if direction == "l" else whole >> _count(mode, count)


_SOURCES = {
    "f4e": lambda c, i: c + i,
    "b4e": lambda c, i: (c - i) % 8,
    "rc8": lambda c, i: c,
    "ecl": max,
    "ecr": min,
    "rc16": lambda c, i: c % 2 * 2 + i % 2,
}


def permute(mode, a, b, c):
    source, result = (b << 32 | a).to_bytes(8, "little"), []
    for i in range(4):
        choice = _SOURCES[mode](c % 4, i) if mode else c >> 4 * i & 15
        result.append(source[choice] if choice < 8 else 255 * (source[choice - 8] >> 7))
    return int.from_bytes(result, "little")


def _look_up(table, a, b, c):
    rows = [row for row in range(8) if bit(table, row)]
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & 2**32 - 1 for row in rows)


def _look_up_and_test(join, a, b, c, q):
    return (d := _look_up(0x28, a, b, c)), JOINS[join](d != 0, q)


def bits():
    for type in ("pred", *BITS.split()):
        yield from (_same(name, type, 2, function) for name, function in JOINS.items())
        yield _same("not", type, 1, operator.invert)
    for type in BITS.split():
        yield _same("cnot", type, 1, operator.not_)
        yield form(f"shl.{type}", type, f"{type} count", lambda a, n: a << min(n, 64))
    for type in f"{BITS} {WHOLE}".split():
        yield form(f"shr.{type}", type, f"{type} count", lambda a, n: a >> min(n, 64))
    for type, width in (("b32", 32), ("b64", 64)):
        yield form(f"popc.{type}", "u32", type, int.bit_count)
        yield form(f"clz.{type}", "u32", type, lambda a, n=width: n - a.bit_length())
        yield _same("brev", type, 1, lambda a, n=width: int(f"{a:0{n}b}"[::-1], 2))
        yield form(f"bfi.{type}", type, f"{type} {type} byte byte", partial(_insert, width))
    for type in LONG.split():
        yield form(f"bfind.{type}", "u32", type, partial(_find_highest, width_of(type), False))
        yield form(f"bfind.shiftamt.{type}", "u32", type, partial(_find_highest, width_of(type), True))
        yield form(f"bfe.{type}", type, f"{type} byte byte", partial(_extract, type))
    yield form("fns.b32", "b32", "b32 position offset", _find_nth)
    for mode in ("clamp", "wrap"):
        yield from (form(f"szext.{mode}.{t}", t, f"{t} count", partial(_extend, mode, t)) for t in WORDS.split())
        yield form(f"bmsk.{mode}.b32", "b32", "count count", partial(_mask, mode))
        yield from (form(f"shf.{to}.{mode}.b32", "b32", "b32 b32 count", partial(_funnel, to, mode)) for to in "lr")
    for mode in ("", *_SOURCES):
        yield form(f"prmt.b32.{mode}".rstrip("."), "b32", "b32 b32 b32", partial(permute, mode))
    for table in range(256):
        plain = _same("lop3", "b32", 3, partial(_look_up, table))
        yield plain._replace(name=f"lop3.b32 {table % 16}", code=f"lop3.b32 d0, a0, a1, a2, {table};")
    for join in ("and", "or"):
        plain = form(f"lop3.{join}.b32", "b32 pred", "b32 b32 b32 pred", partial(_look_up_and_test, join))
        yield plain._replace(code=f"{plain.name} d0|d1, a0, a1, a2, 0x28, a3;")


_VIDEO = {"vadd": operator.add, "vsub": operator.sub, "vabsdiff": lambda a, b: abs(a - b), "vmin": min, "vmax": max}
_SECOND = {"add": operator.add, "min": min, "max": max}


def _scalar_video(function, type, words, a, b, c=None):
    result = clamp(function(a, b), type) if "sat" in words else function(a, b)
    if c is None or "add" in words:
        return result + (c or 0)
    return _SECOND[words[-1]](result, c) if -(2**32) <= result < 2**32 else None  # The manual's own types disagree.


def _shift_left(mode, a, count):
    return a << _count(mode, count)


def _shift_right(mode, a, count):
    return a >> _count(mode, count)


def _packed_video(function, width, types, words, a, b, c):
    results = list(map(function, parts(a, width, types[-2]), parts(b, width, types[-1])))
    if "add" in words:
        return c + sum(results)
    if "sat" in words:
        results = [clamp(each, f"{types[0][0]}{width}") for each in results]
    return sum(each % (1 << width) << n * width for n, each in enumerate(results))


def _video_form(name, types, words, function, result, kinds):
    operands = f"{kinds} {result}" if _SECOND.keys() & set(words) else kinds
    return form(".".join((name, *types, *words)), result, operands, partial(_scalar_video, function, result, words))


def video():
    seconds = "- add min max"
    for d, a, b in spellings(WORDS, WORDS, WORDS):
        for name, *words in spellings(" ".join(_VIDEO), "- sat", seconds):
            yield _video_form(name, (d, a, b), words, _VIDEO[name], d, f"{a} {b}")
        for name, count, *words in spellings(" ".join([*_VIDEO, "vavrg"]), "2 4", "- sat add"):
            function = _VIDEO.get(name, lambda x, y: x + y + (x + y >= 0) >> 1)
            reference = partial(_packed_video, function, 32 // int(count), (d, a, b), words)
            yield form(".".join((name + count, d, a, b, *words)), "b32", "b32 b32 b32", reference)
    for first, second in spellings(WORDS, WORDS):
        for name, *words in spellings("vshl vshr", "- sat", "clamp wrap", seconds):
            function = partial(_shift_left if name == "vshl" else _shift_right, "clamp" if "clamp" in words else "wrap")
            yield _video_form(name, (first, second, "u32"), words, function, first, f"{second} count")
        for words in spellings(" ".join(ORDERS), seconds):
            yield _video_form("vset", (first, second), words, ORDERS[words[0]], "u32", f"{first} {second}")
        for count, *words in spellings("2 4", " ".join(ORDERS), "- add"):
            reference = partial(_packed_video, ORDERS[words[0]], 32 // int(count), (first, second), words)
            yield form(".".join((f"vset{count}", first, second, *words)), "b32", "b32 b32 b32", reference)
