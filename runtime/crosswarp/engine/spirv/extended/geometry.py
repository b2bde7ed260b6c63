"""Functions of vectors and square matrices, in doubles."""

from collections.abc import Callable
from functools import cache, reduce
from math import isqrt
from operator import add, or_

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.number import Number
from crosswarp.engine.spirv.extended.call import Vector, lanes

_Indices = tuple[int, ...]


def dot(a: Vector, b: Vector) -> Number:
    return reduce(add, (x * y for x, y in lanes([a, b])))


def difference(a: Vector, b: Vector) -> Vector:
    return [x - y for x, y in lanes([a, b])]


def length(v: Vector) -> Number:
    """No square overflows or vanishes."""
    return reduce(lambda total, x: total.library("hypot", x), v[1:], abs(v[0]))


def normalize(v: Vector) -> Vector:
    """As in OpenCL: zero stays zero, and infinite lanes share the whole length."""
    is_infinite = reduce(or_, (x.is_infinite for x in v))
    v = [is_infinite.choose(x.is_infinite.choose(x.like(1).with_sign_of(x), x * 0), x) for x in v]
    largest = reduce(lambda a, b: a.op("maxnum", b), map(abs, v))
    scaled = [x / largest.equals(0).choose(1, largest) for x in v]
    size = dot(scaled, scaled).op("sqrt")
    return [x / size.equals(0).choose(1, size) for x in scaled]


def cross(a: Vector, b: Vector) -> Vector:
    if len(a) != len(b) or len(a) not in (3, 4):
        raise Mismatch("a cross product takes vectors of 3 or 4")
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))] + [a[0].like(0)] * (len(a) - 3)


def face_forward(normal: Vector, incident: Vector, reference: Vector) -> Vector:
    faces = dot(reference, incident) < 0
    return [faces.choose(x, -x) for x in normal]


def reflect(incident: Vector, normal: Vector) -> Vector:
    twice = dot(normal, incident) * 2
    return [i - twice * n for i, n in lanes([incident, normal])]


def _root(x: Number) -> Number:
    return x.op("sqrt")


def refract(incident: Vector, normal: Vector, ratio: Vector, sqrt: Callable[[Number], Number] = _root) -> Vector:
    eta, cosine = ratio[0], dot(normal, incident)
    k = 1 - eta * eta * (1 - cosine * cosine)
    bend = eta * cosine + sqrt(k)
    return [(k < 0).choose(0, eta * i - bend * n) for i, n in lanes([incident, normal])]


def _minors(matrix: Vector) -> tuple[_Indices, Callable[[_Indices, _Indices], Number]]:
    """All indices, and the determinant of some columns and rows."""
    size = isqrt(len(matrix))
    if size not in (2, 3, 4) or size * size != len(matrix):
        raise Mismatch("it needs a square matrix")

    @cache
    def minor(columns: _Indices, rows: _Indices) -> Number:
        if len(rows) == 1:
            return matrix[columns[0] * size + rows[0]]
        terms = [minor(columns[:1], (row,)) * minor(columns[1:], _without(rows, row)) for row in rows]
        return reduce(lambda rest, term: term - rest, reversed(terms))

    return tuple(range(size)), minor


def _without(indices: _Indices, dropped: int) -> _Indices:
    return tuple(each for each in indices if each != dropped)


def determinant(matrix: Vector) -> Vector:
    every, minor = _minors(matrix)
    return [minor(every, every)]


def inverse(matrix: Vector) -> Vector:
    every, minor = _minors(matrix)
    whole = minor(every, every)
    return [
        minor(_without(every, row), _without(every, column)) * (-1) ** (row + column) / whole
        for column in every
        for row in every
    ]
