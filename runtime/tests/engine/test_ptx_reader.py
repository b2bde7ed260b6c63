"""PTX as other compilers and people write it."""

import numpy as np
import pytest

import crosswarp as cw

HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"
START = ".visible .entry k(.param .u64 .ptr .global .align 4 out) {\n.reg .b32 %r<9>; .reg .b64 y; .reg .pred p, q;\n"
START += "ld.param.u64 y, [out];\n"


@pytest.fixture
def load(tmp_path):
    def load(body, before=""):
        (tmp_path / "k.ptx").write_text(f"{HEAD}{before}\n{START}{body}\n}}\n")
        return cw.load_kernel(tmp_path / "k.ptx")

    return load


def result(kernel):
    y = cw.nd.array(np.zeros(16, "uint8"), cw.device("cuda"))
    kernel(1, 1, y)
    return y.numpy().view("int32").tolist()


def test_scopes_hide_names_and_labels(load):
    count = "{ .reg .b32 t; mov.b32 t, 0; again: add.s32 t, t, 1; add.s32 %r1, %r1, t; "
    count += "setp.lt.s32 p, t, N; @p bra again; }"
    body = f"mov.b32 %r1, 0; {count.replace('N', '3')} /* ; */ {count.replace('N', '4')} st.global.b32 [y], %r1; // ;"
    assert result(load(body))[0] == 6 + 10


def test_numbers_in_every_notation(load):
    body = "st.global.v4.b32 [y+8+-8], {0x10U, 010, 0b11, (1 << 4) | 3};"
    assert result(load(body)) == [16, 8, 3, 19]


def test_a_function_with_registers_for_parameters_and_several_returns(load):
    sign = """.func (.reg .b32 s) sign(.reg .b32 x) { .reg .pred p;
        mov.b32 s, -1; setp.lt.s32 p, x, 0; @p ret; mov.b32 s, 1; ret; }"""
    body = "ld.global.b32 %r0, [y]; call (%r1), sign, (%r0); call (%r2), sign, (-5); st.global.v2.b32 [y], {%r1, %r2};"
    assert result(load(body, sign))[:2] == [1, -1]


def test_a_shared_address_fits_32_bits_and_keeps_its_bounds(load):
    shared = ".shared .align 4 .b32 a[2], b[2];"
    body = "mov.u32 %r1, a; st.shared.b32 [b], 1; st.shared.b32 [%r1+OFFSET], 7; "
    body += "ld.shared.b32 %r2, [a+4]; st.b32 [y], %r2;"
    assert result(load(body.replace("OFFSET", "4"), shared))[0] == 7
    findings = cw.check(load(body.replace("OFFSET", "8"), shared).bind(1, 1), np.zeros(16, "uint8")).findings
    assert (findings[0].kind, findings[0].buffer, findings[0].element) == ("out_of_bounds", "a", 2)


def test_a_skipped_instruction_leaves_its_result_unset(load):
    body = "ld.b32 %r0, [y]; setp.ne.s32 p, %r0, 0; @p mov.b32 %r1, 1; st.b32 [y], %r1;"
    [finding] = cw.check(load(body).bind(1, 1), np.zeros(16, "uint8")).findings
    assert (finding.kind, finding.buffer) == ("uninitialized", "%r1")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("bra nowhere;", "line 8.*no label `nowhere`"),
        ("mov.b32 %r1, %r9;", "line 8.*`%r9` is not declared"),
        ("mov.b64 y, %r1;", "line 8.*32 bits"),
        ("ld.global.v2.b32 %r1, [y];", "line 8.*does not move 1"),
        ("ld.global.sideways.b32 %r1, [y];", "ld.global.sideways.b32"),
        ("mov.b32 %r1, 1", "line 8.*not a statement"),
    ],
)
def test_what_is_not_ptx_is_refused_with_its_line(load, body, words):
    with pytest.raises(cw.Error, match=words):
        cw.check(load(body).bind(1, 1), np.zeros(16, "uint8"))
