"""The tensor IR: its nodes, and a builder for kernels written by hand."""

from crosswarp.tir import ir_builder
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import call, const, if_then_else, max_value, min_value, reinterpret, select
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import (
    Binary,
    Broadcast,
    Call,
    Cast,
    Compare,
    Const,
    Expr,
    IfThenElse,
    Lane,
    Load,
    Pack,
    Ramp,
    Reinterpret,
    Select,
    Var,
)
from crosswarp.tir.ir_builder import call_library, multiply_accumulate, storage_sync, thread_allreduce
from crosswarp.tir.stmt import (
    Allocate,
    AllReduce,
    Atomic,
    Barrier,
    Fence,
    For,
    If,
    Let,
    LoopKind,
    MultiplyAccumulate,
    Pragma,
    PrimFunc,
    Seq,
    Stmt,
    Store,
    Subgroup,
    While,
)

__all__ = [
    "AllReduce", "Allocate", "Atomic", "Barrier", "Binary", "Broadcast", "Buffer", "Call", "Cast", "Compare", "Const",
    "DType", "Expr", "Fence", "For", "If", "IfThenElse", "Lane", "Let", "Load", "LoopKind", "MultiplyAccumulate",
    "Pack", "Pragma", "PrimFunc", "Ramp", "Reinterpret", "Select", "Seq", "Stmt", "Store", "Subgroup", "Var", "While",
    "call", "call_library", "const", "if_then_else", "ir_builder", "max_value", "min_value", "multiply_accumulate",
    "reinterpret", "select", "storage_sync", "thread_allreduce",
]  # fmt: skip
