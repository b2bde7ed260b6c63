"""One kernel as one module: its entry point and its statements."""

from crosswarp.backends.vulkan.emitter import atomics, matrices, operations, subgroups
from crosswarp.backends.vulkan.emitter.blocks import Blocks
from crosswarp.backends.vulkan.emitter.expressions import Expressions, strict_operations
from crosswarp.backends.vulkan.emitter.float_controls import offered_controls, with_float_controls
from crosswarp.backends.vulkan.emitter.layout import Layout
from crosswarp.backends.vulkan.emitter.types import UINT32, Types
from crosswarp.backends.vulkan.emitter.variables import Variables
from crosswarp.errors import InternalError
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.places import ENTRY_POINT
from crosswarp.spirv.disassemble import disassemble
from crosswarp.spirv.grammar import (
    ExecutionMode,
    ExecutionModel,
    FunctionControl,
    LoopControl,
    MemorySemantics,
    Op,
    Scope,
)
from crosswarp.spirv.instructions import instruction, string_words
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.expr import Cast
from crosswarp.tir.stmt import (
    Atomic,
    Barrier,
    Fence,
    For,
    If,
    Kernel,
    Let,
    LoopKind,
    MatrixStep,
    Seq,
    Shuffle,
    Stmt,
    Store,
    Subgroup,
    While,
    statements,
)

_LOOP_CONTROLS = {LoopKind.SERIAL: LoopControl.None_, LoopKind.UNROLLED: LoopControl.Unroll}
_BARRIER_SCOPES = {"shared": Scope.Workgroup, "warp": Scope.Subgroup}


def emit(kernel: Kernel, target: Target, options: BuildOptions) -> Code:
    binary = _Writer(kernel, options.fast_math).binary()
    if not options.fast_math and (controls := offered_controls(target.capabilities)):
        binary = with_float_controls(binary, controls)
    return Code(disassemble(binary), binary)


class _Writer:
    def __init__(self, kernel: Kernel, fast_math: bool) -> None:
        self._kernel = kernel
        self._layout = Layout()
        self._types = Types(self._layout)
        self._blocks = Blocks(self._layout, self._types)
        void = self._types.declare(Op.TypeVoid)
        signature = self._types.declare(Op.TypeFunction, void)
        self._function = self._blocks.compute(Op.Function, void, FunctionControl.None_, signature)
        self._layout.name(self._function, kernel.name)
        self._blocks.start(self._layout.new_id())
        self._variables = Variables(kernel, self._blocks)
        self._exprs = Expressions(self._blocks, self._variables, set() if fast_math else strict_operations(kernel.body))

    def binary(self) -> bytes:
        self._write(self._kernel.body)
        self._blocks.emit(Op.Return)
        self._blocks.emit(Op.FunctionEnd)
        name, inputs = string_words(ENTRY_POINT), self._variables.inputs
        self._layout.entry += [
            instruction(Op.EntryPoint, ExecutionModel.GLCompute, self._function, *name, *inputs),
            instruction(Op.ExecutionMode, self._function, ExecutionMode.LocalSize, *self._kernel.block),
        ]
        return self._layout.binary()

    def _write_scope(self, stmt: Stmt) -> None:
        with self._exprs.scope():
            self._write(stmt)

    def _write(self, stmt: Stmt) -> None:
        blocks, exprs = self._blocks, self._exprs
        match stmt:
            case Seq(stmts):
                for inner in stmts:
                    self._write(inner)
            case Store(buffer, indices, value):
                stored = exprs.value(value)
                blocks.emit(
                    Op.Store, exprs.element(buffer, indices), stored, *self._variables.access(buffer, writes=True)
                )
                exprs.forget_memory()
            case Let(var, value):
                exprs.bind(var, exprs.value(value))
            case Shuffle(var, value, source) if var.dtype.element in ("int32", "uint32", "float32"):
                exprs.bind(
                    var, operations.shuffle(blocks, exprs.value(value), var.dtype, exprs.value(Cast(source, UINT32)))
                )
            case Subgroup(var, _, (value, *_)):
                exprs.bind(var, subgroups.subgroup(blocks, stmt, exprs.value(value)))
            case MatrixStep():
                matrices.write(stmt, blocks, self._variables, exprs)
                exprs.forget_memory()
            case If(condition, then, otherwise):
                second = (lambda: self._write_scope(otherwise)) if statements(otherwise) else None
                blocks.branch(exprs.value(condition), lambda: self._write_scope(then), second)
            case For(var, extent, body, kind) if kind in _LOOP_CONTROLS:
                count = exprs.value(Cast(extent, var.dtype))
                exprs.forget_memory()  # An iteration sees what the one before it stored.
                with blocks.loop(count, var.dtype, _LOOP_CONTROLS[kind]) as counter, exprs.scope():
                    exprs.bind(var, counter)
                    self._write(body)
            case While(condition, body):
                exprs.forget_memory()
                with exprs.scope(), blocks.loop_while(lambda: exprs.value(condition)):
                    self._write(body)
            case Atomic(var, _, buffer, indices, operands):
                old = atomics.atomic(blocks, stmt, exprs.element(buffer, indices), list(map(exprs.value, operands)))
                exprs.forget_memory()
                if old is not None:
                    exprs.bind(var, old)
            case Fence():
                atomics.fence(blocks, stmt)
                exprs.forget_memory()
            case Barrier(scope, fences_global) if scope in _BARRIER_SCOPES:
                # Shared memory is Workgroup memory, also where only a subgroup waits.
                semantics = MemorySemantics.AcquireRelease | MemorySemantics.WorkgroupMemory
                if fences_global:
                    semantics |= MemorySemantics.UniformMemory
                words = (_BARRIER_SCOPES[scope], _BARRIER_SCOPES[scope], semantics)
                blocks.emit(Op.ControlBarrier, *(self._types.constant(each, UINT32) for each in words))
                exprs.forget_memory()
            case _:
                raise InternalError(f"SPIR-V cannot express this, and no pass lowered it:\n{stmt}")
