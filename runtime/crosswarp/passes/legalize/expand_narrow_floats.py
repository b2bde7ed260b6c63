"""Hold bfloat16 and the 8-bit floats as their bits, and compute in float32, which every device can do.

    B[i] = A[i] + b    ->    B[i] = uint16(rounded(as_single(A[i]) + as_single(b)))

Assumes buffers of scalars. Leaves no value and no buffer of these types in any kernel: the host plan turns a scalar
argument into its bits. Moving a value keeps every bit of it. A device without integers that small holds each value in
a word of its own, and reaches global memory as `PackedWords`. Where those cannot serve, the kernel needs such integers.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.legalize import float_bits
from crosswarp.passes.legalize.accesses import retyped, with_buffers
from crosswarp.passes.legalize.float_bits import HALF, SINGLE, WORD
from crosswarp.passes.legalize.packed_words import PackedWords
from crosswarp.target.capabilities import Capabilities
from crosswarp.tir.buffer import GLOBAL, Buffer
from crosswarp.tir.construct import cast, const, refold, reinterpret
from crosswarp.tir.dtype import FLOAT32, DType
from crosswarp.tir.expr import Binary, Call, Cast, Compare, Const, Expr, Load, Reinterpret, Var
from crosswarp.tir.float_formats import NARROW_FLOATS
from crosswarp.tir.stmt import Kernel, Let, PrimFunc, Stmt, Store, seq
from crosswarp.tir.visit import map_kernels, map_own_exprs, rebuild, rewrite_stmts, walk_exprs


def expand_narrow_floats(func: PrimFunc, context: Context) -> PrimFunc:
    narrow = [param for param in func.params if isinstance(param, Var) and param.dtype.is_narrow_float]
    words = {var: Var(f"{var.name}_bits", WORD) for var in narrow}
    expanded = map_kernels(func, lambda kernel: _expand(kernel, words, context.capabilities))
    lets = [Let(word, cast(reinterpret(var, _unsigned(var.dtype)), WORD)) for var, word in words.items()]
    return replace(expanded, body=seq([*lets, expanded.body]))


def _unsigned(dtype: DType) -> DType:
    return DType(f"uint{dtype.bits}").with_lanes(dtype.lanes)


def _expand(kernel: Kernel, words: dict[Var, Var], capabilities: Capabilities) -> Kernel:
    things: list[Buffer | Expr] = [*kernel.buffers, *kernel.allocations, *walk_exprs(kernel.body, *kernel.scalars)]
    if not any(each.dtype.is_narrow_float for each in things):
        return kernel
    bits = _Bits(kernel, words, capabilities)
    expanded = with_buffers(kernel, bits.buffers, rewrite_stmts(kernel.body, bits.stmt))
    return replace(expanded, scalars=tuple(words.get(var, var) for var in kernel.scalars))


class _Bits:
    def __init__(self, kernel: Kernel, words: dict[Var, Var], capabilities: Capabilities) -> None:
        self._capabilities = capabilities
        self.buffers = {
            buffer: retyped(buffer, (_unsigned if buffer.scope == GLOBAL else self._held)(buffer.dtype))
            for buffer in (*kernel.buffers, *kernel.allocations)
            if buffer.dtype.is_narrow_float
        }
        self._packed = {
            buffer: PackedWords(buffer)
            for buffer in kernel.buffers
            if buffer.dtype.is_narrow_float and self._held(buffer.dtype) is WORD and PackedWords.serve(buffer, kernel)
        }
        self.buffers |= {buffer: packed.words for buffer, packed in self._packed.items()}
        self._done: dict[Expr, Expr] = {var: cast(word, self._held(var.dtype)) for var, word in words.items()}

    def _held(self, dtype: DType) -> DType:
        return _unsigned(dtype) if self._capabilities[f"int{dtype.bits}"] else WORD.with_lanes(dtype.lanes)

    def stmt(self, stmt: Stmt) -> Stmt:
        match stmt := map_own_exprs(stmt, self.expr):
            case Store(buffer, (index,), value) if buffer in self._packed:
                return self._packed[buffer].store(index, value)
            case Store(buffer, indices, value) if buffer in self.buffers:
                return Store(self.buffers[buffer], indices, cast(value, self.buffers[buffer].dtype))
            case Let(var, value) if var.dtype.is_narrow_float:
                name = self.expr(var)
                assert isinstance(name, Var)
                return Let(name, value)
        return stmt

    def expr(self, expr: Expr) -> Expr:
        """The same value, or its bits if it is a narrow float."""
        result = self._done.get(expr)
        if result is None:
            result = self._replacement(expr)
            result = self._done[expr] = cast(result, self._held(expr.dtype)) if expr.dtype.is_narrow_float else result
        return result

    def _replacement(self, expr: Expr) -> Expr:
        dtype = expr.dtype
        match expr:
            case Var(name) if dtype.is_narrow_float:
                return Var(name, self._held(dtype))
            case Const(value) if dtype.is_narrow_float:
                return const(dtype.numpy.type(value).view(_unsigned(dtype).numpy))
            case Load(buffer, (index,)) if buffer in self._packed:
                return self._packed[buffer].load(self.expr(index))
            case Load(buffer, indices) if buffer in self.buffers:
                return Load(self.buffers[buffer], tuple(map(self.expr, indices)))
            case Reinterpret(value) if value.dtype.is_narrow_float and dtype.is_narrow_float:
                return self.expr(value)
            case Reinterpret(value) if value.dtype.is_narrow_float or dtype.is_narrow_float:
                bits = self.expr(value)
                if dtype.is_narrow_float:
                    return reinterpret(bits, _unsigned(dtype))
                return reinterpret(cast(bits, _unsigned(dtype)), dtype)
            case Cast(value) if value.dtype.is_narrow_float or dtype.is_narrow_float:
                return self._convert(self.expr(value), value.dtype.element, dtype.element)
            case Binary() | Compare() | Call() if expr.children and expr.children[0].dtype.is_narrow_float:
                result = refold(expr, [self.expr(cast(child, FLOAT32)) for child in expr.children])
                return self._convert(result, FLOAT32, dtype.element) if dtype.is_narrow_float else result
        return rebuild(expr, self.expr)

    def _convert(self, value: Expr, source: DType, wanted: DType) -> Expr:
        """Takes and gives a narrow float as its bits."""
        if not source.is_float:
            return float_bits.from_integer(value, NARROW_FLOATS[wanted])
        if source == "float64":
            return float_bits.from_double(value, NARROW_FLOATS[wanted])
        # A device may flush the denormals of float16 in a conversion of its own.
        halves_as_bits = self._capabilities.int16
        if source.is_narrow_float:
            word, layout = cast(value, WORD), NARROW_FLOATS[source]
            if wanted.is_bool:
                return float_bits.is_nonzero(word, layout)
            if wanted == "float64":
                return float_bits.as_double(word, layout)
            single = float_bits.as_single(word, layout)
        elif source == "float16" and halves_as_bits:
            single = float_bits.as_single(cast(reinterpret(value, "uint16"), WORD), HALF)
        else:
            single = reinterpret(cast(value, FLOAT32), WORD)
        if wanted.is_narrow_float:
            return float_bits.rounded(single, SINGLE, NARROW_FLOATS[wanted])
        if wanted == "float16" and halves_as_bits:
            return reinterpret(cast(float_bits.rounded(single, SINGLE, HALF), "uint16"), wanted)
        return cast(reinterpret(single, FLOAT32), wanted)
