"""The instructions that pass values between the lanes of a warp, as the PTX manual defines them."""

import operator
from functools import partial, reduce
from math import isnan

from runtime.tests.instructions import of_floats
from runtime.tests.instructions.exact import FORMATS
from runtime.tests.instructions.forms import Bits, Form, spellings
from runtime.tests.instructions.of_integers import JOINS

_GROUPS = {
    "all": ("mov.b32 mask, -1;", lambda lane: range(32)),
    "pairs": ("and.b32 mask, lane, 30; shl.b32 mask, 3, mask;", lambda lane: (lane & 30, lane | 1)),
    "combs": ("and.b32 mask, lane, 7; shl.b32 mask, 0x01010101, mask;", lambda lane: range(lane % 8, 32, 8)),
}
"""How each lane makes its mask, and the lanes that it names."""


def _among(group, name, code, results, operand, function, architecture=75):
    """`function` takes a lane's own value, and those of its group by lane."""
    setup, members = _GROUPS[group]

    def reference(rows):
        return [function(rows[lane][0], {each: rows[each][0] for each in members(lane)}) for lane in range(32)]

    code = f".reg .b32 mask; {setup} {code}"
    return Form(f"{name} {group}", code, tuple(results.split()), (operand,), reference, architecture, is_of_warp=True)


def _shuffle(mode, rows):
    for lane, (_, b, c) in enumerate(rows):
        step, clamp, segment = b & 31, c & 31, c >> 8 & 31
        least, most = lane & segment, lane & segment | clamp & ~segment
        source = {"up": lane - step, "down": lane + step, "bfly": lane ^ step, "idx": least | step & ~segment}[mode]
        is_valid = source >= most if mode == "up" else source <= most
        yield rows[source if is_valid else lane][0], is_valid


def _mask(values, holds):
    return sum(holds(value) << lane for lane, value in values.items())


def _match_all(own, values):
    return (_mask(values, lambda _: True), True) if len(set(values.values())) == 1 else (0, False)


def _extreme(name, words, own, values):
    result = of_floats.extreme(name, FORMATS["f32"], words, *values.values())
    return Bits(0x7FFFFFFF) if isinstance(result, float) and isnan(result) else result


def _reduced(function, own, values):
    return reduce(function, values.values())


_VOTES = {"all": all, "any": any, "uni": lambda votes: len(set(votes)) == 1}


def lanes():
    for mode in ("up", "down", "bfly", "idx"):
        name = f"shfl.sync.{mode}.b32"
        code, operands = f"{name} d0|d1, a0, a1, a2, -1;", ("b32", "count", "b32")
        yield Form(name, code, ("b32", "pred"), operands, partial(_shuffle, mode), is_of_warp=True)
    for group in _GROUPS:
        among = partial(_among, group)
        for mode, decide in _VOTES.items():
            name = f"vote.sync.{mode}.pred"
            yield among(name, f"{name} d0, a0, mask;", "pred", "pred", lambda _, votes, f=decide: f(votes.values()))
        name = "vote.sync.ballot.b32"
        yield among(name, f"{name} d0, !a0, mask;", "b32", "pred", lambda _, votes: _mask(votes, operator.not_))
        for type, top in (("b32", 2**31), ("b64", 2**63)):
            for mode, written, results, function in (
                ("any", "d0", "b32", lambda own, values: _mask(values, own.__eq__)),
                ("all", "d0|d1", "b32 pred", _match_all),
            ):
                name = f"match.{mode}.sync.{type}"
                code = f".reg .{type} t; selp.{type} t, {top + 5}, 5, a0; {name} {written}, t, mask;"
                yield among(name, code, results, "pred", function)
        functions = JOINS | {"add": operator.add, "min": min, "max": max}
        for how, type in spellings("add min max", "u32 s32") + spellings("and or xor", "b32"):
            name = f"redux.sync.{how}.{type}"
            yield among(name, f"{name} d0, a0, mask;", type, type, partial(_reduced, functions[how]), 80)
        for words in spellings("min max", "- abs", "- NaN"):
            name = ".".join(("redux.sync", *words, "f32"))
            yield among(name, f"{name} d0, a0, mask;", "f32", "f32", partial(_extreme, words[0], words), 100)
        # Any lane may be elected, if it is of the group and all agree which.
        code = ".reg .b32 t, u; .reg .pred p; elect.sync t|p, mask; vote.sync.ballot.b32 u, p, mask; "
        code += "shl.b32 t, 1, t; and.b32 t, t, mask; setp.eq.u32 d0, t, u; popc.b32 d1, u;"
        yield among("elect.sync", code, "pred u32", "pred", lambda *_: (True, 1), 90)
