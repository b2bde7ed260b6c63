"""The intervals of a definition's tensors, for given data. No schedule has a part in it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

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
        definition = _definition(*outputs)
        key = self._fingerprint(definition)
        result = _cache.take(key)
        if result is None:
            with np.errstate(all="ignore"):
                self._run(definition.order)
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

    def _fingerprint(self, definition: _Definition) -> bytes:
        """The same for a definition that is written again, and for devices that differ in nothing that it uses."""
        digest = hashlib.sha256(definition.digest)
        sources: tuple[Mapping[Any, Any], ...] = (self._data, self._states)
        for position, known in enumerate(sources):
            used = {definition.numbers[owner]: value for owner, value in known.items() if owner in definition.numbers}
            for number in sorted(used):
                array = np.asarray(used[number])
                digest.update(repr((position, number, array.shape, array.dtype.name, array.dtype.str)).encode())
                digest.update(array.tobytes())
        rounding = self._rounding if definition.uses_limits else replace(self._rounding, language="")
        subject = self._reading.subject
        digest.update(repr((rounding, self._reading.way, definition.numbers.get(subject, subject))).encode())
        return digest.digest()


class _Definition(NamedTuple):
    order: Sequence[Operation]
    digest: bytes
    numbers: dict[Any, int]
    """Stand for its tensors and expressions in the digest."""
    uses_limits: bool


@lru_cache(32)
def _definition(*outputs: Tensor) -> _Definition:
    order = producers_first(tensor.op for tensor in outputs)
    numbers: dict[object, int] = {}
    digest = hashlib.sha256()
    uses_limits = False

    def note(*fields: object) -> None:
        named = [numbers.setdefault(f, len(numbers)) if isinstance(f, Expr | Buffer) else f for f in fields]
        digest.update(repr(named).encode())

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
        for node in walk_exprs(*exprs):
            if node.dtype.lanes > 1:
                raise ArgumentError(f"no bound is derived through the vectors of `{op.name}`; {NO_DEFINITION}")
            note(node, type(node), node.dtype, *node.children, *_details(node))
            divides = isinstance(node, Binary) and "div" in node.op
            uses_limits |= node.dtype.is_float and (divides or isinstance(node, Call))
    note(*outputs)
    return _Definition(order, digest.digest(), numbers, uses_limits)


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
