"""Calling a workflow's function, and checking that calling it again builds the same graph."""

from collections.abc import Collection, Mapping
from types import CoroutineType
from typing import Any, Self

from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.query import Query
from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.definitions import Definition
from fxtr.experiment.graph import Graph, Handle, Host, Operation
from fxtr.experiment.handles import ArrayHandle
from fxtr.experiment.signatures import Form, SignatureError, type_fits
from fxtr.experiment.storage import Objects
from fxtr.experiment.workflows import WorkflowContext
from fxtr.runner.cells import cell_array, encode
from fxtr.runner.conversion import as_array, reader, writer

RESULT = "[the result]"


class DeterminismError(Exception):
    """A workflow built another graph when it ran again."""

    @classmethod
    def different(cls, identity: str, resumed: bool = False) -> Self:
        return cls._explained(f"{_spoken(identity)} is not what it was", resumed)

    @classmethod
    def missing(cls, identities: Collection[str], resumed: bool = False) -> Self:
        return cls._explained(f"{_spoken(min(identities))} is gone", resumed)

    @classmethod
    def _explained(cls, what: str, resumed: bool) -> Self:
        advice = "Move randomness, the clock and file reading into a step or the launcher."
        if resumed:
            advice = f"If you edited it, launch it again: saved calls are reused. If not: {advice}"
        return cls(f"The workflow built a different graph when it ran again: {what}. {advice}")


def _spoken(identity: str) -> str:
    if identity == RESULT:
        return "its result"
    return f"a {identity[1:].split()[0]}" if identity.startswith("[") else repr(identity)


class Body:
    def __init__(self, workflow: Definition, inputs: Mapping[str, ArrayType]) -> None:
        self._workflow = workflow
        self._inputs = inputs

    async def run(self, host: Host) -> tuple[Handle | Array[Any], str]:
        """What the workflow returns, and a digest of that."""
        workflow, graph = self._workflow, Graph(host)
        arguments: dict[str, Any] = {}
        for name, type in self._inputs.items():
            parameter = workflow.signature.parameters[name]
            handle = graph.input(name, type)
            if parameter.form is Form.HANDLE:
                arguments[name] = handle
            elif parameter.form is Form.ARRAY:
                arguments[name] = await host.observe(handle)
            else:
                [value] = (await host.observe(handle)).plain_values()
                arguments[name] = reader(parameter, type, host.objects)(encode(value))
        returned = await workflow.function(WorkflowContext(graph), **arguments)

        output = workflow.signature.output
        if isinstance(returned, CoroutineType):
            returned.close()
            raise SignatureError(
                f"{workflow.name} returns a call of {returned.__name__}() that is not awaited. Add"
                " `await`, or run a step or workflow with run_step() or run_child_workflow()."
            )
        if isinstance(returned, ArrayHandle | Query):
            handle = graph.handle_for(returned, "The result")
            if output is not None and handle.type != output and not type_fits(handle.type, output):
                raise SignatureError(f"{workflow.name} must return {output}, not {handle.type}.")
            return handle, handle.identity
        array = self._as_array(returned, output, host.objects)
        return array, str(array.entity_id)

    def _as_array(self, value: object, output: ArrayType | None, objects: Objects) -> Array[Any]:
        if output is not None:
            return cell_array(output, writer(self._workflow, output, objects)(value), objects)
        try:
            return as_array(value, objects)
        except (ArrayTypeError, TypeError, ValueError):
            advice = "To return several arrays, use context.combine()."
            raise SignatureError(
                f"{self._workflow.name} must return a handle or one value, not {value!r:.200}."
                f" {'Add a `return`.' if value is None else advice}"
            ) from None


class Replay:
    """Stands in for an invocation, and compares each node with the one that it had."""

    def __init__(self, original: Host, digests: Mapping[str, str]) -> None:
        self.objects = original.objects
        self.observe = original.observe
        self._unseen = dict(digests)
        self._error: DeterminismError | None = None

    def add(self, handle: Handle, operation: Operation, digest: str) -> None:
        self._compare(handle.identity, digest)

    def log(self, text: str) -> None:
        """The first run has logged it."""

    def finish(self, digest: str) -> None:
        if self._error is not None:  # which the body caught
            raise self._error
        self._compare(RESULT, digest)
        if self._unseen:
            raise DeterminismError.missing(self._unseen)

    def _compare(self, identity: str, digest: str) -> None:
        if self._unseen.pop(identity, None) != digest:
            self._error = DeterminismError.different(identity)
            raise self._error
