"""Compile LLVM IR for this processor, and load it beside the core.

LLVM does its own linking, so nothing here needs a linker, a system's headers or its format of libraries.
"""

import ctypes
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from crosswarp.engine import clang
from crosswarp.engine.errors import InvalidModule, NotCheckable
from crosswarp.engine.native import helpers
from crosswarp.engine.native.text import ENTRY
from crosswarp.runtime.cache import cached_file

_CORE = Path(__file__).parent.parent / "core"
_CORE_FLAGS = ("-O2", "-std=c11", "-ffreestanding", "-fno-stack-protector", "-fno-strict-aliasing", "-c")
_ANYWHERE = ("-fno-pic", "-mcmodel=large", "-fno-asynchronous-unwind-tables")
"""LLVM's loader may put sections too far apart for offsets of 32 bits. On ARM, llvmlite keeps them together."""


@cache
def _processor() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def identity() -> tuple[str, ...]:
    """All that machine code depends on, but for its text."""
    return llvmlite.__version__, *_processor()


def has_halves() -> bool:
    triple, _, features = _processor()
    return "+f16c" in features or triple.startswith(("aarch64", "arm64"))


def _target_machine(optimizes: bool) -> Any:
    triple, cpu, features = _processor()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2 * optimizes, jit=True)


_compiler = cache(_target_machine)


def compile_text(text: str, optimizes: bool) -> bytes:
    machine = _compiler(optimizes)
    # A context of its own, since LLVM frees nothing that the global one has seen.
    with llvm.create_context() as context:
        try:
            module = llvm.parse_assembly(text, context)
        except RuntimeError as error:
            raise InvalidModule(f"the module's types do not fit together: {error}") from None
        with module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            if optimizes:
                _optimize(module, machine)
            return bytes(machine.emit_object(module))


def _optimize(module: Any, machine: Any) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = False
    tuning.slp_vectorization = True  # A kernel's vectors reach LLVM taken apart, and this joins them again.
    with llvm.create_pass_builder(machine, tuning) as builder, builder.getModulePassManager() as passes:
        passes.run(module, builder)


class Loaded:
    """An object file in this process. Its code is freed with it."""

    def __init__(self, binary: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(False))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
        self._engine.finalize_object()

    def address(self, function: str = ENTRY) -> int:
        return int(self._engine.get_function_address(function))


@cache
def core_object() -> bytes:
    triple = _processor()[0]
    flags = (f"--target={triple}", *_CORE_FLAGS, *(_ANYWHERE if triple.startswith("x86_64") else ("-fPIC",)))

    def build(path: Path) -> None:
        command = [clang.find_clang(), *flags, str(_CORE / "launch.c"), "-o", str(path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise NotCheckable(f"{command[0]} cannot build the checker's core: {done.stderr.strip()}")

    sources = [path.read_bytes() for path in sorted(_CORE.glob("*.[ch]"))]
    return cached_file([clang.version(), *flags, *sources], ".o", build).read_bytes()


@cache
def _loaded_core() -> Loaded:
    loaded = Loaded(core_object())
    for name in helpers.CORE:
        llvm.add_symbol(name, loaded.address(name))
    return loaded


@cache
def core(function: str = "cw_launch") -> Callable[[int], None]:
    """It must have been called for before a kernel is loaded."""
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_loaded_core().address(function))
