"""Moves, loads, stores and atomics, as far as they make values. Each thread has 32 bytes of each space to itself."""

import operator
from functools import partial

from runtime.tests.instructions import of_floats
from runtime.tests.instructions.exact import FORMATS, signed
from runtime.tests.instructions.forms import BLOCK, MOST_ROWS, Form, form, lanes_of, lanewise, spellings, width_of
from runtime.tests.instructions.of_integers import BITS, JOINS, WHOLE

_DECLARATIONS = f".global .align 32 .b8 far[{32 * MOST_ROWS}]; .shared .align 32 .b8 near[{32 * BLOCK}];"
_OWN = {
    "global": f"mov.u64 at, far; mad.lo.u32 word, block, {BLOCK}, lane; mad.wide.u32 at, word, 32, at;",
    "shared": "mov.u64 at, near; mad.wide.u32 at, lane, 32, at;",
    "local": ".local .align 32 .b8 own[32]; mov.u64 at, own;",
}


def in_space(space, name, code, results, operands, reference, architecture=75):
    code = f".reg .b64 at; {_OWN[space]} {code}"
    return Form(name, code, tuple(results.split()), tuple(operands.split()), reference, architecture, _DECLARATIONS)


def _listed(letter, count, start=0):
    names = ", ".join(f"{letter}{n}" for n in range(start, start + count))
    return f"{{{names}}}" if count > 1 else names


def _extended(type, bits):
    return signed(bits, width_of(type)) if type[0] == "s" else bits % (1 << width_of(type))


def moves():
    for type in f"pred {BITS} {WHOLE} f32 f64".split():
        yield form(f"mov.{type}", type, type, lambda a: a)
    for whole, count in ((32, 2), (64, 2), (64, 4)):
        part = whole // count
        packing = form(f"mov.b{whole} of {count}", f"b{whole}", f"b{part} " * count, partial(_packed, part))
        yield packing._replace(code=f"mov.b{whole} d0, {_listed('a', count)};")
        cutting = form(f"mov.b{whole} to {count}", f"b{part} " * count, f"b{whole}", partial(_cut, part, count))
        yield cutting._replace(code=f"mov.b{whole} {_listed('d', count)}, a0;")
    for space, type in spellings(" ".join(_OWN), f"u8 s8 b8 {BITS} {WHOLE} f32 f64"):
        for count in (1, 2, 4)[: 2 if "64" in type else 3]:
            # A register that is wider than the type is cut when it is stored, and filled when it is loaded.
            suffix, held = f"{space}{f'.v{count}' * (count > 1)}.{type}", "b32" if type == "f32" else "b64"
            code = f"st.{suffix} [at+16], {_listed('a', count)}; ld.{suffix} {_listed('d', count)}, [at+16];"
            reference = partial(_extended, type) if count == 1 else lambda *a, t=type: [_extended(t, x) for x in a]
            yield in_space(space, f"ld.{suffix}", code, f"{held} " * count, f"{held} " * count, reference)
    for name in ("ld.global.nc", "ldu.global"):
        code = f"{name}.u32 d0, [table+4]; add.u32 d0, d0, a0;"
        yield Form(f"{name}.u32", code, ("u32",), ("u32",), lambda a: a + 9, 75, ".global .u32 table[2] = {7, 9};")
    for space, other in spellings(" ".join(_OWN), " ".join(_OWN)):
        code = f"cvta.{space}.u64 at, at; st.u32 [at+4], a0; isspacep.{other} d1, at; "
        code += f"cvta.to.{space}.u64 at, at; ld.{space}.u32 d0, [at+4];"
        yield in_space(
            space, f"cvta.{space}.{other}", code, "u32 pred", "u32", lambda a, same=space == other: (a, same)
        )


def _packed(width, *parts):
    return sum(each << n * width for n, each in enumerate(parts))


def _cut(width, count, whole):
    return [whole >> n * width for n in range(count)]


_UPDATES = {
    **JOINS,
    "add": operator.add,
    "min": min,
    "max": max,
    "exch": lambda old, new: new,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}


def _update(how, type, space):
    if not (format := FORMATS.get(lanes_of(type)[0])):
        return _UPDATES[how]
    words = ("ftz",) if (type, space) == ("f32", "global") else ()
    return lanewise(type, partial(of_floats.rounded if how == "add" else of_floats.extreme, how, format, words))


def _atomic(name, space, how, type, count=1):
    """It gives what the memory then holds, and what it held before."""
    vector, update = f".v{count}" * (count > 1), _update(how, type, space)
    opcode, plain = f"{name}.{space}.{how}{'.noftz' * ('f16' in type)}{vector}.{type}", f"{space}.b{width_of(type)}"
    places = [f"[at+{n * width_of(type) // 8}]" for n in range(count)]
    code = [f"st.{plain} {place}, a{n};" for n, place in enumerate(places)]
    olds = f"{_listed('d', count, count)}, " if name == "atom" else ""
    code.append(f"{opcode} {olds}[at], {_listed('a', count, count)};")
    code += [f"ld.{plain} d{n}, {place};" for n, place in enumerate(places)]

    def reference(*operands):
        results = [*map(update, operands[:count], operands[count:]), *operands[:count] * (name == "atom")]
        return results if len(results) > 1 else results[0]

    results, architecture = f"{type} " * count * (1 + (name == "atom")), 90 if vector or "bf" in type else 75
    return in_space(space, opcode, " ".join(code), results, f"{type} " * 2 * count, reference, architecture)


def atomics():
    kinds = spellings("and or xor", "b32 b64") + spellings("min max", "u32 s32 u64 s64") + spellings("inc dec", "u32")
    kinds += spellings("add", "u32 s32 u64 f32 f64 f16 f16x2 bf16 bf16x2")
    for name, space in spellings("atom red", "global shared"):
        yield from (_atomic(name, space, *each) for each in kinds + spellings("exch", "b32 b64") * (name == "atom"))
    vectors = [("add", "f32"), *spellings("add min max", "f16 bf16 f16x2 bf16x2")]
    for name, (how, type) in ((name, each) for name in ("atom", "red") for each in vectors):
        yield from (_atomic(name, "global", how, type, count) for count in (2, 4, 8) if count * width_of(type) <= 128)
    for space, type in spellings("global shared", BITS):
        opcode = f"atom.{space}.cas.{type}"
        code = f"selp.{type} a1, a0, a1, a3; st.{space}.{type} [at], a0; {opcode} d1, [at], a1, a2; "
        code += f"ld.{space}.{type} d0, [at];"
        operands = f"{type} {type} {type} pred"
        yield in_space(
            space, opcode, code, f"{type} {type}", operands, lambda a, b, c, same: (c if same or a == b else a, a)
        )
