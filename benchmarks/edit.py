"""The time from `pytest` to its verdict on a kernel file that was just edited, beside `pytest` on an empty test.

    python -m benchmarks.edit

The two take turns. Each edit changes a constant, so no cache has the kernel. Every other one removes its barrier.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.default_run import with_caches

GOAL, ROUNDS = 3, 6
_TEST = """from pathlib import Path

import crosswarp as cw
from crosswarp import testing


def test_reverse(dev):
    reverse = cw.load_kernel(Path(__file__).with_name("{file}"))
    x = testing.random_data(64)
    y = cw.nd.empty(64, "float32", dev)
    reverse(1, 64, cw.nd.array(x, dev), y)
    testing.assert_allclose(y.numpy(), x[::-1] + {constant})
"""
_KERNELS = {
    ("cuda", "reverse.cu", "__syncthreads();"): """__global__ void reverse(const float* x, float* y) {
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    %s
    y[threadIdx.x] = tile[63 - threadIdx.x] + %d;
}""",
    (
        "opencl",
        "reverse.cl",
        "barrier(CLK_LOCAL_MEM_FENCE);",
    ): """kernel void reverse(global float* x, global float* y) {
    local float tile[64];
    tile[get_local_id(0)] = x[get_local_id(0)];
    %s
    y[get_local_id(0)] = tile[63 - get_local_id(0)] + %d;
}""",
    ("vulkan", "reverse.comp", "barrier();"): """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
shared float tile[64];
void main() {
    tile[gl_LocalInvocationID.x] = x[gl_LocalInvocationID.x];
    %s
    y[gl_LocalInvocationID.x] = tile[63 - gl_LocalInvocationID.x] + %d;
}""",
}


def _seconds(folder: Path, verdict: str, *arguments: str) -> float:
    command, variables = [sys.executable, "-m", "pytest", "-q", *arguments], with_caches(folder / "caches")
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if verdict not in done.stdout:
        raise SystemExit(f"{done.stdout}{done.stderr}\nexpected {verdict!r}, so this time shows nothing")
    return seconds


def main() -> None:
    print(f"| File | Empty test | Edited kernel | Ratio | Goal of {GOAL} |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test_empty.py").write_text("def test_empty():\n    pass\n")
        for (kind, file, barrier), text in _KERNELS.items():
            rounds = []
            for constant in range(1 + ROUNDS):
                is_racy = constant % 2
                (folder / file).write_text(text % ("" if is_racy else barrier, constant))
                # Python would take a test of the same size and second for the one that it has compiled.
                test = folder / f"test_{kind}_{constant}.py"
                test.write_text(_TEST.format(file=file, constant=constant))
                empty = _seconds(folder, "1 passed", "test_empty.py")
                edited = _seconds(folder, "race on shared" if is_racy else "1 passed", test.name, f"--targets={kind}")
                rounds.append((empty, edited, edited / empty))
            empty, edited, ratio = map(statistics.median, zip(*rounds[1:], strict=True))  # The first fills the caches.
            verdict = "Met" if ratio <= GOAL else "Missed"
            print(f"| `{file}` | {empty:.2f} s | {edited:.2f} s | {ratio:.1f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
