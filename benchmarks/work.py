"""The computations that are timed, each spelled for every contestant."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import crosswarp as cw
from crosswarp import ops, te
from crosswarp_suites.programs import scans

Array = Any
Build = Callable[[cw.Target], cw.Module]


@dataclass(frozen=True)
class Work:
    inputs: Sequence[Array]
    flops: float
    build: Build
    """A module of the inputs and then the output."""
    numpy: Callable[..., Array]
    """Takes NumPy or CuPy, and the inputs. On float64 inputs it is the reference too."""
    tinygrad: Callable[..., Any] | None = None
    clblast: str | None = None
    """Which of our bindings computes it."""
    tolerance: float = 0
    """Relative to the largest result. Sums of small whole numbers are exact."""
    out_dtype: str = "float32"
    passes: int = 1
    """How often it must go through its data."""
    pytorch: Callable[..., Any] | None = None
    """Takes the package, and the inputs."""

    def expected(self) -> Array:
        return self.numpy(np, *(each.astype(np.float64) for each in self.inputs))


def whole_numbers(*shapes: tuple[int, ...], dtype: str = "float32") -> list[Array]:
    generator = np.random.default_rng(0)
    return [generator.integers(-4, 5, shape, np.int8).astype(dtype) for shape in shapes]


def normal(*shapes: tuple[int, ...]) -> list[Array]:
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, np.float32) for shape in shapes]


def by_ops(inputs: Sequence[Array], define: Callable[..., te.Tensor]) -> Build:
    def build(target: cw.Target) -> cw.Module:
        tensors = [te.placeholder(each.shape, each.dtype.name, name=f"in{i}") for i, each in enumerate(inputs)]
        with target:
            out = define(*tensors)
        return cw.build(ops.schedule([out], target), [*tensors, out], target)

    return build


def dense(rows: int, depth: int, columns: int, implementation: str | None = None) -> Work:
    inputs = whole_numbers((rows, depth), (columns, depth))
    define = next((each.compute for each in ops.implementations("dense") if each.name == implementation), ops.dense)
    flops = 2 * rows * depth * columns
    return Work(inputs, flops, by_ops(inputs, define), lambda _, x, w: x @ w.T, lambda x, w: x @ w.T, "dense")


def dense_int8(rows: int, depth: int, columns: int) -> Work:
    """BLAS has no integers. NumPy's quickest way is through float32, which is exact for these."""
    inputs = whole_numbers((rows, depth), (columns, depth), dtype="int8")
    return Work(
        inputs,
        2 * rows * depth * columns,
        by_ops(inputs, lambda x, w: ops.dense(x, w, out_dtype="int32")),
        lambda _, x, w: (x.astype("float32") @ w.astype("float32").T).astype("int32"),
        lambda x, w: x.cast("int32") @ w.cast("int32").T,
        out_dtype="int32",
    )


def dense_float16(rows: int, depth: int, columns: int) -> Work:
    """The sums are exact in float32. The tolerance is for rounding them to float16, as a library may do twice."""
    inputs = whole_numbers((rows, depth), (columns, depth), dtype="float16")
    return Work(
        inputs,
        2 * rows * depth * columns,
        by_ops(inputs, ops.dense),
        lambda _, x, w: x @ w.T,
        tolerance=2**-10,
        out_dtype="float16",
        pytorch=lambda _, x, w: x @ w.T,
    )


def batched_matmul(batch: tuple[int, ...], rows: int, depth: int, columns: int) -> Work:
    inputs = whole_numbers((*batch, rows, depth), (*batch, depth, columns))
    flops = 2 * math.prod(batch) * rows * depth * columns
    return Work(inputs, flops, by_ops(inputs, ops.matmul), lambda _, a, b: a @ b, lambda a, b: a @ b)


def softmax(rows: int, columns: int) -> Work:
    def by_numpy(xp: Any, x: Array) -> Array:
        y = x - x.max(-1, keepdims=True)
        xp.exp(y, out=y)
        y /= y.sum(-1, keepdims=True)
        return y

    inputs = normal((rows, columns))
    build = by_ops(inputs, ops.softmax)
    return Work(inputs, 0, build, by_numpy, lambda x: x.softmax(-1), tolerance=1e-5, pytorch=lambda _, x: x.softmax(-1))


def layer_norm(rows: int, columns: int) -> Work:
    def by_numpy(xp: Any, x: Array, scale: Array, bias: Array) -> Array:
        y = x - x.mean(-1, keepdims=True)
        y /= xp.sqrt(xp.einsum("ij,ij->i", y, y)[:, None] / columns + 1e-5)
        y *= scale
        y += bias
        return y

    inputs = normal((rows, columns), (columns,), (columns,))
    build = by_ops(inputs, ops.layer_norm)
    return Work(
        inputs,
        0,
        build,
        by_numpy,
        lambda x, scale, bias: x.layernorm() * scale + bias,
        tolerance=1e-5,
        pytorch=lambda torch, x, scale, bias: torch.layer_norm(x, (columns,), scale, bias),
    )


def attention(heads: int, tokens: int, features: int, causal: bool) -> Work:
    def by_numpy(xp: Any, query: Array, key: Array, value: Array) -> Array:
        scores = query * features**-0.5 @ key.swapaxes(-1, -2)
        if causal:
            scores += xp.asarray(mask)
        scores -= scores.max(-1, keepdims=True)
        xp.exp(scores, out=scores)
        return scores @ value / scores.sum(-1, keepdims=True)

    mask = np.where(np.tri(tokens, dtype=bool), 0, -np.inf).astype(np.float32)
    inputs = normal(*[(heads, tokens, features)] * 3)
    build = by_ops(inputs, lambda query, key, value: ops.fused_attention(query, key, value, causal))
    flops = 2 * heads * tokens * (tokens + 1 if causal else 2 * tokens) * features
    return Work(inputs, flops, build, by_numpy, tolerance=1e-5)


def row_sums(rows: int, columns: int) -> Work:
    inputs = whole_numbers((rows, columns))
    build = by_ops(inputs, lambda x: ops.sum(x, -1))
    return Work(inputs, 0, build, lambda _, x: x.sum(-1), lambda x: x.sum(-1), pytorch=lambda _, x: x.sum(-1))


def transpose(rows: int, columns: int) -> Work:
    inputs = whole_numbers((rows, columns))
    build = by_ops(inputs, ops.transpose)
    return Work(inputs, 0, build, lambda _, x: x.T.copy(order="C"), pytorch=lambda _, x: x.T.contiguous())


def add_relu(size: int) -> Work:
    def by_numpy(xp: Any, a: Array, b: Array) -> Array:
        y = a + b
        return xp.maximum(y, 0, out=y)

    inputs = whole_numbers((size,), (size,))
    return Work(inputs, 0, by_ops(inputs, lambda a, b: ops.relu(ops.add(a, b))), by_numpy, lambda a, b: (a + b).relu())


def lstm(steps: int, hidden: int) -> Work:
    """The states `h` are compared. Each depends on the states `c`."""
    gates, weights = normal((steps, 1, 4, hidden), (4, hidden, hidden))

    def by_numpy(xp: Any, gates: Array, weights: Array) -> Array:
        h, c = xp.zeros((2, steps, 1, hidden), gates.dtype)
        stacked = weights.reshape(-1, hidden)
        for t in range(1, steps):
            total = (stacked @ h[t - 1, 0]).reshape(4, hidden) + gates[t, 0]
            admit, _, keep, show = 1 / (1 + xp.exp(-total))
            c[t] = keep * c[t - 1] + admit * xp.tanh(total[1])
            h[t] = show * xp.tanh(c[t])
        return h

    def build(target: cw.Target) -> cw.Module:
        on_cpu, lanes = target.capabilities.device_class == "cpu", target.capabilities.vector_bytes // 4
        s, (x, w, h, _) = scans.lstm_in_vectors(hidden, lanes) if on_cpu else scans.lstm(hidden)
        return cw.build(s, [x, w, h], target)

    return Work(
        [gates, weights / hidden**0.5], 8 * (steps - 1) * hidden**2, build, by_numpy, tolerance=1e-5, passes=steps - 1
    )


def conv2d(channels: int, side: int, batch: int = 1) -> Work:
    """3x3 filters, padded by one."""

    def by_numpy(xp: Any, x: Array, w: Array) -> Array:
        padded = xp.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
        patches = xp.stack([padded[..., i : i + side, j : j + side] for i in range(3) for j in range(3)], 2)
        return (w.reshape(channels, -1) @ patches.reshape(batch, -1, side * side)).reshape(x.shape)

    inputs = whole_numbers((batch, channels, side, side), (channels, channels, 3, 3))
    build = by_ops(inputs, lambda x, w: ops.conv2d(x, w, padding=1))
    flops = 18 * batch * (channels * side) ** 2
    return Work(inputs, flops, build, by_numpy, lambda x, w: x.conv2d(w, padding=1))
