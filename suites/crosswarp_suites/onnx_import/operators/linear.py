"""Matrix products."""

import math
from collections import Counter

from crosswarp import ops, te
from crosswarp.te import Tensor
from crosswarp.tir import Expr
from crosswarp_suites.onnx_import.operators.values import Converter, computed, shape_of, widened


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    rows = ops.swapaxes(a, -1, -2) if transA and a.ndim > 1 else a
    product = ops.multiply(ops.matmul(rows, ops.transpose(b) if transB else b), alpha)
    return product if c is None or beta == 0 else ops.add(product, ops.multiply(c, beta))


def _grouped(x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0) -> Tensor:
    chosen = ops.take(widened(ops.swapaxes(weights, 1, 2) if transB else weights), groups, 0)
    y = ops.squeeze(ops.matmul(ops.expand_dims(widened(x), (1, 2)), chosen), 2)
    return ops.astype(y if bias is None else ops.add(y, ops.take(widened(bias), groups, 0)), x.dtype)


def _labels(term: str, rank: int) -> list[str]:
    """The axes under an ellipsis are numbered from the last."""
    before, _, after = term.partition("...")
    return [*before, *map(str, range(rank - len(before + after), 0, -1)), *after]


def _einsum(*operands: Tensor, equation: str) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_labels(term, x.ndim) for term, x in zip(left.split(","), operands, strict=True)]
    sizes: dict[str, int] = {}
    for labels, x in zip(terms, operands, strict=True):
        sizes |= {label: n for label, n in zip(labels, shape_of(x), strict=True) if n != 1 or label not in sizes}
    if not arrow:
        right = "..." + "".join(sorted(label for label, uses in Counter(left).items() if uses == 1 and label.isalpha()))
    kept = _labels(right, len(right.replace("...", "")) + ("..." in right) * sum(map(str.isdigit, sizes)))
    summed = {label: te.reduce_axis((0, size), name="k") for label, size in sizes.items() if label not in kept}

    def element(*position: Expr) -> Expr:
        at = dict(zip(kept, position, strict=True)) | {label: axis.var for label, axis in summed.items()}
        first, *others = (
            widened(x)(*(0 if n == 1 else at[label] for label, n in zip(labels, shape_of(x), strict=True)))
            for labels, x in zip(terms, operands, strict=True)
        )
        product = math.prod(others, start=first)
        return te.sum(product, axis=[*summed.values()]) if summed else product

    return ops.astype(computed("einsum", [sizes[label] for label in kept], element), operands[0].dtype)


CONVERTERS: dict[str, Converter] = {"Einsum": _einsum, "Gemm": _gemm, "GroupedMatMul": _grouped, "MatMul": ops.matmul}
