"""Statements and whole kernels in the C family."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import ClassVar

from crosswarp.codegen.expressions import NATIVE, ExpressionEmitter
from crosswarp.codegen.text import Binding, Text
from crosswarp.errors import ScheduleError
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.identifiers import entry_symbol
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.accesses import buffers_written
from crosswarp.tir.buffer import SHARED, Buffer
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import BLOCK_IDX, LANE_IDX, THREAD_IDX, WARP_IDX, Call, Expr, Lane, Ramp, Var
from crosswarp.tir.stmt import (
    Atomic,
    Barrier,
    Fence,
    For,
    If,
    Kernel,
    Let,
    LoopKind,
    Seq,
    Shuffle,
    Stmt,
    Store,
    Subgroup,
    While,
    statements,
)
from crosswarp.tir.visit import walk_exprs

_POSITION_NAMES: dict[Var, str] = {
    **dict(zip(BLOCK_IDX, ("bx", "by", "bz"), strict=True)),
    **dict(zip(THREAD_IDX, ("tx", "ty", "tz"), strict=True)),
    WARP_IDX: "warp",
    LANE_IDX: "lane",
}
_LINE_WIDTH = 120


class Emitter(ExpressionEmitter):
    """Prints one kernel. Afterwards `name` tells what each buffer and variable is called in `source`."""

    global_qualifier: ClassVar[str] = ""
    shared_qualifier: ClassVar[str] = ""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.symbol = entry_symbol(kernel.name)
        exprs = list(walk_exprs(kernel.body))
        super().__init__([self.symbol, *(expr.name.removeprefix(NATIVE) for expr in exprs if isinstance(expr, Call))])
        self._written = {buffer.storage for buffer in buffers_written(kernel.body)}
        self._lines: list[str] = []
        self._depth = 0
        named_first: list[Var | Buffer] = [*kernel.buffers, *kernel.scalars, *kernel.allocations]
        for own in named_first:
            self.name(own)
        self._used = set(exprs)
        self.positions = [var for var in _POSITION_NAMES if var in self._used]
        for var in self.positions:
            self._names.of(var, _POSITION_NAMES[var])

    @classmethod
    def emit(cls, kernel: Kernel, target: Target, options: BuildOptions) -> Code:
        """A back end's `emit`."""
        return Code(cls(kernel).source)

    @cached_property
    def source(self) -> str:
        self.write_kernel()
        preamble = [*self._preamble, ""] if self._preamble else []
        return "\n".join([*preamble, *self._lines, ""])

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def function(self, head: str, parameters: Sequence[str]) -> Iterator[None]:
        signature = f"{head}({', '.join(parameters)})"
        if len(signature) + 2 > _LINE_WIDTH:
            signature = f"{head}(\n    " + ",\n    ".join(parameters) + ")"
        with self.braces(signature):
            yield

    def parameters(self) -> list[str]:
        """No pointer is `restrict`, since a caller may pass one array twice."""
        return [
            *(f"{self.pointer_type(buffer)} {self.name(buffer)}" for buffer in self.kernel.buffers),
            *(f"{self.parameter_type(var.dtype)} {self.name(var)}" for var in self.kernel.scalars),
        ]

    def pointer_type(self, buffer: Buffer) -> str:
        return f"{self.global_qualifier}{'' if buffer.storage in self._written else 'const '}{self.type(buffer.dtype)}*"

    def parameter_type(self, dtype: DType) -> str:
        return self.type(dtype)

    def write_arrays(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            if buffer.constant_size is None:
                raise ScheduleError(
                    f"`{buffer.name}` in kernel `{self.kernel.name}` has the shape {buffer.shape}, but the size of "
                    f"{buffer.scope} memory must be a constant. Compute it at a loop whose tiles have a fixed size."
                )
            qualifier = self.shared_qualifier if buffer.scope == SHARED else ""
            self.line(f"{qualifier}{self.type(buffer.dtype)} {self.name(buffer)}[{max(buffer.constant_size, 1)}];")

    def write_body(self) -> None:
        self.write_arrays(self.kernel.allocations)
        for var in self.positions:
            self._bind(var, self.position(var))
        self.write(self.kernel.body)

    def write(self, stmt: Stmt) -> None:
        match stmt:
            case Seq(stmts):
                for inner in stmts:
                    self.write(inner)
            case Store(buffer, (Ramp(base, stride),), value) if self.is_span(buffer, stride):
                self.line(f"{self.store_span(buffer, self.text(base), self.text(value), value.dtype)};")
            case Store(buffer, (index,), value) if index.dtype.lanes == 1:
                self.line(f"{self.name(buffer)}[{self.text(index)}] = {self.text(value)};")
            case Let(var, value):
                self._bind(var, self.text(value))
            case Shuffle(var, value, source) if var.dtype.lanes > 1:
                lanes = (self.text(Lane(value, number)) for number in range(var.dtype.lanes))
                self._bind(var, self.pack([self.shuffle(each, self.text(source)) for each in lanes], var.dtype))
            case Shuffle(var, value, source):
                self._bind(var, self.shuffle(self.text(value), self.text(source)))
            case Subgroup(var, _, operands):
                self.write_call(var, self.subgroup(stmt, *map(self.exact, operands)))
            case Barrier():
                self.line(f"{self.barrier(stmt)};")
            case Atomic(_, _, buffer, (index,), operands):
                self.write_atomic(stmt, f"&{self.name(buffer)}[{self.text(index)}]", list(map(self.exact, operands)))
            case Fence():
                self.line(f"{self.fence(stmt)};")
            case While(condition, body):
                with self.braces(f"while ({self.text(condition)})"):
                    self.write(body)
            case For(kind=LoopKind.SERIAL | LoopKind.UNROLLED):
                self._write_loop(stmt)
            case If():
                self._write_branch(stmt, "if")
            case _:
                raise self.not_lowered(stmt)

    def _bind(self, var: Var, value: Text | str) -> None:
        self.line(f"const {self.type(var.dtype)} {self.name(var)} = {value};")

    def write_call(self, result: Var, call: Text) -> None:
        """One that must happen whether or not its result is used."""
        if result in self._used:
            self._bind(result, call)
        else:
            self.line(f"{call};")

    def expected_in_place(self, atomic: Atomic, expected: Text) -> str:
        """For C11's compare-exchange, which leaves the old value where it found the expected one."""
        self.line(f"{self.type(atomic.var.dtype)} {self.name(atomic.var)} = {expected};")
        return f"&{self.name(atomic.var)}"

    def _write_loop(self, loop: For) -> None:
        counter, end = self.name(loop.var), self.text(loop.extent).within(Binding.SHIFT)
        if loop.extent.reads_memory:  # The body may write what it reads.
            fixed = Var(f"{counter}_end", loop.extent.dtype)
            self._bind(fixed, self.text(loop.extent))
            end = self.name(fixed)
        if loop.kind is LoopKind.UNROLLED:
            self.write_unroll_hint(loop.extent)
        with self.braces(f"for ({self.type(loop.var.dtype)} {counter} = 0; {counter} < {end}; ++{counter})"):
            self.write(loop.body)

    def write_unroll_hint(self, extent: Expr) -> None:
        self.line("#pragma unroll")

    def _write_branch(self, branch: If, keyword: str) -> None:
        with self.braces(f"{keyword} ({self.text(branch.condition)})"):
            self.write(branch.then)
        if statements(branch.otherwise):
            self._lines.pop()
            if isinstance(branch.otherwise, If):
                self._write_branch(branch.otherwise, "} else if")
            else:
                with self.braces("} else"):
                    self.write(branch.otherwise)

    def position(self, var: Var) -> str:
        """How a thread asks for one of its `positions`."""
        raise self.not_lowered(var)

    def barrier(self, barrier: Barrier) -> str:
        raise self.not_lowered(barrier)

    def write_atomic(self, atomic: Atomic, address: str, operands: list[Text]) -> None:
        raise self.not_lowered(atomic)

    def fence(self, fence: Fence) -> str:
        raise self.not_lowered(fence)

    def subgroup(self, stmt: Subgroup, *operands: Text) -> Text:
        raise self.not_lowered(stmt)

    def shuffle(self, value: Text, source: Text) -> Text:
        raise self.not_lowered(f"shuffle({value}, {source})")

    @abstractmethod
    def write_kernel(self) -> None: ...
