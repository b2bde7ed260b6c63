"""The emulated device: host memory is NumPy's, and a launch is a run of the simulator."""

from collections.abc import Callable, Sequence

import numpy as np

from crosswarp import CompileError, DeviceError
from crosswarp.backends import Capabilities, CompiledKernel, Dispatch, Driver
from crosswarp_npu.machine import Machine
from crosswarp_npu.parser import Program, parse
from crosswarp_npu.simulator import Cycles, Simulation
from crosswarp_npu.units import Array


class Simulator(Driver):
    name = "scratchpad accelerator (emulated)"
    version = "crosswarp's npu simulator"
    capabilities = Machine()
    emulated = True
    latest: Cycles | None = None

    def offers(self, wanted: Capabilities) -> Capabilities:
        return wanted

    def allocate(self, nbytes: int) -> Array:
        try:
            return np.empty(nbytes, np.uint8)
        except MemoryError:
            raise DeviceError(f"npu (emulated) cannot allocate {nbytes} bytes") from None

    def view(self, memory: Array, offset: int, nbytes: int) -> Array:
        return memory[offset : offset + nbytes]

    def write(self, memory: Array, host: Array) -> None:
        memory[: host.size] = host

    def read(self, memory: Array, host: Array) -> None:
        host[:] = memory[: host.size]

    def load(self, kernel: CompiledKernel) -> Program:
        if kernel.code.binary is not None:
            raise CompileError("npu executes assembly and has no binary form; build without BuildOptions.compile")
        program = parse(kernel.source, Machine.of(kernel.target.capabilities))
        arrays, sizes = len(kernel.tir.buffers), len(kernel.tir.scalars)
        if (len(program.arrays), len(program.sizes)) != (arrays, sizes):
            raise CompileError(f"`{kernel.name}` must declare the {arrays} arrays and {sizes} sizes that it is given")
        return program

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        def run() -> None:
            for dispatch in dispatches:
                self.latest = None
                self.latest = Simulation(dispatch.loaded, dispatch.buffers).run(dispatch.scalars)

        return run

    def sync(self) -> None:
        """A launch has finished when it returns."""


SIMULATOR = Simulator()
