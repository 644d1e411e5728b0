"""Handles: arrays that a workflow can name before they exist."""

from typing import TYPE_CHECKING, Annotated, Any, Generic, NoReturn, TypeAlias, TypeVar

from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.query.methods import DeferredSource
from fxtr.entity_defns.schema import ArrayType

if TYPE_CHECKING:
    from fxtr.entity_defns.query import Query
    from fxtr.experiment.graph import Graph

T = TypeVar("T")


class ArrayHandle(DeferredSource["ArrayHandle[Any]"], Generic[T]):
    """A node of a workflow's graph. Its type is known at once, its rows later."""

    def __init__(self, graph: "Graph", name: str, identity: str, type: ArrayType) -> None:
        self.graph = graph
        self.name = name
        # Unlike a made-up name, it is the same in whatever order nodes are added.
        self.identity = identity
        self._type = type

    @property
    def type(self) -> ArrayType:
        return self._type

    async def observe(self) -> Array[T]:
        """Wait for all of the rows."""
        return await self.graph.host.observe(self)

    async def item(self) -> T:
        """Wait for the value of a handle that has no dimensions."""
        if self.type.dims:
            raise ArrayTypeError(
                f"item() needs a single value, but {self.name!r} is {self.type}."
                " Use observe(), or pick one row with sel()."
            )
        return (await self.observe()).item()

    def schedule_query(self, query: "Query[ArrayHandle[Any]]") -> "ArrayHandle[Any]":
        return self.graph.add_query(query)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self.name!r} has no value yet. Test `await handle.item()` instead.")

    def __await__(self) -> NoReturn:
        raise TypeError(
            f"{self.name!r} is a handle, which is passed on without `await`. To wait for its rows,"
            " use `await handle.observe()`, or `await handle.item()` for a single value."
        )

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"{self.name!r} has no rows yet. To make a call for each, pass it to run_step() with"
            f" map_over={list(self.type.names)}; to read them, use `await handle.observe()`."
        )

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(
            f"{self.name!r} is a handle of {self.type}. Pick a field with .field(name), or rows"
            " with .sel({dimension: key})."
        )

    if not TYPE_CHECKING:  # where it would make any name pass

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_"):
                raise AttributeError(name)
            raise AttributeError(
                f"{self.name!r} is a handle of {self.type}, and has no {name!r}. Pick a field with"
                " .field(name), or read the rows with `await handle.observe()`."
            )

    def _refuse_arithmetic(self, other: object) -> NoReturn:
        raise TypeError(
            f"{self.name!r} is a handle and has no value yet. Pass it to a step with"
            " context.run_step(name, step, inputs), or compute with a query such as"
            " handle.select(value() + 1)."
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse_arithmetic
    __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_arithmetic

    def __repr__(self) -> str:
        return f"<ArrayHandle {self.name} {self.type}>"


ScalarHandle: TypeAlias = Annotated[ArrayHandle[T], "[]"]
