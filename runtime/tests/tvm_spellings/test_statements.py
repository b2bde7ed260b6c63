import os

import numpy as np
import pytest

import crosswarp as cw


def test_a_statement_on_a_pointer_can_be_taken_apart_but_not_built(tvm):
    ib = tvm.tir.ir_builder.create()
    cells = ib.pointer("int32", name="cells")
    with ib.for_range(0, 4) as i:
        cells[i] = 1
        with ib.if_scope(cells[3] == i):
            cells[2] = 0
    first, second = ib.get().body[0], ib.get().body[1]
    assert isinstance(first.index, tvm.tir.Var)
    assert isinstance(second, tvm.tir.IfThenElse)
    assert not isinstance(first, tvm.tir.IfThenElse)
    assert isinstance(second.condition, tvm.tir.EQ)
    assert not isinstance(second.condition, tvm.tir.NE)
    assert second.then_case.index.value == 2
    with pytest.raises(cw.ScheduleError, match="cells"):
        tvm.build(ib.function(), target="llvm")


def test_an_attribute_opens_threads_and_a_prefetch_does_nothing(tvm, run):
    A, tx = tvm.placeholder((8,), "int32"), tvm.thread_axis("threadIdx.x")

    def reverse(ins, outs):
        ib = tvm.tir.ir_builder.create()
        ib.scope_attr(tvm.thread_axis("blockIdx.x"), "thread_extent", 0)
        ib.emit(hint := tvm.tir.Prefetch(ins[0], [tvm.ir.Range.from_min_extent(tx, 3)]))
        ib.emit(outs[0].vstore(tx, ins[0][7 - tx]))
        stmt = tvm.tir.AttrStmt(tx, "thread_extent", 8, ib.get())
        assert hint.bounds[0].extent.value == 3
        assert [isinstance(each, tvm.tir.AttrStmt) for each in (stmt, hint)] == [True, False]
        return stmt

    B = tvm.extern((8,), [A], reverse)
    assert run(tvm.create_schedule(B.op), [A, B], "llvm", np.arange(8, dtype="int32")).tolist() == [*range(7, -1, -1)]


def test_the_schedule_module_gives_bounds_and_loops(tvm):
    A = tvm.placeholder((42,))
    B = tvm.compute((42,), lambda i: A[i] * 2)
    C = tvm.compute((40,), lambda i: B[i] + B[i + 2])
    s = tvm.te.schedule.create_schedule(C.op)
    outer, _ = s[C].split(C.op.axis[0], 8)
    s[B].compute_at(s[C], outer)
    bounds = tvm.te.schedule.InferBound(s)
    assert (bounds[outer].extent.value, bounds[B.op.axis[0]].extent.value) == (5, 10)
    assert tvm.te.schedule.ScheduleOps(s, bounds).extent.value == 5


def test_a_temporary_folder_goes_with_its_object(tvm, tmp_path):
    folder = tvm.contrib.utils.tempdir()
    path = folder.relpath("a.txt")
    (folder / "a.txt").write_text("a")
    assert folder.listdir() == ["a.txt"]
    del folder
    assert not os.path.exists(os.path.dirname(path))
    with pytest.raises(FileExistsError):
        tvm.contrib.utils.tempdir(str(tmp_path))


def test_a_thread_axis_that_is_bound_twice_still_computes_every_element(tvm, run):
    A, tx = tvm.placeholder((3, 3), "int32"), tvm.thread_axis("threadIdx.x")
    B = tvm.compute((3, 3), lambda i, j: A[i, j] + 1, name="B")
    s, (i, j) = tvm.create_schedule(B.op), B.op.axis
    s[B].bind(i, tx)
    s[B].bind(i, tx)
    with pytest.warns(UserWarning, match="binds `i` to threadIdx.x already, so each runs all of `j`"):
        s[B].bind(j, tx)
    assert run(s, [A, B], "llvm", np.zeros((3, 3), "int32")).tolist() == [[1] * 3] * 3


def test_a_while_loop_tests_its_condition_before_each_turn(tvm, run):
    A = tvm.placeholder((1,), "int32")

    def digits(ins, outs):
        ib = tvm.tir.ir_builder.create()
        left, count = ib.allocate("int32", 1), ib.buffer_ptr(outs[0])
        left[0], count[0] = ins[0][0], 0
        with ib.while_loop(left[0] > 0):
            left[0] //= 10
            count[0] += 1
        return ib.get()

    B = tvm.extern((1,), [A], digits)
    assert run(tvm.create_schedule(B.op), [A, B], "llvm", np.array([40321], "int32")).tolist() == [5]
