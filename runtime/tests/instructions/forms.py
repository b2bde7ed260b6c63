"""Run forms of instructions on many operands, and compare what they give with a reference.

A form is some PTX over the registers `a0`, `a1`... and `d0`, `d1`... Its reference takes the operands as Python's
numbers, with a tuple for a packed type, and gives the results so. Many forms share a kernel, in which each thread takes
one row of operands.
"""

import random
from collections.abc import Callable
from functools import cache
from itertools import product
from math import isfinite, isnan, prod
from typing import NamedTuple

import numpy as np

from runtime.tests.instructions import exact
from runtime.tests.instructions.exact import FORMATS

BLOCK, MOST_ROWS = 32, 1024
_COUNTS = (0, 1, 4, 8, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 255)
_PLAIN = {
    "pred": (1, (0, 1)),
    "count": (32, (*_COUNTS, 256, 257, 2**31, 2**32 - 1)),
    "byte": (32, _COUNTS),
    "position": (32, (0, 1, 7, 16, 30, 31)),
    "offset": (32, tuple(each % 2**32 for each in (0, 1, 2, 5, 32, 33, -1, -2, -5, -32, -33))),
}
"""Kinds of operand that are no types: the bits of each, and all its values."""


class Bits(NamedTuple):
    """A result that is given as its bits, as a canonical NaN is."""

    value: int


class Near(NamedTuple):
    """A GPU may be as far off as `slack`. The engine may not be further than `places` units of the last place."""

    value: float
    slack: float
    places: float = 1


class Either(tuple):
    """The manual allows each."""


class Form(NamedTuple):
    name: str
    code: str
    results: tuple[str, ...]
    operands: tuple[str, ...]
    reference: Callable
    """It gives None for a result that the manual leaves open."""
    architecture: int = 75
    declarations: str = ""
    is_of_warp: bool = False
    """Then the reference takes the rows of 32 lanes, and gives the results of each."""


def form(opcode, results, operands, reference, architecture=75):
    results, operands = tuple(results.split()), tuple(operands.split())
    names = ["|".join(f"d{n}" for n in range(len(results))), *(f"a{n}" for n in range(len(operands)))]
    return Form(opcode, f"{opcode} {', '.join(names)};", results, operands, reference, architecture)


def spellings(*choices):
    """Each is words with spaces between, of which `-` is none."""
    return [tuple(word for word in words if word != "-") for words in product(*map(str.split, choices))]


def lanes_of(kind):
    """`f32!` is a float that is to be converted."""
    name = kind.rstrip("!")
    return (name[:-2], 2) if name.endswith("x2") else (name, 1)


def lanewise(kind, function):
    return function if lanes_of(kind)[1] == 1 else lambda *operands: tuple(map(function, *operands))


@cache
def width_of(kind):
    name, lanes = lanes_of(kind)
    return lanes * (_PLAIN[name][0] if name in _PLAIN else FORMATS[name].bits if name in FORMATS else int(name[1:]))


def decoded(kind, bits):
    name, lanes = lanes_of(kind)
    if lanes > 1:
        return decoded(name, bits), decoded(name, bits >> width_of(name))
    if name in FORMATS:
        return FORMATS[name].decode(bits)
    return exact.signed(bits, width_of(name)) if name[0] == "s" or name == "offset" else bits % (1 << width_of(name))


def _agrees(kind, bits, wanted, is_emulated):
    name, lanes = lanes_of(kind)
    if wanted is None:
        return True
    if isinstance(wanted, Either):
        return any(_agrees(kind, bits, each, is_emulated) for each in wanted)
    if isinstance(wanted, Bits):
        return (bits - wanted.value) % (1 << width_of(kind)) == 0
    if lanes > 1:
        return all(_agrees(name, bits >> n * width_of(name), wanted[n], is_emulated) for n in (0, 1))
    if not (format := FORMATS.get(name)):
        return (bits - wanted) % (1 << width_of(name)) == 0
    found = format.decode(bits)
    if isinstance(wanted, Near):
        value, slack, places = wanted
        wanted = format.round(value)
        if isfinite(wanted) and (found != wanted or found):
            unit = max(abs(wanted), format.tiny) * 2.0**-format.fraction_bits
            return abs(found - wanted) <= places * unit + (0 if is_emulated else slack)
    return isnan(found) if isnan(wanted) else found == wanted and exact.sign_of(found) == exact.sign_of(wanted)


@cache
def _edges(kind):
    name, lanes = lanes_of(kind)
    if name in _PLAIN:
        return _PLAIN[name][1]
    found = exact.edges_of_float(name) if name in FORMATS else exact.edges_of_integer(width_of(name))
    if kind.endswith("!"):
        found = tuple(dict.fromkeys(found + exact.boundaries(name)))
    if lanes > 1:
        found = tuple(low | found[(5 * n + 3) % len(found)] << width_of(name) for n, low in enumerate(found))
    return found


def _drawn(kind, generator):
    name, lanes = lanes_of(kind)
    if name in _PLAIN or generator.random() < 0.1:
        return generator.choice(_edges(kind))
    return sum(exact.drawn(name, generator) << n * width_of(name) for n in range(lanes))


@cache
def rows_for(kinds, count):
    """Every mix of edge values if those leave room, or else a sample of them. The rest are drawn at random."""
    generator, edges, room = random.Random(" ".join(kinds)), list(map(_edges, kinds)), count * 7 // 8
    if prod(map(len, edges)) <= 64 * room:
        rows = list(product(*edges))
        rows = generator.sample(rows, min(room, len(rows)))
    else:
        rows = [tuple(map(generator.choice, edges)) for _ in range(room)]
    rows += [tuple(_drawn(kind, generator) for kind in kinds) for _ in range(count - len(rows))]
    return rows, [tuple(map(decoded, kinds, row)) for row in rows]


def _register(kind):
    return "pred" if kind == "pred" else f"b{max(16, width_of(kind))}"


def _in_scope(each, count, first_input, first_output, constants=None):
    lines = ["{"]
    for n, kind in enumerate(each.operands):
        type, place = _register(kind), f"[in+{8 * count * (first_input + n)}]"
        lines.append(f".reg .{type} a{n};")
        if constants:
            lines.append(
                f"setp.ne.u32 a{n}, {constants[n]}, 0;" if kind == "pred" else f"mov.{type} a{n}, {constants[n]};"
            )
        elif kind == "pred":
            lines.append(f"ld.global.u32 word, {place}; setp.ne.u32 a{n}, word, 0;")
        else:
            lines.append(f"ld.global.{type} a{n}, {place};")
    lines += [*(f".reg .{_register(kind)} d{n};" for n, kind in enumerate(each.results)), each.code]
    for n, kind in enumerate(each.results):
        type, place = _register(kind), f"[out+{8 * count * (first_output + n)}]"
        stored = f"selp.u32 word, 1, 0, d{n}; st.global.u32 {place}, word;"
        lines.append(stored if kind == "pred" else f"st.global.{type} {place}, d{n};")
    return [*lines, "}"]


def kernel(body, architecture, declarations=""):
    """`in` and `out` are each thread's own 8 bytes of the two arrays, and `ins` and `outs` the arrays."""
    version = "8.8" if architecture >= 100 else "8.7"
    return f""".version {version}
.target sm_{architecture}{"a" * (architecture == 100)}
.address_size 64
{declarations}
.visible .entry k(.param .u64 inputs, .param .u64 outputs) {{
.reg .b32 word, lane, block;
.reg .b64 ins, outs, in, out;
mov.u32 lane, %tid.x; mov.u32 block, %ctaid.x; mad.lo.u32 word, block, {BLOCK}, lane;
ld.param.u64 ins, [inputs]; cvta.to.global.u64 ins, ins; mad.wide.u32 in, word, 8, ins;
ld.param.u64 outs, [outputs]; cvta.to.global.u64 outs, outs; mad.wide.u32 out, word, 8, outs;
{body}
ret;
}}
"""


def text_of(forms, count, constants=None):
    lines, inputs, outputs = [], 0, 0
    for n, each in enumerate(forms):
        lines += _in_scope(each, count, inputs, outputs, constants and constants[n])
        inputs, outputs = inputs + len(each.operands), outputs + len(each.results)
    declarations = "\n".join(dict.fromkeys(each.declarations for each in forms))
    return kernel("\n".join(lines), max(each.architecture for each in forms), declarations)


def _wanted(each, values):
    if each.is_of_warp:
        return [result for at in range(0, len(values), BLOCK) for result in each.reference(values[at : at + BLOCK])]
    return [each.reference(*row) for row in values]


def _faults(each, rows, values, columns, is_emulated):
    for row, given, wanted, found in zip(rows, values, _wanted(each, values), zip(*columns, strict=True), strict=True):
        wanted = wanted if len(each.results) > 1 else (wanted,)
        if not all(_agrees(*result, is_emulated) for result in zip(each.results, found, wanted, strict=True)):
            shown = list(map(decoded, each.results, found))
            yield f"{each.name} of {given} {list(map(hex, row))} is {shown} {list(map(hex, found))}, not {wanted}"


def disagreements(device, forms, count):
    """The first of each form."""
    tables = [rows_for(each.operands, count) for each in forms]
    inputs = np.array([column for rows, _ in tables for column in zip(*rows, strict=True)], "uint64")
    outputs = np.zeros((sum(len(each.results) for each in forms), count), "uint64")
    columns = iter(device.run(text_of(forms, count), count // BLOCK, inputs, outputs).tolist())
    found = (
        next(_faults(each, *table, [next(columns) for _ in each.results], device.is_emulated), None)
        for each, table in zip(forms, tables, strict=True)
    )
    return list(filter(None, found))


def disagreements_on_constants(device, forms, count):
    """The translator works many of these out itself. One thread runs each form `count` times."""
    generator, cases = random.Random(0), []
    for each in forms:
        rows = generator.sample(list(zip(*rows_for(each.operands, 256), strict=True)), count)
        cases += [(each, row, values) for row, values in rows]
    text = text_of([each for each, _, _ in cases], 1, [row for _, row, _ in cases])
    outputs = np.zeros((sum(len(each.results) for each, _, _ in cases), 1), "uint64")
    columns = iter(device.run(text, 1, np.zeros(1, "uint64"), outputs, threads=1).tolist())
    return [
        fault
        for each, row, values in cases
        for fault in _faults(each, [row], [values], [next(columns) for _ in each.results], device.is_emulated)
    ]
