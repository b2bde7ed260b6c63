"""Values for what was not given. There are several guesses, as unlike each other as a kernel is likely to bear."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from crosswarp.engine.influence import Influence
from crosswarp.runtime.texture import Texture
from crosswarp.screening.given import Shaped
from crosswarp.screening.leaves import Leaf
from crosswarp.tir.dtype import DType

Integers = Literal["rising", "shuffled", "repeating"]

STEPS = 30_000_000
"""Of one block with guessed numbers, which may make a loop as good as endless."""
_UNSIZED_BYTES = 4 << 20
"""What lies behind an array with no size. Past it, reads give zero and writes are lost."""
_IMAGE_EXTENTS = {1: 4096, 2: 256, 3: 32}
_SAMPLER = "CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST"
_LEAST_SIZE, _LEAST_TURN, _RUN = 32, 128, 32
_STARTS = re.compile(r"off(set)?s?|start|begin|base|first|lo|low|min|pad(ding)?|skip|misalign|idx|index|id")
_FEW = re.compile(r"iter\w*|niter|steps|rounds|reps|repeats?|radius|levels?|depth|passes|loops")
_LOGARITHMS = re.compile(r"log\w*|lg|shift|bits")


@dataclass(frozen=True)
class Guess:
    turns: int
    """How many times the threads of a block a size is. Loops need a second turn, and unrolled ones a remainder."""
    quotient: int
    """How many times smaller a size is that the kernel divides by."""
    blocks: int
    """Along each axis that the kernel asks about."""
    flag: int
    integers: Integers
    real: float


GUESSES = (
    Guess(1, 1, 1, 0, "rising", 1.0),
    Guess(16, 2, 2, 1, "shuffled", 0.5),
    Guess(7, 7, 1, 0, "repeating", 2.0),
    Guess(6, 1, 1, 1, "rising", 0.25),
)


def sizes_for(guess: Guess, block: Sequence[int], given: Mapping[Leaf, object], shrink: int) -> tuple[int, int]:
    """A size, and a smaller one to divide by. Neither is more than an array that was given holds."""
    shapes = [each.shape for each in given.values() if isinstance(each, Shaped | np.ndarray)]
    unit = max(math.prod(block), _LEAST_SIZE)
    size = unit if guess.turns == 1 else guess.turns * max(unit, _LEAST_TURN)
    size = max(min([size, *(min(shape) for shape in shapes if min(shape, default=0) > 1)]) // shrink, 1)
    return size, max(size // guess.quotient, 1)


def number(leaf: Leaf, guess: Guess, sizes: tuple[int, int]) -> object:
    param, size = leaf.parameter, sizes[leaf.divides]
    if param.is_sampler:
        return _SAMPLER
    if param.nbytes and param.dtype == "uint8":  # A structure of which nothing is known.
        return np.resize(np.array([size * leaf.matters], "<i4").view("uint8"), param.nbytes).tobytes()
    if param.dtype.is_float:
        value: object = guess.real
    else:
        wanted = guess.flag if leaf.use == "flag" else _amount(leaf.name, guess, size if leaf.use == "amount" else 1)
        value = min(wanted, (int(param.dtype.limits[1]) + 1) // 2)
        value = bool(guess.flag) if param.dtype == "bool" else value
    return (value,) * (param.nbytes // param.dtype.nbytes) if param.nbytes else value


def _amount(name: str, guess: Guess, size: int) -> int:
    words = [each.lower() for each in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    start = size // guess.turns * (guess.quotient > 1)
    for pattern, value in ((_LOGARITHMS, size.bit_length() - 1), (_STARTS, start), (_FEW, 2 + guess.flag)):
        if any(map(pattern.fullmatch, words)):
            return value
    return 16 * size if "pitch" in words else size


def array(leaf: Leaf, guess: Guess, shaped: Shaped | None, texture_axes: int = 1) -> Any:
    param, image = leaf.parameter, leaf.image
    if shaped:
        made = _content(shaped.dtype, math.prod(shaped.shape), guess.integers, False).reshape(shaped.shape)
        return as_taken(leaf, made)
    if image is None:
        # Bytes are often structures, in which a small number does the least harm.
        return _unsized(param.dtype, _UNSIZED_BYTES // param.dtype.nbytes, guess.integers, param.dtype == "uint8")
    dtype, axes = (DType("float32"), texture_axes) if leaf.is_texture else (param.dtype, image.axes)
    shape = (*[_IMAGE_EXTENTS[axes]] * axes, image.lanes or 4)
    return as_taken(leaf, _unsized(dtype, math.prod(shape), guess.integers, False).reshape(shape))


def as_taken(leaf: Leaf, given: Any) -> Any:
    """A pointer to structures takes any array, as its bytes. A texture's last axis may be its channels."""
    if leaf.is_texture and given.ndim > 1:
        return Texture(given, channels=given.shape[-1] if given.shape[-1] in (2, 4) else 1)
    is_bytes = leaf.parameter.role == "array" and leaf.parameter.dtype == "uint8" and not leaf.image
    return np.ascontiguousarray(given).reshape(-1).view("uint8") if is_bytes else given


def _content(dtype: DType, count: int, integers: Integers, as_words: bool) -> Any:
    """Integers stay below the array's length, so that they are indices of any other that is as long."""
    random = np.random.default_rng(len(integers))
    if as_words:
        words = _content(DType("uint32"), count // 4, integers, False)
        return (words * (integers != "rising") % _RUN).view("uint8")
    if dtype.is_float:
        return np.resize(random.uniform(0.125, 1, min(count, 8191)).astype(dtype.numpy), count)
    values = np.arange(count)
    if integers == "shuffled":
        runs = values[: count - count % _RUN].reshape(-1, _RUN)
        runs[:] = runs[:, random.permutation(_RUN)]
    elif integers == "repeating":
        values = np.resize(random.integers(0, min(max(count, 1), _RUN // 2), min(count, 8191)), count)
    return (values % 2 if dtype == "bool" else values).astype(dtype.numpy)


_unsized = lru_cache(16)(_content)


def blocks(influence: Influence, most: int) -> Iterator[tuple[int, ...]]:
    """The likeliest first, by the axes that the kernel asks about and the lengths of its shared arrays."""
    if not influence.thread_axes:
        yield (1,)
        return
    lengths = sorted(influence.shared_lengths.values(), reverse=True)
    rows = [(each,) for each in (*(n for n in lengths if n > 32 and not n & n - 1), 256, 128, 64, 32, 512, 1024)]
    sides = [side for side in (32, 16, 8) if any(side * side <= n <= side * (side + 1) for n in lengths)]
    squares = [*((side, side) for side in (*sides, 16, 8, 32)), (32, 8), (32, 16), (32, 4)]
    # Code that asks about all three mostly wants the thread's rank.
    likely = squares if max(influence.thread_axes) == 1 else rows + squares * (2 in influence.thread_axes)
    yield from dict.fromkeys(each for each in (*likely, (min(most, 32),)) if math.prod(each) <= most)


def grid(guess: Guess, influence: Influence, block: Sequence[int], given: Mapping[Leaf, object]) -> tuple[int, ...]:
    """One that is not a single block covers the size that was given."""
    axes = influence.block_axes
    sizes = [each for leaf, each in given.items() if leaf.use == "amount" and isinstance(each, int) and each > 1]
    sizes = sizes or [math.prod(each.shape) for each in given.values() if isinstance(each, Shaped | np.ndarray)]
    extents = (*block, 1, 1)[: max(axes, default=0) + 1]
    if guess.blocks == 1 or not sizes:
        return tuple(guess.blocks if axis in axes else 1 for axis in range(len(extents)))
    covering = [max(1, -(-min(sizes) // extent)) for extent in extents]
    # A size may count along only one of several axes.
    counts = [count if not axis or extents[axis] > 1 else 1 for axis, count in enumerate(covering)]
    return tuple(count if axis in axes else 1 for axis, count in enumerate(counts))
