"""What the store holds. docs/store.md describes the format; changing it needs a migration."""

import zlib
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from fxtr.experiment.code import CodeIdentity

T = TypeVar("T")

# An entry is named by one number: its batch, then its row in the low bits.
ROW_BITS = 16
ROW_MASK = (1 << ROW_BITS) - 1


class Usage(Struct, omit_defaults=True):
    """Requests to one model. `cost` covers those whose price is known."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Usage(*(mine + theirs for mine, theirs in pairs))


def add_usage(total: dict[str, Usage], more: dict[str, Usage]) -> None:
    for model, usage in more.items():
        total[model] = total[model] + usage if model in total else usage


class Failure(Struct, frozen=True):
    """An exception, as text that is safe to store."""

    type_name: str
    message: str
    traceback: str
    origin: str = ""  # the file and line of the user's code that it came from

    @property
    def cause(self) -> tuple[str, str]:
        """What failures that happened the same way have in common."""
        return self.type_name, self.origin

    @property
    def is_interruption(self) -> bool:
        return self == INTERRUPTED


INTERRUPTED = Failure("Interrupted", "The job stopped before this call ended.", "")
read_failure = msgspec.msgpack.Decoder(Failure).decode  # from its cell in a batch of failures


class CallNotes(Struct, omit_defaults=True):
    """What a call leaves besides its result."""

    logs: list[str] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)
    attachments: list[bytes] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return sum(usage.cost for usage in self.usage.values())


class Recipe(Struct, frozen=True):
    """How results were made, apart from their inputs' values."""

    identity: str  # a digest of the step's name, code and types: equal ones share results
    step: str
    arguments: dict[str, str]
    output: str
    code: CodeIdentity


def key_of(request: bytes) -> bytes:
    return request.partition(b"\0")[0]


class Entries(Struct, array_like=True):
    """Calls, in columns. A request is a call's key, a NUL, then a token for each argument."""

    requests: list[bytes]
    results: list[bytes]  # cells; in a batch of failures, each is an encoded Failure
    microseconds: list[int]
    notes: dict[int, CallNotes]

    def keys(self) -> list[bytes]:
        return list(map(key_of, self.requests))

    def only(self, rows: Sequence[int]) -> "Entries":
        return Entries(
            [self.requests[row] for row in rows],
            [self.results[row] for row in rows],
            [self.microseconds[row] for row in rows],
            {new: self.notes[row] for new, row in enumerate(rows) if row in self.notes},
        )


class Batch(Struct):
    """Calls of one site and recipe that were saved together. Only `cleared` ever changes."""

    id: int
    site: str
    recipe: bytes
    job: str
    attempt: int
    failed: bool
    saved: float
    low: bytes  # every key in the batch lies between these two
    high: bytes
    cleared: list[int]  # rows that are out of the cache, though jobs may still refer to them


RecordKind = Literal["calls", "values", "graph", "log", "conflicts"]


class Record(Struct, array_like=True):
    """Rows of a job's own record of one node: for each key, an entry's number or a cell."""

    keys: list[bytes]
    items: list[Any]


class Conflict(Struct, frozen=True, array_like=True):
    """A call that was held back because it would replace expensive results."""

    cache_address: str
    step_name: str
    reason: str
    old_identity: str
    new_identity: str


NodeKind = Literal["workflow", "step", "input", "source", "query", "combine", "stack"]


class NodeInfo(Struct, frozen=True, omit_defaults=True):
    """A node of a job's graph. The nodes of a mapped child workflow's runs fold into one."""

    id: str
    parent: str | None  # the workflow node that it belongs to
    name: str
    kind: NodeKind
    type: Any = None  # as `type_to_data` gives it; None for a root that has yet to return
    call_dims: int = 0  # how many of the type's dimensions tell calls apart
    inputs: dict[str, str] = field(default_factory=dict)  # node IDs by argument name
    function: str = ""
    description: str = ""  # a docstring, or the text of a query
    code: CodeIdentity | None = None


class Progress(Struct, omit_defaults=True):
    """A node's calls in the job's latest attempt, and its spending over all attempts."""

    total: int = 0  # calls whose keys are known
    unaligned: int = 0  # runs of the node whose keys are not known yet
    done: int = 0
    cached: int = 0
    failed: int = 0
    nulled: int = 0  # failed, and given None
    held: int = 0  # conflicts that wait for the user's word
    running: int = 0
    waiting: dict[str, int] = field(default_factory=dict)  # calls by what they wait for
    result: str | None = None  # for a workflow, the node that it returned
    executed: int = 0
    seconds: float = 0.0
    usage: dict[str, Usage] = field(default_factory=dict)

    @property
    def cost(self) -> float:
        return sum(usage.cost for usage in self.usage.values())

    @property
    def remaining(self) -> int:
        return self.total - self.done - self.cached - self.failed - self.nulled - self.held


class JobOptions(Struct, frozen=True, omit_defaults=True):
    max_concurrency: int | None = None
    executor: str | None = None
    max_cost: float | None = None
    limit: dict[str, int] = field(default_factory=dict)
    overwrite_cache_conflicts: bool = False


class JobSpec(Struct, frozen=True, omit_defaults=True):
    """What was launched."""

    workflow: str
    root: str
    created: float
    inputs: dict[str, bytes]  # the IDs of arrays
    options: JobOptions
    label: str | None = None
    module: str = ""  # where the workflow is defined, so that another process can resume it
    file: str | None = None  # the same as a path, relative to the project
    commit: str | None = None
    notes: str | None = None  # EXPERIMENT.md at launch


class Outcome(Struct, frozen=True, omit_defaults=True):
    """How a job's latest attempt ended."""

    ended: float
    result: bytes | None = None  # the ID of an array, if it succeeded
    reason: str | None = None
    errors: dict[str, Failure] = field(default_factory=dict)  # by workflow address
    exhausted: bool = False  # it went on until nothing more could start


RunningCall = tuple[str, bytes, str]  # its site, key and step


class JobRow(Struct):
    id: str
    spec: JobSpec
    attempt: int
    outcome: Outcome | None
    alive: bool  # whether a process is running it now
    running: list[RunningCall]  # as last seen

    @property
    def state(self) -> Literal["running", "succeeded", "stopped"]:
        if self.outcome is None:
            return "running" if self.alive else "stopped"
        return "stopped" if self.outcome.result is None else "succeeded"


class ArrayVersion(Struct, frozen=True):
    """One version of a project array."""

    name: str
    version: int
    array: bytes
    type: str
    rows: int
    saved: float


_COMPRESS_FROM_BYTES = 512
_PLAIN, _COMPRESSED = b"p", b"z"


def pack(record: object) -> bytes:
    data = msgspec.msgpack.encode(record)
    if len(data) < _COMPRESS_FROM_BYTES:
        return _PLAIN + data
    return _COMPRESSED + zlib.compress(data, 1)


def expand(packed: bytes) -> bytes:
    return zlib.decompress(packed[1:]) if packed[:1] == _COMPRESSED else packed[1:]


def unpack(packed: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(expand(packed), type=kind)
