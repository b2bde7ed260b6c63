"""CUDA C++, as NVRTC takes it. The checker compiles the same text with Clang."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from crosswarp.backends.cuda import atomics
from crosswarp.backends.cuda.mma import mma_lines
from crosswarp.codegen.emitter import Emitter
from crosswarp.codegen.expressions import FLOAT16, is_narrow
from crosswarp.codegen.text import Text, call, infix
from crosswarp.target.matrix_units import parse_units
from crosswarp.tir.dtype import FLOAT32, INT64, DType
from crosswarp.tir.expr import LANE_IDX, WARP_IDX, Expr, Var
from crosswarp.tir.stmt import Atomic, Barrier, Fence, MatrixStep, Stmt, Subgroup
from crosswarp.tir.tiles import constants, element_of

_HARDWARE_WARP = 32
_WIDEST_ACCESS = 16
_STEMS = {
    "int8": "char", "int16": "short", "int32": "int", "int64": "longlong",
    "uint8": "uchar", "uint16": "ushort", "uint32": "uint", "uint64": "ulonglong",
    "float16": "half", "float32": "float", "float64": "double",
}  # fmt: skip


class CudaEmitter(Emitter):
    scalar_types: ClassVar = {
        "bool": "bool",
        "int8": "signed char", "int16": "short", "int32": "int", "int64": "long long",
        "uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned", "uint64": "unsigned long long",
        "float16": "__half", "float32": "float", "float64": "double",
    }  # fmt: skip
    shared_qualifier = "__shared__ "

    def write_kernel(self) -> None:
        bounds = f"__launch_bounds__({max(math.prod(self.kernel.block), 1)})"
        with self.function(f'extern "C" __global__ void {bounds} {self.symbol}', self.parameters()):
            self.write_body()

    @property
    def _warp_size(self) -> int:
        return self.kernel.warp_size or _HARDWARE_WARP

    @property
    def _full_mask(self) -> str:
        return f"{(1 << self._warp_size) - 1:#x}{'u' if self._warp_size <= _HARDWARE_WARP else 'ull'}"

    def position(self, var: Var) -> str:
        if var is not WARP_IDX and var is not LANE_IDX:
            return var.name
        x, y, z = self.kernel.block
        flat = "threadIdx.x" if y * z == 1 else f"(threadIdx.x + {x} * threadIdx.y + {x * y} * threadIdx.z)"
        return f"{flat} {'/' if var is WARP_IDX else '%'} {self._warp_size}"

    def barrier(self, barrier: Barrier) -> str:
        """Each of these orders global memory too, among the threads that wait."""
        if barrier.scope == "global":
            self.declare("#include <cooperative_groups.h>")
            return "cooperative_groups::this_grid().sync()"
        return f"__syncwarp({self._full_mask})" if barrier.scope == "warp" else "__syncthreads()"

    def write_atomic(self, atomic: Atomic, address: str, operands: list[Text]) -> None:
        operands = operands[::-1]  # What is expected comes first.
        if function := atomics.function(atomic):
            self.write_call(atomic.var, call(function, address, *operands))
            return
        if atomic.order == "seq_cst":
            self.line(f"{atomics.FENCES[atomic.scope]};")
        if atomic.op != "store":
            self.line(f"{self.type(atomic.var.dtype)} {self.name(atomic.var)};")
        self.line(f"{atomics.assembly(atomic, self.name(atomic.var), address, operands)};")

    def fence(self, fence: Fence) -> str:
        return atomics.FENCES[fence.scope]

    def subgroup(self, stmt: Subgroup, *operands: Text) -> Text:
        votes = call(f"__{stmt.op}_sync", self._full_mask, *operands)
        return infix(votes, ">>", Text(str(32 * stmt.word))) if stmt.word else votes

    def write(self, stmt: Stmt) -> None:
        if not isinstance(stmt, MatrixStep):
            return super().write(stmt)
        registers = (
            [str(self.text(element_of(window, each))) for each in range(*constants(window.shape))]
            for window in stmt.windows
        )
        for line in mma_lines(parse_units(stmt.unit)[0], *registers):
            self.line(line)
        return None

    def shuffle(self, value: Text, source: Text) -> Text:
        return call("__shfl_sync", self._full_mask, value, source)

    def type(self, dtype: DType) -> str:
        self._uses(dtype)
        return super().type(dtype)

    def _uses(self, *dtypes: DType) -> None:
        if any(dtype.element is FLOAT16 for dtype in dtypes):
            self.declare("#include <cuda_fp16.h>")

    def vector_type(self, dtype: DType) -> str:
        if dtype.element is not FLOAT16 and dtype.nbytes <= _WIDEST_ACCESS:
            return f"{_STEMS[dtype.element]}{dtype.lanes}"
        # CUDA has no such type, or has renamed it between versions.
        fields = f"{self.type(dtype.element)} {', '.join('xyzw'[: dtype.lanes])};"
        self.declare(f"struct alignas({min(dtype.nbytes, _WIDEST_ACCESS)}) {dtype} {{ {fields} }};")
        return str(dtype)

    def pack(self, elements: Sequence[Text], dtype: DType) -> Text:
        return Text(f"{self.type(dtype)}{{{', '.join(map(str, elements))}}}")

    def lane_suffix(self, lane: int) -> str:
        return f".{'xyzw'[lane]}"

    def not_finite(self, nan: bool) -> Text:
        return call("__int_as_float", "0x7fc00000" if nan else "0x7f800000")

    def convert(self, value: Text, source: DType, dtype: DType) -> Text:
        self._uses(source, dtype)
        if (source, dtype) == (FLOAT16, FLOAT32):
            return call("__half2float", value)
        if (source, dtype) == (FLOAT32, FLOAT16):
            return call("__float2half", value)
        return super().convert(value, source, dtype)

    def reinterpret(self, value: Text, source: DType, dtype: DType) -> Text:
        self._uses(source, dtype)
        if dtype.lanes > 1:
            raise self.not_lowered(f"reinterpret({value}, {dtype})")
        if source == "uint64":
            return self.reinterpret(self.convert(value, source, INT64), INT64, dtype)
        if dtype == "uint64":
            return self.convert(self.reinterpret(value, source, INT64), INT64, dtype)
        return call(f"__{_STEMS[source]}_as_{_STEMS[dtype]}", value)

    def dot4(self, a: Text, b: Text, total: Text) -> Text:
        return call("__dp4a", a, b, total)

    def extremum(self, op: str, a: Expr, b: Expr) -> Text:
        return replace(call(op, self.text(a), self.text(b)), promoted=is_narrow(a.dtype))
