import numpy as np
import pytest

import crosswarp as cw


@pytest.mark.parametrize("kind", ["cuda", "vulkan"])
def test_a_kernel_from_ir_builder_reverses_rows_through_shared_memory(tvm, run, kind):
    te, tir = tvm.te, tvm.tir

    def reverse(data, out):
        ib = tir.ir_builder.create()
        rows, width = data.shape
        bx, tx, vx = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x"), te.thread_axis("vthread")
        ib.scope_attr(bx, "thread_extent", rows)
        ib.scope_attr(tx, "thread_extent", 8 / 2)
        ib.scope_attr(tx, "pragma_auto_unroll_max_step", 4)
        source, result = ib.buffer_ptr(data), ib.buffer_ptr(out)
        row = ib.allocate("float32", (width,), name="row", scope="shared")
        with ib.for_range(0, 8 / 4, name="j", for_type="unroll") as j, ib.if_scope(ib.likely(j * 4 + tx < width)):
            row[j * 4 + tx] = source[bx * width + j * 4 + tx]
        ib.emit(tir.Call(None, "tir.tvm_storage_sync", tvm.runtime.convert(["shared"])))
        ib.scope_attr(vx, "virtual_thread", 2)
        own = ib.allocate("float32", (1,), name="own")
        own[0] = tir.call_pure_extern("float32", "fabsf", row[width - 1 - vx * 4 - tx])
        result[bx * width + vx * 4 + tx] = tir.Cast("int32", own[0])
        return ib.get()

    A = te.placeholder((3, 8), name="A")
    buffers = {"in_buffers": [tir.decl_buffer(A.shape, A.dtype)], "out_buffers": [tir.decl_buffer(A.shape, "int32")]}
    B = te.extern([A.shape], [A], lambda ins, outs: reverse(ins[0], outs[0]), **buffers)
    a = np.arange(-12, 12, dtype="float32").reshape(3, 8)
    np.testing.assert_array_equal(run(te.create_schedule(B.op), [A, B], kind, a), abs(a[:, ::-1]))


def test_a_loop_from_ir_builder_runs_on_the_host(tvm, run):
    def total(ins, outs):
        ib = tvm.ir_builder.create()
        so_far = ib.allocate("int32", (1,))
        so_far[0] = 0
        with ib.for_range(0, 4) as i:
            so_far[0] += ib.buffer_ptr(ins[0])[i]
            ib.buffer_ptr(outs[0])[i] = so_far[0]
        return ib.get()

    A = tvm.placeholder((4,), "int32")
    B = tvm.extern(A.shape, [A], total)
    assert run(tvm.create_schedule(B.op), [A, B], "llvm", np.int32([1, 2, 3, 4])).tolist() == [1, 3, 6, 10]


@pytest.mark.parametrize(
    ("spelling", "ours"),
    [("tir.exp", "exp"), ("__expf", "exp"), ("native_exp", "exp"), ("erf", "erf"), ("erff", "erf"), ("rintf", "round")],
)
def test_a_call_by_name_is_our_operation(tvm, spelling, ours):
    x = tvm.tir.Var("x", "float32")
    assert tvm.tir.call_pure_extern("float32", spelling, x) is getattr(cw.te, ours)(x)


def test_what_a_kernel_cannot_have_is_named(tvm):
    with pytest.raises(cw.ArgumentError, match="my_gemm"):
        tvm.tir.call_extern("int32", "my_gemm")
    with pytest.raises(cw.ArgumentError, match="coproc_scope"):
        tvm.tir.ir_builder.create().scope_attr(0, "coproc_scope", 1)


def test_node_classes_make_and_recognize(tvm):
    tir, n = tvm.tir, tvm.var("n")
    nodes = {
        tir.IntImm: tir.IntImm("int64", 3),
        tir.FloatImm: tir.FloatImm("float32", 3),
        tir.Var: n,
        tir.Cast: tir.Cast("float32", n),
        tir.Select: tir.Select(n > 0, n, 1),
    }
    for kind in nodes:
        assert [each for each, node in nodes.items() if isinstance(node, kind)] == [kind]
    assert (nodes[tir.IntImm].value, nodes[tir.IntImm].dtype) == (3, "int64")
    assert (tir.div(-7, 2).value, tir.div(-7.0, 2).value) == (-3, -3.5)


def test_a_tensor_of_no_axes_is_its_element_in_an_expression(tvm):
    S, x = tvm.placeholder(()), tvm.var("x", "float32")
    assert (x - S) is (x - S())
    assert (S / x) is (S() / x)
    assert (np.float32(2) * S).shape == ()
