"""A kernel from a file, as format 1 of a saved module spells it.

That format has a place only for TIR. The parameters are those of a function that stores once to each written array,
and of a kernel with no body. A record named `linkage` holds the rest.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from typing import Any

from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.opencl_images import CHANNEL_TYPES, VIEWS
from crosswarp.kernel.places import ADDRESS_BYTES, TEXTURE, ImageType, Place
from crosswarp.kernel.signature import Parameter, Signature, parameters_of, written_by
from crosswarp.runtime.single_launch import SingleLaunch
from crosswarp.tir.construct import const
from crosswarp.tir.dtype import STORAGE_NAMES, DType, array_dtype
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
    """Where there are no `places`: of each array in set 0, and last of the scalars if they are a uniform block."""
    offsets: Sequence[int] = ()
    """Where there are no `places`: of each scalar in its block."""
    files: Mapping[str, str] = field(default_factory=dict)
    places: Sequence[Mapping[str, object]] = ()
    views: Sequence[Sequence[str]] = ()
    nbytes: Sequence[int] = ()
    images: Sequence[Sequence[str]] = ()
    """For each parameter: the format, view and access of an OpenCL image, the word `sampler`, or nothing."""
    dimensions: int = 0
    variables: Mapping[str, str] = field(default_factory=dict)
    """In base64."""
    cuda: Sequence[Mapping[str, object]] = ()
    """For each parameter, if any has members, is a texture or has a type that TIR lacks."""


_LATER_FIELDS = ("places", "views", "nbytes", "images", "dimensions", "variables", "cuda")


def function_of(launch: SingleLaunch) -> PrimFunc:
    written = zip(launch.kernel.tir.buffers, launch.kernel.signature.with_role("array"), strict=True)
    stores = (Store(buffer, (ZERO,), const(0, buffer.dtype)) for buffer, each in written if each.written)
    return replace(launch.as_tir(), body=seq(stores))


def linkage_of(kernel: CompiledKernel) -> dict[str, Any]:
    signature = kernel.signature
    arrays, scalars = len(signature.with_role("array")), len(signature.with_role("scalar"))
    order = signature.in_order(count(), count(arrays), count(arrays + scalars))
    linkage = _Linkage(kernel.symbol, kernel.name, order, kernel.shared_bytes, files=kernel.files)
    if signature.layout is not None:
        linkage = replace(linkage, places=list(map(asdict, signature.layout)))
    if any(each.views for each in signature.parameters):
        linkage = replace(linkage, views=[list(map(str, each.views)) for each in signature.parameters])
    if any(each.nbytes for each in signature.parameters):
        linkage = replace(linkage, nbytes=[each.nbytes for each in signature.parameters])
    if kernel.target.kind.language.name == "cuda":
        linkage = replace(linkage, variables={key: b64encode(data).decode() for key, data in kernel.variables.items()})
        if any(map(_has_details, signature.parameters)):
            linkage = replace(linkage, cuda=list(map(_details, signature.parameters)))
    elif any(images := list(map(_image_words, signature.parameters))):
        linkage = replace(linkage, images=images)
    if kernel.dimensions != 3 and "get_work_dim" in kernel.source:
        linkage = replace(linkage, dimensions=kernel.dimensions)
    # Without the fields that it has no use for, an earlier release can still read it.
    return {key: value for key, value in asdict(linkage).items() if value or key not in _LATER_FIELDS}


def _has_details(param: Parameter) -> bool:
    return bool(param.members or param.image or param.dtype in STORAGE_NAMES or param.inside is not None)


def _details(param: Parameter) -> dict[str, object]:
    return {
        **{name: getattr(param, name) for name in ("name", "role", "written", "offset")},
        "dtypes": list(map(str, (param.dtype, *param.views))),
        "texture": param.image is not None,
        "members": list(map(_details, param.members)),
        **({} if param.inside is None else {"inside": param.inside}),
    }


def _with_details(param: Parameter, details: Mapping[str, Any]) -> Parameter:
    dtype, *views = map(array_dtype, details["dtypes"])
    members = []
    for each in details["members"]:
        member = _with_details(
            Parameter(each["name"], each["role"], dtype, each["written"], offset=each["offset"]), each
        )
        size = ADDRESS_BYTES if member.role == "array" else member.dtype.nbytes
        is_typed = isinstance(member.name, str) and type(member.offset) is int and member.role in ("array", "scalar")
        if not (is_typed and 0 <= member.offset <= param.nbytes - size):
            raise Malformed(f"`{param.name}` cannot have the member {each}")
        members.append(member)
    image, written = (TEXTURE, bool(details["written"])) if details["texture"] else (None, param.written)
    return replace(param, dtype=dtype, views=tuple(views), image=image, members=tuple(members), written=written)


def _inside(param: Parameter, details: Mapping[str, Any], parameters: Sequence[Parameter]) -> Parameter:
    """A reproducer saves a launch whose structures have been given their arrays."""
    if (inside := details.get("inside")) is None:
        return param
    offset = details["offset"]
    is_typed = type(inside) is type(offset) is int and param.role == "array" and 0 <= inside < len(parameters)
    if not (is_typed and 0 <= offset <= parameters[inside].nbytes - ADDRESS_BYTES):
        raise Malformed(f"`{param.name}` cannot be at byte {offset} of parameter {inside}")
    return replace(param, inside=inside, offset=offset)


def _image_words(param: Parameter) -> list[str]:
    if param.image:
        return [param.image.format, param.image.view, *["writable"] * param.image.writable]
    return ["sampler"] * param.is_sampler


def _with_image(param: Parameter, words: Sequence[str]) -> Parameter:
    match param.role, list(words):
        case _, []:
            return param
        case "scalar", ["sampler"]:
            return replace(param, is_sampler=True)
        case "array", [format, view, *writable] if view in VIEWS.values() and all(
            str(each) in CHANNEL_TYPES.get(format, ()) for each in (param.dtype, *param.views)
        ):
            return replace(param, image=ImageType(format, 0, view, bool(writable)))
    raise Malformed(f"`{param.name}` cannot be an image or a sampler of {words}")


def _place(data: Mapping[str, Any]) -> Place:
    binding, image = data["binding"], data["image"]
    element = data.get("element", 0)
    place = Place(None if binding is None else tuple(binding), data["offset"], image and ImageType(**image), element)
    if not (
        fields_are_typed(place)
        and (place.image is None or fields_are_typed(place.image))
        and (place.binding, place.offset) != (None, None)
        and all(0 <= number < 2**32 for number in (*(place.binding or ()), place.offset or 0, element))
    ):
        raise Malformed(f"an argument cannot be at {place}")
    return place


def _layout(linkage: _Linkage, arrays: int) -> tuple[Place, ...] | None:
    if linkage.places or not (linkage.bindings or linkage.offsets):
        return tuple(map(_place, linkage.places)) or None
    uniform: list[tuple[int, int] | None] = [(0, binding) for binding in linkage.bindings[arrays:]]
    (block,) = uniform or [None]
    bound = (Place((0, binding)) for binding in linkage.bindings[:arrays])
    return (*bound, *(Place(block, offset) for offset in linkage.offsets))


def launch_from(func: PrimFunc, plan: PrimFunc, outline: CompiledKernel, data: dict[str, Any]) -> SingleLaunch:
    """`outline` is the kernel as it reads without its linkage."""
    linkage, tir = _Linkage(**data), outline.tir
    wrong = Malformed(f"the linkage of kernel `{tir.name}` cannot be right")
    passed = [replace(each, shape=None) for each in parameters_of((*tir.buffers, *tir.scalars), written_by(func.body))]
    if not (
        fields_are_typed(linkage)
        # CUDA's dynamic shared memory is no parameter.
        and len(linkage.order) in (len(passed), len(passed) + len(linkage.shared_bytes))
        and min((*linkage.shared_bytes, *linkage.bindings, *linkage.offsets, *linkage.nbytes), default=0) >= 0
        and sorted(linkage.order) == list(range(len(linkage.order)))
        and 0 <= linkage.dimensions <= 3
        and isinstance(plan.body, Launch)
        and not any(extent.variables for extent in tir.grid)
    ):
        raise wrong
    shared = [Parameter(f"shared{i}", "shared", DType("uint8"), True) for i in range(len(linkage.shared_bytes))]
    parameters = tuple([*passed, *shared][place] for place in linkage.order)
    if linkage.views:
        views = (tuple(map(array_dtype, each)) for each in linkage.views)
        parameters = tuple(replace(each, views=others) for each, others in zip(parameters, views, strict=True))
    if linkage.nbytes:
        parameters = tuple(replace(each, nbytes=size) for each, size in zip(parameters, linkage.nbytes, strict=True))
    if linkage.images:
        parameters = tuple(_with_image(*each) for each in zip(parameters, linkage.images, strict=True))
    if linkage.cuda:
        parameters = tuple(_with_details(*each) for each in zip(parameters, linkage.cuda, strict=True))
        parameters = tuple(_inside(*each, parameters) for each in zip(parameters, linkage.cuda, strict=True))
    signature = Signature(tir.name, linkage.symbol, parameters, _layout(linkage, len(tir.buffers)))
    sizes = tuple(linkage.shared_bytes)
    kernel = replace(outline, signature=signature, lowered=None, shared_bytes=sizes, files=linkage.files)
    variables = {symbol: b64decode(text, validate=True) for symbol, text in linkage.variables.items()}
    kernel = replace(kernel, dimensions=linkage.dimensions or 3, variables=variables)
    if linkage_of(kernel)["order"] != tuple(linkage.order):
        raise wrong
    return SingleLaunch(kernel)
