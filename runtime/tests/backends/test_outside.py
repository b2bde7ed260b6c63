"""The hooks for outside back ends. docs/backends.md runs a whole one."""

from dataclasses import replace

import pytest

import crosswarp as cw
from crosswarp import backends as backend
from crosswarp import te, tir
from crosswarp.target import registry
from crosswarp.tir.serialize import Decoder, Encoder

KIND = backend.TargetKind(
    "toy", (), backend.Capabilities(), backend.Language("toy"), scopes=("tile",), instructions=("move",)
)
TOY = backend.Backend(KIND, lambda kernel, target, options: backend.Code(str(kernel)), list, passes=())


@pytest.fixture(autouse=True)
def _toy(monkeypatch):
    monkeypatch.setattr(registry, "added", [])
    backend.register(TOY)


def moving(change=lambda window: window, scope="tile"):
    ib = tir.ir_builder.create()
    a, tile = ib.argument("a", (4, 6, 8)), ib.allocate("float32", (2, 8), "t", scope)
    with ib.for_range(0, 4) as i:
        ib.emit(backend.Instruction("move", (tile.window((2, 8)),), (change(a.window((2, 8), (i, 3, 0))), i + 1)))
    return ib.function()


def test_an_instruction_prints_and_survives_saving():
    func, encoder = cw.lower(moving(), target="toy"), Encoder()
    windows = [f"window({start}, shape=[2, 8], strides=[8, 1])" for start in ("t[0, 0]", "a[i, 3, 0]")]
    assert f"{windows[0]} = move({windows[1]}, i + 1)" in str(func)
    saved = encoder.encode(func)
    assert str(Decoder(encoder.table).decode(saved)) == str(func)


def test_walkers_see_into_an_instruction():
    (loop,) = (stmt for stmt in backend.walk_stmts(moving().body) if isinstance(stmt, tir.For))
    assert [buffer.name for buffer in backend.buffers_used(loop)] == ["t", "a"]
    assert "a[2, 3, 0], shape=[2, 8], strides=[8, 1]), 3)" in str(
        backend.substitute(loop.body, {loop.var: tir.const(2)})
    )


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda window: replace(window, strides=()), "needs a stride for each extent"),
        (lambda window: replace(window, shape=(tir.const(2.0), tir.const(8))), "is no integer"),
        (lambda window: replace(window, start=te.placeholder((9,), name="stray")[0]), "`stray` is neither"),
    ],
)
def test_a_malformed_window_is_refused(change, complaint):
    with pytest.raises(cw.ScheduleError, match=complaint):
        cw.lower(moving(change), target="toy")


def test_other_targets_refuse_its_scopes_and_instructions():
    with pytest.raises(cw.ScheduleError, match="`t` has the scope 'tile'"):
        cw.lower(moving(), target="cuda")
    with pytest.raises(cw.ScheduleError, match="uses the instruction `move`; cuda has none"):
        cw.lower(moving(scope="local"), target="cuda")


def test_a_root_stage_can_live_in_its_scope():
    a = te.placeholder((8,), name="a")
    b = te.compute((8,), lambda i: a[i] * 2, name="b")
    s = te.create_schedule(b.op)
    s.cache_read(a, "tile", b)
    assert "tile a.tile: float32[8]" in str(cw.lower(s, [a, b], target="toy"))


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(cw.ArgumentError, match="already a target named llvm"):
        backend.register(replace(TOY, kind=replace(KIND, name="llvm")))
