"""Between cells and what a step or workflow takes and returns."""

from collections.abc import Callable, Sequence
from typing import Any

from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.codec import decode_entity
from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.entity_defns.schema import BYTES, STR, ArrayType, Nullable, Ref, from_plain, to_plain
from fxtr.experiment.definitions import Definition
from fxtr.experiment.signatures import Form, Parameter, SignatureError, type_fits
from fxtr.experiment.steps import Step
from fxtr.experiment.storage import Objects
from fxtr.runner.cells import array_cell, cell_array, conform, decode, encode
from fxtr.runner.failures import describe
from fxtr.store.records import Failure

MAX_RESULT_BYTES = 500_000_000  # half of what the databases hold in one value
_LARGE_BYTES = 1 << 14

Reader = Callable[[bytes], Any]
Row = Sequence[bytes]  # one call's cells
Result = bytes | Failure


def reader(parameter: Parameter, type: ArrayType, objects: Objects) -> Reader:
    """Turns a cell into an argument that no other call can have changed."""
    if parameter.form is Form.ARRAY:
        return _reusing_last(lambda cell: cell_array(type, cell, objects), from_bytes=0)
    if parameter.form is Form.ENTITY:
        kind = parameter.entity_type
        return lambda cell: (raw := decode(cell)) and decode_entity(objects.get(raw), kind)
    if type.schema in (STR, BYTES):
        return _reusing_last(decode, from_bytes=_LARGE_BYTES)
    wrap = from_plain(type.schema)
    return decode if wrap is None else lambda cell: wrap(decode(cell))


def _reusing_last(read: Reader, from_bytes: int) -> Reader:
    """For immutable values, so that a large one is read once however widely it is broadcast."""
    last: tuple[bytes, Any] = (b"", None)

    def read_once(cell: bytes) -> Any:
        nonlocal last
        if len(cell) < from_bytes:
            return read(cell)
        known = last
        if known[0] != cell:
            known = last = (cell, read(cell))
        return known[1]

    return read_once


def writer(function: Definition, type: ArrayType, objects: Objects) -> Callable[[Any], bytes]:
    """Checks a result against its declared type, stores any entity, and gives the cell."""
    check = to_plain(type.schema)
    schema = type.schema.inner if isinstance(type.schema, Nullable) else type.schema
    is_reference = isinstance(schema, Ref) and not type.dims

    def write(value: Any) -> bytes:
        try:
            if is_reference and _is_entity(value, type):
                value = objects.store(value)
            if type.dims or isinstance(value, Array):
                cell = array_cell(fitted(value, type), lambda array: objects.store(array).raw)
            else:
                cell = encode(check(value))
        except ArrayTypeError as error:
            raise SignatureError(f"{function.name} must return {type}. {error}") from None
        if len(cell) > MAX_RESULT_BYTES:
            raise ValueError(
                f"{function.name} returned {len(cell):,} bytes, and the limit for one call is"
                f" {MAX_RESULT_BYTES:,}. Split the result over more calls."
            )
        return cell

    return write


def _is_entity(value: object, type: ArrayType) -> bool:
    if isinstance(value, Array):
        return not type_fits(value.type, type)
    return isinstance(value, DataclassEntity)


def fitted(value: object, wanted: ArrayType) -> Array[Any]:
    if not isinstance(value, Array):
        raise ArrayTypeError(f"It returned {type(value).__name__}, not an Array.")
    if not type_fits(value.type, wanted):
        raise ArrayTypeError(f"It returned {value.type}.")
    return conform(value, wanted)


def as_array(value: object, objects: Objects) -> Array[Any]:
    """A value whose type nothing declares, as an array."""
    if isinstance(value, Array):
        return value
    if isinstance(value, DataclassEntity):
        value = objects.store(value)
    return Array.infer_scalar(value)


class Caller:
    """Calls one step with cells and gets a cell back, wherever the call is executed."""

    def __init__(
        self, step: Step, arguments: dict[str, ArrayType], output: ArrayType, objects: Objects
    ) -> None:
        parameters = step.signature.parameters
        self._step = step
        self._function = step.function
        self._takes_context = step.signature.takes_context
        self._readers = [
            (name, reader(parameters[name], type, objects)) for name, type in arguments.items()
        ]
        self.write = writer(step, output, objects)

    def call(self, context: object, cells: Row) -> Any:
        """The step's result, or for an async step the coroutine that gives it."""
        arguments = {}
        for position, (name, read) in enumerate(self._readers):
            arguments[name] = read(cells[position])
        if self._takes_context:
            return self._function(context, **arguments)
        return self._function(**arguments)

    def call_batch(self, context: object, rows: Sequence[Row]) -> Any:
        """The same for a batch, which has one row unless the step has a `batch_size`."""
        if self._step.options.batch_size is None:
            return self.call(context, rows[0])
        arguments = {
            name: [read(row[position]) for row in rows]
            for position, (name, read) in enumerate(self._readers)
        }
        return self._function(*[context] * self._takes_context, **arguments)

    def write_batch(self, returned: Any, count: int) -> list[Result]:
        """What each of a batch's calls comes to. A value that does not fit fails only its own."""
        if self._step.options.batch_size is None:
            return [self.write(returned)]
        is_list = isinstance(returned, list | tuple)
        if is_list and len(returned) == count:
            return list(map(self._write_or_fail, returned))
        found = f"{len(returned):,}" if is_list else f"a {type(returned).__name__}"
        error = SignatureError(
            f"{self._step.name} must return a list with one result for each call in its batch."
            f" It was given {count:,} and returned {found}."
        )
        return [describe(error, self._function)] * count

    def _write_or_fail(self, value: object) -> Result:
        try:
            return self.write(value)
        except Exception as error:
            return describe(error, self._function)
