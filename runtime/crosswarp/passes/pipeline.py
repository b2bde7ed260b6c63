"""The passes, in order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from crosswarp.errors import Error, InternalError, ScheduleError
from crosswarp.passes.context import Context, Pass, each_kernel
from crosswarp.passes.double_buffer import double_buffer
from crosswarp.passes.expand_vthreads import expand_vthreads
from crosswarp.passes.fit_grid import fit_grid
from crosswarp.passes.flatten import flatten
from crosswarp.passes.hoist_guards import hoist_guards
from crosswarp.passes.legalize.expand_atomics import expand_atomics
from crosswarp.passes.legalize.expand_float_division import expand_float_division
from crosswarp.passes.legalize.expand_functions import expand_functions
from crosswarp.passes.legalize.expand_integers import expand_integers
from crosswarp.passes.legalize.expand_narrow_floats import expand_narrow_floats
from crosswarp.passes.legalize.expand_small_types import expand_small_types
from crosswarp.passes.legalize.plain_buffers import plain_buffers
from crosswarp.passes.legalize.share_expressions import share_expressions
from crosswarp.passes.legalize.split_vectors import split_vectors
from crosswarp.passes.legalize.vector_buffers import vector_buffers
from crosswarp.passes.legalize.wrap_overflow import wrap_overflow
from crosswarp.passes.matrices.lower_products import lower_products
from crosswarp.passes.merge_branches import merge_branches
from crosswarp.passes.simplify_kernel import simplify_kernel
from crosswarp.passes.split_host_device import split_host_device
from crosswarp.passes.sync.allreduce import lower_allreduce
from crosswarp.passes.sync.choose_atomics import choose_atomics
from crosswarp.passes.sync.choose_scopes import choose_scopes
from crosswarp.passes.sync.hoist_barriers import hoist_barriers
from crosswarp.passes.sync.insert_barriers import insert_barriers, insert_grid_barriers
from crosswarp.passes.sync.lifetimes import forget_lifetimes
from crosswarp.passes.sync.map_threads import map_threads
from crosswarp.passes.sync.reuse_shared import reuse_shared
from crosswarp.passes.sync.split_at_grid_barriers import split_at_grid_barriers
from crosswarp.passes.sync.subgroups import fix_subgroup_widths, lower_subgroups
from crosswarp.passes.sync.threads_to_loops import threads_to_loops
from crosswarp.passes.sync.uniformity import refuse_divergent_barriers
from crosswarp.passes.unroll import unroll
from crosswarp.passes.vectorize import vectorize
from crosswarp.passes.widen_indices import widen_indices
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.bounds import Facts
from crosswarp.tir.buffer import SCOPES
from crosswarp.tir.stmt import Allocate, Instruction, MultiplyAccumulate, PrimFunc
from crosswarp.tir.stray_reads import refuse_stray_reads
from crosswarp.tir.verify import Malformed, verify
from crosswarp.tir.visit import walk_stmts

_LOWER_PRODUCTS = each_kernel(lower_products)

# Loops become kernels.
STRUCTURE: tuple[Pass, ...] = (
    expand_vthreads,
    double_buffer,
    split_host_device,
    each_kernel(fix_subgroup_widths),
    each_kernel(refuse_divergent_barriers),
    each_kernel(simplify_kernel),
)

# Threads come to agree on memory. Accesses still have their axes, and loops are not yet vectors or unrolled.
SYNCHRONIZATION: tuple[Pass, ...] = (
    each_kernel(choose_scopes),
    each_kernel(choose_atomics),
    each_kernel(hoist_barriers),
    each_kernel(insert_grid_barriers),
    split_at_grid_barriers,
    each_kernel(reuse_shared),
    _LOWER_PRODUCTS,
    each_kernel(lower_allreduce),
    each_kernel(lower_subgroups),
    each_kernel(insert_barriers),
    each_kernel(threads_to_loops),
    each_kernel(map_threads),
    each_kernel(forget_lifetimes),
)

# Loops take the form that the device runs.
LOOPS: tuple[Pass, ...] = (
    each_kernel(flatten),
    each_kernel(simplify_kernel),
    each_kernel(hoist_guards),
    each_kernel(vectorize),
    each_kernel(unroll),
    each_kernel(simplify_kernel),
    each_kernel(merge_branches),
    widen_indices,
    fit_grid,
)

# Expressions come down to what the language has.
LEGALIZATION: tuple[Pass, ...] = (
    each_kernel(plain_buffers),
    each_kernel(expand_atomics),
    expand_narrow_floats,
    each_kernel(split_vectors),
    each_kernel(vector_buffers),
    each_kernel(expand_small_types),
    each_kernel(expand_integers),
    each_kernel(expand_float_division),
    each_kernel(expand_functions),
    each_kernel(wrap_overflow),
    each_kernel(share_expressions),
)

PASSES = (*STRUCTURE, *SYNCHRONIZATION, *LOOPS, *LEGALIZATION)


def passes_with(**replacements: Sequence[Pass]) -> tuple[Pass, ...]:
    """`PASSES`, with others in the place of those that are named."""
    assert replacements.keys() <= {step.__name__ for step in PASSES}
    return tuple(each for step in PASSES for each in replacements.get(step.__name__, [step]))


_verifying = ContextVar("verifying", default=False)


@contextmanager
def verifying_each_pass() -> Iterator[None]:
    """Otherwise only the last pass's result is verified, which is quicker."""
    token = _verifying.set(True)
    try:
        yield
    finally:
        _verifying.reset(token)


def _refuse_foreign(func: PrimFunc, target: Target, passes: tuple[Pass, ...]) -> None:
    kind, scopes = target.kind, (*SCOPES, *target.kind.scopes)
    for stmt in walk_stmts(func.body):
        if isinstance(stmt, Allocate) and stmt.buffer.scope not in scopes:
            name, scope = stmt.buffer.name, stmt.buffer.scope
            raise ScheduleError(f"`{name}` has the scope {scope!r}; the scopes of {kind} are {', '.join(scopes)}")
        is_lowered = isinstance(stmt, MultiplyAccumulate) and _LOWER_PRODUCTS in passes
        if isinstance(stmt, Instruction) and stmt.name not in kind.instructions and not is_lowered:
            known = ", ".join(kind.instructions) or "none"
            raise ScheduleError(f"`{func.name}` uses the instruction `{stmt.name}`; {kind} has {known}")


def is_verifying() -> bool:
    return _verifying.get()


def lower(func: PrimFunc, target: Target, options: BuildOptions, passes: tuple[Pass, ...] = PASSES) -> PrimFunc:
    """The host plan and kernels of `func`."""
    try:
        verify(func)
    except Malformed as mistake:
        raise ScheduleError(f"in `{func.name}`: {mistake}") from None
    _refuse_foreign(func, target, passes)
    refuse_stray_reads(func.body, Facts.of(func), f"`{func.name}`")
    context = Context(target.kind.language, target.capabilities, options)
    lowered = func
    for position, step in enumerate(passes, 1):
        try:
            lowered = step(lowered, context)
            if _verifying.get() or position == len(passes):
                verify(lowered)
        except Error:
            raise
        except Exception as mistake:
            if isinstance(mistake, Malformed) and not _verifying.get():
                with verifying_each_pass():  # To name the pass that is at fault.
                    lower(func, target, options, passes)
            raise InternalError(f"pass `{step.__name__}` failed on `{func.name}`: {mistake!r}") from mistake
    return lowered
