"""Steps: the functions whose results are cached."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, TypeVar, Unpack, get_args, overload

from fxtr.core.entities import BoundID
from fxtr.experiment.definitions import Definition, defining_scope
from fxtr.experiment.signatures import read_signature
from fxtr.experiment.storage import EntityStorage

E = TypeVar("E")
ExecutorName = Literal["thread", "process", "ray"]


class FatalStepError(Exception):
    """Raised by a step when no other call can succeed either, as with a rejected API key.

    The call is not retried or turned into a null, and the job starts nothing new.
    """


class CallDeferred(BaseException):
    """Ends a call without failing it, to be made when the job resumes. Steps let it pass."""


class StepContext(EntityStorage):
    """What a running call can ask of its job."""

    __slots__ = ()

    @property
    @abstractmethod
    def cache_address(self) -> str: ...

    @abstractmethod
    def log(self, text: str) -> None:
        """Keep a line with this call."""

    @abstractmethod
    def attach(self, entity: E) -> BoundID[E]:
        """Store an entity and list it with this call, whatever the step returns."""

    @abstractmethod
    def record_usage(
        self,
        model: str,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        """Count one request to a model. `cost` is in US dollars, or None if it is unknown."""

    @abstractmethod
    def record_possible_cost(self, cost: float) -> None:
        """Count dollars that may have been billed towards the budget, but not as spending."""

    @abstractmethod
    def check_budget(self, model: str, *, priced: bool) -> None:
        """Call before a paid request: ends the call, for now, if the job may spend no more."""

    @abstractmethod
    def waiting(self, reason: str) -> AbstractAsyncContextManager[None]:
        """Let other calls have this one's slot, and stop its timeout, while it waits."""

    @abstractmethod
    def requesting(self) -> AbstractAsyncContextManager[None]:
        """Enclose a paid request, so that its usage is kept whatever befalls the call's others.

        Except while it is `waiting`, the call keeps its slot, and does not fail until this ends.
        """

    @abstractmethod
    async def in_launcher(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function in the process that runs the job, and await its result if need be.

        It is how calls in different workers share state, such as a rate limit. The function is
        found by its module and name; arguments, result and any exception are pickled.
        """


CURRENT_CONTEXT: ContextVar[StepContext | None] = ContextVar("fxtr_step", default=None)


def current_context() -> StepContext | None:
    """The context of the running call, whether or not its step takes one."""
    return CURRENT_CONTEXT.get()


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    retries: int = 0
    timeout: float | None = None
    max_concurrency: int | None = None
    batch_size: int | None = None
    executor: ExecutorName | None = None
    resources: Mapping[str, float] | None = None
    version: str | int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.retries, int) or self.retries < 0:
            raise ValueError(f"retries must be a whole number, 0 or more; got {self.retries!r}.")
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds; got {self.timeout!r}.")
        check_count("max_concurrency", self.max_concurrency)
        check_count("batch_size", self.batch_size)
        check_executor(self.executor)
        if self.resources is not None and not _are_amounts(self.resources):
            raise ValueError(
                'resources gives amounts of 0 or more by name, as in {"GPU": 1};'
                f" got {self.resources!r}."
            )


def _are_amounts(resources: object) -> bool:
    return isinstance(resources, Mapping) and all(
        isinstance(name, str) and isinstance(amount, int | float) and 0 <= amount < math.inf
        for name, amount in resources.items()
    )


def check_count(name: str, count: object) -> None:
    if count is not None and (type(count) is not int or count < 1):
        raise ValueError(f"{name} must be a whole number, 1 or more; got {count!r}.")


def check_executor(name: object) -> None:
    if name is not None and name not in get_args(ExecutorName):
        raise ValueError(f"executor must be one of {get_args(ExecutorName)}; got {name!r}.")


class _StepKeywords(TypedDict, total=False):
    name: str | None
    inputs: Mapping[str, object] | None
    output: object
    retries: int
    timeout: float | None
    max_concurrency: int | None
    batch_size: int | None
    executor: ExecutorName | None
    resources: Mapping[str, float] | None
    version: str | int | None


class Step(Definition):
    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        inputs: Mapping[str, object] | None = None,
        output: object = None,
        **options: Any,
    ) -> None:
        self.options = StepOptions(**options)
        signature = read_signature(
            function,
            context_type=StepContext,
            is_workflow=False,
            inputs=inputs,
            output=output,
            local_names=defining_scope(),
            batched=self.options.batch_size is not None,
        )
        super().__init__(function, name, signature)
        # A plain `def` wrapper around an `async def` still returns a coroutine.
        self.is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))


@overload
def step(function: Callable[..., Any], /, **options: Unpack[_StepKeywords]) -> Step: ...
@overload
def step(**options: Unpack[_StepKeywords]) -> Callable[[Callable[..., Any]], Step]: ...
def step(
    function: Callable[..., Any] | None = None, /, **options: Unpack[_StepKeywords]
) -> Step | Callable[[Callable[..., Any]], Step]:
    """Make a function a step, as `@step` or `@step(...)`.

    name: identifies the step in the cache; by default its module and function name.
    inputs, output: its types, where annotations do not give them.
    retries: how many more times to try a call that fails.
    timeout: seconds after which an attempt fails.
    max_concurrency: how many of its calls, or batches of calls, may run at once.
    batch_size: make up to this many calls in one go. The function takes a list for each parameter
        and returns a list of the same length; each position is still a call of its own.
    executor: where calls run: "thread" (this process), "process" or "ray".
    resources: what each of its Ray workers reserves, such as {"GPU": 1}; one CPU by default.
    version: stands in for the step's code: results are reused until it changes.
    """
    if function is None:
        return lambda function: Step(function, **options)
    if not callable(function):
        raise TypeError(f"@step takes keywords only, as in @step(name={function!r}).")
    return Step(function, **options)
