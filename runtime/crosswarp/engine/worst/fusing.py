"""Fuse a product into the sum that takes it, or not, where both are marked as free to.

    p = product a, b;  s = sum p, c    ->    p = a * b;  s = coin ? fma(a, b, c) : p + c

A compiler sees through variables, so this does too, as far as the code runs straight. The choice differs between places
and between operands, so that one launch meets both outcomes.
"""

from typing import NamedTuple

from crosswarp.engine.ir import Block, Instruction, Program, Value
from crosswarp.engine.native.promotion import promote
from crosswarp.engine.number import Number
from crosswarp.engine.worst.builder import WorstBuilder


class _Product(NamedTuple):
    left: Value
    right: Value
    is_negated: bool = False


def fuse(program: Program, seed: int) -> None:
    promote(program)
    b = WorstBuilder(seed)
    for block in program.blocks:
        b.enter(rewritten := Block())
        products: dict[Value, _Product] = {}
        for each in block.instructions:
            b.place, known = each.place, None
            if each.op == "product":
                known = _Product(b.variable(each.operands[1]), b.variable(each.operands[2]))
                b.assign(each.results[0], each.operands[0])
            elif each.op in ("sum", "difference"):
                b.assign(each.results[0], _sum(b, each, products))
            else:
                known = _passed_on(each, products)
                rewritten.instructions.append(each)
            for result in each.results:
                products.pop(result, None)
            if known:
                products[each.results[0]] = known
        block.instructions = rewritten.instructions


def _passed_on(each: Instruction, products: dict[Value, _Product]) -> _Product | None:
    if not each.operands or not (known := products.get(each.operands[0])):
        return None
    if each.op == "op" and each.detail == "fneg":
        return known._replace(is_negated=not known.is_negated)
    is_flush = each.op == "call" and each.detail.startswith("flush.")
    return known if each.op == "copy" or (each.op, each.detail) == ("cast", "bitcast") or is_flush else None


def _sum(b: WorstBuilder, each: Instruction, products: dict[Value, _Product]) -> Value:
    (apart, *terms), negated = each.operands, (False, each.op == "difference")
    for side, term in enumerate(terms):
        if (product := products.get(term)) and product.left.type is apart.type:
            left = b.op("fneg", product.left) if product.is_negated != negated[side] else product.left
            other = b.op("fneg", terms[1 - side]) if negated[1 - side] else terms[1 - side]
            fused = b.truncating("fma", each.detail, left, product.right, other)
            return b.select(b.coin(Number(b, term), salt=b.size).value, fused, apart)
    return apart
