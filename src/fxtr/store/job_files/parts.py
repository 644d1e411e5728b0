"""What a job file holds, in this order. Decoding a part checks its types and ranges."""

from typing import Annotated

from msgspec import Meta, Raw, Struct

from fxtr.store.records import Entries, JobSpec, NodeInfo, Outcome, Progress, Recipe, RecordKind

Count = Annotated[int, Meta(ge=0, lt=1 << 30)]  # well within an SQL INTEGER
JobID = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")]
NodeID = Annotated[str, Meta(pattern=r"\A[0-9a-z]{1,64}\Z")]


class JobPart(Struct, tag="job", array_like=True):
    id: JobID
    attempt: Count
    spec: JobSpec
    outcome: Outcome | None


class NodePart(Struct, tag="node", array_like=True):
    attempt: Count
    info: NodeInfo
    progress: Progress


class RecipePart(Struct, tag="recipe", array_like=True):
    recipe: Recipe


class BatchPart(Struct, tag="batch", array_like=True):
    """Those rows of a batch that the job made or reused."""

    site: str
    recipe: Count  # its place among the file's recipes
    job: JobID  # which made it
    attempt: Count
    failed: bool
    saved: float
    entries: Entries


class RecordPart(Struct, tag="record", array_like=True):
    """In a record of calls, an entry's number counts batches from the start of the file."""

    node: NodeID
    kind: RecordKind
    attempt: Count
    keys: list[bytes]
    items: Raw


class ObjectsPart(Struct, tag="objects", array_like=True):
    objects: dict[bytes, bytes]  # by content ID


Part = JobPart | NodePart | RecipePart | BatchPart | RecordPart | ObjectsPart
