"""OpenCL C 1.2, with Intel's subgroup extensions, the only ones that can pin a subgroup's width.

Only atomics that have an order or a scope need a later version.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

from crosswarp.backends.opencl import atomics
from crosswarp.codegen.emitter import Emitter
from crosswarp.codegen.text import Binding, Text, call, cast, infix
from crosswarp.tir.buffer import SHARED, Buffer
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import BLOCK_IDX, LANE_IDX, THREAD_IDX, WARP_IDX, Var
from crosswarp.tir.stmt import Atomic, Barrier, Fence, Subgroup

_POSITIONS: dict[Var, str] = {
    **{var: f"get_group_id({axis})" for axis, var in enumerate(BLOCK_IDX)},
    **{var: f"get_local_id({axis})" for axis, var in enumerate(THREAD_IDX)},
    WARP_IDX: "get_sub_group_id()",
    LANE_IDX: "get_sub_group_local_id()",
}
_EXTENSIONS = {"float16": "cl_khr_fp16", "float64": "cl_khr_fp64"}


class OpenCLEmitter(Emitter):
    scalar_types: ClassVar = {
        "bool": "bool",
        "int8": "char", "int16": "short", "int32": "int", "int64": "long",
        "uint8": "uchar", "uint16": "ushort", "uint32": "uint", "uint64": "ulong",
        "float16": "half", "float32": "float", "float64": "double",
    }  # fmt: skip
    long_suffix = "l"
    global_qualifier = "__global "
    shared_qualifier = "__local "

    def write_kernel(self) -> None:
        self.line(f"__attribute__((reqd_work_group_size({', '.join(str(max(n, 1)) for n in self.kernel.block)})))")
        if self.kernel.warp_size is not None:
            self.line(f"__attribute__((intel_reqd_sub_group_size({self.kernel.warp_size})))")
        with self.function(f"__kernel void {self.symbol}", self.parameters()):
            self.write_body()

    def parameter_type(self, dtype: DType) -> str:
        return "uchar" if dtype.is_bool else self.type(dtype)

    def position(self, var: Var) -> str:
        return _POSITIONS[var]

    def barrier(self, barrier: Barrier) -> str:
        if barrier.scope == "global":
            raise self.not_lowered(barrier)
        fences = "CLK_LOCAL_MEM_FENCE" + " | CLK_GLOBAL_MEM_FENCE" * barrier.fences_global
        return f"{'sub_group_barrier' if barrier.scope == 'warp' else 'barrier'}({fences})"

    @cached_property
    def _is_c11(self) -> bool:
        return atomics.uses_c11(self.kernel)

    def write_atomic(self, atomic: Atomic, address: str, operands: list[Text]) -> None:
        for kind in ("base", "extended") if atomic.var.dtype.bits == 64 else ():
            self.declare(f"#pragma OPENCL EXTENSION cl_khr_int64_{kind}_atomics : enable")
        if not self._is_c11:
            self.write_call(atomic.var, call(atomics.old_function(atomic), address, *operands[::-1]))
            return
        space = self.shared_qualifier if atomic.buffer.scope == SHARED else self.global_qualifier
        pointer = f"(volatile {space}atomic_{self.type(atomic.var.dtype)}*){address}"
        function, options = atomics.c11_function(atomic), atomics.c11_options(atomic)
        if atomic.op == "compare_exchange":
            expected = self.expected_in_place(atomic, operands[1])
            self.line(f"{call(function, pointer, expected, operands[0], *options)};")
        else:
            self.write_call(atomic.var, call(function, pointer, *operands, *options))

    def fence(self, fence: Fence) -> str:
        return atomics.fence(fence, self._is_c11)

    def subgroup(self, stmt: Subgroup, *operands: Text) -> Text:
        return call(f"sub_group_{'scan_' * ('clusive' in stmt.op)}{stmt.op}", *operands)

    def shuffle(self, value: Text, source: Text) -> Text:
        return call("intel_sub_group_shuffle", value, source)

    def type(self, dtype: DType) -> str:
        self._uses(dtype)
        return super().type(dtype)

    def _uses(self, dtype: DType) -> None:
        if dtype.element in _EXTENSIONS:
            self.declare(f"#pragma OPENCL EXTENSION {_EXTENSIONS[dtype.element]} : enable")

    def literal(self, value: int | float, dtype: DType) -> Text:
        self._uses(dtype)
        return super().literal(value, dtype)

    def dot4(self, a: Text, b: Text, total: Text) -> Text:
        # The extension guarantees only the packed form; `dot` of two char4 is optional.
        product = call("dot_4x8packed_ss_int", call("as_uint", a), call("as_uint", b))
        # The total wraps, and only an unsigned sum may.
        return cast("int", infix(cast("uint", product), "+", cast("uint", total)))

    def vector_type(self, dtype: DType) -> str:
        return f"{self.scalar_types[dtype.element]}{dtype.lanes}"

    def pack(self, elements: Sequence[Text], dtype: DType) -> Text:
        return Text(f"({self.type(dtype)})({', '.join(map(str, elements))})", Binding.PREFIX)

    def broadcast(self, value: Text, dtype: DType) -> Text:
        return self.pack([value], dtype)

    def lane_suffix(self, lane: int) -> str:
        return f".s{lane:x}"

    def convert_vector(self, value: Text, dtype: DType) -> Text:
        return call(f"convert_{self.type(dtype)}", value)

    def reinterpret(self, value: Text, source: DType, dtype: DType) -> Text:
        return call(f"as_{self.type(dtype)}", value)

    def blend(self, mask: Text, then: Text, otherwise: Text, dtype: DType) -> Text:
        return call("select", otherwise, then, mask)

    def load_span(self, buffer: Buffer, start: Text, dtype: DType) -> Text:
        return call(f"vload{dtype.lanes}", "0", self._address(buffer, start))

    def store_span(self, buffer: Buffer, start: Text, value: Text, dtype: DType) -> str:
        return call(f"vstore{dtype.lanes}", value, "0", self._address(buffer, start)).code

    def _address(self, buffer: Buffer, start: Text) -> str:
        return self.name(buffer) if start.code == "0" else f"&{self.name(buffer)}[{start}]"
