"""Checking that the parts of a job file are sound and belong together."""

from collections.abc import Iterable, Sequence

import msgspec

from fxtr.core.entity_data import EntityID, content_id
from fxtr.entity_defns.codec import decode_data
from fxtr.entity_defns.schema import type_from_data
from fxtr.experiment.addresses import MAX_SITE_BYTES, Address, parse_keys
from fxtr.store.job_files.framing import JobFileError, damaged
from fxtr.store.job_files.parts import (
    BatchPart,
    JobPart,
    NodeID,
    NodePart,
    ObjectsPart,
    Part,
    RecipePart,
    RecordPart,
)
from fxtr.store.records import ROW_BITS, ROW_MASK, Conflict, RecordKind, read_failure

_ITEMS: dict[RecordKind, object] = {
    "calls": int,
    "values": bytes,
    "graph": dict[str, str],
    "log": tuple[float, str],
    "conflicts": Conflict,
}
_ITEM_DECODERS = {
    kind: msgspec.msgpack.Decoder(list[item])  # type: ignore[valid-type]
    for kind, item in _ITEMS.items()
}
_skim = msgspec.msgpack.Decoder(msgspec.Raw).decode


def check(parts: Iterable[Part]) -> JobPart:
    """The file's job. Raises JobFileError unless the whole can be imported."""
    remaining = iter(parts)
    try:
        job = next(remaining, None)
        if not isinstance(job, JobPart):
            raise ValueError("it does not start with a job")
        checker = _Checker(job)
        for part in remaining:
            checker.add(part)
        if checker.awaited:
            raise ValueError(f"it lacks the entity {EntityID(min(checker.awaited))}")
    except (JobFileError, OSError):
        raise
    except MemoryError:
        raise JobFileError("needs more memory than this process has.") from None
    except Exception as error:  # the decoders trust their input, and may fail in any way
        raise damaged(error) from None
    return job


class _Checker:
    def __init__(self, job: JobPart) -> None:
        self.awaited = set(job.spec.inputs.values())
        if job.outcome is not None and job.outcome.result is not None:
            self.awaited.add(job.outcome.result)
        self._nodes: set[str] = set()
        self._recipes = 0
        self._batch_rows: list[int] = []

    def add(self, part: Part) -> None:
        match part:
            case JobPart():
                raise ValueError("it has a second job")
            case NodePart():
                self._add_node(part)
            case RecipePart():
                self._recipes += 1
            case BatchPart():
                self._add_batch(part)
            case RecordPart():
                self._add_record(part)
            case ObjectsPart(objects):
                for id, data in objects.items():
                    _expect(content_id(data) == id, "an entity does not match its ID")
                    decode_data(data)
                self.awaited.difference_update(objects)

    def _add_node(self, node: NodePart) -> None:
        info = node.info
        _expect(msgspec.convert(info.id, NodeID) not in self._nodes, "a node appears twice")
        self._nodes.add(info.id)
        dims = () if info.type is None else type_from_data(info.type).dims
        _expect(0 <= info.call_dims <= len(dims), "a node lacks the dimensions of its calls")

    def _add_batch(self, batch: BatchPart) -> None:
        entries, rows = batch.entries, len(batch.entries.requests)
        _expect(batch.recipe < self._recipes, "a batch lacks its code")
        _expect(0 <= batch.saved < 1e11, "a batch has no proper date")
        _expect(0 < rows <= ROW_MASK + 1, "a batch is empty or too long")
        _expect(rows == len(entries.results) == len(entries.microseconds), "a batch is ragged")
        _expect(all(0 <= row < rows for row in entries.notes), "a batch has notes for no call")
        site_fits = len(batch.site.encode()) <= MAX_SITE_BYTES and "\0" not in batch.site
        _expect(site_fits, "an address is too long or holds NUL")
        keys = entries.keys()
        _check_keys(keys)
        str(Address(batch.site, keys[0]))
        for cell in entries.results:
            (read_failure if batch.failed else _skim)(cell)
        for notes in entries.notes.values():
            self.awaited.update(notes.attachments)
        self._batch_rows.append(rows)

    def _add_record(self, record: RecordPart) -> None:
        items = _ITEM_DECODERS[record.kind].decode(record.items)
        _expect(record.node in self._nodes, "a record belongs to no node")
        _expect(len(items) == len(record.keys), "a record is ragged")
        _check_keys(record.keys)
        if record.kind == "calls":
            rows = self._batch_rows
            known = (
                0 <= n >> ROW_BITS < len(rows) and n & ROW_MASK < rows[n >> ROW_BITS] for n in items
            )
            _expect(all(known), "a record names a call that the file lacks")
        elif record.kind == "values":
            for cell in items:
                _skim(cell)


def _check_keys(texts: Sequence[bytes]) -> None:
    keys = parse_keys(texts)
    _expect(len(keys) == len(texts) and len(set(map(len, keys))) <= 1, "keys differ in length")


def _expect(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
