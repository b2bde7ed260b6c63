"""Make a loop of each atomic that the device lacks, and hold atomic floats as their bits.

    old = atomic add(A[i], x)    ->    guess = 0
                                       do: {old = guess; guess = atomic compare_exchange(A[i], old + x, expected=old)}
                                       while guess != old

The loop compares bits, so a NaN cannot keep it going. SPIR-V cannot see one address as two types, so a buffer of floats
becomes one of integers in the whole kernel, unless all of its atomics are additions that the device has.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.accesses import retyped, with_buffers
from crosswarp.tir.atomics import atomics
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.construct import binary, const, reinterpret
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import ONE, ZERO, Const, Expr, Index, Load, Var
from crosswarp.tir.polynomial import is_index
from crosswarp.tir.stmt import Atomic, Kernel, Let, Stmt, Store, While, seq
from crosswarp.tir.visit import rewrite_exprs, rewrite_stmts

_ARITHMETIC = ("add", "min", "max")


def expand_atomics(kernel: Kernel, context: Context) -> Kernel:
    def is_native(atomic: Atomic) -> bool:
        if atomic.var.dtype.is_float:
            return atomic.op == "add" and context.capabilities[f"atomic_{atomic.var.dtype}_add"] is True
        return atomic.op not in ("min", "max") or context.language.atomic_extrema

    foreign = [atomic for atomic in atomics(kernel.body) if not is_native(atomic)]
    if not foreign:
        return kernel
    floats = dict.fromkeys(atomic.buffer for atomic in foreign if atomic.var.dtype.is_float)
    as_bits = {buffer: retyped(buffer, DType(f"uint{buffer.dtype.bits}")) for buffer in floats}
    guesses: list[Buffer] = []

    def load(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.buffer in as_bits:
            return reinterpret(Load(as_bits[expr.buffer], expr.indices), expr.dtype)
        return expr

    def expand(stmt: Stmt) -> Stmt:
        match stmt:
            case Store(buffer, indices, value) if buffer in as_bits:
                return Store(as_bits[buffer], indices, reinterpret(value, as_bits[buffer].dtype_at(indices)))
            case Atomic(var, op, buffer) if buffer in as_bits or not is_native(stmt):
                held = as_bits.get(buffer, buffer)
                if op in _ARITHMETIC:
                    guesses.append(Buffer("guesses", held.dtype, (const(2),), LOCAL))
                    return _loop(stmt, held, guesses[-1])
                bits = Var(f"{var.name}_bits", held.dtype)
                operands = tuple(reinterpret(operand, held.dtype) for operand in stmt.operands)
                result = [] if op == "store" else [Let(var, reinterpret(bits, var.dtype))]
                return seq([replace(stmt, var=bits, buffer=held, operands=operands), *result])
        return stmt

    kernel = with_buffers(kernel, as_bits, rewrite_stmts(rewrite_exprs(kernel.body, load), expand))
    return replace(kernel, allocations=(*kernel.allocations, *guesses))


def _loop(atomic: Atomic, buffer: Buffer, guesses: Buffer) -> Stmt:
    """The first guess is zero. A wrong one costs no more than a load would, which not every device can make atomic."""
    lets: list[Stmt] = []

    def once(name: str, value: Expr) -> Expr:
        if isinstance(value, Var | Const):
            return value
        lets.append(Let(var := (Index if is_index(value) else Var)(name, value.dtype), value))
        return var

    index, operand = once("index", *atomic.indices), once("operand", *atomic.operands)
    latest, previous = Load(guesses, (ZERO,)), Load(guesses, (ONE,))
    guess, found = Var("guess", buffer.dtype), Var("found", buffer.dtype)
    wanted = reinterpret(binary(atomic.op, reinterpret(guess, operand.dtype), operand), buffer.dtype)
    attempt = replace(
        atomic, var=found, op="compare_exchange", buffer=buffer, indices=(index,), operands=(wanted, guess)
    )
    turn = [Let(guess, latest), attempt, Store(guesses, (ONE,), guess), Store(guesses, (ZERO,), found)]
    return seq(
        [
            *lets,
            *(Store(guesses, (const(place),), const(place, buffer.dtype)) for place in range(2)),
            While(latest.not_equal(previous), seq(turn)),
            Let(atomic.var, reinterpret(latest, operand.dtype)),
        ]
    )
