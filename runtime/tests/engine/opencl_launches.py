"""Launch OpenCL C on the engine, with no device or signature in between."""

import numpy as np

from crosswarp.engine import opencl_c
from crosswarp.engine.launch import Launch, Memory, Packed, Shared, View
from crosswarp.engine.run import run


def view(name, array):
    return View(name, Memory(array.reshape(-1).view(np.uint8).copy()), 0, array.nbytes, array.itemsize)


def findings_of(text, grid, block, *, width=8, seed=0, files=None, **values):
    """Of kernel `k`. `values` has its arguments in order, and arrays among them get the results."""
    arguments = {}
    for position, (name, value) in enumerate(values.items()):
        if isinstance(value, np.ndarray):
            arguments[position] = view(name, value)
        else:
            arguments[position] = value if isinstance(value, Shared) else Packed(value.tobytes())
    shape = [(each,) if isinstance(each, int) else each for each in (grid, block)]
    outcome = run(opencl_c.source_of(text, "k", files=files), Launch(*shape, arguments, width, seed))
    for value, argument in zip(values.values(), arguments.values(), strict=True):
        if isinstance(argument, View):
            value.reshape(-1).view(np.uint8)[:] = argument.memory.data
    return outcome.findings


def launch(text, grid, block, **values):
    findings = findings_of(text, grid, block, **values)
    assert not findings, "\n".join(map(str, findings))


def spelling(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return {2: "half", 4: "float", 8: "double"}[dtype.itemsize]
    return "u" * (dtype.kind == "u") + {1: "char", 2: "short", 4: "int", 8: "long"}[dtype.itemsize]


def evaluate(expressions, dtype, *, preface="", width=8, **inputs):
    """Each expression, with a thread for each element of the inputs. One kernel serves all, to save time."""
    [count] = {len(each) for each in inputs.values()}
    out = np.zeros((len(expressions), count), dtype)
    parameters = [f"global {spelling(each.dtype)}* {name}_" for name, each in (inputs | {"out": out}).items()]
    lines = [
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable",
        f"kernel void k({', '.join(parameters)}) {{ int i = get_global_id(0); {preface}",
        *(f"{spelling(each.dtype)} {name} = {name}_[i];" for name, each in inputs.items()),
        *(f"out_[{row * count} + i] = ({expression});" for row, expression in enumerate(expressions)),
        "}",
    ]
    launch("\n".join(lines), 1, count, width=width, **inputs, out=out)
    return dict(zip(expressions, out, strict=True))
