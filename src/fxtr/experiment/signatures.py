"""What a step or workflow takes and returns, read from its annotations and decorator."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from fxtr.entity_defns.annotations import optional_of
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.entity_defns.schema import (
    ArrayType,
    Nullable,
    Ref,
    Schema,
    as_array_type,
    as_schema,
    fits,
    parse_dims,
)
from fxtr.experiment.handles import ArrayHandle

_MISSING: Any = inspect.Parameter.empty
EntityClass = type[DataclassEntity]


class SignatureError(TypeError):
    """Inputs or results do not fit what a step or workflow declares."""


class Form(Enum):
    """How a body receives an argument."""

    VALUE = auto()
    ENTITY = auto()
    ARRAY = auto()
    HANDLE = auto()


@dataclass(frozen=True, slots=True)
class Parameter:
    type: ArrayType | None  # None only in a workflow, which then takes whatever it is given
    form: Form
    entity_type: EntityClass | None = None
    required: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    parameters: dict[str, Parameter]
    output: ArrayType | None
    takes_context: bool


def type_fits(given: ArrayType, wanted: ArrayType) -> bool:
    """Whether an array of one type may stand where the other is declared."""
    return set(given.dims) == set(wanted.dims) and fits(given.schema, wanted.schema)


def read_signature(
    function: Callable[..., Any],
    *,
    context_type: type,
    is_workflow: bool,
    inputs: Mapping[str, object] | None,
    output: object,
    local_names: Mapping[str, object],
    batched: bool = False,
) -> Signature:
    """Raises SignatureError if types are missing or contradict each other.

    The signature of a `batched` function is that of one of the calls in its lists.
    """
    where = f"{getattr(function, '__name__', function)}()"
    try:
        hints = get_type_hints(function, localns=local_names, include_extras=True)
    except NameError as error:
        raise SignatureError(
            f"The annotations of {where} cannot be read: {error}. Define or import it first."
        ) from None
    declared = dict(inputs or {})
    listed = list(inspect.signature(function).parameters.values())
    takes_context = bool(listed) and _is_context(listed[0], hints, declared, context_type, function)
    if is_workflow and not takes_context:
        raise SignatureError(f"The first parameter of the workflow {where} must be `context`.")

    def read(what: str, annotation: object, spec: object, required: bool = True) -> Parameter:
        try:
            annotation = _item_of(annotation) if batched else annotation
            return _read_parameter(annotation, spec, is_workflow, required)
        except (TypeError, ValueError) as error:
            raise SignatureError(f"{what} of {where}: {error}") from None

    parameters = {}
    for each in listed[takes_context:]:
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise SignatureError(f"{where} receives its inputs by name, so it cannot take {each}.")
        parameters[each.name] = read(
            f"Parameter {each.name!r}",
            hints.get(each.name, _MISSING),
            declared.pop(each.name, _MISSING),
            required=each.default is _MISSING,
        )
    if declared:
        raise SignatureError(f"inputs= names {sorted(declared)}, which {where} does not take.")
    spec = _MISSING if output is None else output
    result = read("The result", hints.get("return", _MISSING), spec)
    return Signature(parameters, result.type, takes_context)


def _is_context(
    first: inspect.Parameter,
    hints: Mapping[str, object],
    declared: Mapping[str, object],
    context_type: type,
    function: Callable[..., Any],
) -> bool:
    if first.name in declared:
        return False
    if hints.get(first.name, Any) not in (Any, object):
        return hints[first.name] is context_type
    return inspect.iscoroutinefunction(function) or first.name.strip("_") in ("context", "ctx", "")


def _item_of(annotation: Any) -> Any:
    if annotation is _MISSING or annotation is Any:
        return annotation
    if (get_origin(annotation) or annotation) not in (list, Sequence):
        raise TypeError(
            "with batch_size it is a list with one item for each call, so annotate it as one,"
            " such as list[str]."
        )
    return next(iter(get_args(annotation)), Any)


def _read_parameter(annotation: Any, spec: object, is_workflow: bool, required: bool) -> Parameter:
    declared = None if spec is _MISSING else _declared_type(spec)
    if annotation is _MISSING or annotation is Any:
        if is_workflow:
            return Parameter(declared, Form.HANDLE, required=required)
        if declared is None:
            raise TypeError("it has no type. Annotate it, or give one to the decorator.")
        return Parameter(declared, Form.ARRAY if declared.dims else Form.VALUE, required=required)

    dims = None
    if get_origin(annotation) is Annotated:
        annotation, *notes = get_args(annotation)
        texts = [note for note in notes if isinstance(note, str) and note.lstrip()[:1] == "["]
        dims = parse_dims(texts[0]) if texts else None

    entity_type = None
    schema: Schema | None
    container = get_origin(annotation) or annotation
    if container is Array or container is ArrayHandle:
        form = Form.ARRAY if container is Array else Form.HANDLE
        if form is Form.HANDLE and not is_workflow:
            raise TypeError("only workflows deal in handles. Use Array in a step.")
        items = [item for item in get_args(annotation) if item is not Any]
        schema = as_schema(items[0]) if items else None
    else:
        if dims:
            raise TypeError('only arrays have dimensions: write Annotated[Array[T], "[...]"].')
        dims = ()
        entity_type, schema = _entity_or_schema(annotation)
        form = Form.ENTITY if entity_type else Form.VALUE

    if declared is not None:
        dims = declared.dims if dims is None else dims
        schema = declared.schema if schema is None else schema
    if dims is None or schema is None:
        raise TypeError(
            'an array needs its value type and dimensions, as in Annotated[Array[float], "[task:'
            ' str]"].'
        )
    annotated = ArrayType(dims, schema)
    if declared is not None and not type_fits(declared, annotated):
        raise TypeError(f"it is annotated {annotated} but declared {declared}. Keep one of them.")
    return Parameter(annotated, form, entity_type, required)


def _declared_type(spec: object) -> ArrayType:
    if isinstance(spec, tuple | ArrayType):
        return as_array_type(spec)
    return ArrayType((), _entity_or_schema(spec)[1])


def _entity_or_schema(annotation: Any) -> tuple[EntityClass | None, Schema]:
    """An entity class, perhaps nullable, stands for a reference to one."""
    kind = optional_of(annotation) or annotation
    if not (inspect.isclass(kind) and issubclass(kind, DataclassEntity)):
        return None, as_schema(annotation)
    reference = Ref(getattr(kind, "fxtr_type", None))
    return kind, reference if kind is annotation else Nullable(reference)
