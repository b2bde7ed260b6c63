"""A case of a hand-written kernel."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from crosswarp.fuzz.case import IMPORTS, Case
from crosswarp.fuzz.lockstep import Meaning, Undefined, run_in_lockstep
from crosswarp.fuzz.statements import Allocate, Atomic, Body, For, If, Store, While, builder_lines, replaced, walk

# Each one's extent, type and values. `p` permutes the threads of a block, and `q` those of the grid.
# Atomics update `w`.
_INPUTS = {
    "x": ("n", "dtype", "random.integers(-9, 10, n)"),
    "p": ("threads", "'int32'", "random.permutation(threads)"),
    "q": ("n", "'int32'", "random.permutation(n)"),
    "f": ("n", "narrow_type", "random.integers(-200, 200, n)"),
    "w": ("2 * n + 1", "atomic_type", "np.resize(random.integers(-9, 10, n), 2 * n + 1)"),
}


@dataclass(frozen=True, kw_only=True)
class KernelCase(Case):
    """Blocks of `threads` cover the `n` elements of `y`. A thread is `tx` in its block `bx`, and `g` in the grid."""

    body: Body
    rows: int = 1
    """The extent of threadIdx.y."""
    atomic_type: str = "int32"
    narrow_type: str = "bfloat16"

    def _inputs(self) -> dict[str, tuple[str, str, str]]:
        used = {"x", *re.findall(r"\w+", " ".join(builder_lines(self.body)))}
        types = {"atomic_type": repr(self.atomic_type), "narrow_type": repr(self.narrow_type)}
        return {
            name: (n, types.get(dtype, dtype), values) for name, (n, dtype, values) in _INPUTS.items() if name in used
        }

    def _data(self) -> str:
        """With a generator for each input, so that it keeps its values when another is dropped."""
        seeds = {name: ord("x" if name == "w" else name) for name in _INPUTS}  # So that compare-exchanges can match.
        arrays = (
            f"    {values.replace('random', f'np.random.default_rng({seeds[name]})')}.astype({dtype}),\n"
            for name, (_, dtype, values) in self._inputs().items()
        )
        sizes = "".join(f"{name} = {size}\n" for name, size in self.sizes.items())
        return f"dtype = {self.dtype!r}\n{sizes}inputs = [\n{''.join(arrays)}]"

    def meaning(self) -> Meaning:
        """Raises `Undefined` if the kernel has no single meaning."""
        namespace: dict[str, Any] = {"np": np}
        exec(self._data(), namespace)
        n, threads = self.sizes["n"], self.sizes["threads"]
        if threads % self.rows:
            raise Undefined("the rows of a block are not whole")
        g = np.arange(-(-n // threads) * threads)
        inputs = dict(zip(self._inputs(), namespace["inputs"], strict=True))
        if "w" in inputs:  # An unsigned number is held as the signed one that has its bits.
            inputs["w"] = inputs["w"].astype(np.int32)
        return run_in_lockstep(self.body, inputs, "y", self.sizes, {"g": g, "bx": g // threads, "tx": g % threads})

    def _expected(self) -> Iterator[str]:
        arrays = self.meaning().arrays
        yield f"expected = np.array({arrays['y'].tolist()}, dtype)"
        if "w" in arrays:
            yield f"expected = dict(y=expected, w=np.array({arrays['w'].tolist()}).astype({self.atomic_type!r}))"
            yield "inputs.append(...)"

    def program(self) -> str:
        outside = tuple(stmt for stmt in self.body if isinstance(stmt, Allocate) and stmt.scope == "global")
        tx = "ib.thread('threadIdx.x', threads)"
        if self.rows > 1:
            width = f"(threads // {self.rows})"
            tx = f"ib.thread('threadIdx.y', {self.rows}) * {width} + ib.thread('threadIdx.x', {width[1:-1]})"
        lines = [
            IMPORTS,
            self._data(),
            "# From NumPy, with all threads finishing each statement before any begins the next.",
            *(textwrap.fill(line, 120, subsequent_indent="    ") for line in self._expected()),
            "",
            *(f"{name} = te.var({name!r})" for name in self.symbolic),
            "ib = tir.ir_builder.create()",
            *(f"{name} = ib.argument({name!r}, ({n},), {dtype})" for name, (n, dtype, _) in self._inputs().items()),
            "y = ib.argument('y', (n,), dtype)",
            *builder_lines(outside),
            "bx = ib.thread('blockIdx.x', (n + threads - 1) // threads)",
            f"tx = {tx}",
            "g = bx * threads + tx",
            *builder_lines(tuple(stmt for stmt in self.body if stmt not in outside)),
            "s, args = ib.function(), None",
        ]
        return "\n".join(lines) + "\n"

    def repaired(self) -> Self:
        """Without the statements that leave it undefined. Raises `Undefined` where that does not help."""
        case = self
        while True:
            try:
                case.meaning()
            except Undefined as error:
                if error.statement is None:
                    raise
                case = replace(case, body=replaced(case.body, error.statement, ()))
            else:
                return case

    def smaller(self) -> Iterator[Self]:
        for case in self._edits():
            with suppress(Undefined):
                yield case.repaired()

    def _edits(self) -> Iterator[Self]:
        for stmt in walk(self.body):
            choices: list[Body] = [()]
            if isinstance(stmt, If):
                choices += [stmt.body, *([stmt.otherwise, (replace(stmt, otherwise=()),)] if stmt.otherwise else [])]
            elif isinstance(stmt, For | While):
                choices += [stmt.body]
            elif isinstance(stmt, Atomic) and (stmt.order != "relaxed" or stmt.form):
                choices += [(replace(stmt, order="relaxed", form=""),)]
            elif isinstance(stmt, Store) and len(stmt.terms) > 1:
                choices += [(replace(stmt, terms=(term,)),) for term in stmt.terms]
            yield from (replace(self, body=replaced(self.body, stmt, new)) for new in choices)
        if self.rows > 1:
            yield replace(self, rows=1)
        if min(self.sizes.values()) > 1:
            yield replace(self, sizes={name: size // 2 for name, size in self.sizes.items()})
        yield from super().smaller()
