"""The nodes of a job's graph as its record has them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import ArrayType, Dim, type_from_data
from fxtr.experiment.addresses import Key
from fxtr.experiment.storage import Objects
from fxtr.runner.cells import cell_array
from fxtr.store.records import NodeInfo, Progress

RESULT = "result"  # what people call the root's node, unless another node has that name


@dataclass(frozen=True, eq=False)
class Node:
    """All the runs of one node: those in a mapped child workflow gain its dimensions in front."""

    path: str  # unique in the job, such as "answer" or "each/answer"; the root's is empty
    info: NodeInfo
    progress: Progress
    parent: "Node | None"
    type: ArrayType | None  # None for a root that never returned
    key_length: int  # how many of the type's dimensions tell one call or run from another

    @property
    def name(self) -> str:
        return self.path or RESULT

    @property
    def is_named(self) -> bool:
        """Whether the user named it. A child's inputs do not count: they are its parent's nodes."""
        if self.parent is None:
            return False
        if self.info.kind == "input":
            return self.parent.parent is None
        return self.info.kind in ("step", "workflow", "source")

    @property
    def is_input(self) -> bool:
        """Whether its values were given, not computed."""
        return self.info.kind in ("input", "source")

    @property
    def is_called(self) -> bool:
        """Whether it is a step or a child workflow."""
        return self.info.kind in ("step", "workflow") and self.parent is not None

    @property
    def has_a_call_per_row(self) -> bool:
        """Whether it is a mapped step that returns single values."""
        return self.info.kind == "step" and 0 < self.key_length == len(self.dims)

    @property
    def failed_calls(self) -> int:
        """How many of a step's calls failed, including those that were given None."""
        return self.progress.failed + self.progress.nulled if self.info.kind == "step" else 0

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self.type.dims if self.type else ()

    @property
    def call_dims(self) -> tuple[Dim, ...]:
        """The dimensions that tell one call or run from another."""
        return self.dims[: self.key_length]

    @property
    def own_type(self) -> ArrayType | None:
        """The type that the workflow which has this node sees."""
        return None if self.info.type is None else type_from_data(self.info.type)

    def stack(self, cells: Mapping[Key, bytes], objects: Objects) -> Array[Any] | None:
        """The node's array, from the part that each call or run gave. None if it has no value."""
        if self.type is None or not (cells or self.dims):
            return None
        if () in cells:
            return cell_array(self.type, cells[()], objects)
        part = ArrayType(self.dims[self.key_length :], self.type.schema)
        parts = {lead: cell_array(part, cells[lead], objects) for lead in sorted(cells)}
        keys = [lead + key for lead, each in parts.items() for key in each.plain_keys()]
        values = [value for each in parts.values() for value in each.plain_values()]
        return Array.from_plain(self.type, keys, values).with_entities(objects)


def read_nodes(rows: Iterable[tuple[NodeInfo, Progress, int]], first_attempt: int) -> list[Node]:
    """Nodes in the order that they were added, each after its workflow."""
    recorded = [row for row in rows if row[2] >= first_attempt]
    names = _unique_names(recorded)
    nodes: dict[str, Node] = {}

    def build(info: NodeInfo, progress: Progress) -> None:
        parent = nodes[info.parent] if info.parent else None
        outer = parent.call_dims if parent else ()
        type = None if info.type is None else _behind(outer, type_from_data(info.type))
        path = f"{parent.path}/{names[info.id]}".removeprefix("/") if parent else ""
        nodes[info.id] = Node(path, info, progress, parent, type, len(outer) + info.call_dims)

    while recorded:  # positions from different attempts may put a node before its workflow
        later = []
        for row in recorded:
            if row[0].parent is None or row[0].parent in nodes:
                build(*row[:2])
            else:
                later.append(row)
        recorded = later if len(later) < len(recorded) else []
    return list(nodes.values())


def _unique_names(rows: list[tuple[NodeInfo, Progress, int]]) -> dict[str, str]:
    """A name goes to the latest attempt's node, and to a named node rather than an input."""
    taken: dict[str | None, set[str]] = {}
    names = {}
    for info, _, _ in sorted(rows, key=lambda row: (-row[2], row[0].kind == "input")):
        names[info.id] = unused_name(info.name, taken.setdefault(info.parent, set()))
    return names


def _behind(outer: tuple[Dim, ...], type: ArrayType) -> ArrayType:
    taken = {dim.name for dim in outer}
    own = tuple(Dim(unused_name(dim.name, taken), dim.kind) for dim in type.dims)
    return ArrayType(outer + own, type.schema)


def unused_name(name: str, taken: set[str]) -> str:
    """The name, numbered if need be, which is then taken."""
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    taken.add(found := next(each for each in candidates if each not in taken))
    return found
