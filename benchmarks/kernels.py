"""Race one of our kernels against peers, and against other kernels of ours."""

import itertools
from collections.abc import Callable, Mapping

import crosswarp as cw
from benchmarks import contestants
from benchmarks.contestants import PEERS, verified
from benchmarks.race import US, Missing, race
from benchmarks.results import Result
from benchmarks.roof import add_roof
from benchmarks.work import Work


def find_device(target: str, result: Result) -> cw.Device:
    try:
        dev = cw.device(target)
    except cw.DeviceError as error:
        raise Missing(str(error)) from None
    if dev.emulated:
        raise Missing(f"{dev}: there is no GPU")
    result.device = f"{dev.name}, {dev.driver}"
    result.versions[dev.kind] = result.device
    return dev


def kernel_row(
    target: str,
    work: Work,
    goals: Mapping[str, float | None],
    own: Mapping[str, tuple[Work, cw.Device | None]] = {},
    share_goal: float | None = None,
) -> Result:
    """`goals` has an entry for each rival: a peer's name, or one in `own`, which may run on another device."""
    result = Result(share_goal=share_goal)
    dev, expected = find_device(target, result), work.expected()
    field = {US: verified(US, contestants.crosswarp(work, dev, expected.shape), work, expected)}
    for name in goals:
        theirs, place = own.get(name, (work, None))
        right = expected if theirs is work else theirs.expected()
        try:
            entry = (contestants.crosswarp if name in own else PEERS[name])(theirs, place or dev, right.shape)
            field[name] = verified(name, entry, theirs, right)
        except Missing as reason:
            result.missing[name] = str(reason)
            continue
        if entry.version:
            result.versions[name] = entry.version
    race(field, {name: goal for name, goal in goals.items() if goal is not None}, result)
    add_roof(result, dev, work.flops, sum(each.nbytes for each in work.inputs) + 4 * expected.size, work.passes)
    return result


def _gpus() -> list[cw.Device]:
    gpus = [dev for dev in cw.devices() if dev.capabilities.device_class == "gpu" and not dev.emulated]
    if not gpus:
        raise Missing("there is no GPU")
    return gpus


def gpu_row(make: Callable[[], Work], goal: float | None = None) -> Result:
    """Our kernel on the first GPU, against our kernels through the other APIs, and the libraries, with this goal."""
    gpus, work = _gpus(), make()
    own = {f"ours on {dev}": (work, dev) for dev in gpus[1:]}
    libraries = dict.fromkeys(["CuPy", *["PyTorch"] * bool(work.pytorch)], goal)
    result = kernel_row(str(gpus[0]), work, libraries | dict.fromkeys(own), own)
    result.versions |= {dev.kind: f"{dev.name}, {dev.driver}" for dev in gpus}
    return result


def vulkan_beside_cuda(make: Callable[[], Work], goal: float) -> Result:
    """Our kernel through both APIs, on the first GPU that has them."""
    gpus = _gpus()
    for vulkan, cuda in itertools.product(gpus, repeat=2):
        if (vulkan.kind, cuda.kind, vulkan.name) == ("vulkan", "cuda", cuda.name):
            work, rival = make(), f"ours on {cuda}"
            return kernel_row(str(vulkan), work, {rival: goal}, {rival: (work, cuda)})
    raise Missing("no GPU has both Vulkan and CUDA")
