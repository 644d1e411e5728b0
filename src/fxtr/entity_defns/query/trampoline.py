"""Recursion without Python's stack, since loops build chains thousands of links long."""

from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar, cast

T = TypeVar("T")

# A function of this type recurses by yielding the inner call, and is sent that call's result.
Recursion: TypeAlias = Generator[Any, Any, T]


def unwind(call: Recursion[T]) -> T:
    """Run `call` to its end and return its result."""
    stack: list[Recursion[Any]] = [call]
    result = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return cast(T, result)
