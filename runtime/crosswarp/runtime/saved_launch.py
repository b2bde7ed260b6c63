"""A kernel from a file, as format 1 of a saved module spells it.

That format has a place only for TIR. The parameters are those of a function that stores once to each written array,
and of a kernel with no body. A record named `linkage` holds the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from typing import Any

from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.signature import Layout, Parameter, Signature, parameters_of, written_by
from crosswarp.runtime.single_launch import SingleLaunch
from crosswarp.tir.construct import const
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import ZERO
from crosswarp.tir.serialize import fields_are_typed
from crosswarp.tir.stmt import Launch, PrimFunc, Store, seq
from crosswarp.tir.verify import Malformed


@dataclass(frozen=True)
class _Linkage:
    symbol: str
    entry: str = ""
    order: Sequence[int] = ()
    """For each parameter, its place among the arrays, then the scalars, then the sizes of shared memory."""
    shared_bytes: Sequence[int] = ()
    bindings: Sequence[int] = ()
    offsets: Sequence[int] = ()
    files: Mapping[str, str] = field(default_factory=dict)


def function_of(launch: SingleLaunch) -> PrimFunc:
    written = zip(launch.kernel.tir.buffers, launch.kernel.signature.with_role("array"), strict=True)
    stores = (Store(buffer, (ZERO,), const(0, buffer.dtype)) for buffer, each in written if each.written)
    return replace(launch.as_tir(), body=seq(stores))


def linkage_of(kernel: CompiledKernel) -> dict[str, Any]:
    signature, layout = kernel.signature, kernel.signature.layout or Layout((), ())
    arrays, scalars = len(signature.with_role("array")), len(signature.with_role("scalar"))
    order = signature.in_order(count(), count(arrays), count(arrays + scalars))
    return asdict(
        _Linkage(kernel.symbol, kernel.name, order, kernel.shared_bytes, layout.bindings, layout.offsets, kernel.files)
    )


def launch_from(func: PrimFunc, plan: PrimFunc, outline: CompiledKernel, data: dict[str, Any]) -> SingleLaunch:
    """`outline` is the kernel as it reads without its linkage."""
    linkage, tir = _Linkage(**data), outline.tir
    wrong = Malformed(f"the linkage of kernel `{tir.name}` cannot be right")
    passed = [replace(each, shape=None) for each in parameters_of((*tir.buffers, *tir.scalars), written_by(func.body))]
    if not (
        fields_are_typed(linkage)
        # CUDA's dynamic shared memory is no parameter.
        and len(linkage.order) in (len(passed), len(passed) + len(linkage.shared_bytes))
        and min((*linkage.shared_bytes, *linkage.bindings, *linkage.offsets), default=0) >= 0
        and sorted(linkage.order) == list(range(len(linkage.order)))
        and isinstance(plan.body, Launch)
        and not any(extent.variables for extent in tir.grid)
    ):
        raise wrong
    shared = [Parameter(f"shared{i}", "shared", DType("uint8"), True) for i in range(len(linkage.shared_bytes))]
    parameters = tuple([*passed, *shared][place] for place in linkage.order)
    layout = Layout(linkage.bindings, linkage.offsets) if linkage.bindings or linkage.offsets else None
    signature = Signature(tir.name, linkage.symbol, parameters, layout)
    sizes = tuple(linkage.shared_bytes)
    kernel = replace(outline, signature=signature, lowered=None, shared_bytes=sizes, files=linkage.files)
    if linkage_of(kernel)["order"] != tuple(linkage.order):
        raise wrong
    return SingleLaunch(kernel)
