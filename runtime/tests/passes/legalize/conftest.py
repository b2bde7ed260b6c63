"""Runs one thread of a kernel on the host, for many inputs at once, so that a pass can be compared with NumPy.

After legalization it is as unforgiving as a language may be: what the contract in `crosswarp.codegen` rules out fails.
"""

import numpy as np
import pytest

from crosswarp import Target
from crosswarp.backends.interface import backend_of
from crosswarp.backends.vulkan.language import SPIRV
from crosswarp.passes.context import each_kernel
from crosswarp.passes.flatten import flatten
from crosswarp.passes.pipeline import LEGALIZATION, lower
from crosswarp.passes.split_host_device import split_host_device
from crosswarp.target.options import BuildOptions
from crosswarp.tir import (
    Binary,
    Broadcast,
    Call,
    Cast,
    Compare,
    For,
    If,
    IfThenElse,
    Lane,
    Let,
    Load,
    Pack,
    Ramp,
    Store,
    ir_builder,
)
from crosswarp.tir.evaluate import apply
from crosswarp.tir.expr import BLOCK_IDX, THREAD_IDX, Var
from crosswarp.tir.operations import BINARY, FUNCTIONS
from crosswarp.tir.stmt import Shuffle, statements
from crosswarp.tir.visit import kernels_of, walk_exprs

LEFT_TO_EMITTERS = {"add", "sub", "mul", "div", "and", "or", "xor", "neg", "not", "dot4"}
LEFT_FOR_INTEGERS = {"min", "max", "truncdiv", "truncmod", "shl", "shr"}


class Machine:
    """Every value has the shape (inputs, lanes). `active` says for which inputs the code at hand runs."""

    def __init__(self, count, language=None):
        self.count, self.language = count, language
        self.memory, self.written = {}, {}
        self.values = dict.fromkeys((*BLOCK_IDX, *THREAD_IDX), np.zeros((count, 1), "int32"))

    def run(self, kernel, arrays):
        for buffer in (*kernel.buffers, *kernel.allocations):
            size = buffer.constant_size * buffer.dtype.lanes
            array = arrays.get(buffer.name) if buffer.scope == "global" else None
            self.written[buffer] = np.full((self.count, size), array is not None)
            array = np.zeros((self.count, size), buffer.dtype.numpy) if array is None else array
            self.memory[buffer] = array.reshape(self.count, -1).view(buffer.dtype.numpy)
        with np.errstate(all="ignore"):
            self.block(kernel.body, np.ones(self.count, bool))

    def block(self, body, active):
        for stmt in statements(body):
            known = {}
            match stmt:
                case Let(var, value) | Shuffle(var, value):
                    self.values[var] = self.value(value, active, known)
                case Store(buffer, (index,), value):
                    stored, where = self.value(value, active, known), self.places(buffer, index, active, known)
                    self.memory[buffer][where], self.written[buffer][where] = stored[active], True
                case If(condition, then, otherwise):
                    holds = self.value(condition, active, known)[:, 0]
                    self.block(then, active & holds)
                    self.block(otherwise, active & ~holds)
                case For(var, extent, inner):
                    counts = self.value(extent, active, known)[:, 0]
                    for step in range(counts[active].max(initial=0)):
                        self.values[var] = np.full((self.count, 1), step, "int32")
                        self.block(inner, active & (step < counts))

    def places(self, buffer, index, active, known):
        lanes = buffer.dtype.lanes
        flat = (self.value(index, active, known)[:, :, None] * lanes + np.arange(lanes)).reshape(self.count, -1)[active]
        assert ((flat >= 0) & (flat < self.memory[buffer].shape[1])).all(), f"outside {buffer}"
        return np.nonzero(active)[0][:, None], flat

    def value(self, expr, active, known):
        if expr not in known:
            result = np.asarray(self.compute(expr, active, known)).astype(expr.dtype.numpy, copy=False)
            known[expr] = np.broadcast_to(result, (self.count, expr.dtype.lanes))
        return known[expr]

    def compute(self, expr, active, known):
        match expr:
            case Var():
                return self.values[expr]
            case Load(buffer, (index,)):
                where = self.places(buffer, index, active, known)
                assert self.written[buffer][where].all(), f"{expr} was never written"
                result = np.zeros((self.count, expr.dtype.lanes), expr.dtype.numpy)
                result[active] = self.memory[buffer][where]
                return result
            case IfThenElse(condition, then, otherwise):
                holds = self.value(condition, active, known)
                taken = self.value(then, active & holds[:, 0], dict(known))
                return np.where(holds, taken, self.value(otherwise, active & ~holds[:, 0], dict(known)))
        args = [self.value(child, active, known) for child in expr.children]
        if self.language:
            self.check_defined(expr, [arg[active] for arg in args])
        match expr:
            case Ramp():
                return args[0] + args[1] * np.arange(expr.lanes)
            case Broadcast() | Pack():
                return np.concatenate(args, axis=1)
            case Lane(_, lane):
                return args[0][:, [lane]]
            case Call("dot4"):
                return FUNCTIONS["dot4"].meaning(args[0], args[1], args[2][:, 0])[:, None]
            case Call(name) if name.startswith("native."):
                return self.native(name.removeprefix("native."), expr.args[0].dtype.element, args)
            case Binary("div") if self.language is SPIRV:
                size, tiny = abs(args[1]), np.finfo(args[1].dtype).tiny
                is_unpromised = ((size > 0) & (size < tiny)) | ((size > 1 / tiny) & (size < np.inf))
                return np.where(is_unpromised, 123, apply(expr, args))
        return apply(expr, [np.ascontiguousarray(arg) for arg in args])

    def native(self, name, dtype, args):
        language = self.language
        table = {**language.natives, **language.partial_natives}.items() | language.fast_natives.items()
        (operation,) = {op for (op, taken), native in table if native == name and taken == dtype}
        if (operation, dtype) in language.partial_natives:
            rounded = FUNCTIONS[operation].meaning(args[0].astype(np.longdouble)).astype(dtype)
            return np.where((args[0] > 0) & np.isfinite(args[0]), rounded, 123)
        return (FUNCTIONS.get(operation) or BINARY[operation]).meaning(*map(np.ascontiguousarray, args))

    def check_defined(self, expr, args):
        match expr:
            case Binary("truncdiv" | "truncmod"):
                assert (args[0] >= 0).all(), expr
                assert (args[1] > 0).all(), expr
            case Binary("shl" | "shr"):
                assert ((args[1] >= 0) & (args[1] < expr.dtype.bits)).all(), expr
        match expr:
            case Binary("add" | "sub" | "mul" | "shl" as name) | Call("neg" as name):
                promoted = expr.dtype.bits < 32 and expr.dtype.lanes == 1 and expr.dtype.is_integer
                if (promoted or expr.dtype.kind == "int") and not self.language.signed_overflow_wraps:
                    exact = (BINARY.get(name) or FUNCTIONS[name]).meaning(*(arg.astype(object) for arg in args))
                    limit = 2 ** (31 if promoted else expr.dtype.bits - 1)
                    assert ((exact >= -limit) & (exact < limit)).all(), f"{expr} overflows"


def check_contract(kernel, language):
    assert not any(buffer.dtype.is_bool for buffer in (*kernel.buffers, *kernel.allocations))
    for expr in walk_exprs(kernel.body):
        types = [child.dtype.element for child in expr.children]
        if expr.dtype.lanes > 1:
            assert expr.dtype.lanes in language.vector_lanes, expr
            moves = isinstance(expr, Load | Var | Pack | Broadcast | IfThenElse) and not expr.dtype.is_bool
            assert moves or language.vector_arithmetic, expr
        match expr:
            case Cast(_, dtype):
                assert "bool" not in {dtype.element, *types}, expr
                assert "float16" not in {dtype.element, *types} or "float32" in {dtype.element, *types}, expr
            case Call(name) if name.startswith("native."):
                assert "float16" not in types, expr
                assert expr.dtype.lanes == 1 or language.vector_functions, expr
            case Binary(name) | Call(name) | Compare(name):
                if isinstance(expr, Compare):
                    assert "bool" not in types, expr
                else:
                    assert name in LEFT_TO_EMITTERS or (name in LEFT_FOR_INTEGERS and expr.dtype.is_integer), expr
                assert "float16" not in types or language.float16_arithmetic, expr


class Legalized:
    """The one kernel of a builder, before and after."""

    def __init__(self, builder, text, **options):
        target, options = Target(text), BuildOptions(**options)
        func = lower(builder.function(), target, options, (split_host_device, each_kernel(flatten)))
        self.language = target.kind.language
        (self.before,) = kernels_of(func)
        passes = backend_of(target.kind).passes
        (self.kernel,) = kernels_of(lower(func, target, options, passes[passes.index(LEGALIZATION[0]) :]))
        check_contract(self.kernel, self.language)

    def run(self, original=False, **arrays):
        """Each array has one row for each run. Gives them back as the kernel left them."""
        arrays = {name: np.array(array) for name, array in arrays.items()}
        machine = Machine(len(next(iter(arrays.values()))), None if original else self.language)
        machine.run(self.before if original else self.kernel, arrays)
        return arrays

    def nodes(self, kind):
        return [expr for expr in walk_exprs(self.kernel.body) if isinstance(expr, kind)]

    def __str__(self):
        return repr(self.kernel)


@pytest.fixture(scope="session")
def legalized():
    return Legalized


@pytest.fixture(params=["cuda", "opencl", "vulkan", "cpu"])
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def compute():
    """Applies expressions, legalized, to arrays of operands. Gives the results and the legalized kernel."""

    def run(text, functions, operands, lanes=1, **options):
        ib = ir_builder.create()
        views = [ib.argument(f"x{n}", (lanes,), x.dtype) for n, x in enumerate(operands)]
        ib.thread("threadIdx.x", 1)
        results = [function(*(view.vload(0, view.dtype.with_lanes(lanes)) for view in views)) for function in functions]
        rows = -(-len(operands[0]) // lanes)
        arrays = {f"x{n}": np.resize(x, (rows, lanes)) for n, x in enumerate(operands)}
        for n, result in enumerate(results):
            ib.argument(f"y{n}", (lanes,), result.dtype.element)[0] = result
            arrays[f"y{n}"] = np.zeros((rows, lanes), result.dtype.numpy)
        kernel = Legalized(ib, text, **options)
        arrays = kernel.run(**arrays)
        return [arrays[f"y{n}"].ravel()[: len(operands[0])] for n in range(len(results))], kernel

    return run
