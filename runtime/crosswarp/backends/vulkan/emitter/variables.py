"""A kernel's memory, its scalar arguments and its built-in positions."""

from crosswarp.backends.vulkan.emitter import operations
from crosswarp.backends.vulkan.emitter.blocks import Blocks
from crosswarp.backends.vulkan.emitter.types import UINT32
from crosswarp.errors import ScheduleError
from crosswarp.kernel.places import own_places
from crosswarp.spirv.grammar import BuiltIn, Capability, Decoration, MemoryAccess, Op, Scope, StorageClass
from crosswarp.spirv.instructions import instruction
from crosswarp.target.matrix_units import parse_units
from crosswarp.tir.atomics import orderings
from crosswarp.tir.buffer import GLOBAL, LOCAL, SHARED, Buffer
from crosswarp.tir.dtype import INT32, DType
from crosswarp.tir.expr import BLOCK_IDX, LANE_IDX, THREAD_IDX, WARP_IDX, Var
from crosswarp.tir.stmt import Atomic, Barrier, Fence, Kernel, MatrixStep
from crosswarp.tir.visit import free_variables, walk_stmts

_STORAGE = {GLOBAL: StorageClass.StorageBuffer, SHARED: StorageClass.Workgroup, LOCAL: StorageClass.Function}
_POSITIONS: dict[BuiltIn, tuple[Var, ...]] = {
    BuiltIn.WorkgroupId: BLOCK_IDX,
    BuiltIn.LocalInvocationId: THREAD_IDX,
    BuiltIn.SubgroupId: (WARP_IDX,),
    BuiltIn.SubgroupLocalInvocationId: (LANE_IDX,),
}


class Variables:
    """Declares them all, and reads the scalars and positions. Make it at the start of the function's first block."""

    def __init__(self, kernel: Kernel, blocks: Blocks) -> None:
        self._blocks, self._layout, self._types = blocks, blocks.layout, blocks.types
        self._memory: dict[Buffer, int] = {}
        self.values: dict[Var, int] = {}
        self.inputs: list[int] = []
        """What the entry point must list."""
        steps = [stmt for stmt in walk_stmts(kernel.body) if isinstance(stmt, MatrixStep)]
        self._fragments = {
            step.outputs[0].buffer: self._types.fragment(parse_units(step.unit)[0], step.use)
            for step in steps
            if step.name == "load"
        }
        self._has_vulkan_model = bool(steps)
        """Cooperative matrices need that memory model. Other kernels keep to GLSL's, which every device has."""
        if steps:
            self._layout.capabilities.add(Capability.VulkanMemoryModel)
            if any(isinstance(s, Atomic | Fence) and s.scope == "device" for s in walk_stmts(kernel.body)):
                self._layout.capabilities.add(Capability.VulkanMemoryModelDeviceScope)
        fenced = any(isinstance(stmt, Barrier) and stmt.fences_global for stmt in walk_stmts(kernel.body))
        self._is_coherent = fenced or bool(orderings(kernel.body))
        """A barrier or a release shows one thread's writes to another only in coherent buffers."""
        used = free_variables(kernel.body)
        self._bind_buffers(kernel)
        self._allocate(kernel)
        self._read_scalars(kernel, used)
        self._read_positions(used)

    def type_in(self, buffer: Buffer) -> int:
        return self._fragments.get(buffer) or self._types.of(buffer.dtype)

    def access(self, buffer: Buffer, writes: bool) -> list[int]:
        """The memory operands of a load or a store. In Vulkan's model, no other thread sees an access without them."""
        if not self._has_vulkan_model or not (self._is_coherent if buffer.scope == GLOBAL else buffer.scope == SHARED):
            return []
        way = MemoryAccess.MakePointerAvailable if writes else MemoryAccess.MakePointerVisible
        scope = Scope.QueueFamily if buffer.scope == GLOBAL else Scope.Workgroup
        return [way | MemoryAccess.NonPrivatePointer, self._types.constant(scope, UINT32)]

    def element(self, buffer: Buffer, index: int) -> int:
        """A pointer."""
        pointer = self._types.pointer(_STORAGE[buffer.scope], self.type_in(buffer))
        member = [self._types.constant(0, INT32)] if buffer.scope == GLOBAL else []
        return self._blocks.compute(Op.AccessChain, pointer, self._memory[buffer], *member, index)

    def _declare(self, name: str, storage: StorageClass, type_id: int, binding: int | None = None) -> int:
        pointer, variable = self._types.pointer(storage, type_id), self._layout.new_id()
        section = self._layout.function if storage is StorageClass.Function else self._layout.declarations
        section.append(instruction(Op.Variable, pointer, variable, storage))
        self._layout.name(variable, name)
        if binding is not None:
            self._layout.decorate(variable, Decoration.DescriptorSet, 0)
            self._layout.decorate(variable, Decoration.Binding, binding)
        return variable

    def _bind_buffers(self, kernel: Kernel) -> None:
        for binding, buffer in enumerate(kernel.buffers):
            block = self._types.storage_block(buffer.dtype)
            variable = self._memory[buffer] = self._declare(buffer.name, StorageClass.StorageBuffer, block, binding)
            # A caller may pass one array twice. So none is NonWritable either: drivers move such loads past stores.
            self._layout.decorate(variable, Decoration.Aliased)
            if self._is_coherent and not self._has_vulkan_model:
                self._layout.decorate(variable, Decoration.Coherent)

    def _allocate(self, kernel: Kernel) -> None:
        for buffer in kernel.allocations:
            if buffer.constant_size is None:
                raise ScheduleError(
                    f"on Vulkan the size of {buffer.scope} memory must be a constant, unlike `{buffer}`"
                )
            array = self._types.array(self.type_in(buffer), max(buffer.constant_size, 1))
            self._memory[buffer] = self._declare(buffer.name, _STORAGE[buffer.scope], array)

    def _read_scalars(self, kernel: Kernel, used: frozenset[Var]) -> None:
        _, places = own_places(len(kernel.buffers), (var.dtype for var in kernel.scalars))
        members = [
            (var, var.dtype if var.dtype.bits >= 32 else UINT32, place.offset or 0)
            for var, place in zip(kernel.scalars, places, strict=True)
            if var in used
        ]
        if not members:
            return
        block = places[0].binding
        storage = StorageClass.PushConstant if block is None else StorageClass.Uniform
        struct = self._types.block([(var.name, self._types.of(stored), offset) for var, stored, offset in members])
        variable = self._declare("scalars", storage, struct, block[1] if block else None)
        for position, (var, stored, _) in enumerate(members):
            pointer = self._types.pointer(storage, self._types.of(stored))
            member = self._blocks.compute(Op.AccessChain, pointer, variable, self._types.constant(position, INT32))
            value = self._blocks.compute(Op.Load, stored, member)
            self._define(var, value if stored is var.dtype else operations.from_word(self._blocks, value, var.dtype))

    def _read_positions(self, used: frozenset[Var]) -> None:
        for builtin, axes in _POSITIONS.items():
            if used.isdisjoint(axes):
                continue
            if len(axes) == 1:
                self._layout.capabilities.add(Capability.GroupNonUniform)
            dtype = DType(f"uint32x{len(axes)}")
            variable = self._declare(builtin.name, StorageClass.Input, self._types.of(dtype))
            self._layout.decorate(variable, Decoration.BuiltIn, builtin)
            self.inputs.append(variable)
            whole = self._blocks.compute(Op.Load, dtype, variable)
            for lane, axis in enumerate(axes):
                if axis in used:
                    part = whole if len(axes) == 1 else self._blocks.compute(Op.CompositeExtract, UINT32, whole, lane)
                    self._define(axis, operations.convert(self._blocks, part, UINT32, axis.dtype))

    def _define(self, var: Var, value: int) -> None:
        self.values[var] = value
        self._layout.name(value, var.name)
