"""What mapping a step and mapping a child workflow have in common."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from fxtr.experiment.addresses import Address, join_keys, slots
from fxtr.experiment.graph import Mapped
from fxtr.runner.alignment import Alignment
from fxtr.runner.readiness import when_aligned
from fxtr.runner.rows import Rows
from fxtr.runner.tally import Tally

if TYPE_CHECKING:
    from fxtr.runner.invocation import Invocation


class MappedNode(ABC):
    site: str
    address_keys: list[bytes]  # for each call, its key at the site
    keys: list[bytes]  # for each call, its key in the job's record of the node

    def __init__(
        self,
        owner: "Invocation",
        mapped: Mapped,
        inputs: dict[str, Rows],
        tally: Tally,
        result: Rows,
    ) -> None:
        self.owner = owner
        self.run = owner.run
        self.mapped = mapped
        self.inputs = inputs
        self.tally = tally
        self.result = result
        tally.progress.unaligned += 1

    def start(self) -> None:
        mapped, wiring = self.mapped, self.mapped.wiring
        replicas = self.run.trial.replicas(wiring.call_dims[len(wiring.over) :], mapped.replicas)
        when_aligned(self.inputs, wiring.over, mapped.join, replicas, self._aligned, self.fail)

    def fail(self, error: Exception) -> None:
        self.owner.fail_node(self.tally, error)

    def _aligned(self, alignment: Alignment) -> None:
        owner, texts = self.owner, alignment.keys.texts
        prefix = self.mapped.prefix or Address(
            f"{owner.address.site}/{self.tally.info.name}", owner.address.key
        )
        self.site = prefix.site + slots(self.mapped.wiring.call_dims)
        self.keys = join_keys(owner.key, texts)
        self.address_keys = self.keys if prefix.key == owner.key else join_keys(prefix.key, texts)
        self.tally.progress.unaligned -= 1
        self.tally.progress.total += len(texts)
        self.run.journal.touch(self.tally)
        self.open(alignment)

    @abstractmethod
    def open(self, alignment: Alignment) -> None:
        """Begin, now that the calls are known."""
