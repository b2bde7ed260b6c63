"""Atomics in CUDA C++: `atomicAdd` and its kin where there is one, and else a line of PTX, which needs no header."""

from collections.abc import Iterator, Sequence

from crosswarp.codegen.text import Text
from crosswarp.target.needs import Need
from crosswarp.tir.atomics import atomics, is_plain
from crosswarp.tir.buffer import GLOBAL
from crosswarp.tir.stmt import Atomic, Kernel

FENCES = {"block": "__threadfence_block()", "device": "__threadfence()"}
"""Each is sequentially consistent."""

_SCOPES = {"block": "cta", "device": "gpu"}
_NAMES = {"exchange": "Exch", "compare_exchange": "CAS"}
_REGISTERS = {"int32": "r", "uint32": "r", "int64": "l", "uint64": "l", "float32": "f", "float64": "d"}


def needs(kernel: Kernel) -> Iterator[Need]:
    if not all(map(is_plain, atomics(kernel.body))):
        yield Need("ordered_atomics")


def function(atomic: Atomic) -> str | None:
    if atomic.order != "relaxed" or atomic.op in ("load", "store"):
        return None
    if atomic.var.dtype == "int64" and atomic.op not in ("min", "max"):
        return None
    in_block = atomic.scope == "block" and atomic.buffer.scope == GLOBAL
    return f"atomic{_NAMES.get(atomic.op, atomic.op.title())}{'_block' * in_block}"


def assembly(atomic: Atomic, result: str, address: str, operands: Sequence[Text]) -> str:
    """Where the order is `seq_cst`, a fence must come before it."""
    op, dtype, register = atomic.op, atomic.var.dtype, _REGISTERS[atomic.var.dtype]
    order = {"load": "acquire", "store": "relaxed"}.get(op, "acq_rel") if atomic.order == "seq_cst" else atomic.order
    qualifiers = "" if is_plain(atomic) else f".{order}.{_SCOPES[atomic.scope]}"
    kind = "f" if dtype.is_float else "us"[dtype.kind == "int"] if op in ("min", "max") else "ub"[op != "add"]
    outputs = [] if op == "store" else [f'"={register}"({result})']
    inputs = [f'"l"({address})', *(f'"{register}"({operand})' for operand in operands)]
    places = [f"[%{n}]" if n == len(outputs) else f"%{n}" for n in range(len(outputs) + len(inputs))]
    if op in ("load", "store"):
        name = f"{'ld' if op == 'load' else 'st'}{qualifiers}"
    else:
        name = f"atom{qualifiers}.{_NAMES.get(op, op).lower()}"
    text = f"{name}.{kind}{dtype.bits} {', '.join(places)};"
    return " ".join([f'asm volatile("{text}"', ":", *outputs, ":", ", ".join(inputs), ': "memory")'])
