"""Evaluate expressions of OpenCL C, GLSL or CUDA on the engine, as a device that flushes or takes the worst case."""

import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from crosswarp.engine import cuda_c, opencl_c
from crosswarp.engine.launch import Binding, Launch, Packed, Source
from crosswarp.engine.run import run
from runtime.tests.engine.opencl_launches import spelling, view

WIDTH = 8
_HALVES = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable"
_GLSL_EXTENSIONS = "EXT_shader_explicit_arithmetic_types KHR_shader_subgroup_arithmetic KHR_shader_subgroup_shuffle"


@cache
def shader(text):
    with TemporaryDirectory() as folder:
        extensions = "".join(f"#extension GL_{each} : require\n" for each in _GLSL_EXTENSIONS.split())
        Path(folder, "k.comp").write_text(f"#version 450\n{extensions}{text}")
        command = ["glslangValidator", "--target-env", "vulkan1.2", "k.comp", "-o", "k.spv"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout
        return Source(Path(folder, "k.spv").read_bytes(), "main", "k")


def _source(api, real, count, preface, expressions, may_fuse):
    real = real.replace("half", "float16_t") if api == "vulkan" else real
    lines = [f"{real} x = xs[i], y = ys[i], z = zs[i], t; {preface}"]
    lines += [f"outs[{row * count} + i] = {real}({each});" for row, each in enumerate(expressions)]
    body, names = "\n".join(lines), ("xs", "ys", "zs", "outs")
    if api == "vulkan":
        buffers = "".join(
            f"layout(binding = {n}) buffer B{n} {{ {real} {each}[]; }};\n" for n, each in enumerate(names)
        )
        return shader(
            f"layout(local_size_x = {count}) in;\n{buffers}void main() {{ uint i = gl_LocalInvocationIndex;\n{body}\n}}"
        )
    parameters = ", ".join(f"{'global ' * (api == 'opencl')}{real}* {each}" for each in names)
    if api == "opencl":
        body = body.replace(f"= {real}(", "= (")
        text = f"{_HALVES}\nkernel void k({parameters}) {{ int i = get_local_id(0);\n{body}\n}}"
        return opencl_c.source_of(text, "k", options=["-cl-std=CL2.0"], may_fuse=may_fuse)
    text = f'extern "C" __global__ void k({parameters}) {{ int i = threadIdx.x;\n{body}\n}}'
    return cuda_c.source_of(text, "k", may_fuse=may_fuse)


def evaluate(api, expressions, x, y=None, z=None, *, preface="", **device):
    """Each expression of `x`, `y` and `z`, with a thread for each element. `device` has fields of `Source`."""
    source = _source(api, spelling(x.dtype), len(x), preface, expressions, bool(device.get("worst_case")))
    arrays = [x, x if y is None else y, x if z is None else z, np.zeros((len(expressions), len(x)), x.dtype)]
    views = [view(name, each) for name, each in zip("xyzo", arrays, strict=True)]
    slots = {
        Binding(0, n) if api == "vulkan" else n: Packed(bytes(8), {0: each}) if api == "cuda" else each
        for n, each in enumerate(views)
    }
    outcome = run(replace(source, **device), Launch((1,), (len(x),), slots, 32 if api == "cuda" else WIDTH))
    assert not outcome.findings, "\n".join(map(str, outcome.findings))
    return dict(zip(expressions, views[-1].memory.data.view(x.dtype).reshape(len(expressions), -1), strict=True))
