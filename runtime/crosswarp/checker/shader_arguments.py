"""Give the engine the arguments of a Vulkan launch, each where the driver would put it."""

from collections.abc import Sequence

import numpy as np

from crosswarp.engine.launch import Argument, Binding, Image, Packed, PushConstants, Slot, View
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.places import packed


def arguments(
    kernel: CompiledKernel,
    arrays: Sequence[View],
    scalars: Sequence[np.generic],
    shapes: Sequence[tuple[int, ...]] | None = None,
) -> dict[Slot, Argument]:
    """`arrays`, `scalars` and `shapes` are as in a `Dispatch`. Only images need shapes."""
    signature = kernel.signature
    slots: dict[Slot, Argument] = {
        PushConstants() if binding is None else Binding(*binding): Packed(bytes(block.data), block.addresses)
        for binding, block in packed(signature.places, signature.in_order(arrays, scalars)).items()
    }
    for position, (place, view) in enumerate(zip(signature.places_of("array"), arrays, strict=True)):
        if place.binding is not None and place.offset is None:
            image = place.image and Image(view, place.image.extent((shapes or ())[position]))
            slots[Binding(*place.binding, place.element)] = image or view
    return slots
