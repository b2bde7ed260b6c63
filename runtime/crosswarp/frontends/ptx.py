"""Read a `.ptx` file, and what any kernel in PTX asks of its launch."""

import math
from collections.abc import Iterator
from dataclasses import replace

from crosswarp.engine import cuda_c
from crosswarp.engine.ptx.module import Module
from crosswarp.engine.ptx.syntax import Function, Symbol, Variable, leaves
from crosswarp.errors import CompileError
from crosswarp.frontends.files import read_text
from crosswarp.frontends.interface import Entry, Request
from crosswarp.frontends.signature import choose_name
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.signature import Parameter, Signature
from crosswarp.target.needs import Need
from crosswarp.tir.dtype import DType

_KINDS = {"f": ("float",), "s": ("int", "uint"), "u": ("uint", "int"), "b": ("uint", "int", "float")}
"""What a parameter takes. PTX keeps little of its source's types."""


def read(request: Request) -> Entry:
    text = read_text(request.path)
    if not cuda_c.is_ptx(text):
        raise CompileError(f"{request.path} is not PTX, which starts with `.version`")
    module = Module(text)
    symbols = [name for name, each in module.functions.items() if each.is_kernel and each.span]
    names = [module.source_name(symbol) for symbol in symbols]
    names = [name if names.count(name) == 1 else symbol for name, symbol in zip(names, symbols, strict=True)]
    name = request.entry if request.entry in symbols else choose_name(request.path, names, request.entry)
    symbol = name if name in symbols else symbols[names.index(name)]
    entry = entry_of(module, symbol, Signature(name, symbol, tuple(_parameters(module.functions[symbol]))), text)
    return replace(entry, files={str(request.path): text})


def entry_of(module: Module, entry: str, signature: Signature, source: str) -> Entry:
    functions, variables, _ = module.reached(entry)
    directives = functions[0].directives
    shared = [each for each in variables if each.space == "shared"]
    operands = (leaf for each in functions for one in module.body(each).statements for leaf in leaves(one.operands))
    # That is where a cooperative launch leaves the address of the grid's barrier.
    syncs_grid = any(isinstance(each, Symbol) and each.target in ("%envreg1", "%envreg2") for each in operands)
    # `this_grid()` reads it too, in a kernel that only wants its rank. The barrier needs an atomic.
    syncs_grid &= any(one.opcode.name in ("atom", "red") for each in functions for one in module.body(each).statements)
    return Entry(
        "cuda",
        signature,
        lambda block: Code(source),
        (Need("grid_barrier"),) * syncs_grid,
        has_dynamic_shared=any(each.is_extern for each in shared),
        static_shared_bytes=lambda block: sum(each.size for each in shared if not each.is_extern),
        max_threads=math.prod(directives["maxntid"]) if "maxntid" in directives else None,
        required_block=(*directives["reqntid"], 1, 1)[:3] if "reqntid" in directives else None,
    )


def _parameters(kernel: Function) -> Iterator[Parameter]:
    for position, each in enumerate(kernel.parameters):
        assert isinstance(each, Variable)
        name = f"arg{position}" if each.name.endswith(f"param_{position}") else each.name
        if each.is_array or each.size > 8:
            yield Parameter(name, "scalar", DType("uint8"), nbytes=each.size)
        else:
            kinds = _KINDS.get(each.type.name[0], _KINDS["b"])
            dtype, *views = (DType(f"{kind}{8 * each.size}") for kind in kinds if (kind, each.size) != ("float", 1))
            yield Parameter(name, "scalar", dtype, views=tuple(views))
