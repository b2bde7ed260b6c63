"""Make subgroup operations, and say what they mean."""

import math

from crosswarp.errors import ScheduleError
from crosswarp.tir.construct import as_condition, as_expr, as_index, const
from crosswarp.tir.dtype import BOOL, INT32, DType
from crosswarp.tir.expr import Expr, Index, Var
from crosswarp.tir.operand import ExprLike
from crosswarp.tir.operations import BINARY
from crosswarp.tir.stmt import Subgroup

WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)
QUERIES = ("size", "lane")
VOTES = ("any", "all", "ballot")
SPANS = ("reduce", "inclusive", "exclusive")
COMBINERS = ("add", "mul", "min", "max", "and", "or", "xor")
FOLDS = tuple(f"{span}_{combiner}" for span in SPANS for combiner in COMBINERS)
_OPERANDS = {**dict.fromkeys(QUERIES, 0), **dict.fromkeys((*VOTES, *FOLDS), 1), "broadcast": 2}


def neutral(stmt: Subgroup) -> Expr:
    """What a lane offers if it takes no part."""
    dtype, combiner = stmt.operands[0].dtype, stmt.op.rpartition("_")[2]
    least, greatest = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    ones = -1 if dtype.kind == "int" else greatest
    return const({"mul": 1, "min": greatest, "max": least, "and": ones, "all": 1}.get(combiner, 0), dtype)


def _result_type(op: str, operands: tuple[Expr, ...]) -> DType:
    return INT32 if not operands else DType("uint32") if op == "ballot" else operands[0].dtype


def complaint(stmt: Subgroup) -> str | None:
    """What is wrong with it, if anything."""
    op, operands = stmt.op, stmt.operands
    if op not in _OPERANDS:
        simple, spans = ", ".join([*QUERIES, *VOTES, "broadcast"]), ", ".join(f"{span}_" for span in SPANS)
        return f"unknown subgroup operation {op!r}; there are {simple}, and {spans} before {', '.join(COMBINERS)}"
    if len(operands) != _OPERANDS[op]:
        return f"a subgroup's {op} takes {('no value', 'a value and no lane', 'a value and a lane')[_OPERANDS[op]]}"
    if stmt.width is not None and stmt.width not in WIDTHS:
        return f"a subgroup's width is a power of two up to {WIDTHS[-1]}, not {stmt.width}"
    if not 0 <= stmt.word < (WIDTHS[-1] // 32 if op == "ballot" else 1):
        return f"a subgroup's {op} has no word {stmt.word}"
    for value in (each for each in operands if each.dtype.lanes > 1):
        return f"a subgroup's {op} takes scalars, not {value.dtype}"
    if op in FOLDS and operands[0].dtype.kind not in BINARY[op.partition("_")[2]].kinds:
        return f"a subgroup's {op} cannot work on {operands[0].dtype}"
    if op in FOLDS and operands[0].dtype.is_float and operands[0].dtype.bits == 8:
        return f"a subgroup's {op} cannot work on {operands[0].dtype}, which is for storage; convert it with astype"
    if stmt.var.dtype is not _result_type(op, operands) or (op in VOTES and operands[0].dtype is not BOOL):
        return f"a subgroup's {op} does not give {stmt.var.dtype} for {[each.dtype for each in operands]}"
    return None


def make_subgroup(
    name: str | None, op: str, value: ExprLike | None, lane: ExprLike | None, width: int | None, word: int
) -> Subgroup:
    values = () if value is None else ((as_condition if op in VOTES else as_expr)(value),)
    if lane is not None and not values:
        raise ScheduleError(f"a subgroup's {op} is given a lane, but no value")
    operands = (*values, *(() if lane is None else (as_index(lane, "a lane").astype(INT32),)))
    var = (Index if op in QUERIES else Var)(name or op, _result_type(op, operands))
    stmt = Subgroup(var, op, operands, None if width is None else int(width), int(word))
    if mistake := complaint(stmt):
        raise ScheduleError(mistake)
    return stmt
