"""Small codes that are packed into words. Groups of them make one number, and those are laid end to end."""

from dataclasses import dataclass

from onnx import TensorProto

from crosswarp import ops, te
from crosswarp.te import Tensor
from crosswarp.tir import DType, Expr
from crosswarp_suites.onnx_import.operators.values import DTYPES, Converter, Known, computed, part, shape_of


@dataclass(frozen=True)
class _Code:
    radix: int
    group_size: int

    @property
    def width(self) -> int:
        """Of a group, in bits."""
        return int(self.radix**self.group_size - 1).bit_length()

    @property
    def dtype(self) -> str:
        return "uint32" if self.width < 32 else "uint64"


def _digits(x: Tensor, radix: int, count: int, dtype: str) -> Tensor:
    """Each element of the last axis becomes `count` digits, the lowest first."""
    wide = ops.astype(x, dtype)
    digits = ops.stack([ops.mod(ops.floor_divide(wide, radix**place), radix) for place in range(count)], -1)
    return ops.reshape(digits, (*x.shape[:-1], shape_of(x)[-1] * count))


def _numbers(digits: Tensor, radix: int, count: int, dtype: str) -> Tensor:
    """Each `count` digits of the last axis become one number. Zeros make up for missing ones."""
    *rows, length = shape_of(digits)

    def number(*at: Expr) -> Expr:
        total = te.const(0, dtype)
        for place in (at[-1] * count + each for each in reversed(range(count))):
            total = total * radix + te.if_then_else(place < length, digits(*at[:-1], place).astype(dtype), 0)
        return total

    return computed("numbers", (*rows, -(-length // count)), number)


def _bits(x: Tensor, width: int) -> Tensor:
    """Each element of the last axis becomes its lowest `width` bits."""

    def bit(*at: Expr) -> Expr:
        return (x(*at[:-1], at[-1] // width) >> (at[-1] % width).astype(x.dtype)) & 1

    return computed("bits", (*shape_of(x)[:-1], shape_of(x)[-1] * width), bit)


def _pack(
    x: Tensor,
    *,
    axis: int = -1,
    bits: int = 0,
    radix: int = 0,
    group_size: int = 1,
    output_type: int = TensorProto.UINT8,
) -> Tensor:
    code, word = _Code(radix or 2**bits, group_size), DTYPES[output_type]
    groups = _numbers(ops.swapaxes(x, axis, -1), code.radix, group_size, code.dtype)
    return ops.swapaxes(_numbers(_bits(groups, code.width), 2, DType(word).bits, word), axis, -1)


def _unpack(x: Tensor, count: Known, *, axis: int = -1, bits: int = 0, radix: int = 0, group_size: int = 1) -> Tensor:
    code = _Code(radix or 2**bits, group_size)
    groups = _numbers(_bits(ops.swapaxes(x, axis, -1), x.dtype.bits), 2, code.width, code.dtype)
    codes = part(_digits(groups, code.radix, group_size, code.dtype), -1, 0, count.item())
    return ops.swapaxes(ops.astype(codes, "uint8"), axis, -1)


CONVERTERS: dict[str, Converter] = {"Pack": _pack, "Unpack": _unpack}
