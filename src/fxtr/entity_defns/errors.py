"""What goes wrong with arrays and entities."""

from collections.abc import Iterator
from contextlib import contextmanager


class ArrayError(ValueError):
    """An array cannot be built, read or queried."""


class ArrayTypeError(ArrayError):
    """A type is not a valid array type, or data does not fit its type."""


class ConversionError(ValueError):
    """A value does not fit its dataclass's annotations, or stored data does not fit a class."""


class Misfit(ArrayTypeError):
    """A problem with one part of a value. Each enclosing part adds its name on the way out."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path: list[str | int] = []

    def inside(self, part: str | int) -> "Misfit":
        """Record the field name or list position at which the problem lies."""
        self.path.insert(0, part)
        return self

    def __str__(self) -> str:
        if not self.path:
            return self.problem
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        noun = "item" if isinstance(self.path[0], int) else "field"
        return f"{noun} {where.removeprefix('.')[:200]!r}: {self.problem}"


@contextmanager
def reporting() -> Iterator[None]:
    """Where a `Misfit` has gathered its whole path, it leaves as the error that users know."""
    try:
        yield
    except Misfit as misfit:
        raise ArrayTypeError(str(misfit)) from None
