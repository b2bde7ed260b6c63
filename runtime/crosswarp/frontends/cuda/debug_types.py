"""A kernel's parameters and a module's variables, from the debug information in LLVM's IR."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from crosswarp.errors import CompileError
from crosswarp.kernel.places import TEXTURE
from crosswarp.kernel.signature import Parameter
from crosswarp.tir.dtype import DType, array_dtype

Node = Mapping[str, str]

_BYTE = DType("uint8")
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type", "DW_TAG_atomic_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_NUMBERS = {
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "__bf16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
    "__nv_fp8_e8m0": "float8_e8m0fnu",
}
_ENCODINGS = {"float": "float", "signed": "int", "unsigned": "uint", "UTF": "uint"}
_VECTOR = re.compile(r"(__)?u?(char|short|int|long|longlong|half|float|double)\d+(_\d+a)?|__nv_bfloat162")


def unescaped(text: str) -> str:
    spelled = re.sub(rb"\\([0-9A-F]{2})", lambda found: bytes([int(found[1], 16)]), text.strip('"').encode())
    return spelled.decode(errors="replace")


class DebugTypes:
    def __init__(self, ir: str) -> None:
        self._ir = ir
        self._nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?(.*)", ir, re.MULTILINE))

    def node(self, reference: str | None) -> Node:
        return dict(_FIELD.findall(self._nodes.get(reference or "", "")))

    def _items(self, reference: str | None) -> list[Node]:
        return [self.node(each) for each in re.findall(r"!\d+|null", self._nodes.get(reference or "", ""))]

    def address_in(self, variable: str) -> str:
        """The symbol of the function that a variable points to."""
        found = re.search(rf'^@{variable} = [^@\n]*@("[^"]*"|[\w.$]+)', self._ir, re.MULTILINE)
        assert found
        return unescaped(found[1])

    def parameters(self, name: str, symbol: str) -> tuple[Parameter, ...]:
        definitions = re.findall(r'^define [^@\n]*@("[^"]*"|[\w.$]+)\(.* !dbg (!\d+)', self._ir, re.MULTILINE)
        scope = next((node for each, node in definitions if unescaped(each) == symbol), None)
        if scope is None:
            raise CompileError(f"kernel `{name}` is declared, but not defined")
        variables = map(
            self.node, re.findall(rf"^(!\d+) = !DILocalVariable\(.*arg: \d+, scope: {scope},", self._ir, re.M)
        )
        declared = sorted(variables, key=lambda each: int(each["arg"]))
        names = [unescaped(each.get("name", "")) for each in declared]
        # The parameters of a pack share a name.
        names = [name if name and names.count(name) == 1 else f"arg{i}" for i, name in enumerate(names)]
        return tuple(self.parameter(name, self.node(each["type"])) for name, each in zip(names, declared, strict=True))

    def variables(self) -> Iterator[tuple[str, str, Node]]:
        """The name, symbol and type of each variable that is outside the functions."""
        for reference, text in self._nodes.items():
            if text.startswith("!DIGlobalVariable(name:"):
                node = self.node(reference)
                if not self._nodes.get(node.get("scope", ""), "").startswith(("!DISubprogram", "!DILexicalBlock")):
                    yield (
                        unescaped(node["name"]),
                        unescaped(node.get("linkageName", node["name"])),
                        self.node(node["type"]),
                    )

    def _bare(self, type: Node) -> tuple[Node, set[str]]:
        """Also the qualifiers and aliases on the way."""
        passed = set()
        while type.get("tag") in _ALIASES:
            passed |= {type["tag"], unescaped(type.get("name", ""))}
            type = self.node(type.get("baseType"))
        return type, passed

    def size(self, type: Node) -> int:
        return int(self._bare(type)[0].get("size", 0)) // 8

    def _number(self, type: Node) -> DType | None:
        if type.get("tag") == "DW_TAG_enumeration_type":
            return self._number(self._bare(self.node(type.get("baseType")))[0]) or DType("int32")
        if special := _NUMBERS.get(unescaped(type.get("name", ""))):
            return array_dtype(special)
        encoding = type.get("encoding", "").removeprefix("DW_ATE_").removesuffix("_char")
        if encoding == "boolean":
            return DType("bool")
        return (
            DType(f"{_ENCODINGS[encoding]}{type['size']}") if encoding in _ENCODINGS and self.size(type) <= 8 else None
        )

    def elements(self, type: Node) -> tuple[Node, list[int], set[str]]:
        """An array's innermost type, its extents, and the qualifiers of its elements."""
        (type, passed), extents = self._bare(type), []
        while type.get("tag") == "DW_TAG_array_type":
            counts = (each.get("count", "") for each in self._items(type.get("elements")))
            extents += [int(count) if count.isdecimal() else 0 for count in counts]
            type, more = self._bare(self.node(type["baseType"]))
            passed |= more
        return type, extents, passed

    def parameter(self, name: str, declared: Node) -> Parameter:
        type, passed = self._bare(declared)
        if type.get("tag") in _POINTERS:
            return self._pointer(name, self.node(type.get("baseType")))
        if number := self._number(type):
            is_surface = "cudaSurfaceObject_t" in passed
            image = TEXTURE if is_surface or "cudaTextureObject_t" in passed else None
            return Parameter(name, "scalar", number, is_surface, image=image)
        members = self.members(type)
        return Parameter(name, "scalar", self._lane(type) or _BYTE, nbytes=self.size(type) or 1, members=members)

    def _pointer(self, name: str, pointee: Node) -> Parameter:
        type, _, passed = self.elements(pointee)
        dtype = self._number(type) or self._lane(type) or _BYTE
        views = [DType(f"uint{dtype.bits}")] * ((dtype.is_float and dtype.numpy.kind != "f") or "float8" in dtype)
        views += [_BYTE] * (type.get("tag") == "DW_TAG_enumeration_type" or dtype == "bfloat16")
        return Parameter(name, "array", dtype, "DW_TAG_const_type" not in passed, views=tuple(views))

    def _lane(self, type: Node) -> DType | None:
        """Of a vector."""
        name = unescaped(type.get("name", ""))
        if packed := _NUMBERS.get(re.sub(r"fp8x[24]", "fp8", name)):
            return array_dtype(packed)
        lanes = {each.dtype for each in self.members(type)} if _VECTOR.fullmatch(name) else set()
        return lanes.pop() if len(lanes) == 1 else None

    def members(self, type: Node) -> tuple[Parameter, ...]:
        """Its numbers and pointers in order. There are none to name if it has a union or a bit-field."""
        leaves = list(self._leaves(type, "", 0))
        return () if None in leaves else tuple(each for each in leaves if each)

    def _leaves(self, declared: Node, path: str, offset: int) -> Iterator[Parameter | None]:
        type, _ = self._bare(declared)
        if type.get("tag") == "DW_TAG_array_type":
            element, extents, _ = self.elements(type)
            inner, size = list(self._leaves(element, "", 0)), self.size(type) // max(math.prod(extents), 1)
            for i, index in enumerate(product(*map(range, extents))):
                name, start = path + "".join(f"[{each}]" for each in index), offset + i * size
                yield from (each and replace(each, name=name + each.name, offset=start + each.offset) for each in inner)
        elif type.get("tag") in _POINTERS or self._number(type):
            yield replace(self.parameter(path, declared), offset=offset)
        elif type.get("tag") in ("DW_TAG_structure_type", "DW_TAG_class_type"):
            for each in self._items(type.get("elements")):
                flags = each.get("flags", "")
                if "BitField" in flags or "Virtual" in flags:
                    yield None
                elif each.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance") and "StaticMember" not in flags:
                    name = f".{unescaped(each['name'])}" if "name" in each else ""
                    yield from self._leaves(
                        self.node(each["baseType"]), path + name, offset + int(each.get("offset", 0)) // 8
                    )
        else:
            yield None
