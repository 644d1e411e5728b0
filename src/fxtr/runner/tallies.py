"""The nodes of a job, as its record describes them."""

import hashlib
from collections.abc import Callable, Iterator, Mapping

import msgspec

from fxtr.entity_defns.schema import ArrayType, type_to_data
from fxtr.experiment.code import CodeIdentity
from fxtr.experiment.definitions import Definition
from fxtr.runner.earlier import EarlierAttempts
from fxtr.runner.failures import storable
from fxtr.runner.journal import Journal
from fxtr.runner.tally import Tally
from fxtr.store.records import NodeInfo, NodeKind, Progress


class Tallies:
    def __init__(
        self,
        journal: Journal,
        earlier: EarlierAttempts | None,
        code_of: Callable[[Definition], CodeIdentity],
    ) -> None:
        self._journal = journal
        self._earlier = earlier
        self._code_of = code_of
        self._all: list[Tally] = []

    def __iter__(self) -> Iterator[Tally]:
        return iter(self._all)

    def add(
        self,
        parent: Tally | None,
        name: str,
        kind: NodeKind,
        type: ArrayType | None,
        inputs: Mapping[str, Tally],
        function: Definition | None = None,
        call_dims: int = 0,
        query: str = "",
    ) -> Tally:
        """The same node gets the same ID in every attempt at a job."""
        sources = {name: tally.info.id for name, tally in inputs.items()}
        told_apart_by = function.name if function else sorted(sources.items())
        described = ascii((parent and parent.info.id, name, kind, str(type), told_apart_by))
        info = NodeInfo(
            id=hashlib.sha256(described.encode()).hexdigest()[:12] if parent else "root",
            parent=parent.info.id if parent else None,
            name=name,
            kind=kind,
            type=type_to_data(type) if type else None,
            call_dims=call_dims,
            inputs=sources,
            function=function.name if function else "",
            description=storable(function.description if function else query),
            code=self._code_of(function) if function else None,
        )
        progress = self._earlier.spending(info.id) if self._earlier else Progress()
        tally = Tally(info, f"{parent.path}/{name}".lstrip("/") if parent else "", progress)
        self._journal.add_node(len(self._all), tally)
        self._all.append(tally)
        return tally

    def note_result_type(self, type: ArrayType) -> None:
        """The root need not declare what it returns."""
        root = self._all[0]
        root.info = msgspec.structs.replace(root.info, type=type_to_data(type))
        self._journal.add_node(0, root)
