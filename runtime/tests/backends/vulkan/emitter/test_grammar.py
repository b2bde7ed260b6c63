import json
from enum import IntEnum
from pathlib import Path

import pytest

from crosswarp.backends.vulkan.language import SPIRV
from crosswarp.spirv import grammar
from crosswarp.spirv.disassemble import COMPUTATION, OPERANDS
from crosswarp.spirv.opcodes import NAMES

HEADERS = Path("/usr/include/spirv/unified1")
ENUMS = [each for each in vars(grammar).values() if isinstance(each, type) and each.__module__ == grammar.__name__]

pytestmark = pytest.mark.skipif(not HEADERS.exists(), reason="needs Debian's spirv-headers")


def khronos(name):
    return json.loads((HEADERS / f"{name}.grammar.json").read_text())


def numbers(name):
    if name == "Glsl":
        return {each["opname"]: each["opcode"] for each in khronos("extinst.glsl.std.450")["instructions"]}
    core = khronos("spirv.core")
    if name == "Op":
        return {each["opname"].removeprefix("Op"): each["opcode"] for each in core["instructions"]}
    kinds = (each for each in core["operand_kinds"] if each["kind"] == name)
    return {each["enumerant"]: int(str(each["value"]), 0) for kind in kinds for each in kind["enumerants"]}


def is_newer(name):
    """Than Debian 12's grammar. A current spirv-val judges the kernels that have these."""
    return any(part in name for part in ("Matrix", "BFloat16", "MajorKHR"))


@pytest.mark.parametrize("enum", ENUMS, ids=lambda enum: enum.__name__)
def test_numbers_are_those_of_the_khronos_grammar(enum: type[IntEnum]):
    ours = {name.rstrip("_"): int(value) for name, value in enum.__members__.items()}
    theirs = numbers(enum.__name__)
    ours = {name: value for name, value in ours.items() if name in theirs or not is_newer(name)}
    assert ours == {name: theirs[name] for name in ours}


def test_the_readers_opcodes_are_those_of_the_khronos_grammar():
    """Only an extension's instruction can be newer than the installed grammar."""
    theirs = numbers("Op")
    newer = {opcode for opcode, name in NAMES.items() if name not in theirs}
    assert all(opcode >= 4096 and opcode not in theirs.values() for opcode in newer)
    assert all(theirs[name] == opcode for opcode, name in NAMES.items() if opcode not in newer)
    assert len(set(NAMES.values())) == len(NAMES)


def test_the_disassembler_knows_each_instructions_operands():
    core = khronos("spirv.core")
    assert int(core["magic_number"], 16) == grammar.MAGIC
    spelling = {
        "IdResultType": "type",
        "IdResult": "result",
        "LiteralString": "string",
        "LiteralInteger": "number",
        "LiteralContextDependentNumber": "value",
        "LiteralExtInstInteger": "Glsl",
    }
    signatures = {each["opcode"]: each.get("operands", []) for each in core["instructions"]}
    for op in (op for op in grammar.Op if op in signatures or not is_newer(op.name)):
        ours = [getattr(kind, "__name__", kind) for kind in OPERANDS.get(op, COMPUTATION)]
        required = [operand["kind"] for operand in signatures[op] if "quantifier" not in operand]
        theirs = [spelling.get(kind, "id" if kind.startswith("Id") else kind) for kind in required]
        assert (ours + ours[-1:] * len(theirs))[: len(theirs)] == theirs, op.name


def test_every_native_function_of_the_language_has_a_number():
    natives = {*SPIRV.natives.values(), *SPIRV.partial_natives.values(), *SPIRV.fast_natives.values()}
    assert natives - {*grammar.Glsl.__members__, *(f"Op{op.name}" for op in grammar.Op)} == set()
