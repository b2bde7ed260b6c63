"""The intervals of a definition's tensors, for given data. No schedule has a part in it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crosswarp.conformance import region
from crosswarp.conformance.interval import Array, Interval, wider
from crosswarp.conformance.reading import PLAIN, Reading
from crosswarp.conformance.rounding import Rounding
from crosswarp.errors import ArgumentError
from crosswarp.te.reduction import Reduce
from crosswarp.te.scan import cell_of
from crosswarp.te.tensor import ComputeOp, ExternOp, Operation, PlaceholderOp, ScanOp, Tensor, producers_first
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.expr import Binary, Call, Compare, Const, Expr, Load, Var
from crosswarp.tir.visit import walk_exprs

NO_DEFINITION = "give definition=[...], the te tensors that say what it computes, or exact=True with integer_data"

_CACHE_BYTES = 2**27


class _Recent:
    """The latest results, up to `_CACHE_BYTES`. Each device's test asks for the same ones."""

    def __init__(self) -> None:
        self._results: dict[bytes, list[Interval]] = {}
        self._bytes = 0

    def take(self, key: bytes) -> list[Interval] | None:
        result = self._results.pop(key, None)
        self._bytes -= _bytes_of(result or [])
        return result

    def keep(self, key: bytes, result: list[Interval]) -> None:
        self._results[key] = result
        self._bytes += _bytes_of(result)
        while self._bytes > _CACHE_BYTES:
            self.take(next(iter(self._results)))


def _bytes_of(result: list[Interval]) -> int:
    return sum(2 * value.low.nbytes for value in result)


_cache = _Recent()


class Interpreter:
    """`data` has the placeholders' arrays and the scalars. `states` has values for some of the outputs of scans."""

    def __init__(
        self,
        data: Mapping[Buffer | Var, Any],
        rounding: Rounding,
        states: Mapping[Tensor, Array] | None = None,
        reading: Reading = PLAIN,
    ) -> None:
        self._data, self._rounding, self._states, self._reading = data, rounding, states or {}, reading
        self._sizes = {var: value for var, value in data.items() if isinstance(var, Var)}
        self._values: dict[Buffer, Interval] = {}
        self._stepped: dict[Buffer, Interval] = {}
        """For each of `states`, what each step can be, given the earlier ones."""
        self._rows: dict[tuple[Operation, range], list[Interval]] = {}

    def intervals(self, outputs: Sequence[Tensor]) -> list[Interval]:
        order = producers_first(tensor.op for tensor in outputs)
        key = self._fingerprint(order, outputs)
        result = _cache.take(key)
        if result is None:
            with np.errstate(all="ignore"):
                self._run(order)
                result = [self._stepped.get(tensor) or self._whole(tensor) for tensor in outputs]
        _cache.keep(key, result)
        return result

    def _run(self, order: Sequence[Operation]) -> None:
        self._scalars = {var: self._rounding.given(value, var.dtype.numpy) for var, value in self._sizes.items()}
        scans = [op for op in order if isinstance(op, ScanOp)]
        stepwise = {op for scan in scans for op in cell_of(scan, producers_first([scan]), {})}
        for op in order:
            if isinstance(op, ScanOp):
                self._scan(op)
            elif isinstance(op, ComputeOp | ExternOp) and op not in stepwise:
                self._whole(op.outputs[0])
            elif isinstance(op, PlaceholderOp) and (tensor := op.outputs[0]) in self._data:
                self._values[tensor] = self._rounding.given(self._data[tensor], tensor.dtype.numpy)

    def _box(self, tensor: Buffer) -> list[range]:
        return [range(evaluate_size(extent, self._sizes)) for extent in tensor.shape]

    def _compute(self, op: Operation, box: Sequence[range]) -> list[Interval]:
        if isinstance(op, ExternOp) and op.enclosure is not None:
            inputs, (tensor,) = map(self._whole, op.input_tensors), op.outputs
            ends = op.enclosure([(each.low, each.high) for each in inputs], tuple(map(len, self._box(tensor))))
            return [Interval(*(end[np.ix_(*box)].astype(tensor.dtype.numpy) for end in ends)).collapsed()]
        if not isinstance(op, ComputeOp):
            raise ArgumentError(f"the definition reads `{op.name}`, which is not among its inputs")
        return region.compute(op, box, self._scalars, self._read, self._rounding, self._reading)

    def _whole(self, tensor: Tensor) -> Interval:
        if tensor not in self._values:
            self._values.update(zip(tensor.op.outputs, self._compute(tensor.op, self._box(tensor)), strict=True))
        return self._values[tensor]

    def _read(self, tensor: Buffer, wanted: range) -> tuple[Interval, int]:
        """The tensors of a scan's cell are computed as a step asks for them."""
        if tensor in self._values:
            return self._values[tensor], 0
        assert isinstance(tensor, Tensor)
        box = self._box(tensor)
        rows = box[0][max(wanted.start, 0) : max(wanted.stop, 0)] if box else range(0)
        if (tensor.op, rows) not in self._rows:
            self._rows[tensor.op, rows] = self._compute(tensor.op, [rows, *box[1:]] if box else [])
        return self._rows[tensor.op, rows][tensor.value_index], rows.start

    def _scan(self, op: ScanOp) -> None:
        results = []
        for output, state, init in zip(op.outputs, op.state_placeholder, op.init, strict=True):
            low, high = (np.zeros([len(span) for span in self._box(output)], wider(output.dtype.numpy)) for _ in "lh")
            first = self._whole(init)
            start = min(len(first.low), len(low))
            low[:start], high[:start] = first.low[:start], first.high[:start]
            results.append(Interval(low, high))
            self._values[state] = self._values[output] = results[-1]
            if output in self._states:
                self._stepped[output] = results[-1]
                self._values[state] = self._values[output] = self._rounding.given(
                    self._states[output], output.dtype.numpy
                )
        steps = range(start, len(low))
        all_known = all(output in self._states for output in op.outputs)
        for rows in [steps] if all_known else [range(step, step + 1) for step in steps]:
            for update, result in zip(op.update, results, strict=True):
                value = self._compute(update.op, [rows, *self._box(update)[1:]])[update.value_index]
                result.low[rows.start : rows.stop], result.high[rows.start : rows.stop] = value.low, value.high
            self._rows.clear()

    def _fingerprint(self, order: Sequence[Operation], outputs: Sequence[Tensor]) -> bytes:
        """The same for a definition that is written again, and for devices that differ in nothing that it uses."""
        numbers: dict[object, int] = {}
        digest = hashlib.sha256()
        uses_limits = False

        def note(*fields: object) -> None:
            named = [numbers.setdefault(f, len(numbers)) if isinstance(f, Expr | Buffer) else f for f in fields]
            digest.update(repr(named).encode())

        def note_data(owner: Any) -> None:
            for array in (np.asarray(known[owner]) for known in (self._data, self._states) if owner in known):
                note(array.shape, array.dtype)
                digest.update(array.tobytes())

        for op in order:
            if isinstance(op, ExternOp):
                if op.enclosure is None:
                    raise ArgumentError(f"`{op.name}` is written by hand, so no bound follows from it; {NO_DEFINITION}")
                note(op.enclosure, *op.input_tensors)
            exprs = [extent for tensor in op.outputs for extent in tensor.shape]
            if isinstance(op, ComputeOp):
                exprs += [*op.exprs, *(axis.var for axis in (*op.axis, *op.reduce_axis))]
            if isinstance(op, ScanOp):
                note(*op.init, *op.update, *op.state_placeholder)
            note(type(op), *op.outputs, *(tensor.dtype for tensor in op.outputs), *exprs)
            for tensor in op.outputs:
                note_data(tensor)
            for node in walk_exprs(*exprs):
                if node.dtype.lanes > 1:
                    raise ArgumentError(f"no bound is derived through the vectors of `{op.name}`; {NO_DEFINITION}")
                note(node, type(node), node.dtype, *node.children, *_details(node))
                note_data(node)
                divides = isinstance(node, Binary) and "div" in node.op
                uses_limits |= node.dtype.is_float and (divides or isinstance(node, Call))
        note(*outputs, self._rounding if uses_limits else replace(self._rounding, language=""))
        note(self._reading.way, self._reading.subject)
        return digest.digest()


def _details(node: Expr) -> tuple[object, ...]:
    match node:
        case Const(detail) | Binary(detail) | Compare(detail) | Call(detail) | Load(detail):
            return (detail,)
        case Reduce(combiner):
            return node.value_index, *combiner.left, *combiner.right
    return ()


def involves_floats(tensor: Tensor) -> bool:
    """If not, the tensor has one right value."""
    order = producers_first([tensor.op])
    exprs = [expr for op in order if isinstance(op, ComputeOp) for expr in op.exprs]
    return any(each.dtype.is_float for op in order for each in op.outputs) or any(
        node.dtype.is_float for node in walk_exprs(*exprs)
    )
