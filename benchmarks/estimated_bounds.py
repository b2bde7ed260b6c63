"""Count the right kernels that an estimated bound accuses, and the planted faults that it catches.

    python -m benchmarks.estimated_bounds [--seed N] [kernel ...]

The kernels of estimated_bounds.cu run on the CUDA device, with only a NumPy reference. A fault counts where it changes
some bit of the result.
"""

import argparse
import contextlib
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import crosswarp as cw
from crosswarp import testing
from crosswarp.conformance.comparison import Comparison, Mismatch, Record, listening
from crosswarp.conformance.evidence import Evidence

Array = np.ndarray[Any, Any]

ROWS = 16
LENGTHS = (33, 256, 2048)
RIGHT = ("forwards", "backwards", "tree", "other formula")
FAULTS = ("dropped term", "off by one", "float16 accumulator")
TYPES = {
    "float32": ("float", np.float32, None),
    "float16": ("__half", np.float16, None),
    'float16, `precision="float32"`': ("__half", np.float16, "float32"),
    "bfloat16": ("__nv_bfloat16", ml_dtypes.bfloat16, None),
}
COMPUTE_IN_THEIR_TYPE = ("attention", "polynomial")
"""In their other formula."""

DATA: dict[str, Callable[[np.random.Generator, tuple[int, ...]], Array]] = {
    "normal": lambda random, shape: random.standard_normal(shape),
    "positive": lambda random, shape: random.random(shape),
    "sorted": lambda random, shape: np.sort(random.standard_normal(shape)),
    "far from zero": lambda random, shape: 4 + random.standard_normal(shape) / 4,
    "many scales": lambda random, shape: random.standard_normal(shape) * 2 ** random.uniform(-12, 2, shape),
    "two values": lambda random, shape: random.choice([0.1, 0.7], shape, p=[0.9, 0.1]),
}


def _softmax(x: Array) -> Array:
    e = np.exp(x - x.max(1, keepdims=True))
    return np.asarray(e / e.sum(1, keepdims=True))


def _layer_norm(x: Array, w: Array, y: Array) -> Array:
    return np.asarray((y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5) * w)


SUMS: dict[str, Callable[..., Array]] = {
    "sum": lambda x, w: x.sum(1),
    "gemv_accumulating": lambda x, w, y: 0.7 * (x @ w) + 0.3 * y,
    "gram_matrix": lambda x, w: x @ x.T,
    "variance": lambda x, w: x.var(1),
    "layer_norm_in_place": _layer_norm,
    "softmax": lambda x, w: _softmax(x),
    "attention": lambda x, w: _softmax(x) @ w,
    "prefix_sum": lambda x, w: x.cumsum(1)[:, np.arange(1, 9) * (x.shape[1] // 8) - 1],
}
ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "second_difference": lambda x, w: np.diff(np.pad(x, ((0, 0), (1, 1)), "edge"), 2),
    "gelu": lambda x, w: x / (1 + np.exp(-((8 / np.pi) ** 0.5) * (x + 0.044715 * x**3))),
    "softplus": lambda x, w: np.logaddexp(0, x),
    "polynomial": lambda x, w: x * x / 4 - x * w + w,
    "quantize": lambda x, w: np.floor(7 * x / abs(x).max(1, keepdims=True) + 0.5),
}


@dataclass(frozen=True)
class Outcome:
    kernel: str
    dtype: str
    data: str
    length: int
    way: str
    verdict: str
    """`pass`, `weak`, `fail`, or `refused` where the bound would accept all zeros."""
    error_ratio: float


def outcomes(
    name: str, dtype: str, datas: Iterable[str] = DATA, lengths: Sequence[int] = LENGTHS, seed: int = 0
) -> Iterator[Outcome]:
    spelling, host_type, precision = TYPES[dtype]
    module = cw.load_kernel(Path(__file__).with_suffix(".cu"), f"{name}<{spelling}>").bind(ROWS, 1)
    dev, reference = cw.device("cuda"), (SUMS | ELEMENTWISE)[name]
    ways = [*RIGHT, *FAULTS] if name in SUMS else [RIGHT[0], RIGHT[-1], *FAULTS[:2]]
    if precision and name in COMPUTE_IN_THEIR_TYPE:
        ways.remove(RIGHT[-1])
    for data, length in itertools.product(datas, lengths if name in SUMS else lengths[:2]):
        random = np.random.default_rng([seed, length])
        x, w, y = (DATA[data](random, shape).astype(host_type) for shape in ((ROWS, length), (length,), (ROWS, length)))
        start = {"gemv_accumulating": y[:, 0].copy(), "layer_norm_in_place": y}.get(name, ...)
        right = b""
        for way in ways:
            records: list[Record] = []
            inputs = [x, w, start, length, [*RIGHT, *FAULTS].index(way)]
            with listening(records.append), contextlib.redirect_stdout(io.StringIO()):
                try:
                    testing.assert_conforms(
                        module, dev, inputs, lambda *args: reference(*args[:-2]), precision=precision
                    )
                    is_weak = any(isinstance(each, Evidence) and each.answers["bound"] for each in records)
                    verdict = "weak" if is_weak else "pass"
                except Mismatch:
                    verdict = "fail"
                except cw.ArgumentError:
                    verdict = "refused"
            comparison = next(each for each in records if isinstance(each, Comparison))
            right = right or comparison.actual.tobytes()
            if way in RIGHT or comparison.actual.tobytes() != right:
                yield Outcome(name, dtype, data, length, way, verdict, comparison.error_ratio)


def table(found: Sequence[Outcome]) -> str:
    lines = ["| Kernels | Arrays | Cases | Fail | Weak pass or refused | Pass |", "|---|---|---|---|---|---|"]
    for title, ways in (("Right", RIGHT), *((each.capitalize(), (each,)) for each in FAULTS)):
        for dtype in TYPES:
            n = Counter(each.verdict for each in found if each.way in ways and each.dtype == dtype)
            lines.append(
                f"| {title} | {dtype} | {n.total()} | {n['fail']} | {n['weak'] + n['refused']} | {n['pass']} |"
            )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*", default=[*SUMS, *ELEMENTWISE])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    found = []
    for name, dtype in itertools.product(options.kernels, TYPES):
        for outcome in outcomes(name, dtype, seed=options.seed):
            found.append(outcome)
            if outcome.verdict == ("fail" if outcome.way in RIGHT else "pass"):
                print(outcome, flush=True)
    print(table(found))


if __name__ == "__main__":
    main()
