"""A workflow's graph as a list of nodes beside lanes, the way that Git draws a history.

Nodes are added after those that they read, so every edge runs downwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fxtr.project.job_nodes import Node
from fxtr.store.records import Progress

_LANE_PIXELS, _ALL_LANES_PIXELS, _MARGIN = 11, 88, 7


class Argument(NamedTuple):
    name: str
    source: Node
    text: str  # the source's name, or the query that stands between


@dataclass
class Item:
    """One node, with the x positions of its dot and of the edges that cross its row."""

    node: Node
    arguments: list[Argument]
    reads: set[str]
    is_result: bool
    inside: "Graph | None"
    x: float = 0
    arriving: list[float] = field(default_factory=list)
    passing: list[float] = field(default_factory=list)
    is_read: bool = False


class Graph(NamedTuple):
    items: list[Item]
    width: float


class Share(NamedTuple):
    state: str
    calls: int
    start: float  # in percent
    width: float


def graph_of(nodes: Sequence[Node], workflow: Node) -> Graph:
    own = {node.info.id: node for node in nodes if node.parent is workflow}
    folded = _folded(own, workflow)
    items = []
    for id, node in own.items():
        if id not in folded:
            sources = {name: own[each] for name, each in node.info.inputs.items() if each in own}
            arguments = [
                Argument(
                    name, each, each.info.description if each.info.id in folded else label(each)
                )
                for name, each in sources.items()
            ]
            reads = {
                x for each in sources.values() for x in folded.get(each.info.id, [each.info.id])
            }
            inside = graph_of(nodes, node) if node.info.kind == "workflow" else None
            items.append(Item(node, arguments, reads, id == workflow.progress.result, inside))
    return Graph(items, _draw_lanes(items))


def label(node: Node) -> str:
    return node.name.rpartition("/")[2]


def shares(progress: Progress) -> list[Share]:
    """The parts of a progress bar. Calls that have yet to end come last, as waiting."""
    counts = {
        "done": progress.done,
        "cached": progress.cached,
        "failed": progress.failed,
        "null": progress.nulled,
        "held": progress.held,
        "running": min(progress.running, progress.remaining),
        "waiting": progress.remaining - progress.running,
    }
    found, start = [], 0.0
    for state, count in counts.items():
        if count > 0:
            width = 100 * count / max(progress.total, count)
            found.append(Share(state, count, round(start, 2), round(max(width, 0.6), 2)))
            start += width
    return found


def _folded(own: dict[str, Node], workflow: Node) -> dict[str, list[str]]:
    """The queries that are shown on the arguments that read them, with what they read in turn."""
    readers: dict[str, set[str]] = {}
    for node in own.values():
        for source in node.info.inputs.values():
            readers.setdefault(source, set()).add(node.info.kind)
    return {
        id: list(node.info.inputs.values())
        for id, node in own.items()
        if node.info.kind == "query"
        and id != workflow.progress.result
        and "query" not in readers.get(id, {"query"})
    }


def _draw_lanes(items: list[Item]) -> float:
    """Each node keeps a lane down to its last reader. Returns the width of them all."""
    last_reader = {id: row for row, item in enumerate(items) for id in item.reads}
    lanes: dict[int, str] = {}
    for row, item in enumerate(items):
        item.arriving = [lane for lane, id in lanes.items() if id in item.reads]
        lanes = {lane: id for lane, id in lanes.items() if last_reader[id] > row}
        item.passing = list(lanes)
        item.x = free = next(lane for lane in range(len(lanes) + 1) if lane not in lanes)
        item.is_read = last_reader.get(item.node.info.id, row) > row
        if item.is_read:
            lanes[free] = item.node.info.id
    widest = max((item.x for item in items), default=0)
    step = min(_LANE_PIXELS, _ALL_LANES_PIXELS / max(widest, 1))

    def place(lane: float) -> float:
        return round(_MARGIN + lane * step, 1)

    for item in items:
        item.x = place(item.x)
        item.arriving = list(map(place, item.arriving))
        item.passing = list(map(place, item.passing))
    return place(widest) + _MARGIN
