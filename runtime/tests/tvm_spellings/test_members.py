import numpy as np

import crosswarp as cw
from crosswarp import te
from crosswarp.backends.cuda.nvrtc import DEFAULT_ARCH
from crosswarp.tir.operations import FUNCTIONS
from crosswarp_tvm import devices, expressions
from crosswarp_tvm.members import MEMBERS
from pytest_crosswarp.selection import FOREIGN_KINDS


def test_installing_changes_no_class(request):
    def contents():
        return {base: dict(vars(base)) for owner in MEMBERS for base in owner.__mro__}

    before = contents()
    request.getfixturevalue("tvm")
    assert cw.device("cpu").exist
    assert contents() == before


def test_objects_that_tvm_s_names_did_not_make_have_its_members(tvm, tmp_path):
    A = te.placeholder((8,), name="A")
    B = A * 2
    s = te.create_schedule(B.op).normalize()
    cached = s.cache_read(A, "global", [B])
    assert (-cached).astype("int32").dtype == "int32"
    s[cached].split(cached.op.axis[0], 8 / 2)
    dev = cw.device("cpu -model=any")
    assert dev.target.attrs["supports_8bit_buffer"]
    cw.build(s, [A, B], dev.target, "double").save(tmp_path / "saved")
    out = cw.nd.empty((8,), "float32", dev)
    cw.load_module(tmp_path / "saved")["double"](cw.nd.array(np.ones(8, "float32"), dev), out)
    assert out.asnumpy().tolist() == [2] * 8


def test_tvm_s_targets_and_ours_stand_for_each_other(tvm):
    theirs, ours = tvm.target.Target(target="cuda", host="llvm"), cw.Target("cuda")
    assert isinstance(theirs, cw.Target)
    assert isinstance(ours, tvm.target.Target)
    assert not isinstance("cuda", tvm.target.Target)
    assert theirs == ours == theirs
    assert len({theirs, ours}) == 1


def test_what_is_not_public_in_crosswarp_is_listed_alike_here():
    assert (devices.EMULATED_ARCH, devices.FOREIGN_KINDS) == (DEFAULT_ARCH, FOREIGN_KINDS)
    assert set(expressions._FUNCTIONS.split()) == set(FUNCTIONS)
