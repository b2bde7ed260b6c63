"""Each form of each instruction, on edge values, against a reference that was written from the PTX manual.

These run on the `cuda` device, so on a GPU they compare the hardware with the same reference. Without `--full` they
take enough forms to have each instruction with each of its types and modifiers.
"""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker import NotCheckable
from crosswarp.engine import prepared
from crosswarp.engine.ptx import formulas, syntax, tables, translate  # noqa: F401 (it fills the tables)
from runtime.tests.instructions import forms, of_floats, of_integers, of_lanes, of_libdevice, of_memory, of_waiting

FAMILIES = {
    "integers": of_integers.arithmetic,
    "bits": of_integers.bits,
    "video": of_integers.video,
    "floats": of_floats.arithmetic,
    "comparisons": of_floats.comparisons,
    "conversions": of_floats.conversions,
    "moves": of_memory.moves,
    "atomics": of_memory.atomics,
    "lanes": of_lanes.lanes,
    "waiting": of_waiting.waiting,
}
IN_A_KERNEL = 300


@cache
def all_of(family):
    return list(FAMILIES[family]())


def traits(form):
    name, *words = re.split("[. ]", form.name)
    op = syntax.opcode(form.name.split()[0])
    found = {(name, word) for word in words} | {(name, *each) for each in enumerate(op.types)}
    if name == "cvt":
        found |= {op.types, *((word, op.types[0]) for word in op.modifiers if op.types[0].scalar.is_float)}
    return {(formulas.overload_for(op), each) for each in found}


@cache
def slice_of(family):
    """Those with the most modifiers come first, and then the plain ones that every kernel uses."""
    seen, chosen = set(), []
    for each in sorted(all_of(family), key=lambda each: -each.name.count(".")):
        is_plain = each.name.count(".") <= 2 and family in ("integers", "floats")
        if is_plain or family == "waiting" or not traits(each) <= seen:
            seen |= traits(each)
            chosen.append(each)
    return chosen


def batches(cuda, chosen):
    runnable = [each for each in chosen if cuda.can_run(each.architecture)]
    return [runnable[at : at + IN_A_KERNEL] for at in range(0, len(runnable), IN_A_KERNEL)]


def assert_none(disagreements):
    assert not disagreements, f"{len(disagreements)} forms disagree:\n" + "\n".join(disagreements[:40])


@pytest.mark.parametrize("family", FAMILIES)
def test_forms_agree_with_the_manual(cuda, is_full, family):
    chosen, rows = (all_of(family), forms.MOST_ROWS) if is_full else (slice_of(family), 128)
    assert_none([each for batch in batches(cuda, chosen) for each in forms.disagreements(cuda, batch, rows)])


@pytest.mark.parametrize("family", ["integers", "bits", "comparisons", "conversions", "floats"])
def test_forms_agree_on_constants(cuda, is_full, family):
    if not is_full and family not in ("integers", "bits"):
        pytest.skip("needs --full")
    found = (
        forms.disagreements_on_constants(cuda, each, 8 if is_full else 2) for each in batches(cuda, slice_of(family))
    )
    assert_none([each for batch in found for each in batch])


@pytest.mark.parametrize("family", FAMILIES)
def test_forms_agree_in_optimized_code(cuda, emulator, is_full, monkeypatch, family):
    """Only a long launch is optimized. Directed rounding is what an optimizer would most readily spoil."""
    chosen = [each for each in slice_of(family) if is_full or re.match(r"(add|fma|div|sqrt)\.r[zmp]", each.name)]
    if not chosen:
        pytest.skip("needs --full")
    monkeypatch.setattr(prepared.Prepared, "code", lambda self: self._optimized.address())
    assert_none([each for batch in batches(cuda, chosen) for each in forms.disagreements(cuda, batch, 256)])


def test_libdevice_agrees_with_its_definitions(cuda, emulator, is_full):
    """A driver would not link these calls, so this is for the engine alone."""
    chosen = of_libdevice.functions()
    assert {each.name for each in chosen} == {name for name in tables.EXTERNALS if name.startswith("__nv_")}
    assert_none(forms.disagreements(cuda, chosen, forms.MOST_ROWS if is_full else 64))


REGISTER_LIMIT = "setmaxnreg.dec.sync.aligned.u32 64;"


def test_a_limit_of_registers_changes_nothing(cuda, emulator):
    """A GPU takes it only from four warps together."""
    text = forms.kernel(f"st.u32 [out], 7; {REGISTER_LIMIT} st.u32 [out+4], 9;", 90)
    assert cuda.run(text, 1, np.zeros(1), np.zeros(2, "uint32"), threads=1).tolist() == [7, 9]


ELSEWHERE = {
    "instructions/test_matrices.py": "ldmatrix stmatrix movmatrix mma wmma",
    "checker/test_textures.py": "tex tld4 suld sust",
    "engine/test_cuda_language.py": "cw",
}
"""The instructions that do not fit a form, and the tests that have them."""


def test_every_instruction_has_a_case():
    texts = (text for family in FAMILIES for each in all_of(family) for text in re.findall(r"[a-z][\w.:]*", each.code))
    opcodes = list(map(syntax.opcode, {*texts, *REGISTER_LIMIT.split()}))
    run = {id(tables.handler_of(op)) for op in opcodes}
    missing = {name for name, handler in tables.INSTRUCTIONS.items() if id(handler) not in run}
    for path, names in ELSEWHERE.items():
        assert (Path(__file__).parents[1] / path).exists()
        missing = {name for name in missing if name.split(".")[0] not in names.split()}
    assert not missing

    used = defaultdict(set)
    for op in opcodes:
        if formulas.overload_for(op):
            used[op.name] |= {*op.modifiers, *((n, type.name) for n, type in enumerate(op.types))}
    for name, overloads in formulas.OVERLOADS.items():
        offered = {(n, type) for each in overloads for n, choices in enumerate(each.types) for type in choices}
        missing |= {(name, each) for each in offered.union(*(each.modifiers for each in overloads)) - used[name]}
    assert not missing


PLANTED = {
    "a shift that wraps": ("shl.b32", "and.b32 a1, a1, 31; shl.b32 d0, a0, a1;"),
    "a product that is not fused": ("fma.rn.f32", "mul.f32 d0, a0, a1; add.f32 d0, d0, a2;"),
    "a subnormal that is kept": ("add.ftz.f32", "add.f32 d0, a0, a1;"),
    "another direction": ("mul.rz.f64", "mul.rm.f64 d0, a0, a1;"),
    "a minimum by comparing": ("min.f32", ".reg .pred p; setp.lt.f32 p, a0, a1; selp.f32 d0, a0, a1, p;"),
    "rounding twice": ("cvt.rn.f16.f64", ".reg .f32 t; cvt.rn.f32.f64 t, a0; cvt.rn.f16.f32 d0, t;"),
    "a conversion that wraps": ("cvt.rzi.s32.f32", ".reg .b64 t; cvt.rzi.s64.f32 t, a0; cvt.s32.s64 d0, t;"),
    "an exponential of halves": (
        "ex2.approx.f32",
        ".reg .b16 t; cvt.rn.f16.f32 t, a0; ex2.approx.f16 t, t; cvt.f32.f16 d0, t;",
    ),
}


def test_planted_faults_are_seen(cuda):
    by_name = {each.name: each for family in ("bits", "floats", "conversions") for each in all_of(family)}
    wrong = [by_name[name]._replace(name=fault, code=code) for fault, (name, code) in PLANTED.items()]
    assert [each.partition(" of (")[0] for each in forms.disagreements(cuda, wrong, 512)] == list(PLANTED)


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("vmad.u32.u32.u32 word, lane, lane, lane;", "vmad.u32.u32.u32"),
        ("cvt.rs.f16x2.f32 word, lane, lane, lane;", "cvt.rs.f16x2.f32"),
        ("add.f32.f16 word, lane, lane;", "add.f32.f16"),
        ("vadd.u32.u32.u32 word, lane.b0, lane;", "lane.b0"),
        ("vadd2.u32.u32.u32 word.h0, lane, lane, lane;", "word.h0"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(cuda, statement, named):
    with pytest.raises(NotCheckable, match=re.escape(named)):
        cw.check(cuda.load(forms.kernel(statement, 80)).bind(1, 1), np.zeros(1), np.zeros(1))
