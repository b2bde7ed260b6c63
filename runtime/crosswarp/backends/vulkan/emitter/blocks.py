"""The basic blocks of the one function, with structured control flow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from crosswarp.backends.vulkan.emitter.layout import Layout
from crosswarp.backends.vulkan.emitter.types import Types
from crosswarp.spirv.grammar import LoopControl, Op, SelectionControl
from crosswarp.spirv.instructions import Instruction
from crosswarp.tir.dtype import BOOL, DType


class Blocks:
    """Appends to the current block."""

    def __init__(self, layout: Layout, types: Types) -> None:
        self.layout = layout
        self.types = types
        self._label = 0

    def emit(self, op: Op, *operands: int) -> None:
        self.layout.function.append(Instruction(op, operands))

    def compute(self, op: Op, dtype: DType | int, *operands: int) -> int:
        """Emits an instruction that has a result, whose type is a dtype or an id."""
        result = self.layout.new_id()
        self.emit(op, dtype if isinstance(dtype, int) else self.types.of(dtype), result, *operands)
        return result

    def start(self, label: int) -> None:
        self.emit(Op.Label, label)
        self._label = label

    def branch(
        self, condition: int, then: Callable[[], int | None], otherwise: Callable[[], int | None] | None
    ) -> list[int]:
        """Each arm writes its own code. If they give values, the result is the operands of an OpPhi."""
        arms = {self.layout.new_id(): arm for arm in (then, otherwise) if arm is not None}
        merge = self.layout.new_id()
        self.emit(Op.SelectionMerge, merge, SelectionControl.None_)
        self.emit(Op.BranchConditional, condition, *[*arms, merge][:2])
        incoming = []
        for label, arm in arms.items():
            self.start(label)
            if (value := arm()) is not None:
                incoming += [value, self._label]
            self.emit(Op.Branch, merge)
        self.start(merge)
        return incoming

    @contextmanager
    def loop(self, extent: int, dtype: DType, control: LoopControl) -> Iterator[int]:
        """Gives the counter, which runs from 0 up to `extent`."""
        header, body, step, merge, following = (self.layout.new_id() for _ in range(5))
        before = self._label
        self.emit(Op.Branch, header)
        self.start(header)
        counter = self.compute(Op.Phi, dtype, self.types.constant(0, dtype), before, following, step)
        running = self.compute(Op.SLessThan if dtype.kind == "int" else Op.ULessThan, BOOL, counter, extent)
        self.emit(Op.LoopMerge, merge, step, control)
        self.emit(Op.BranchConditional, running, body, merge)
        self.start(body)
        yield counter
        self.emit(Op.Branch, step)
        self.start(step)
        self.emit(Op.IAdd, self.types.of(dtype), following, counter, self.types.constant(1, dtype))
        self.emit(Op.Branch, header)
        self.start(merge)

    @contextmanager
    def loop_while(self, condition: Callable[[], int]) -> Iterator[None]:
        """The condition gets a block after the header, since it may have branches of its own."""
        header, test, body, step, merge = (self.layout.new_id() for _ in range(5))
        self.emit(Op.Branch, header)
        self.start(header)
        self.emit(Op.LoopMerge, merge, step, LoopControl.None_)
        self.emit(Op.Branch, test)
        self.start(test)
        self.emit(Op.BranchConditional, condition(), body, merge)
        self.start(body)
        yield
        self.emit(Op.Branch, step)
        self.start(step)
        self.emit(Op.Branch, header)
        self.start(merge)
