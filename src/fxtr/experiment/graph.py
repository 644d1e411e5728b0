"""The graph that one run of a workflow's body builds."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Protocol

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.query import Query
from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.addresses import Address, Key
from fxtr.experiment.definitions import Definition
from fxtr.experiment.handles import ArrayHandle
from fxtr.experiment.signatures import SignatureError
from fxtr.experiment.storage import Objects
from fxtr.experiment.wiring import Wiring

Join = Literal["exact", "inner"]
Handle = ArrayHandle[Any]


@dataclass(slots=True)
class Source:
    array: Array[Any]


@dataclass(slots=True)
class Mapped:
    function: Definition
    inputs: dict[str, Handle]
    wiring: Wiring
    join: Join
    replicas: tuple[Key, ...]  # the keys along each replica dimension
    prefix: Address | None
    null_on_error: bool


@dataclass(slots=True)
class Combined:
    inputs: dict[str, Handle]
    join: Join


@dataclass(slots=True)
class Stacked:
    inputs: dict[int | str, Handle]


@dataclass(slots=True)
class Queried:
    query: Query


Operation = Source | Mapped | Combined | Stacked | Queried


class Host(Protocol):
    """Whoever runs the graph."""

    @property
    def objects(self) -> Objects: ...

    def add(self, handle: Handle, operation: Operation, digest: str) -> None:
        """Take a new node. Its digest covers all that decides its rows, except code."""

    async def observe(self, handle: Handle) -> Array[Any]: ...

    def log(self, text: str) -> None: ...


class Graph:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._nodes: dict[str, Handle] = {}
        self._unnamed: Counter[str] | None = None

    def input(self, name: str, type: ArrayType) -> Handle:
        return ArrayHandle(self, name, f"[{name}]", type)

    def add(self, name: str, type: ArrayType, operation: Source | Mapped) -> Handle:
        if name in self._nodes:
            raise ValueError(
                f"The name {name!r} is used twice in one workflow. Each node needs its own, since"
                " it is part of the cache address; in a loop, put the round in it."
            )
        handle = self._nodes[name] = ArrayHandle(self, name, name, type)
        self.host.add(handle, operation, _digest(_describe(operation), type))
        return handle

    def add_unnamed(
        self, kind: str, type: ArrayType, operation: Combined | Stacked | Queried
    ) -> Handle:
        """Add a node that its author does not name, unless the graph has an equal one."""
        digest = _digest(_describe(operation), type)
        identity = f"[{kind} {digest}]"
        if identity not in self._nodes:
            self._unnamed = self._unnamed or Counter()
            self._unnamed[kind] += 1
            name = f"{kind}[{self._unnamed[kind]}]"
            self._nodes[identity] = ArrayHandle(self, name, identity, type)
            self.host.add(self._nodes[identity], operation, digest)
        return self._nodes[identity]

    def add_query(self, query: Query) -> Handle:
        for source in query.sources:
            self.handle_for(source, "A table of the query")
        return self.add_unnamed("query", query.type, Queried(query))

    def handle_for(self, given: object, what: str) -> Handle:
        """The node of this graph that a handle or an uncollected query stands for."""
        if isinstance(given, ArrayHandle):
            if given.graph is not self:
                raise SignatureError(
                    f"{what} is a handle of another workflow. Pass it in as an input of this one."
                )
            return given
        if isinstance(given, Query) and given.sources:
            return self.add_query(given)
        wrapped = "array" if isinstance(given, Array) else "Array.infer_scalar(value)"
        raise SignatureError(
            f"{what} must be a handle or a query on handles, not {type(given).__name__}. Add"
            f" fixed data to the workflow with context.add_source_array(name, {wrapped})."
        )


def _describe(operation: Operation) -> Hashable:
    match operation:
        case Mapped(function, inputs, wiring, join, replicas, prefix, _):
            place = prefix and tuple(prefix)
            return function.name, _identities(inputs), wiring.over, join, replicas, place
        case Source(array):
            return array.entity_id.raw
        case Combined(inputs, join):
            return _identities(inputs), join
        case Stacked(inputs):
            return _identities(inputs)
        case Queried(query):
            return query.describe([source.identity for source in query.sources])


def _identities(inputs: Mapping[Any, Handle]) -> Hashable:
    return tuple(sorted([(name, handle.identity) for name, handle in inputs.items()]))


@lru_cache(maxsize=1024)
def _digest(description: Hashable, type: ArrayType) -> str:
    return hashlib.sha256(f"{description!a} {type}".encode()).hexdigest()[:24]
