"""Random schedules. Each step is run as it is drawn, so the next can be drawn from the loops that exist."""

import itertools
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from crosswarp import te
from crosswarp.fuzz.te_case import TeCase
from crosswarp.te.scan import cell_of
from crosswarp.te.tensor import ScanOp

_FACTORS = (1, 2, 2, 3, 4, 4, 5, 8, 16)
_THREADS = (1, 2, 3, 4, 7, 8, 11, 16, 32, 33)
_MOST_THREADS = 128


def draw_schedule(random: Random, case: TeCase) -> TeCase:
    drawing = _Drawing(random, case)
    for _ in range(random.choice((0, 0, 1, 1, 1, 2, 3))):
        random.choice((drawing.cache_read, drawing.cache_read, drawing.cache_write, drawing.rfactor))()
    drawing.open_scan()
    for stage in reversed(drawing.computed_stages()):
        drawing.schedule(stage)
    strategy = random.choice(("auto", "auto", "auto", "tree", "warp_sync"))
    return replace(case, steps=tuple(drawing.steps), allreduce=strategy)


@dataclass
class _Placed:
    path: list[tuple[te.Stage, int]]
    """The loops around the stage."""
    threads: dict[str, int] = field(default_factory=dict)
    """Shared by the stages of a kernel."""
    persistent: bool = False
    """Whether that kernel is a scan's, which has opened all the threads that there are."""


class _Drawing:
    def __init__(self, random: Random, case: TeCase) -> None:
        self._random, self._case = random, case
        self.steps: list[str] = []
        self._namespace: dict[str, Any] = {}
        exec(replace(case, steps=("pass",)).program(), self._namespace)
        self._s: te.Schedule = self._namespace["s"]
        self._placed: dict[te.Stage, _Placed] = {}
        self._scan = next((stage for stage in self._s.stages if isinstance(stage.op, ScanOp)), None)
        self._opened: dict[str, int] = {}
        """The extent of each of the scan's `env_threads`."""
        self._in_scan: set[te.Stage] = set()

    def _do(self, step: str) -> None:
        self.steps.append(step)
        exec(step, self._namespace)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _name(self, stage: te.Stage) -> str:
        tensors = ((name, value) for name, value in self._namespace.items() if isinstance(value, te.Tensor))
        return next(name for name, tensor in tensors if tensor.op is stage.origin_op)

    def _loop(self, stage: te.Stage, axis: te.IterVar) -> str:
        return f"loop({self._name(stage)}, {stage._depth(axis, 'fuzz')})"

    def _call(self, stage: te.Stage, method: str, *args: object) -> None:
        spelled = (self._loop(stage, arg) if isinstance(arg, te.IterVar) else str(arg) for arg in args)
        self._do(f"s[{self._name(stage)}].{method}({', '.join(spelled)})")

    def computed_stages(self) -> list[te.Stage]:
        return [stage for stage in self._s.stages if isinstance(stage.op, te.ComputeOp)]

    def _add_stage(self, stage: te.Stage, call: str) -> None:
        self._do(f"C{len(self.steps)} = s.{call}{'[0]' if stage.op.num_outputs > 1 and 'read' not in call else ''}")

    def cache_read(self) -> None:
        reader = self._random.choice(self.computed_stages())
        source = self._random.choice(reader.op.input_tensors)
        name = self._name(self._s[source])
        tensor = name if self._namespace[name] is source else f"{name}.op.output({source.value_index})"
        self._add_stage(reader, f"cache_read({tensor}, 'global', [{self._name(reader)}])")

    def cache_write(self) -> None:
        stage = self._random.choice(self.computed_stages())
        self._add_stage(stage, f"cache_write({self._name(stage)}, 'global')")

    def rfactor(self) -> None:
        stages = [s for s in self.computed_stages() if s.op.reduce_axis and not self._is_triangular(s)]
        if stages:
            stage = self._random.choice(stages)
            if self._chance(0.8):
                self._call(stage, "split", self._random.choice(stage.op.reduce_axis), self._random.choice(_FACTORS))
            axis = self._random.choice([leaf for leaf in stage.leaf_iter_vars if leaf.reduces])
            place = self._random.randint(0, len(stage.op.axis))
            self._add_stage(stage, f"rfactor({self._name(stage)}, {self._loop(stage, axis)}, {place})")

    @staticmethod
    def _is_triangular(stage: te.Stage) -> bool:
        own = {axis.var for axis in stage.op.axis}
        return any(own & axis.range.extent.variables for axis in stage.op.reduce_axis)

    def _readers(self, stage: te.Stage) -> list[te.Stage]:
        direct = [s for s in self.computed_stages() if any(t.op is stage.origin_op for t in s.op.input_tensors)]
        return [found for reader in direct for found in (self._readers(reader) if reader._inlined else [reader])]

    def open_scan(self) -> None:
        """Leaves its steps as launches, or makes them one kernel of one block or several."""
        if self._scan is None:
            return
        op = self._scan.op
        current = {stage.origin_op: stage.op for stage in self._s.stages}
        members = cell_of(op, list(current)[: self._s.stages.index(self._scan)], current) | {x.op for x in op.init}
        self._in_scan = {stage for stage in self._s.stages if stage.origin_op in members}
        if self._chance(0.25):
            return
        if self._chance(0.7):
            self._opened["blockIdx.x"] = self._random.choice((2, 2, 3, 4))
        self._opened["threadIdx.x"] = self._random.choice(_THREADS)
        if self._chance(0.2):
            self._opened["threadIdx.y"] = self._random.choice((2, 3))
        axes = ", ".join(f"te.thread_axis((0, {extent}), {tag!r})" for tag, extent in self._opened.items())
        self._call(self._scan, "env_threads", f"[{axes}]")

    def _in_persistent_scan(self) -> _Placed:
        return _Placed([], {tag: n for tag, n in self._opened.items() if tag.startswith("thread")}, persistent=True)

    def schedule(self, stage: te.Stage) -> None:
        readers = self._readers(stage)
        if readers and stage.op.reduction is None and self._chance(0.5 if stage in self._in_scan else 0.2):
            self._call(stage, "compute_inline")
            return
        paths = [[*self._placed[r].path, *((r, depth) for depth in range(len(r.leaf_iter_vars)))] for r in readers]
        common = [loops[0] for loops in zip(*paths, strict=False) if len(set(loops)) == 1]
        scope = "global"
        placed = self._placed[stage] = _Placed([])
        # With symbolic sizes a region is seldom a constant, and then only the host can hold it.
        persistent = bool(self._opened) and bool(readers) and all(self._placed[r].persistent for r in readers)
        if common and self._chance(0.5 if persistent else 0.8):
            depth = self._random.randrange(len(common))
            placed.path = common[: max(depth, len(common) - 2) + 1 if self._case.symbolic else depth + 1]
            parent, depth = placed.path[-1]
            placed.threads, placed.persistent = self._placed[parent].threads, self._placed[parent].persistent
            scope = self._random.choice(("shared", "local"))
            self._call(stage, "set_scope", repr(scope))
            self._call(
                stage, "compute_at", f"s[{self._name(parent)}]", self._loop(parent, parent.leaf_iter_vars[depth])
            )
            from_inputs = all(isinstance(tensor.op, te.PlaceholderOp) for tensor in stage.op.input_tensors)
            if not parent._is_marked(parent.leaf_iter_vars[depth]) and self._chance(0.4 if from_inputs else 0.05):
                self._call(stage, "double_buffer")
        elif self._opened and stage in self._in_scan:
            placed = self._placed[stage] = self._in_persistent_scan()
            if readers:
                scope = self._random.choice(("global", "shared", "local"))
                self._call(stage, "set_scope", repr(scope))
        elif persistent and self._scan is not None and self._chance(0.8):  # Once, before the first step.
            placed = self._placed[stage] = self._in_persistent_scan()
            scope = self._random.choice(("shared", "local"))
            self._call(stage, "set_scope", repr(scope))
            last_thread = self._loop(self._scan, self._scan.leaf_iter_vars[-2])
            self._call(stage, "compute_at", f"s[{self._name(self._scan)}]", last_thread)
        self._shape_loops(stage, placed, scope)

    def _free(self, stage: te.Stage, reduces: bool | None = None) -> list[te.IterVar]:
        return [a for a in self._leaves(stage) if not stage._is_marked(a) and reduces in (None, a.reduces)]

    def _leaves(self, stage: te.Stage) -> list[te.IterVar]:
        """In a scan a stage computes one step, so that loop would spread nothing over threads."""
        return [a for a in stage.leaf_iter_vars if stage not in self._in_scan or a is not stage.op.axis[0]]

    def _peel(self, stage: te.Stage, reduces: bool, extent: int) -> te.IterVar | None:
        """Splits a loop so that one part has this extent, and gives that part."""
        free = self._free(stage, reduces)
        if not free:
            return None
        axis, outer = self._random.choice(free), self._chance(0.3)
        depth = stage._depth(axis, "fuzz")
        self._call(stage, "split", axis, f"{'nparts' if outer else 'factor'}={extent}")
        return stage.leaf_iter_vars[depth + (not outer)]

    def _shape_loops(self, stage: te.Stage, placed: _Placed, scope: str) -> None:
        for _ in range(self._random.choice((0, 0, 1, 2))):
            self._random.choice((self._split, self._fuse))(stage)
        across = False
        tags = ["threadIdx.x", "threadIdx.y", "threadIdx.z"][: self._random.choice((0, 1, 1, 1, 2, 2, 3))]
        if placed.persistent:
            tags = [tag for tag in placed.threads if self._chance(0.9)]
            blocks = self._opened.get("blockIdx.x") if scope == "global" and self._chance(0.9) else None
            if blocks and (axis := self._peel(stage, False, blocks)) is not None:
                self._call(stage, "bind", axis, "te.thread_axis('blockIdx.x')")
        for tag in tags:
            reduces = bool(stage.op.reduce_axis) and self._chance(0.5)
            room = _MOST_THREADS
            for extent in placed.threads.values():
                room //= extent
            extent = placed.threads.get(tag) or self._random.choice([n for n in _THREADS if n <= room])
            if (reduces or scope != "local") and (axis := self._peel(stage, reduces, extent)) is not None:
                placed.threads[tag], across = extent, across or reduces
                self._call(stage, "bind", axis, f"te.thread_axis({tag!r})")
        for method, reduces, probability in (("bind", False, 0.2), ("vectorize", False, 0.3), ("unroll", True, 0.2)):
            extent = self._random.choice((1, 2, 3, 4, 8) if method == "vectorize" else (1, 2, 3))
            if self._chance(probability) and (axis := self._peel(stage, reduces, extent)) is not None:
                self._call(stage, method, axis, *(["te.thread_axis('vthread')"] if method == "bind" else []))
        if scope == "global" and not placed.persistent:
            for tag in ("blockIdx.x", "blockIdx.y")[: self._random.choice((0, 1, 1, 2))]:
                if free := self._free(stage, False):
                    how = ("parallel",) if self._chance(0.2) else ("bind", f"te.thread_axis({tag!r})")
                    self._call(stage, how[0], free[0], *how[1:])
        if len(stage.leaf_iter_vars) > 1 and self._chance(0.5):
            order = self._random.sample(stage.leaf_iter_vars, len(stage.leaf_iter_vars))
            if across or self._is_triangular(stage):
                order.sort(key=lambda axis: axis.reduces)
            self._call(stage, "reorder", *order)
        if stage.leaf_iter_vars and self._chance(0.05):
            self._call(stage, "pragma", stage.leaf_iter_vars[0], "'auto_unroll_max_step'", 16)

    def _split(self, stage: te.Stage) -> None:
        self._peel(stage, self._chance(0.3), self._random.choice(_FACTORS))

    def _fuse(self, stage: te.Stage) -> None:
        pairs = [(a, b) for a, b in itertools.pairwise(stage.leaf_iter_vars) if a.reduces == b.reduces]
        if pairs:
            self._call(stage, "fuse", *self._random.choice(pairs))
