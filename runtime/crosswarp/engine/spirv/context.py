"""What a translation knows of each id, and the table of the functions that translate each instruction.

Every value is a flat tuple of scalars. A pointer is one address, but keeps what is known of it while it can.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple, TypeVar

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder, Mismatch
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import Constant, Value
from crosswarp.engine.spirv.module import Decoration, Decorations, Module, Op
from crosswarp.engine.spirv.types import Type, Types

Scalars = tuple[Value, ...]
_LOCAL_SIZE, _LOCAL_SIZE_ID, _WORKGROUP_SIZE = 17, 38, 25


class Pointer(NamedTuple):
    address: Value
    pointee: Type
    storage_class: int
    storage: int = 0
    """Where it is known to come from, or 0."""
    checks: tuple[tuple[Value, int], ...] = ()
    """Each index that led here, with its array's length. Only an access through the pointer makes a miss a fault."""
    is_whole: bool = False
    """Whether it points to all of its storage, whose bounds are checked in any case."""
    is_coherent: bool = False
    cast_from: Type | None = None
    built_in: int | None = None


Handler = TypeVar("Handler", bound=Callable[..., Any])
_HANDLERS: dict[str, tuple[Callable[..., Any], bool]] = {}


def _register(names: tuple[str, ...], has_result: bool) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(names, (handler, has_result)))
        return handler

    return register


def value(*names: str) -> Callable[[Handler], Handler]:
    """The function takes the context, the result's type and the operands, and gives `Scalars` or a `Pointer`."""
    return _register(names, True)


def effect(*names: str) -> Callable[[Handler], Handler]:
    """The function takes the context and the operands."""
    return _register(names, False)


class Context:
    op: Op
    """The instruction that is being translated."""

    def __init__(self, module: Module, entry: int, width: int) -> None:
        self.module, self._entry, self._width, self.builder = module, entry, width, Builder()
        self.types = Types(module, self.number, self._holders)
        self.memo: dict[object, Any] = {}
        """What handlers work out once for a kernel."""
        self._values: dict[int, tuple[Type, Scalars | Pointer]] = {}

    def _holders(self, spans_block: bool) -> int:
        """How many threads hold a cooperative matrix. A module that has one for a block states the block's size."""
        if not spans_block:
            return self._width
        module = self.module
        for id in module.declared:
            if module.decorations.get(id, {}).get(Decoration.BUILT_IN) == (_WORKGROUP_SIZE,):
                return prod(map(self.number, module.declared[id].words[2:]))
        ids = module.modes.get((self._entry, _LOCAL_SIZE_ID))
        return prod(map(self.number, ids) if ids else module.modes[self._entry, _LOCAL_SIZE])

    def run(self, op: Op) -> None:
        self.op = op
        if op.name not in _HANDLERS:
            raise NotCheckable(f"the checker cannot run Op{op.name}, which is instruction {op.number} of the module")
        handler, has_result = _HANDLERS[op.name]
        if has_result:
            type = self.types[op.words[0]]
            self.define(op.words[1], type, self.evaluate(handler, type, op.words[2:]))
        else:
            handler(self, *op.words)

    def evaluate(self, handler: Callable[..., Any], type: Type, operands: tuple[int, ...]) -> Scalars | Pointer:
        """An instruction that has a result. This is where another device may differ."""
        made: Scalars | Pointer = handler(self, type, *operands)
        return made

    def define(self, id: int, type: Type, made: Scalars | Pointer) -> None:
        if not isinstance(made, Pointer) and tuple([each.type for each in made]) != type.scalars:
            raise Mismatch("its result does not have the type that it states")
        self._values[id] = type, made

    def _declared(self, id: int) -> tuple[Type, Scalars | Pointer]:
        """A constant that takes instructions to work out gets them at each use, since no use need follow another."""
        if id not in self.module.declared:
            raise ValueError(f"nothing before it defines %{id}")
        user, size = self.op, self.builder.size
        self.run(self.module.declared[id])
        self.op = user
        found = self._values[id]
        if self.builder.size != size and not isinstance(found[1], Pointer):
            del self._values[id]
        return found

    def get(self, id: int) -> Scalars | Pointer:
        return (self._values.get(id) or self._declared(id))[1]

    def type_of(self, id: int) -> Type:
        return (self._values.get(id) or self._declared(id))[0]

    def __getitem__(self, id: int) -> Scalars:
        found = self.get(id)
        return (found.address,) if isinstance(found, Pointer) else found

    def scalar(self, id: int) -> Value:
        [only] = self[id]
        return only

    def number(self, id: int) -> int:
        if not isinstance(found := self.scalar(id), Constant):
            raise NotCheckable(f"the checker needs a constant for an operand of Op{self.op.name}")
        return found.bits

    @contextmanager
    def assuming(self, id: int, number: int) -> Iterator[None]:
        """What is translated inside takes this scalar for that constant."""
        type, actual = self.type_of(id), self.get(id)
        self._values[id] = type, (Constant(type.scalars[0], number),)
        yield
        self._values[id] = type, actual

    def pointer(self, id: int) -> Pointer:
        if isinstance(found := self.get(id), Pointer):
            return found
        type = self.type_of(id)
        return Pointer(found[0], self.types.pointee(type), type.op.words[1])

    def index(self, id: int) -> Value:
        """As 64 bits. Shaders mean a narrow unsigned index as such, though the specification says otherwise."""
        index = self.scalar(id)
        is_signed = self.module.is_opencl or index.type.bits >= 32 or self.type_of(id).is_signed
        return self.builder.convert(index, ir.I64, is_signed)

    @property
    def result_decorations(self) -> Decorations:
        return self.module.decorations.get(self.op.words[1], {})

    def undefined(self, type: ir.Type) -> Value:
        """Clang fills unused lanes and padding with these, and then stores them."""
        return Constant(type, 0) if self.module.is_opencl else self.builder.unset(type, "")
