"""The choice of a kernel, and the parameters of one in OpenCL C."""

import re
from collections.abc import Sequence
from pathlib import Path

from crosswarp.errors import ArgumentError, CompileError
from crosswarp.kernel.signature import Parameter
from crosswarp.tir.dtype import DType

_QUALIFIERS = r"(__)?(const|volatile|restrict|global|constant|local|private)(__)?"
_BITS = {"char": 8, "short": 16, "long": 64, "longlong": 64, "int": 32}
_OTHERS = {"half": "float16", "float": "float32", "double": "float64", "bool": "bool"}


class ChoiceNeeded(ArgumentError):
    """The entry that was asked for may mean any of `choices`. With `are_guessed`, the file makes none of them."""

    def __init__(self, message: str, choices: Sequence[str] = (), are_guessed: bool = False) -> None:
        super().__init__(message)
        self.choices, self.are_guessed = choices, are_guessed


class NoSuchKernel(ArgumentError):
    pass


class NoSuchConstant(ArgumentError):
    def __init__(self, message: str, key: object = None) -> None:
        super().__init__(message)
        self.key = key


class NoKernel(CompileError):
    pass


def choose_name(path: Path, names: Sequence[str], wanted: str | None) -> str:
    if not names:
        raise NoKernel(f"{path} defines no kernel")
    if wanted is None and len(names) > 1:
        raise ChoiceNeeded(f"name one of the kernels of {path}: {', '.join(names)}", names)
    if wanted is not None and wanted not in names:
        raise NoSuchKernel(f"{path} has no kernel `{wanted}`; it has {', '.join(names)}")
    return wanted or names[0]


def parameter_name(words: Sequence[str], position: int) -> str:
    names = [word for word in words if word.isidentifier() and not re.fullmatch(_QUALIFIERS, word)]
    return names[-1] if len(names) > 1 and names[-1] not in (*_BITS, *_OTHERS) else f"arg{position}"


def parameter(kernel: str, name: str, spelling: str) -> Parameter:
    """`spelling` is its type, with no alias in it."""
    pointee, star, _ = spelling.partition("*")
    words = re.findall(r"[A-Za-z_]\w*", pointee)
    qualifiers = {word.strip("_") for word in words if re.fullmatch(_QUALIFIERS, word)}
    dtype, is_vector = _element([word for word in words if word.strip("_") not in qualifiers])
    if spelling.count("*") > 1 or "&" in spelling or not (star or (dtype and not is_vector)):
        raise CompileError(
            f"parameter `{name}` of kernel `{kernel}` is `{spelling}`, but load_kernel passes only numbers and "
            "pointers to arrays; wrap the kernel in one that takes those"
        )
    if not star and dtype:
        return Parameter(name, "scalar", dtype)
    writable = qualifiers.isdisjoint({"const", "constant"})
    return Parameter(name, "shared" if "local" in qualifiers else "array", dtype or DType("uint8"), writable)


def _element(words: Sequence[str]) -> tuple[DType | None, bool]:
    """The type of a lane, and whether there are several."""
    found = [re.fullmatch(rf"(?:__)?(u?)({'|'.join([*_BITS, *_OTHERS])}|unsigned|signed)(\d*)", word) for word in words]
    parts = [each for each in found if each]
    if not parts or len(parts) < len(words):
        return None, False
    bases, is_vector = {each[2] for each in parts}, any(each[3] for each in parts)
    if other := bases & _OTHERS.keys():
        return DType(_OTHERS[other.pop()]), is_vector
    unsigned = "unsigned" in bases or any(each[1] for each in parts)
    return DType(f"{'u' * unsigned}int{next((bits for base, bits in _BITS.items() if base in bases), 32)}"), is_vector
