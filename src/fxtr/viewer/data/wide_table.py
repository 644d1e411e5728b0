"""`Job.table` as a sheet for reading."""

from collections.abc import Iterable, Sequence
from functools import partial

from fxtr.project.job_nodes import Node
from fxtr.project.tables import columns_of
from fxtr.viewer.data.scores import score_of
from fxtr.viewer.data.sheet import Column, Sheet
from fxtr.viewer.data.snapshot import Snapshot


def wide_sheet(job: Snapshot, nodes: Sequence[Node]) -> Sheet:
    name = ("table", *(node.info.id for node in nodes))
    table = job.remember(name, partial(job.table, nodes))
    return Sheet.of(table, job.cache, (job.job_id, name), partial(_arranged, job, nodes))


def wide_score(columns: Iterable[Column], nodes: Sequence[Node]) -> Column | None:
    """In a table of these nodes, that of the last step among those with the most dimensions."""
    owners = {column: node_of(column, nodes) for column in columns if column.is_measure}
    steps = [node for node in nodes if not node.is_input]
    for step in sorted(steps, key=lambda node: (len(node.dims), steps.index(node)), reverse=True):
        if score := score_of(column for column, node in owners.items() if node is step):
            return score
    return None


def node_of(column: Column, nodes: Sequence[Node]) -> Node:
    """The node that a column of their table comes from."""
    return next(each.node for each in columns_of(nodes) if each.name == column.path[0])


def _arranged(job: Snapshot, nodes: Sequence[Node], columns: list[Column]) -> list[Column]:
    """The score, the largest input (the cases), the steps, then the other inputs."""
    echoes = [node for node in nodes if node.is_input and _repeats_its_keys(job, node)]
    given = [node for node in nodes if node.is_input and node not in echoes]
    columns = [column for column in columns if node_of(column, nodes) not in echoes]
    cases = max(given, key=lambda node: len(job.finished_rows(node) or ()), default=None)
    score = wide_score(columns, nodes)

    def place(column: Column) -> tuple[bool, bool, bool, int]:
        node = node_of(column, nodes)
        return column is not score, node is not cases, node.is_input, nodes.index(node)

    return sorted(columns, key=place)


def _repeats_its_keys(job: Snapshot, node: Node) -> bool:
    array = job.finished_rows(node) if len(node.dims) == 1 else None
    return array is not None and bool(array.table["d0"].equals(array.table["value"]))
