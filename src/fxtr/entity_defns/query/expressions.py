"""Expressions as people write them: trees that get their types when a stage receives them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from fxtr.entity_defns.query.errors import QueryError, brief
from fxtr.entity_defns.query.spelling import spell

MAX_TERMS = 100_000


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Expression:
    """Something computed for each row or, once it holds an aggregation, for each group.

    Wherever a method takes an operand, a Python constant will do. A null operand gives null.
    """

    operation: str
    operands: tuple[Expression, ...] = ()
    settings: tuple[Any, ...] = ()
    terms: int = field(init=False)

    # Makes `numpy.float64(2) * expression` defer to the expression.
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        terms = 1 + sum(operand.terms for operand in self.operands)
        if terms > MAX_TERMS:
            raise QueryError(
                f"An expression may have {MAX_TERMS:,} terms, counting every use of a shared part. "
                "Use is_in() or a join for long lists, and select() a shared part first."
            )
        object.__setattr__(self, "terms", terms)

    def __repr__(self) -> str:
        return spell(self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "An expression has no truth value until its query runs. Write & | ~ for and, or, not "
            "(with parentheses around comparisons), is_in() for in, and between() for a < x < b."
        )

    def _call(self, operation: str, *others: object) -> Expression:
        return Expression(operation, (self, *map(as_expression, others)))

    def _with(self, operation: str, *settings: object) -> Expression:
        return Expression(operation, (self,), settings)

    # Operators

    def __eq__(self, other: object) -> Expression:  # type: ignore[override]
        return self._call("==", other)

    def __ne__(self, other: object) -> Expression:  # type: ignore[override]
        return self._call("!=", other)

    def __lt__(self, other: object) -> Expression:
        return self._call("<", other)

    def __le__(self, other: object) -> Expression:
        return self._call("<=", other)

    def __gt__(self, other: object) -> Expression:
        return self._call(">", other)

    def __ge__(self, other: object) -> Expression:
        return self._call(">=", other)

    def __add__(self, other: object) -> Expression:
        return self._call("+", other)

    def __radd__(self, other: object) -> Expression:
        return as_expression(other) + self

    def __sub__(self, other: object) -> Expression:
        return self._call("-", other)

    def __rsub__(self, other: object) -> Expression:
        return as_expression(other) - self

    def __mul__(self, other: object) -> Expression:
        return self._call("*", other)

    def __rmul__(self, other: object) -> Expression:
        return as_expression(other) * self

    def __truediv__(self, other: object) -> Expression:
        return self._call("/", other)

    def __rtruediv__(self, other: object) -> Expression:
        return as_expression(other) / self

    def __floordiv__(self, other: object) -> Expression:
        return self._call("//", other)

    def __rfloordiv__(self, other: object) -> Expression:
        return as_expression(other) // self

    def __mod__(self, other: object) -> Expression:
        return self._call("%", other)

    def __rmod__(self, other: object) -> Expression:
        return as_expression(other) % self

    def __and__(self, other: object) -> Expression:
        return self._call("&", other)

    def __rand__(self, other: object) -> Expression:
        return as_expression(other) & self

    def __or__(self, other: object) -> Expression:
        return self._call("|", other)

    def __ror__(self, other: object) -> Expression:
        return as_expression(other) | self

    def __neg__(self) -> Expression:
        return self._call("negate")

    def __invert__(self) -> Expression:
        return self._call("not")

    def __abs__(self) -> Expression:
        return self.abs()

    # Any value

    def field(self, name: str) -> Expression:
        """One field of a struct. The name is taken literally, dots and all."""
        return self._with("field", name)

    def expand(self, *fields: str, as_type: type | None = None) -> Expression:
        """A struct of the referenced entity's `fields`; by default, all that fit in an array.

        A bare `EntityID` needs `as_type`, the entity class.
        """
        return self._with("expand", fields, as_type)

    def is_null(self) -> Expression:
        return self._call("is_null")

    def is_not_null(self) -> Expression:
        return self._call("is_not_null")

    def fill_null(self, replacement: object) -> Expression:
        return self._call("fill_null", replacement)

    def is_in(self, candidates: Iterable[object]) -> Expression:
        """Whether the value is among the constants. With None among them, no match gives null."""
        if isinstance(candidates, str | bytes | Expression):
            raise TypeError(f"is_in() takes a list of constants, not {brief(candidates)}.")
        if isinstance(candidates, set | frozenset):
            candidates = sorted(candidates, key=repr)
        return self._with("is_in", list(candidates))

    def between(self, low: object, high: object) -> Expression:
        """Whether `low <= value <= high`."""
        return (self >= low) & (self <= high)

    def cast(self, primitive: type) -> Expression:
        """Convert to int, float, bool, str or bytes. Text and bytes convert as UTF-8."""
        return self._with("cast", primitive)

    # Numbers

    def abs(self) -> Expression:
        return self._call("abs")

    def round(self, digits: int = 0) -> Expression:
        """The nearest float with that many decimals, halves going to the even digit."""
        return self._call("round", digits)

    def sqrt(self) -> Expression:
        return self._call("sqrt")

    def log(self) -> Expression:
        """The natural logarithm."""
        return self._call("log")

    def exp(self) -> Expression:
        return self._call("exp")

    # Text and lists

    def length(self) -> Expression:
        """The number of code points, bytes or items."""
        return self._call("length")

    def contains(self, part: object) -> Expression:
        """Whether text holds a substring, or a list an item."""
        return self._call("contains", part)

    def slice(self, start: object, stop: object = 2**31 - 1) -> Expression:
        """Python's `[start:stop]`, of text or a list."""
        return self._call("slice", start, stop)

    def lower(self) -> Expression:
        return self._call("lower")

    def upper(self) -> Expression:
        return self._call("upper")

    def strip(self) -> Expression:
        """The text without white space at either end."""
        return self._call("strip")

    def starts_with(self, prefix: object) -> Expression:
        return self._call("starts_with", prefix)

    def ends_with(self, suffix: object) -> Expression:
        return self._call("ends_with", suffix)

    def replace(self, old: object, new: object) -> Expression:
        """The text with each `old`, taken literally, replaced."""
        return self._call("replace", old, new)

    def matches(self, pattern: object) -> Expression:
        """Whether a regular expression (RE2 syntax) matches anywhere in the text."""
        return self._call("matches", pattern)

    def extract(self, pattern: object, group: int = 0) -> Expression:
        """A group of a regular expression's first match (0 is all of it); null if unmatched."""
        return self._call("extract", pattern, group)

    def split(self, separator: object) -> Expression:
        return self._call("split", separator)

    def get(self, index: object) -> Expression:
        """A list's item, counting from 0 or back from -1; null when the list is too short."""
        return self._call("get", index)

    def join(self, separator: str) -> Expression:
        """A list of texts as one text."""
        return self._call("join", separator)

    # Aggregations

    def count(self) -> Expression:
        """The number of values that are not null."""
        return self._call("count")

    def n_unique(self) -> Expression:
        """The number of distinct values, null being one."""
        return self._call("n_unique")

    def sum(self) -> Expression:
        """The total, 0 for no values. Of bools, how many are true."""
        return self._call("sum")

    def mean(self) -> Expression:
        """The average. Of bools, the share that are true."""
        return self._call("mean")

    def min(self) -> Expression:
        return self._call("min")

    def max(self) -> Expression:
        return self._call("max")

    def median(self) -> Expression:
        return self._call("median")

    def quantile(self, q: float) -> Expression:
        """The value a fraction `q` of the way up, interpolating linearly."""
        if isinstance(q, bool) or not 0 <= q <= 1:
            raise QueryError(f"quantile() takes a number from 0 to 1, not {q!r}.")
        return self._with("quantile", float(q))

    def std(self) -> Expression:
        """The sample standard deviation, null for one value."""
        return self._call("std")

    def var(self) -> Expression:
        """The sample variance, null for one value."""
        return self._call("var")


def dim(name: str) -> Expression:
    """The row's key along one dimension."""
    return Expression("dim", (), (name,))


def value() -> Expression:
    """The row's value."""
    return Expression("value")


def count() -> Expression:
    """The number of rows in the group."""
    return Expression("count")


def literal(constant: object, schema: object = None) -> Expression:
    """A constant. Give its `schema` where the value does not tell: None, or an empty list."""
    from fxtr.entity_defns.array import Array

    if schema is not None:
        scalar = Array.scalar(constant, schema)
    elif constant is None:
        raise QueryError(
            "None has no type here. Test for null with is_null(), "
            "and write a null as literal(None, float | None)."
        )
    elif isinstance(constant, list | tuple) and not constant:
        raise QueryError("An empty list has no type here. Write it as literal([], list[str]).")
    else:
        scalar = Array.infer_scalar(constant)
    shown = repr(scalar.item())
    if schema is not None:
        shown = f"literal({shown}, {scalar.type.schema})"
    return Expression("literal", (), (scalar.plain_values()[0], scalar.type.schema, shown))


def as_expression(operand: object) -> Expression:
    """An expression itself, a struct for a mapping of names, or else a constant."""
    if isinstance(operand, Expression):
        return operand
    if isinstance(operand, When | Then):
        raise TypeError("Finish the condition: when(...).then(...).otherwise(...).")
    if isinstance(operand, Mapping):
        return Expression("struct", tuple(map(as_expression, operand.values())), tuple(operand))
    return literal(operand)


@dataclass(frozen=True, eq=False)
class When:
    _condition: Expression
    _earlier: Then | None = None

    def then(self, result: object) -> Then:
        return Then(self, None if result is None else as_expression(result))


@dataclass(frozen=True, eq=False)
class Then:
    _when: When
    _result: Expression | None

    def when(self, condition: object) -> When:
        """Another condition, for the rows that met none so far."""
        return When(as_expression(condition), self)

    def otherwise(self, result: object) -> Expression:
        """The result where no condition is true."""
        rest = None if result is None else as_expression(result)
        branch: Then | None = self
        while branch:
            condition = branch._when._condition
            if branch._result is not None:
                chosen = (branch._result,) if rest is None else (branch._result, rest)
                rest = Expression("when", (condition, *chosen))
            elif rest is not None:
                rest = Expression("when", (~condition.fill_null(False), rest))
            branch = branch._when._earlier
        return literal(None) if rest is None else rest


def when(condition: object) -> When:
    """Start `when(condition).then(a).otherwise(b)`. A branch is computed only where it is taken."""
    return When(as_expression(condition))


@dataclass(frozen=True, eq=False, repr=False)
class SortKey:
    expression: Expression
    descending: bool

    def __repr__(self) -> str:
        return f"{'desc' if self.descending else 'asc'}({self.expression!r})"


def asc(expression: Expression) -> SortKey:
    """Smallest first, nulls last."""
    return SortKey(expression, descending=False)


def desc(expression: Expression) -> SortKey:
    """Largest first, nulls last."""
    return SortKey(expression, descending=True)
