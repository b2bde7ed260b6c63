"""The fuzzer draws each of the newer nodes, and finds a fault that is planted in its lowering."""

import re
from dataclasses import replace

import pytest

from crosswarp.backends.cuda import atomics
from crosswarp.cli import main
from crosswarp.fuzz import trial
from crosswarp.fuzz.case import FEATURES
from crosswarp.fuzz.shrink import shrink
from crosswarp.fuzz.statements import Atomic, walk
from crosswarp.passes.legalize import float_bits
from crosswarp.passes.matrices import lower_products
from crosswarp.passes.matrices.fragments import Registers
from crosswarp.passes.sync import hoist_barriers
from crosswarp.passes.sync.hazards import Hazards
from crosswarp.tir.construct import const


def test_a_seeded_run_passes(capsys, tmp_path):
    options = [f"--kinds={','.join(FEATURES)}", "--targets=cuda,vulkan", "--jobs=1", f"--output={tmp_path}"]
    assert main(["fuzz", "--seed=4", "--count=10", *options]) == 0
    found = re.findall(r"^\d+ (\w+) programs: [1-9]\d* passed, 0 failed", capsys.readouterr().out, re.MULTILINE)
    assert tuple(found) == FEATURES


@pytest.mark.parametrize(
    ("kind", "patterns"),
    [
        ("while", [r"c\d+ = .*'shared'", r"c\d+ = .*'local'", r"while_loop\(\(.*&", "    with ib.while_loop"]),
        (
            "atomic",
            [
                *(
                    f"atomic\\('{op}'"
                    for op in ["add", "min", "max", "and", "or", "xor", "exchange", "compare_exchange", "load", "store"]
                ),
                *(f"order='{order}'" for order in ("relaxed", "acquire", "release", "acq_rel", "seq_cst")),
                *(
                    r"', w, .*'block'",
                    r"', w, .*'device'",
                    r"', a\d+, ",
                    "', z, ",
                    r"v\d+ = ib.atomic",
                    "seen",
                    "fence",
                ),
            ],
        ),
        (
            "subgroup",
            [
                *["'any", "'all", "'ballot", "'broadcast", "'reduce_", "'inclusive_", "'exclusive_"],
                "width=4",
                "width=64",
            ],
        ),
        (
            "narrow",
            [*["bfloat16", "e4m3fn'", "e5m2'", "e4m3fnuz", "e5m2fnuz", "reinterpret"], r"allocate\('float8", r"\bf\["],
        ),
        ("matrix", [r"\), True, ", r"True\)", "'int8'", "'bfloat16'", "'float16'", "    ib.multiply_accumulate"]),
    ],
)
def test_each_kind_is_drawn_in_its_forms(kind, patterns):
    text = "".join(trial.draw(0, number, [kind]).program() for number in range(60 if kind == "atomic" else 25))
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == []


def no_barrier_between_turns(patch):
    def once(self, loop, own, place):
        body, summary = self._sequence(loop.body, place)
        return replace(loop, body=body), summary

    patch.setattr(Hazards, "_while", once)


def threads_leave_a_loop_with_a_barrier(patch):
    patch.setattr(
        hoist_barriers._Hoister,
        "_in_step",
        lambda self, loop, active: replace(loop, body=self.scope(loop.body, active)),
    )


def every_scope_is_the_block(patch):
    patch.setitem(atomics._SCOPES, "device", "cta")


def extrema_change_places(patch):
    patch.setattr(atomics, "_NAMES", {**atomics._NAMES, "min": "Max", "max": "Min"})


def absent_lanes_offer_zero(patch):
    patch.setattr(hoist_barriers, "neutral", lambda stmt: const(0, stmt.operands[0].dtype))


def rounding_drops_bits(patch):
    rounded = float_bits.rounded
    patch.setattr(
        float_bits,
        "rounded",
        lambda word, source, wanted: rounded(
            word >> (lost := source.fraction - wanted.fraction) << lost, source, wanted
        ),
    )


def registers_hold_other_sums(patch):
    of_total = Registers._of_total
    patch.setattr(Registers, "_of_total", lambda self, piece: of_total(self, piece)[::-1])


def sums_stay_in_registers_while_they_are_read(patch):
    patch.setattr(lower_products, "_kept_through", lambda loop: lower_products._products(loop))


PLANTED = [
    (no_barrier_between_turns, "while", 0),
    (threads_leave_a_loop_with_a_barrier, "while", 4),
    (every_scope_is_the_block, "atomic", 24),
    (extrema_change_places, "atomic", 11),
    (absent_lanes_offer_zero, "subgroup", 13),
    (rounding_drops_bits, "narrow", 0),
    (registers_hold_other_sums, "matrix", 0),
    (sums_stay_in_registers_while_they_are_read, "matrix", 4),
]
"""Each with the first program of seed 0 that finds it."""


@pytest.mark.usefixtures("emulator")
@pytest.mark.parametrize(("plant", "kind", "number"), PLANTED)
def test_a_planted_fault_is_found(plant, kind, number, monkeypatch):
    case = trial.draw(0, number, [kind])
    with monkeypatch.context() as patch:
        plant(patch)
        assert trial.run(case, ["cuda"])[0].verdict in ("Mismatch", "KernelFault")
    assert trial.run(case, ["cuda"])[0].verdict == "passed"


def test_a_program_is_shrunk_to_the_node_that_matters():
    def has_atomic(case):
        return any(isinstance(stmt, Atomic) for stmt in walk(case.body))

    case = trial.draw(0, 24, ["atomic"])
    assert len(list(walk(shrink(case, has_atomic).body))) <= 4 < len(list(walk(case.body)))
