"""Built-in functions of OpenCL C that Clang does not declare, or that llvm-spirv does not translate as devices do.

A declaration hides Clang's own of that name. The definitions are inlined, and take the line of their call.
"""

import re
from collections.abc import Callable, Iterator
from itertools import product

_DECLARED = "__attribute__((overloadable, convergent))"
_DEFINED = "static inline __attribute__((overloadable, always_inline, nodebug))"
_WORKGROUP, _DEVICE = 2, 1

_FENCES = ("barrier", "work_group_barrier", "sub_group_barrier", "mem_fence", "read_mem_fence", "write_mem_fence")
_CHOICES = " else ".join(f"if (__cw_flags == {flags}) NAME({flags}, ##__VA_ARGS__);" for flags in range(8))
_VARYING_FLAGS = "".join(
    f"#define {name}(flags, ...) ({{ uint __cw_flags = (flags) & 7; {_CHOICES.replace('NAME', name)} }})\n"
    for name in _FENCES
)
"""Threads that differ in them then diverge."""
# Each number is a table from Clang's values to SPIR-V's.
_VARYING_FENCE = f"""{_DECLARED} void __spirv_MemoryBarrier(int, int);
#define atomic_work_item_fence(flags, order, scope) __spirv_MemoryBarrier(0x30124 >> 4 * (int)(scope) & 7, \\
    (int)((0xBA983210 >> 4 * ((flags) & 7) & 15) << 8 | 0x100804020000 >> 8 * (int)(order) & 0xFF))
"""
_INLINED = "#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)\n"


def with_workarounds(text: str) -> str:
    """llvm-spirv crashes at a fence with variable operands, and if both a kernel and a function take a sampler."""
    inlined = f"{_INLINED}{text}#pragma clang attribute pop\n" if "sampler_t" in text else text
    return _VARYING_FLAGS + _VARYING_FENCE + inlined


def prelude(text: str) -> str:
    """What this text may need. Most need nothing, and parsing it all would take longer than parsing a kernel."""
    return "".join(f"{line}\n" for pattern, lines in _PARTS.items() if re.search(pattern, text) for line in lines())


def _old_atomics() -> Iterator[str]:
    """llvm-spirv gives them the scope of a work-group, which is all that OpenCL 2.0 promises for them.

    Every device makes them atomic across work-groups, and no histogram of OpenCL 1.2 would work otherwise.
    """
    for space, kind in product(("__global", "__local"), ("int", "uint", "long", "ulong", "float")):
        sign, pointer = "U" if kind[0] == "u" else "S", f"volatile {space} {kind}*"
        scope = _DEVICE if space == "__global" else _WORKGROUP
        one = {"xchg": "Exchange"}
        others = {"add": "IAdd", "sub": "ISub", "min": f"{sign}Min", "max": f"{sign}Max", "and": "And", "or": "Or"}
        forms = {name: (op, ["v"], "v") for name, op in (one | others | {"xor": "Xor"}).items()}
        forms |= {"inc": ("IIncrement", [], ""), "dec": ("IDecrement", [], "")}
        forms |= {"cmpxchg": ("CompareExchange", ["old", "v"], "0, v, old")}
        for name, (op, given, passed) in forms.items():
            if kind == "float" and name not in one:
                continue
            operands = ["p", str(scope), "0", *filter(None, passed.split(", "))]
            types = [pointer, *(kind if each in given else "int" for each in operands[1:])]
            yield f"{_DECLARED} {kind} __spirv_Atomic{op}({', '.join(types)});"
            parameters = ", ".join([f"{pointer} p", *(f"{kind} {each}" for each in given)])
            body = f"{{ return __spirv_Atomic{op}({', '.join(operands)}); }}"
            yield from (f"{_DEFINED} {kind} {prefix}_{name}({parameters}) {body}" for prefix in ("atom", "atomic"))


def _intel_subgroups() -> Iterator[str]:
    vectors = product(("char", "uchar", "short", "ushort", "int", "uint", "float"), ("", 2, 3, 4, 8, 16))
    for kind in [*(f"{element}{lanes}" for element, lanes in vectors), "long", "ulong", "half", "double"]:
        extension = {"half": "cl_khr_fp16", "double": "cl_khr_fp64"}.get(kind)
        if extension:
            yield from (f"#ifdef {extension}", f"#pragma OPENCL EXTENSION {extension} : enable")
        for name, values in {"shuffle": 1, "shuffle_xor": 1, "shuffle_up": 2, "shuffle_down": 2}.items():
            yield f"{_DECLARED} {kind} intel_sub_group_{name}({f'{kind}, ' * values}uint);"
        if extension:
            yield from ["#pragma OPENCL EXTENSION cl_khr_fp16 : disable"] * (kind == "half")
            yield "#endif"
    elements = {"": "uint", "_ui": "uint", "_us": "ushort", "_uc": "uchar", "_ul": "ulong"}
    for (suffix, element), lanes, space in product(elements.items(), ("", 2, 4, 8), ("__global", "__local")):
        yield f"{_DECLARED} {element}{lanes} intel_sub_group_block_read{suffix}{lanes}(const {space} {element}*);"
        yield f"{_DECLARED} void intel_sub_group_block_write{suffix}{lanes}({space} {element}*, {element}{lanes});"


def _packed_dot_products() -> Iterator[str]:
    """llvm-spirv 15 leaves them as calls to nothing."""
    for signs in ("uu", "ss", "us", "su"):
        kind = "uint" if signs == "uu" else "int"
        a, b = (f"as_{'u' * (sign == 'u')}char4({name})" for sign, name in zip(signs, "ab", strict=True))
        name, total = f"4x8packed_{signs}_{kind}", " + ".join(f"{a}.{lane} * {b}.{lane}" for lane in "xyzw")
        yield f"{_DEFINED} {kind} dot_{name}(uint a, uint b) {{ return {total}; }}"
        saturated = f"add_sat(dot_{name}(a, b), c)"
        yield f"{_DEFINED} {kind} dot_acc_sat_{name}(uint a, uint b, {kind} c) {{ return {saturated}; }}"


_PARTS: dict[str, Callable[[], Iterator[str]]] = {
    r"\batom(ic)?_(add|sub|xchg|inc|dec|cmpxchg|min|max|and|or|xor|\s*##)|\batom(ic)?\s*##": _old_atomics,
    r"\bintel_sub_group_": _intel_subgroups,
    r"4x8packed": _packed_dot_products,
    # llvm-spirv would drop it.
    r"\b__builtin_trap\b": lambda: iter(["#define __builtin_trap __builtin_unreachable"]),
}
