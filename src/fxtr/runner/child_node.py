"""A mapped child workflow: one invocation for each key, started as there is room for its calls."""

from collections.abc import Callable

from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.addresses import Address
from fxtr.runner.alignment import Alignment, Slices
from fxtr.runner.cells import rekey
from fxtr.runner.mapped_node import MappedNode
from fxtr.runner.rows import ONE_KEY, Keys, Router, Rows, Stacker, conformed


class ChildNode(MappedNode):
    def open(self, alignment: Alignment) -> None:
        wiring = self.mapped.wiring
        self.stacker = Stacker(self.result, alignment.keys, wiring.output)
        self._slicers = {
            name: _slicer(self.inputs[name], alignment.slices.get(name), type)
            for name, type in wiring.arguments.items()
        }
        self.owner.unsettled += len(self.keys)
        self.run.scheduler.offer(None, len(self.keys), self._invoke)

    def _invoke(self, part: slice) -> None:
        for call in () if self.tally.abandoned else range(len(self.keys))[part]:
            inputs = {name: slice_for(call) for name, slice_for in self._slicers.items()}
            self.owner.invoke(self, call, Address(self.site, self.address_keys[call]), inputs)


def _slicer(source: Rows, slices: Slices | None, type: ArrayType) -> Callable[[int], Rows]:
    """Gives each call its slice, whose rows arrive as the source's do."""
    if slices is None:
        whole = conformed(source, type)
        return lambda _: whole
    router = Router(source)
    made: dict[int, Rows] = {}
    shared = not isinstance(slices.of_call, range)

    def slice_for(call: int) -> Rows:
        index = slices.of_call[call]
        if index in made:
            return made[index]
        part = Rows(source.agenda, type)
        if slices.groups is None:
            part.set_keys(ONE_KEY)
            router.route((index,), part)
        else:
            keys, rows = rekey(
                source.keys.tuples, slices.groups[index], source.type.names, type.names
            )
            part.set_keys(Keys(keys))
            router.route(rows, part)
        if shared:
            made[index] = part
        return part

    return slice_for
