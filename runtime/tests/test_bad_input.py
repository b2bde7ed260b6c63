"""A wrong argument is a crosswarp.Error that names it, raised where it is given."""

from types import SimpleNamespace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing, tir


@pytest.fixture
def p():
    A, k = te.placeholder((8, 8), name="A"), te.reduce_axis((0, 8), "k")
    B = te.compute((8, 8), lambda i, j: A[i, j] + 1, name="B")
    C = te.compute((8,), lambda i: te.sum(B[i, k], k), name="C")
    return SimpleNamespace(A=A, B=B, C=C, k=k, i=B.op.axis[0], s=te.create_schedule(C.op), ib=tir.ir_builder.create())


def copy_first(ins, outs):
    return outs[0].vstore(0, ins[0][0, 0])


def triangle(p):
    r = te.reduce_axis((0, p.k), "r")
    return te.compute((), lambda: te.sum(p.A[p.k, r], [p.k, r]), name="T")


WRONG_TYPES = {
    "in `compute`, fcompute must be a function, not 3": lambda p: te.compute((8,), 3),
    "attrs must be a mapping or None": lambda p: te.compute((), lambda: 1, attrs="x"),
    "in `placeholder`, name must be a string, not None": lambda p: te.placeholder((8,), name=None),
    "in `var`, name must be a string": lambda p: te.var(3),
    "fidentity must be a function": lambda p: te.comm_reducer(lambda x, y: x + y, 0),
    "factor must be a whole number, not 1.5": lambda p: p.s[p.B].storage_align(p.i, 1.5, 0),
    "offset must be a whole number, not '1'": lambda p: p.s[p.B].storage_align(p.i, 2, offset="1"),
    "factor_axis must be a whole number": lambda p: p.s.rfactor(p.C, p.k, None),
    "scope must be a string": lambda p: p.s.cache_read(p.A, [p.B], "shared"),
    "in `allocate`, name must be a string": lambda p: p.ib.allocate("int8", (1,), 3),
    "in `for_range`, kind must be a string": lambda p: p.ib.for_range(0, 1, kind=[]).__enter__(),
    "in `device`, index must be a whole number, not '0'": lambda p: cw.device("cuda", "0"),
    "in `load_module`, path must be a string or a path, not None": lambda p: cw.load_module(None),
    "defines must be a mapping or None": lambda p: cw.load_kernel("k.cu", defines=["FAST"]),
    "include_dirs is a list of paths": lambda p: cw.load_kernel("k.cu", include_dirs=[None]),
    "a shape is one whole number or several, not 'int8'": lambda p: testing.random_data("int8"),
    "kind must be a string or None": lambda p: cw.devices(0),
    "in `build`, name must be a string": lambda p: cw.build(p.s, [p.A, p.C], "cuda", None),
    "fast_math must be True or False, not 'no'": lambda p: cw.BuildOptions(fast_math="no"),
    "insert_barriers must be True or False, not None": lambda p: cw.BuildOptions(insert_barriers=None),
    "unknown dtype": lambda p: te.placeholder((8,), p.A),
}

WRONG_PROGRAMS = {
    r"cache_write takes the outputs of one operation, not \[\]": lambda p: p.s.cache_write([], "local"),
    r"cache_write takes the outputs of one operation, not \[B": lambda p: p.s.cache_write([p.B, p.C], "local"),
    r"cache_read takes one tensor and its readers, not A.* and \[\]": lambda p: p.s.cache_read(p.A, "local", []),
    "cache_read takes one tensor and its readers, not 'A'": lambda p: p.s.cache_read("A", "local", [p.B]),
    "the inputs of `extern` must be a tensor or a list": lambda p: te.extern((8,), [p.A.op], copy_first),
    "the init of scan `scan` must be a tensor": lambda p: te.scan([[]], p.B, p.A),
    r"from `ins` and `outs`, but its function takes \(x\)": lambda p: te.extern((8,), [p.A], lambda x: x),
    "intrinsic `tensor_intrin` is computed from": lambda p: te.decl_tensor_intrin(p.B.op, lambda: 0),
    "binds tensors to scopes": lambda p: te.decl_tensor_intrin(p.B.op, copy_first, binds={p.A: 1}),
    "`reduce` combines two values": lambda p: te.comm_reducer(lambda x: x, lambda dtype: 0)(1, p.k),
    "the identity of `reduce` is given 1 dtypes": lambda p: te.comm_reducer(lambda x, y: x, lambda: 0)(1, p.k),
    "`sum` is given nothing to reduce": lambda p: te.sum([], p.k),
    "stage `A` is an input, so it cannot live in shared; use cache_read": lambda p: p.s[p.A].set_scope("shared"),
    "stage `A` .* cannot take a store predicate": lambda p: p.s[p.A].set_store_predicate(False),
    "in `T`, the bounds of `r` use `k`, another axis of the same reduction.*where=": triangle,
    "`B` has 1 outputs, and none is number 1": lambda p: p.B.op.output(1),
    "buffer_ptr takes a buffer": lambda p: p.ib.buffer_ptr("a"),
    "an allreduce takes a reducer": lambda p: tir.thread_allreduce(sum, 1, te.thread_axis("threadIdx.x")),
}


@pytest.mark.parametrize("message", WRONG_TYPES)
def test_a_wrong_type_is_named(p, message):
    with pytest.raises(cw.ArgumentError, match=message):
        WRONG_TYPES[message](p)


@pytest.mark.parametrize("message", WRONG_PROGRAMS)
def test_a_wrong_program_is_named(p, message):
    with pytest.raises(cw.ScheduleError, match=message):
        WRONG_PROGRAMS[message](p)


def test_one_tensor_stands_for_a_list_of_it(p):
    assert te.extern((8,), p.A, copy_first).op.input_tensors == (p.A,)


def test_numpy_s_numbers_and_flags_are_taken():
    assert cw.device("cpu", np.int64(0)).id == "cpu:0"
    assert cw.BuildOptions(fast_math=np.True_, unroll_explicit=0) == cw.BuildOptions(
        fast_math=True, unroll_explicit=False
    )


def test_a_type_error_in_the_user_s_own_function_is_left_to_them():
    with pytest.raises(TypeError, match="has no len"):
        te.compute((8,), lambda i: len(i))


def test_the_way_out_for_dependent_reduction_axes_works(p):
    r = te.reduce_axis((0, 8), "r")
    T = te.compute((), lambda: te.sum(p.A[p.k, r], [p.k, r], where=r < p.k))
    values, out = np.arange(64, dtype="float32").reshape(8, 8), cw.nd.empty(())
    cw.build(te.create_schedule(T.op), [p.A, T], "cpu")(cw.nd.array(values), out)
    assert out.numpy() == np.tril(values, -1).sum()
