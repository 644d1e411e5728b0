"""Random expressions give what a row-by-row Python reading of the documented rules gives."""

import math
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fxtr import Array, literal, when
from fxtr.entity_defns.query import QueryError
from fxtr.entity_defns.schema import struct_of
from tests.queries.helpers import column, field

EDGES = [0, -1, 2**53 + 1, 2**63 - 1, -(2**63)]
CONSTANTS = {
    int: st.integers(-4, 4) | st.sampled_from(EDGES),
    float: st.sampled_from([0.0, -0.0, 0.5, -1.5, 2.5, 3.0, 2.0**53, 2.0**63, 1e308]),
    bool: st.booleans(),
    str: st.text("aB\0é'%😀 ", max_size=3),
    list: st.lists(st.text("aB", max_size=1), max_size=3),
}
SCHEMAS = {kind: (list[str] if kind is list else kind) | None for kind in CONSTANTS}
ROW = struct_of(**{kind.__name__: schema for kind, schema in SCHEMAS.items()})
ROWS = st.fixed_dictionaries({k.__name__: s | s | st.none() for k, s in CONSTANTS.items()})


class Case:
    def __init__(self, expression, oracle):
        self.expression, self.oracle = expression, oracle

    def __repr__(self):
        return repr(self.expression)


def checked(result):
    if type(result) is int and not -(2**63) <= result < 2**63:
        raise OverflowError
    if type(result) is float and not math.isfinite(result):
        raise OverflowError
    return result


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def in_floats(function):
    return lambda *numbers: function(*map(float, numbers))


COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
RING = [operator.add, operator.sub, operator.mul]
MIXED = [(float, float), (int, float), (float, int)]
ORDERED = [*MIXED, (int, int), (str, str), (bool, bool)]

# For each result type: operand types, how to build it, and what it means for non-null operands.
STRICT = {
    int: [
        *[((int, int), f, f) for f in RING],
        ((int, int), operator.floordiv, truncated),
        ((int, int), operator.mod, lambda a, b: a - truncated(a, b) * b),
        *[((int,), f, f) for f in (operator.neg, abs)],
        ((float,), lambda x: x.cast(int), round),
        ((bool,), lambda x: x.cast(int), int),
        *[((kind,), lambda x: x.length(), len) for kind in (str, list)],
    ],
    float: [
        *[(kinds, f, in_floats(f)) for f in RING for kinds in MIXED],
        *[(kinds, operator.truediv, in_floats(operator.truediv)) for kinds in [*MIXED, (int, int)]],
        ((float, float), operator.floordiv, operator.truediv),
        ((float, int), operator.mod, math.fmod),
        ((int,), lambda x: x.cast(float), float),
        ((float,), lambda x: x.sqrt(), math.sqrt),
    ],
    bool: [
        *[(kinds, f, f) for f in COMPARISONS for kinds in ORDERED],
        ((list, list), operator.eq, operator.eq),
        ((bool,), operator.invert, operator.not_),
        ((float,), lambda x: x.is_in([0.0, 3]), lambda x: x in (0, 3)),
        ((int,), lambda x: x.is_in([1, 2.0, 2.5, None]), lambda x: x in (1, 2) or None),
        *[((kind, str), lambda a, b: a.contains(b), operator.contains) for kind in (str, list)],
        ((str, str), lambda a, b: a.starts_with(b), str.startswith),
        ((str, str), lambda a, b: a.ends_with(b), str.endswith),
    ],
    str: [
        ((str, str), operator.add, operator.add),
        ((int,), lambda x: x.cast(str), str),
        ((str,), lambda x: x.lower(), str.lower),
        ((str,), lambda x: x.upper(), str.upper),
        ((str,), lambda x: x.strip(), str.strip),
        ((str, str), lambda a, b: a.replace("a", b), lambda a, b: a.replace("a", b)),
        ((str, int, int), lambda x, a, b: x.slice(a, b), lambda x, a, b: x[a:b]),
        ((list,), lambda x: x.join("-"), "-".join),
        ((list, int), lambda x, i: x.get(i), lambda x, i: x[i] if -len(x) <= i < len(x) else None),
    ],
    list: [
        ((str,), lambda x: x.split("a"), lambda x: x.split("a")),
        ((list, int, int), lambda x, a, b: x.slice(a, b), lambda x, a, b: x[a:b]),
    ],
}


def strict(build, meaning, operands):
    def oracle(row):
        given = [operand.oracle(row) for operand in operands]
        return None if None in given else checked(meaning(*given))

    return Case(build(*(operand.expression for operand in operands)), oracle)


def logic(build, decisive, left, right):
    def oracle(row):
        if (a := left.oracle(row)) is decisive or (b := right.oracle(row)) is decisive:
            return decisive
        return None if None in (a, b) else not decisive

    return Case(build(left.expression, right.expression), oracle)


@st.composite
def cases(draw, kind, depth):
    forms = ["strict"] * 5 + ["when", "fill_null"] + ["logic", "is_null"] * (kind is bool)
    form = draw(st.sampled_from(forms if depth else ["field", "field", "constant"]))

    def smaller(kind):
        return draw(cases(kind, draw(st.integers(0, depth - 1))))

    if form == "field":
        return Case(field(kind.__name__), lambda row: row[kind.__name__])
    if form == "constant":
        constant = draw(CONSTANTS[kind] | CONSTANTS[kind] | st.none())
        return Case(literal(constant, SCHEMAS[kind]), lambda row: constant)
    if form == "strict":
        kinds, build, meaning = draw(st.sampled_from(STRICT[kind]))
        return strict(build, meaning, [smaller(each) for each in kinds])
    a, b = smaller(kind), smaller(kind)
    if form == "logic":
        return logic(*draw(st.sampled_from([(operator.and_, False), (operator.or_, True)])), a, b)
    if form == "is_null":
        return Case(a.expression.is_null(), lambda row: a.oracle(row) is None)
    if form == "fill_null":
        filled = a.expression.fill_null(b.expression)
        return Case(filled, lambda row: b.oracle(row) if a.oracle(row) is None else a.oracle(row))
    test = smaller(bool)
    chosen = when(test.expression).then(a.expression).otherwise(b.expression)
    return Case(chosen, lambda row: (a if test.oracle(row) else b).oracle(row))


@pytest.mark.parametrize("kind", CONSTANTS)
@settings(max_examples=150, derandomize=True, deadline=None)
@given(data=st.data(), records=st.lists(ROWS, max_size=5))
def test_expressions_agree_with_python(kind, data, records):
    case = data.draw(cases(kind, 3))
    query = column(ROW, *records).select(case.expression)
    try:
        expected = [case.oracle(record) for record in records]
    except (ArithmeticError, ValueError):
        with pytest.raises(QueryError):
            query.run()
    else:
        result = query.run()
        assert list(result.values()) == expected
        assert Array.from_table(query.type, result.table) == result  # it keeps its promised type
