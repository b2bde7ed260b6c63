"""C for the host, with the vector extensions of GCC and Clang.

A kernel is a function that runs one block, and an entry that spreads the blocks over the cores:

    int entry(void* const* arguments, const int64_t* sizes)

`arguments` holds the address of each buffer and then of each scalar. `sizes` holds the blocks along x, y and z, and
then the bytes of each of `heap_allocations`. The result is nonzero if there was no memory for those.
"""

from collections.abc import Sequence
from typing import ClassVar

from crosswarp.codegen.emitter import Emitter
from crosswarp.codegen.expressions import mask_type
from crosswarp.codegen.text import Binding, Text, call, cast
from crosswarp.tir.atomics import acquires
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.dtype import SCALAR_NAMES, DType
from crosswarp.tir.expr import BLOCK_IDX, Const, Expr
from crosswarp.tir.stmt import Atomic, Fence, Kernel

ALIGNMENT = 64
_STACK_BYTES = 32 * 1024
_LONGEST_UNROLL = 1024


def heap_allocations(kernel: Kernel) -> list[Buffer]:
    """Those that a small stack might not hold. The smallest stay, since only they can end up in registers."""
    sizes = {buffer: buffer.constant_size for buffer in kernel.allocations}
    nbytes = {buffer: size * buffer.dtype.nbytes for buffer, size in sizes.items() if size is not None}
    on_stack, used = set(), 0
    for buffer in sorted(nbytes, key=nbytes.__getitem__):
        used += nbytes[buffer]
        if used <= _STACK_BYTES:
            on_stack.add(buffer)
    return [buffer for buffer in kernel.allocations if buffer not in on_stack]


class HostEmitter(Emitter):
    scalar_types: ClassVar = {
        **{name: f"{name}_t" for name in SCALAR_NAMES},
        "bool": "bool", "float16": "_Float16", "float32": "float", "float64": "double",
    }  # fmt: skip

    def write_kernel(self) -> None:
        for header in ("math", "stdbool", "stdint"):
            self.declare(f"#include <{header}.h>")
        heap = heap_allocations(self.kernel)
        for var in set(self.positions).difference(BLOCK_IDX):
            raise self.not_lowered(var)
        parameters = [
            *self.parameters(),
            *(f"{self.type(buffer.dtype)}* {self.name(buffer)}" for buffer in heap),
            *(f"int32_t {self.name(var)}" for var in self.positions),
        ]
        with self.function(f"static void {self.symbol}_block", parameters or ["void"]):
            self.write_arrays(buffer for buffer in self.kernel.allocations if buffer not in heap)
            self.write(self.kernel.body)
        self.line("")
        with self.function(f"int {self.symbol}", ["void* const* arguments", "const int64_t* sizes"]):
            self._write_entry(len(heap))

    def _write_entry(self, allocations: int) -> None:
        buffers, scalars = self.kernel.buffers, self.kernel.scalars
        coordinates = dict(zip(BLOCK_IDX, ("block % x", "block / x % y", "block / x / y"), strict=True))
        heap = [f"heap{i}" for i in range(allocations)]
        arguments = [
            *(f"arguments[{i}]" for i in range(len(buffers))),
            *(f"*({self.type(var.dtype)}*)arguments[{i}]" for i, var in enumerate(scalars, len(buffers))),
            *heap,
            *(coordinates[var] for var in BLOCK_IDX if var in set(self.positions)),
        ]
        self.line("const int64_t x = sizes[0], y = sizes[1], blocks = x * y * sizes[2];")
        self.line("int failed = 0;")
        self.line("#pragma omp parallel if (blocks > 1) reduction(| : failed)")
        with self.braces(""):
            for i, name in enumerate(heap, len(BLOCK_IDX)):
                self.declare("#include <stdlib.h>")
                self.line(f"void* {name} = aligned_alloc({ALIGNMENT}, sizes[{i}]);")
                self.line(f"failed |= !{name};")
            self.line("#pragma omp for schedule(static) nowait")
            with self.braces("for (int64_t block = 0; block < blocks; ++block)"):
                self.line(f"{'if (!failed) ' if heap else ''}{self.symbol}_block({', '.join(arguments)});")
            for name in heap:
                self.line(f"free({name});")
        self.line("return failed;")

    def write_unroll_hint(self, extent: Expr) -> None:
        if isinstance(extent, Const):
            self.line(f"#pragma GCC unroll {min(max(int(extent), 1), _LONGEST_UNROLL)}")

    def write_atomic(self, atomic: Atomic, address: str, operands: list[Text]) -> None:
        op, order = atomic.op, f"__ATOMIC_{atomic.order.upper()}"
        if op == "compare_exchange":
            failure = order if atomic.order == "seq_cst" else f"__ATOMIC_{'ACQUIRE' if acquires(atomic) else 'RELAXED'}"
            expected = self.expected_in_place(atomic, operands[1])
            self.line(
                f"{call('__atomic_compare_exchange_n', address, expected, operands[0], 'false', order, failure)};"
            )
        else:
            name = f"{op}_n" if op in ("load", "store", "exchange") else f"fetch_{op}"
            self.write_call(atomic.var, call(f"__atomic_{name}", address, *operands, order))

    def fence(self, fence: Fence) -> str:
        return f"__atomic_thread_fence(__ATOMIC_{fence.order.upper()})"

    def _helper(self, operation: str, dtype: DType, parameters: str, body: str) -> str:
        name = f"{operation}_{dtype}"
        self.declare(f"static inline {self.type(dtype)} {name}({parameters}) {{ {body} }}")
        return name

    def extremum(self, op: str, a: Expr, b: Expr) -> Text:
        dtype, kind = a.dtype, self.type(a.dtype)
        test = f"a {'<' if op == 'min' else '>'} b"
        result = f"{test} ? a : b" if dtype.lanes == 1 else self.blend(Text(test), Text("a"), Text("b"), dtype)
        return call(self._helper(op, dtype, f"{kind} a, {kind} b", f"return {result};"), self.text(a), self.text(b))

    def blend(self, mask: Text, then: Text, otherwise: Text, dtype: DType) -> Text:
        kind, bits = self.type(dtype), self.type(mask_type(dtype))
        body = f"return ({kind})((mask & ({bits})a) | (~mask & ({bits})b));"
        return call(self._helper("select", dtype, f"{bits} mask, {kind} a, {kind} b", body), mask, then, otherwise)

    def vector_type(self, dtype: DType) -> str:
        # Aligned only as its elements are, so that one can be loaded from anywhere among them.
        layout = f"vector_size({dtype.nbytes}), aligned({dtype.element.nbytes})"
        self.declare(f"typedef {self.type(dtype.element)} {dtype} __attribute__(({layout}));")
        return str(dtype)

    def pack(self, elements: Sequence[Text], dtype: DType) -> Text:
        return Text(f"({self.type(dtype)}){{{', '.join(map(str, elements))}}}", Binding.PREFIX)

    def broadcast(self, value: Text, dtype: DType) -> Text:
        held = mask_type(dtype) if dtype.is_bool else dtype
        lanes = self.pack([Text("x")] * held.lanes, held)
        return call(self._helper("broadcast", held, f"{self.type(held.element)} x", f"return {lanes};"), value)

    def lane_suffix(self, lane: int) -> str:
        return f"[{lane}]"

    def convert_vector(self, value: Text, dtype: DType) -> Text:
        return call("__builtin_convertvector", value, self.type(dtype))

    def reinterpret(self, value: Text, source: DType, dtype: DType) -> Text:
        if dtype.lanes > 1:
            return cast(self.type(dtype), value)
        return Text(f"(union {{ {self.type(source)} from; {self.type(dtype)} to; }}){{{value}}}.to")

    def load_span(self, buffer: Buffer, start: Text, dtype: DType) -> Text:
        return Text(f"*({self.type(dtype)}*)&{self.name(buffer)}[{start}]", Binding.PREFIX)
