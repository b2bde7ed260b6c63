"""The rows of the benchmark, with their goals. `python -m benchmarks.rows ROW FILE` measures one in this process."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from benchmarks import compiling, launches, work
from benchmarks.contestants import WrongResult
from benchmarks.kernels import gpu_row, kernel_row, vulkan_beside_cuda
from benchmarks.race import Missing
from benchmarks.results import Result


@dataclass(frozen=True)
class Row:
    title: str
    measure: Callable[[], Result]
    by_default: bool = True


def _row(title: str, target: str, make: Callable[[], work.Work], **goals: float | None) -> Row:
    return Row(f"{title}, {target}", lambda: kernel_row(target, make(), goals))


def _on_gpu(title: str, make: Callable[[], work.Work], goal: float | None = None) -> Row:
    return Row(title, lambda: gpu_row(make, goal), by_default=False)


def _beside_usual(rows: int, depth: int, columns: int) -> Row:
    def measure() -> Result:
        usual = "our usual size"
        own = {usual: (work.dense(*_USUAL), None)}
        return kernel_row("opencl", work.dense(rows, depth, columns), {usual: 0.7, "NumPy": None}, own)

    return Row(f"Dense {rows}x{depth}x{columns}, opencl", measure)


def _beside_naive() -> Result:
    own = {"a thread an output": (work.dense(*_USUAL, "dense_naive.generic"), None)}
    return kernel_row("vulkan", work.dense(*_USUAL), dict.fromkeys(own, 6), own, share_goal=0.1)


_USUAL, _LARGE = (128, 1024, 1000), (4096, 4096, 4096)

ROWS = {
    "dense": _row("Dense 128x1024x1000", "opencl", lambda: work.dense(*_USUAL), NumPy=1.2, CLBlast=3, tinygrad=3),
    "dense-1": _row(
        "Dense 1x1024x1000", "opencl", lambda: work.dense(1, 1024, 1000), NumPy=None, CLBlast=2, tinygrad=2
    ),
    "dense-4096": _row("Dense 1x4096x4096", "opencl", lambda: work.dense(1, 4096, 4096), NumPy=0.9),
    "dense-ragged": _beside_usual(127, 1023, 1001),
    "dense-1280": _beside_usual(1280, 1024, 1000),
    "dense-cpu": _row("Dense 128x1024x1000", "cpu", lambda: work.dense(*_USUAL), NumPy=1),
    "dense-vulkan": Row("Dense 128x1024x1000, vulkan", _beside_naive),
    "dense-int8": _row(
        "Dense int8 128x1024x1000", "opencl", lambda: work.dense_int8(*_USUAL), NumPy=1.2, tinygrad=None
    ),
    "softmax": _row("Softmax 1024x1024", "opencl", lambda: work.softmax(1024, 1024), NumPy=2, tinygrad=1),
    "layer-norm": _row("Layer norm 1024x1024", "opencl", lambda: work.layer_norm(1024, 1024), NumPy=2, tinygrad=1),
    "matmul": _row(
        "512 matmuls 1x128x128", "opencl", lambda: work.batched_matmul((64, 8), 1, 128, 128), NumPy=1, tinygrad=1
    ),
    "matmul-square": _row(
        "16 matmuls 128x128x128", "opencl", lambda: work.batched_matmul((16,), 128, 128, 128), NumPy=1.1, tinygrad=1
    ),
    "attention": _row("Causal attention 12x1024x64", "opencl", lambda: work.attention(12, 1024, 64, True), NumPy=2),
    "attention-full": _row("Attention 12x1024x64", "opencl", lambda: work.attention(12, 1024, 64, False), NumPy=2),
    "lstm": _row("LSTM, 128 steps of 576", "opencl", lambda: work.lstm(128, 576), NumPy=1.1),
    "conv2d": _row("Conv2d 3x3 of 64x56x56", "opencl", lambda: work.conv2d(64, 56), NumPy=1.2, tinygrad=None),
    "sum": _row("Row sums 1024x1024", "opencl", lambda: work.row_sums(1024, 1024), NumPy=None, tinygrad=None),
    "add-relu": _row("Add and relu of 2^20", "opencl", lambda: work.add_relu(2**20), NumPy=None, tinygrad=None),
    "launch-opencl": Row("A launch and a wait, opencl", lambda: launches.launch_row("opencl", False)),
    "launch-vulkan": Row("A launch and a wait, vulkan", lambda: launches.launch_row("vulkan", False)),
    "queue-opencl": Row("A queued launch, opencl", lambda: launches.launch_row("opencl", True)),
    "queue-vulkan": Row("A queued launch, vulkan", lambda: launches.launch_row("vulkan", True)),
    "memory-opencl": Row("Memory over 100,000 launches, opencl", lambda: launches.memory_row("opencl")),
    "memory-vulkan": Row("Memory over 100,000 launches, vulkan", lambda: launches.memory_row("vulkan")),
    "lowering": Row("Schedule to source, large-batch dense", compiling.lowering_row),
    "stages": Row("Lowering of fused stages", compiling.stages_row),
    "suite": Row("The default suites", compiling.suite_row, by_default=False),
}

GPU_ROWS = {
    "gpu-dense": _on_gpu("Dense 128x1024x1000", lambda: work.dense(*_USUAL)),
    "gpu-dense-4096": _on_gpu("Dense 4096x4096x4096", lambda: work.dense(*_LARGE), 0.95),
    "gpu-dense-float16": _on_gpu("Dense float16 4096x4096x4096", lambda: work.dense_float16(*_LARGE), 0.8),
    "gpu-dense-vulkan": Row(
        "Dense 4096x4096x4096, vulkan", lambda: vulkan_beside_cuda(lambda: work.dense(*_LARGE), 0.85), False
    ),
    "gpu-dense-1": _on_gpu("Dense 1x8192x8192", lambda: work.dense(1, 8192, 8192)),
    "gpu-dense-int8": _on_gpu("Dense int8 4096x4096x4096", lambda: work.dense_int8(*_LARGE)),
    "gpu-matmul": _on_gpu("1024 matmuls 128x128x128", lambda: work.batched_matmul((1024,), 128, 128, 128)),
    "gpu-conv2d": _on_gpu("Conv2d 3x3 of 32x64x56x56", lambda: work.conv2d(64, 56, 32)),
    "gpu-softmax": _on_gpu("Softmax 16384x4096", lambda: work.softmax(16384, 4096)),
    "gpu-layer-norm": _on_gpu("Layer norm 16384x4096", lambda: work.layer_norm(16384, 4096)),
    "gpu-sum": _on_gpu("Row sums 16384x4096", lambda: work.row_sums(16384, 4096)),
    "gpu-add-relu": _on_gpu("Add and relu of 2^26", lambda: work.add_relu(2**26)),
    "gpu-transpose": _on_gpu("Transpose 8192x8192", lambda: work.transpose(8192, 8192)),
    "gpu-lstm": _on_gpu("LSTM, 128 steps of 576", lambda: work.lstm(128, 576)),
    **{
        f"gpu-{name}-{kind}": Row(f"{title}, {kind}", partial(launches.launch_row, kind, queued, gpu=True), False)
        for name, title, queued in (("launch", "A launch and a wait", False), ("queue", "A queued launch", True))
        for kind in ("cuda", "vulkan", "opencl")
    },
}
ROWS |= GPU_ROWS


def measure(name: str) -> Result:
    try:
        return ROWS[name].measure()
    except Missing as reason:
        return Result(not_run=str(reason))
    except WrongResult as mistake:
        return Result(error=str(mistake))


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(asdict(measure(sys.argv[1]))))
