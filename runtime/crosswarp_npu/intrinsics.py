"""Tensor intrinsics for `Stage.tensorize`. Each says in te what one instruction computes."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from crosswarp import ArgumentError, te, tir
from crosswarp.backends import Instruction, Window
from crosswarp.tir.ir_builder import BufferView
from crosswarp_npu.machine import BINARY, UNARY

_MEANINGS: dict[str, Callable[..., Any]] = {
    "exp": te.exp,
    "log": te.log,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "min": te.min,
    "max": te.max,
}


def _reducing(name: str, output: Window, *inputs: Window) -> tuple[Instruction, ...]:
    """Overwriting where it covers the whole reduction, and otherwise a reset and an accumulating form."""
    reset = Instruction("fill", (output,), (tir.const(0, output.buffer.dtype),))
    return Instruction(name, (output,), inputs), reset, Instruction(f"{name}.acc", (output,), inputs)


def _checked(kind: str, op: str, known: Sequence[str]) -> Callable[..., Any]:
    if op not in known:
        raise ArgumentError(f"the {kind} unit has {', '.join(known)}, not {op!r}")
    return _MEANINGS[op]


def gemm(m: int, n: int, k: int, dtype: str, out_dtype: str) -> te.TensorIntrin:
    """`C[i, j] = sum_k A[i, k] * B[j, k]`, with both factors cast to `out_dtype`."""
    a, b = te.placeholder((m, k), dtype, name="A"), te.placeholder((n, k), dtype, name="B")
    r = te.reduce_axis((0, k), name="k")
    c = te.compute((m, n), lambda i, j: te.sum(a(i, r).astype(out_dtype) * b(j, r).astype(out_dtype), r), name="C")

    def emit(ins: list[BufferView], outs: list[BufferView]) -> tuple[Instruction, ...]:
        return _reducing("gemm", outs[0].window((m, n)), ins[0].window((m, k)), ins[1].window((n, k)))

    return te.decl_tensor_intrin(c.op, emit, f"gemm_{m}x{n}x{k}")


def gemv(m: int, k: int, dtype: str, out_dtype: str) -> te.TensorIntrin:
    """`y[i] = sum_k A[i, k] * x[k]`, with both factors cast to `out_dtype`."""
    a, x = te.placeholder((m, k), dtype, name="A"), te.placeholder((k,), dtype, name="x")
    r = te.reduce_axis((0, k), name="k")
    y = te.compute((m,), lambda i: te.sum(a(i, r).astype(out_dtype) * x(r).astype(out_dtype), r), name="y")

    def emit(ins: list[BufferView], outs: list[BufferView]) -> tuple[Instruction, ...]:
        return _reducing("gemm", outs[0].window((1, m)), ins[1].window((1, k)), ins[0].window((m, k)))

    return te.decl_tensor_intrin(y.op, emit, f"gemv_{m}x{k}")


def vector(
    op: str, length: int, dtype: str, *, immediate: float | None = None, broadcast: bool = False
) -> te.TensorIntrin:
    """`op(a[i])` or `op(a[i], b[i])`. `b` may be an `immediate` instead, or with `broadcast` a single element."""
    meaning = _checked("vector", op, (*UNARY, *BINARY))
    if (immediate is not None) + broadcast + (op in UNARY) > 1:
        raise ArgumentError(f"only a second operand can be an immediate or be broadcast, and not both; this is {op}")
    a, b = te.placeholder((length,), dtype, name="a"), te.placeholder((1 if broadcast else length,), dtype, name="b")
    constants = () if immediate is None else (tir.const(immediate, dtype),)

    def element(i: tir.Expr) -> Any:
        return meaning(a(i), *constants) if op in UNARY or constants else meaning(a(i), b(0 if broadcast else i))

    def emit(ins: list[BufferView], outs: list[BufferView]) -> Instruction:
        windows = [each.window((length,)) for each in ins]
        if broadcast:
            windows[1] = Window(windows[1].start, windows[1].shape, (tir.const(0),))
        return Instruction(f"vector.{op}", (outs[0].window((length,)),), (*windows, *constants))

    return te.decl_tensor_intrin(te.compute((length,), element, name="c").op, emit, f"vector_{op}_{length}")


def vector_sum(length: int, dtype: str) -> te.TensorIntrin:
    """`total[0] = sum_k a[k]`."""
    a, r = te.placeholder((length,), dtype, name="a"), te.reduce_axis((0, length), name="k")
    total = te.compute((1,), lambda i: te.sum(a(r), r), name="total")

    def emit(ins: list[BufferView], outs: list[BufferView]) -> tuple[Instruction, ...]:
        return _reducing("vector.sum", outs[0].window((1,)), ins[0].window((length,)))

    return te.decl_tensor_intrin(total.op, emit, f"vector_sum_{length}")


def matrix(op: str, m: int, n: int, dtype: str, out_dtype: str | None = None) -> te.TensorIntrin:
    """`add` or `mul` of `A[i, j]` and `B[i, j]`, both cast to `out_dtype` if that is given."""
    meaning, wide = _checked("matrix", op, ("add", "mul")), out_dtype or dtype
    a, b = te.placeholder((m, n), dtype, name="A"), te.placeholder((m, n), dtype, name="B")
    c = te.compute((m, n), lambda i, j: meaning(a(i, j).astype(wide), b(i, j).astype(wide)), name="C")

    def emit(ins: list[BufferView], outs: list[BufferView]) -> Instruction:
        return Instruction(f"matrix.{op}", (outs[0].window((m, n)),), tuple(each.window((m, n)) for each in ins))

    return te.decl_tensor_intrin(c.op, emit, f"matrix_{op}_{m}x{n}")
