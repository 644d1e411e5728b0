"""SQL over a job's nodes."""

import re
from collections import Counter

import pyarrow as pa

from fxtr.entity_defns.query import QueryError, select_from_tables
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job

WIDE_TABLE = "job"


def select(job: Job, text: str) -> pa.Table:
    """One SELECT over flat tables: each node by its name or path, `result`, and the wide `job`."""
    nodes = _table_names(job)
    tables = {}
    for name, node in nodes.items():
        if _is_mentioned(name, text) and (rows := job.finished_rows(node)) is not None:
            tables[name] = rows.to_arrow()
    if WIDE_TABLE not in nodes and _is_mentioned(WIDE_TABLE, text):
        tables[WIDE_TABLE] = job.table().to_arrow()
    try:
        return select_from_tables(text, tables)
    except QueryError as error:
        # Only the tables that the text mentions were read, so the query knows of no others.
        if (unknown := re.match(r"There is no table .*?(?=: the|: there)", str(error))) is None:
            raise
        names = ", ".join(dict.fromkeys([WIDE_TABLE, *nodes]))
        raise QueryError(f"{unknown[0]} with values in this job. Its tables are: {names}") from None


def _table_names(job: Job) -> dict[str, Node]:
    """In lower case, since SQL ignores it. A name that is taken leaves only the node's path."""
    nodes = job.nodes()
    names = {node.path.lower(): node for node in reversed(nodes) if node.path}
    uses = Counter(node.info.name.lower() for node in nodes)
    short = {name: node for node in nodes if uses[name := node.info.name.lower()] == 1 and name}
    return {root.name: root for root in nodes[:1]} | short | names


def _is_mentioned(name: str, text: str) -> bool:
    spelling = re.escape(name.replace('"', '""'))
    return re.search(rf"(?<!\w){spelling}(?!\w)", text, re.IGNORECASE) is not None
