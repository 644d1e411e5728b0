"""Setting a new node of a graph going, and describing it for the job's record."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.graph import Combined, Handle, Mapped, Operation, Queried, Source, Stacked
from fxtr.experiment.steps import Step
from fxtr.runner import derived
from fxtr.runner.child_node import ChildNode
from fxtr.runner.rows import Rows
from fxtr.runner.step_node import StepNode
from fxtr.runner.tally import Tally
from fxtr.store.records import NodeKind

if TYPE_CHECKING:
    from fxtr.runner.invocation import Invocation


class Node(NamedTuple):
    rows: Rows
    tally: Tally


def start_node(owner: "Invocation", handle: Handle, operation: Operation) -> Node:
    run = owner.run
    sources = {name: owner.nodes[each.identity] for name, each in _inputs(operation).items()}
    inputs = {name: node.rows for name, node in sources.items()}
    tally = _tally(owner, handle, operation, sources)
    result = Rows(run.agenda, handle.type)
    inherited = [rows.type for rows in inputs.values()]
    match operation:
        case Mapped(function=function, wiring=wiring):
            kind = StepNode if isinstance(function, Step) else ChildNode
            run.agenda.defer(kind(owner, operation, inputs, tally, result).start)
            if operation.replicas:
                inherited.append(ArrayType(wiring.call_dims, handle.type.schema))
        case Source(array):
            result.set_array(array)
        case Combined(join=join):
            derived.combine(inputs, join, result, partial(owner.fail_node, tally))
        case Stacked():
            derived.stack(inputs, result)
        case Queried(query):
            derived.query(
                run, query, list(inputs.values()), result, partial(owner.fail_node, tally)
            )
    if limited := run.trial.introduced(handle.type, inherited):
        result = run.trial.cut(result, limited)
    return Node(result, tally)


def _inputs(operation: Operation) -> Mapping[Any, Handle]:
    match operation:
        case Source():
            return {}
        case Queried(query):
            return {source.identity: source for source in query.sources}
    return operation.inputs


def _tally(
    owner: "Invocation", handle: Handle, operation: Operation, sources: Mapping[Any, Node]
) -> Tally:
    function = operation.function if isinstance(operation, Mapped) else None
    shape: Hashable = (handle.name, handle.type, function and function.name)
    if function is None:
        shape = (shape, *[node.tally for node in sources.values()])
    if shape in owner.tally.children:
        return owner.tally.children[shape]

    inputs = {str(name): node.tally for name, node in sources.items()}
    call_dims, description = 0, ""
    kind: NodeKind
    match operation:
        case Mapped(function=mapped, wiring=wiring):
            kind = "step" if isinstance(mapped, Step) else "workflow"
            call_dims = len(wiring.call_dims)
        case Queried(query):
            inputs = {tally.info.name: tally for tally in inputs.values()}
            kind, description = "query", query.describe([each.name for each in query.sources])
        case Source():
            kind = "source"
        case Combined():
            kind = "combine"
        case Stacked():
            kind = "stack"
    tally = owner.tally.children[shape] = owner.run.tallies.add(
        owner.tally, handle.name, kind, handle.type, inputs, function, call_dims, description
    )
    return tally
