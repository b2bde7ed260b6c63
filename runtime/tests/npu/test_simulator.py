import numpy as np
import pytest

import crosswarp as cw
import crosswarp_npu as npu


def edited(increment, old, new):
    def edit(source):
        assert old in source
        return source.replace(old, new)

    return increment.run(increment().staged().build(postprocess=edit))


def test_it_executes_the_assembly_and_not_the_ir(increment):
    np.testing.assert_array_equal(edited(increment, "#1.0", "#5.0"), np.arange(32) + 5)
    np.testing.assert_array_equal(edited(increment, "vector.add", "vector.sub"), np.arange(32) - 1)


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("@x[0;", "@x[1;", "out_of_bounds"),
        ("@y[0;", "@y[-1;", "out_of_bounds"),
        ("@x.buffer0[0; 32:1]", "@x.buffer0[0; 32:2]", "out_of_bounds"),
        ("dma.load", "// dma.load", "uninitialized"),
        ("@x[0; 32:1]", "@x[0; 31:1]", "bad_shape"),
    ],
)
def test_a_wrong_access_is_a_fault_at_its_line(increment, old, new, kind):
    with pytest.raises(cw.KernelFault, match=r"(?s)emulated.*line \d+: ") as fault:
        edited(increment, old, new)
    assert [finding.kind for finding in fault.value.findings] == [kind]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("buffer0, 0,", "buffer0, 65500,", "buffer0 overflows"),
        ("@x.buffer0[0; 32:1], #", "@x[0; 32:1], #", "compute on `x` in host memory"),
        ("vector.add", "vector.pow", "no instruction"),
        ("halt", "jump nowhere", "no label `nowhere`"),
        ("halt", "mov 3, r1", "does not take these operands"),
        ("@y[0;", "@z[0;", "not a window on a declared"),
    ],
)
def test_wrong_assembly_is_refused(increment, old, new, complaint):
    with pytest.raises(cw.CompileError, match=complaint):
        edited(increment, old, new)


def test_cycles_follow_the_documented_costs(increment):
    increment.run(increment().staged().build())
    # Two transfers of 128 bytes, 32 elements in 16 lanes, and three instructions and a halt to issue.
    assert npu.cycles().busy == {"dma": 2 * (32 + 8), "vector": 4 + 2, "sequencer": 4}
    assert npu.cycles().total == 90


def test_a_saved_module_runs_and_keeps_every_format(increment, tmp_path):
    module = increment().staged().build("npu -max_acc_bytes=64")
    module.save(tmp_path / "module")
    loaded = cw.load_module(tmp_path / "module")
    np.testing.assert_array_equal(increment.run(loaded), np.arange(32) + 1)
    for fmt in ("ir", "uop", "asm"):
        assert "vector.add" in loaded.get_source(fmt)
        assert loaded.get_source(fmt) == module.get_source(fmt)


def test_the_device_says_that_it_is_emulated():
    (dev,) = cw.devices("npu")
    assert dev.emulated
    assert "emulated" in dev.name
