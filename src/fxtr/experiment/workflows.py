"""Workflows: the functions that connect steps."""

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.query import Query
from fxtr.entity_defns.schema import Dim
from fxtr.experiment.addresses import Address, Key, check_local_name
from fxtr.experiment.code import mark_workflow
from fxtr.experiment.definitions import Definition, defining_scope
from fxtr.experiment.graph import Combined, Graph, Handle, Join, Mapped, Source, Stacked
from fxtr.experiment.handles import ArrayHandle
from fxtr.experiment.signatures import SignatureError, read_signature
from fxtr.experiment.steps import Step
from fxtr.experiment.storage import EntityStorage, Objects
from fxtr.experiment.wiring import combined_type, key_kind, stacked_type, wire

T = TypeVar("T")
Input = ArrayHandle[Any] | Query
Replicas = Mapping[str, Iterable[int] | Iterable[str]]

# Defining a name again, as a notebook does, replaces the earlier workflow.
WORKFLOWS: dict[str, "Workflow"] = {}


class Workflow(Definition):
    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        inputs: Mapping[str, object] | None = None,
        output: object = None,
    ) -> None:
        if not inspect.iscoroutinefunction(inspect.unwrap(function)):
            raise TypeError(f"A workflow is an `async def` function; {function!r} is not.")
        signature = read_signature(
            function,
            context_type=WorkflowContext,
            is_workflow=True,
            inputs=inputs,
            output=output,
            local_names=defining_scope(),
        )
        super().__init__(function, name, signature)
        mark_workflow(function)
        WORKFLOWS[self.name] = self


class _WorkflowKeywords(TypedDict, total=False):
    name: str | None
    inputs: Mapping[str, object] | None
    output: object


@overload
def workflow(function: Callable[..., Any], /, **options: Unpack[_WorkflowKeywords]) -> Workflow: ...
@overload
def workflow(**options: Unpack[_WorkflowKeywords]) -> Callable[[Callable[..., Any]], Workflow]: ...
def workflow(
    function: Callable[..., Any] | None = None, /, **options: Unpack[_WorkflowKeywords]
) -> Workflow | Callable[[Callable[..., Any]], Workflow]:
    """Make `async def f(context, ...)` a workflow, as `@workflow` or `@workflow(...)`.

    The body runs more than once and must build the same graph each time.
    """
    if function is None:
        return lambda function: Workflow(function, **options)
    return Workflow(function, **options)


class WorkflowContext(EntityStorage):
    """Adds nodes to a workflow's graph. Each method returns a handle at once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @property
    def objects(self) -> Objects:
        return self._graph.host.objects

    def log(self, text: str) -> None:
        """Keep a line with the job."""
        self._graph.host.log(text)

    def run_step(
        self,
        name: str,
        step: Step,
        inputs: Mapping[str, Input] | None = None,
        *,
        map_over: Sequence[str] = (),
        join: Join = "exact",
        replicas: Replicas | None = None,
        override_cache_address_prefix: str | None = None,
        on_error: Literal["stop", "null"] = "stop",
    ) -> Handle:
        """Call a step once for each key of the `map_over` dimensions, and stack the results.

        join: "exact" refuses to drop any input's key; "inner" runs the keys that all have.
        replicas: repeats each call along new dimensions, as in {"sample": range(3)}.
        override_cache_address_prefix: an address to cache under, such as one that roots share.
        on_error: "null" gives a failed call the result None instead of stopping the job.
        """
        check_local_name(name)
        if not isinstance(step, Step):
            raise SignatureError(
                f"run_step() needs a function marked with @step; got {step!r}. Workflows run with"
                " run_child_workflow()."
            )
        if on_error not in ("stop", "null"):
            raise ValueError(f'on_error must be "stop" or "null"; got {on_error!r}.')
        prefix = override_cache_address_prefix
        return self._map(name, step, inputs, map_over, join, replicas, prefix, on_error == "null")

    def run_child_workflow(
        self,
        name: str,
        workflow: Workflow,
        inputs: Mapping[str, Input] | None = None,
        *,
        map_over: Sequence[str] = (),
        join: Join = "exact",
        replicas: Replicas | None = None,
        override_cache_address_prefix: str | None = None,
    ) -> Handle:
        """Map a workflow by the same rule as `run_step`."""
        check_local_name(name)
        if not isinstance(workflow, Workflow):
            raise SignatureError(
                f"run_child_workflow() needs a function marked with @workflow; got {workflow!r}."
                " Steps run with run_step()."
            )
        prefix = override_cache_address_prefix
        return self._map(name, workflow, inputs, map_over, join, replicas, prefix, False)

    def add_source_array(self, name: str, array: Array[T]) -> ArrayHandle[T]:
        """Add data that is fixed in the experiment's code."""
        check_local_name(name)
        if not isinstance(array, Array):
            raise TypeError(
                f"add_source_array() needs an Array, not {type(array).__name__}. For one value,"
                " use Array.infer_scalar(value)."
            )
        return self._graph.add(name, array.type, Source(array))

    def combine(self, inputs: Mapping[str, Input], *, join: Join = "exact") -> Handle:
        """Align arrays on all of their dimensions into a struct with a field for each."""
        handles = self._handles(inputs)
        type = combined_type(tuple((name, handle.type) for name, handle in handles.items()))
        return self._graph.add_unnamed("combine", type, Combined(handles, _checked(join)))

    def stack(self, inputs: Mapping[int, Input] | Mapping[str, Input], *, dim: str) -> Handle:
        """Put arrays of one type under a new leading dimension."""
        handles = self._handles(inputs)
        type = stacked_type({key: handle.type for key, handle in handles.items()}, dim)
        return self._graph.add_unnamed("stack", type, Stacked(handles))

    def _handles(self, inputs: Mapping[Any, Input]) -> dict[Any, Handle]:
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            raise SignatureError(
                f"Inputs are given by name, as in {{'answer': answers}}; got {inputs!r:.80}."
            )
        handle_for = self._graph.handle_for
        return {name: handle_for(given, f"Input {name!r}") for name, given in inputs.items()}

    def _map(
        self,
        name: str,
        function: Definition,
        inputs: Mapping[str, Input] | None,
        over: Sequence[str],
        join: Join,
        replicas: Replicas | None,
        prefix: str | None,
        null_on_error: bool,
    ) -> Handle:
        handles = self._handles({} if inputs is None else inputs)
        replica_keys = _replica_keys(replicas) if replicas else {}
        wiring = wire(
            function,
            tuple([(input, handle.type) for input, handle in handles.items()]),
            (over,) if isinstance(over, str) else tuple(over),
            tuple(replica_keys),
            null_on_error,
        )
        mapped = Mapped(
            function,
            handles,
            wiring,
            _checked(join),
            tuple(replica_keys.values()),
            None if prefix is None else Address.parse(prefix),
            null_on_error,
        )
        return self._graph.add(name, wiring.type, mapped)


def _checked(join: Join) -> Join:
    if join not in ("exact", "inner"):
        raise ValueError(f'join must be "exact" or "inner"; got {join!r}.')
    return join


def _replica_keys(replicas: Replicas) -> dict[Dim, Key]:
    example = 'as in replicas={"sample": range(3)}'
    if not isinstance(replicas, Mapping):
        raise SignatureError(f"replicas names a dimension and lists its keys, {example}.")
    found = {}
    for name, given in replicas.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise SignatureError(f"The replicas of {name!r} must be a list of keys, {example}.")
        keys: list[Any] = [
            operator.index(key) if hasattr(key, "__index__") and type(key) is not bool else key
            for key in given
        ]
        kind = key_kind(keys, f"The replicas of {name!r}")
        if len(set(keys)) < len(keys):
            raise SignatureError(f"The replicas of {name!r} repeat a key. Each needs its own.")
        found[Dim(name, kind)] = tuple(sorted(keys))
    return found
