"""Staged copies in one call: the cache, its place and its pragma."""

from collections.abc import Sequence

from crosswarp import ArgumentError, te
from crosswarp_npu.machine import COPY

Place = tuple[te.Tensor, te.IterVar]
"""A tensor and one of its stage's loops."""


def mark(stage: te.Stage, pragma: str = COPY) -> None:
    """Puts the pragma around all of the stage's loops, which can still be split."""
    stage.pragma(stage.fuse(), pragma)


def load(
    s: te.Schedule, tensor: te.Tensor, scope: str, readers: te.Tensor | Sequence[te.Tensor], at: Place | None = None
) -> te.Tensor:
    """A copy of `tensor` in `scope` for the readers: the whole of it, or what one iteration of `at` needs."""
    cache = s.cache_read(tensor, scope, readers)
    mark(s[cache])
    if at is not None:
        s[cache].compute_at(s[at[0]], at[1])
    return cache


def store(s: te.Schedule, tensor: te.Tensor, *scopes: str, at: te.IterVar | None = None) -> te.Tensor:
    """Computes `tensor` in the first scope, and copies it out through the others. Gives the tensor that computes.

    With `at`, a loop of `tensor`, that is done for each iteration's part in turn.
    """
    if not scopes:
        raise ArgumentError(f"give the scope in which `{tensor.name}` is to be computed, such as 'buffer0'")
    stage, caches = s[tensor], [tensor]
    for scope in reversed(scopes):
        caches.append(s.cache_write(caches[-1], scope))
    for cache in caches[1:-1]:
        mark(s[cache])
    if at is None:
        mark(stage)
        return caches[-1]
    for cache in caches[1:]:
        s[cache].compute_at(stage, at)
    depth = [id(loop) for loop in stage.leaf_iter_vars].index(id(at))
    stage.pragma(stage.leaf_iter_vars[min(depth + 1, len(stage.leaf_iter_vars) - 1)], COPY)
    return caches[-1]
