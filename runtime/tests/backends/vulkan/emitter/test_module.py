"""What a module declares, and how it reads. No device is needed."""

import re
import subprocess

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.backends.vulkan.emitter.float_controls import offered_controls, with_float_controls
from crosswarp.spirv.grammar import Op
from crosswarp.spirv.instructions import decode, encode, id_bound, read_string
from crosswarp.tir.dtype import SCALAR_NAMES, DType

CONTROLS = "vulkan -signed_zero_inf_nan_widths=16,32 -denormal_widths=32"


def cube(dtype, name="a"):
    ib = tir.ir_builder.create()
    a = ib.argument(name, (4,), dtype)
    a[0] = a[1] * a[1] * a[1]
    return ib


def declared(module):
    return set(re.findall(r'Op(?:Capability|Extension) "?(\w+)', module.get_source())) - {"Shader"}


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("float32", set()),
        ("uint8", {"Int8", "StorageBuffer8BitAccess", "SPV_KHR_8bit_storage"}),
        ("int16", {"Int16", "StorageBuffer16BitAccess"}),
        ("float16", {"Float16", "StorageBuffer16BitAccess"}),
        ("int64", {"Int64"}),
        ("float64", {"Float64"}),
    ],
)
def test_only_what_is_used_is_declared(write, dtype, expected):
    assert declared(write(cube(dtype))) == expected


def test_a_buffer_that_is_only_read_may_be_the_one_that_is_written(write):
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (1,)), ib.argument("b", (1,))
    b[0] = a[0]
    assert re.findall(r"OpDecorate %(\w+) ([A-Za-z]+)$", write(ib).get_source(), re.MULTILINE)[-2:] == [
        ("a", "Aliased"),
        ("b", "Aliased"),
    ]


def test_float_controls_are_asked_for_where_offered_and_wanted(write):
    strict = write(cube("float32"), CONTROLS)
    assert declared(strict) == {"SignedZeroInfNanPreserve", "DenormPreserve", "SPV_KHR_float_controls"}
    assert re.findall(r"OpExecutionMode \S+ (\w+Preserve \d+)", strict.get_source()) == [
        "DenormPreserve 32",
        "SignedZeroInfNanPreserve 16",
        "SignedZeroInfNanPreserve 32",
    ]
    assert strict.get_source().count("NoContraction") == 2
    assert declared(write(cube("int32"), CONTROLS)) == set()
    fast = write(cube("float32"), CONTROLS, fast_math=True)
    assert declared(fast) == set()
    assert "NoContraction" not in fast.get_source()


def test_float_controls_can_be_exchanged_in_a_finished_module(write):
    bare, strict = (write(cube("float32"), text).kernels[0].spirv for text in ("vulkan", CONTROLS))
    assert with_float_controls(strict, frozenset()) == bare != strict
    assert with_float_controls(strict, offered_controls(cw.Target(CONTROLS).capabilities)) == strict


@pytest.mark.parametrize("name", ["größe", "a.b", "7", "", 'x"\nOpReturn\\', "int32", "a\0b", "n" * 300_000], ids=len)
def test_any_name_stays_text(write, name):
    (kernel,) = write(cube("int32", name)).kernels
    instructions = decode(kernel.spirv)
    names = [read_string(each.operands[1:])[0] for each in instructions if each.opcode == Op.Name]
    assert name[:1024].replace("\0", "_") in names
    assert len(kernel.source.splitlines()) == len(instructions)


def test_khronos_assembler_reads_the_source_back_to_the_same_module(write, tmp_path):
    ib = tir.ir_builder.create()
    n = ib.scalar("n")
    buffers = [ib.argument(f'"{dtype}', (8,), dtype) for dtype in SCALAR_NAMES[1:]]
    tx = ib.thread("threadIdx.x", 2)
    with ib.for_range(0, n, kind="unroll"), ib.if_scope(tx < 1):
        for out in buffers:
            kind = DType(out.dtype)
            tiny = float(np.finfo(kind).smallest_subnormal) if kind.is_float else None
            for i, value in enumerate([np.inf, -np.inf, np.nan, -0.0, 1 / 27, tiny] if tiny else kind.limits):
                out[i] = value
    buffers[2][0] = tir.Binary("min", n, tx)
    (kernel,) = write(ib, CONTROLS).kernels
    path = tmp_path / "assembled.spv"
    subprocess.run(["spirv-as", "--target-env", "vulkan1.1", "-o", path, "-"], input=kernel.source.encode(), check=True)

    def canonical(binary):
        """Khronos's disassembly, with ids numbered in order of appearance."""
        text = subprocess.check_output(["spirv-dis", "--raw-id", "--no-header", "--no-indent", "-"], input=binary)
        ids = {}
        return re.sub(r"%\d+", lambda found: f"%{ids.setdefault(found[0], len(ids))}", text.decode())

    assert canonical(path.read_bytes()) == canonical(kernel.spirv)


def test_decoding_is_the_inverse_of_encoding_and_refuses_damage(write):
    binary = write(cube("int32")).kernels[0].spirv
    assert encode(decode(binary), id_bound(binary)) == binary
    for damaged in (b"", binary[1:], binary[4:], binary[:24], binary + bytes(4)):
        with pytest.raises(cw.CompileError, match="SPIR-V"):
            decode(damaged)
