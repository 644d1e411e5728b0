"""The rules for connecting nodes, checked on types alone before anything runs."""

import functools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from fxtr.entity_defns.array import ArrayTypeError
from fxtr.entity_defns.schema import ArrayType, Dim, Nullable, Struct, fits, optional
from fxtr.experiment.definitions import Definition
from fxtr.experiment.signatures import SignatureError, type_fits

Inputs = tuple[tuple[str, ArrayType], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Wiring:
    """How a function is mapped."""

    over: tuple[str, ...]
    call_dims: tuple[Dim, ...]  # the mapped dimensions, then those of the replicas
    arguments: dict[str, ArrayType]  # what one call receives, by name in sorted order
    output: ArrayType  # what one call returns
    type: ArrayType  # all of the results, stacked


@functools.lru_cache(maxsize=1024)  # a mapped child workflow asks the same thing for each key
def wire(
    function: Definition,
    inputs: Inputs,
    over: tuple[str, ...],
    replica_dims: tuple[Dim, ...],
    nullable: bool,
) -> Wiring:
    output = function.signature.output
    if output is None:
        raise SignatureError(
            f"{function.name} must declare its result to run as a child workflow. Annotate it,"
            ' as in -> ScalarHandle[float] or -> Annotated[ArrayHandle[float], "[task: str]"].'
        )
    check_names(function, [name for name, _ in inputs])
    mapped = _mapped_dims(inputs, over)
    arguments = {
        name: argument_type(function, name, given, over)
        for name, given in sorted(dict(inputs).items())
    }
    for dim in replica_dims:
        if any(dim.name in given.names for _, given in inputs):
            raise SignatureError(
                f"The replica dimension {dim.name!r} is already a dimension of an input."
                " Give the replicas another name."
            )
    call_dims = mapped + replica_dims
    for dim in call_dims:
        if dim.name in output.names:
            raise SignatureError(
                f"{function.name} returns {output}, so its results cannot also be stacked along"
                f" {dim.name!r}. Rename one of the two dimensions."
            )
    schema = output.schema
    if nullable:
        if output.dims:
            raise SignatureError(
                f'on_error="null" needs a step that returns one value; {function.name} returns'
                f" {output}. Return a list instead, and unnest it afterwards."
            )
        schema = optional(schema)
    return Wiring(over, call_dims, arguments, output, ArrayType(call_dims + output.dims, schema))


def check_names(function: Definition, given: Collection[str]) -> None:
    parameters = function.signature.parameters
    unknown = [name for name in given if name not in parameters]
    missing = [name for name, each in parameters.items() if each.required and name not in given]
    if unknown or missing:
        problems = [f"has no input {name!r}" for name in unknown]
        problems += [f"needs the input {name!r}" for name in missing]
        raise SignatureError(
            f"{function.name} {' and '.join(problems)}. "
            f"It takes: {', '.join(parameters) or 'none'}."
        )


def argument_type(
    function: Definition, name: str, given: ArrayType, over: tuple[str, ...] = ()
) -> ArrayType:
    """The type in which one call receives its slice of an input."""
    core = ArrayType(tuple(dim for dim in given.dims if dim.name not in over), given.schema)
    wanted = function.signature.parameters[name].type or core
    if type_fits(core, wanted):
        return wanted
    mapping = f", which leaves {core} after mapping over {list(over)}" if core != given else ""
    raise SignatureError(
        f"Input {name!r} of {function.name} must be {wanted}, but it is {given}{mapping}."
        f" {_advice(core, wanted, over)}"
    )


def _advice(core: ArrayType, wanted: ArrayType, over: tuple[str, ...]) -> str:
    extra = [name for name in core.names if name not in wanted.names]
    lacking = [name for name in wanted.names if name not in core.names]
    if mapped := [name for name in lacking if name in over]:
        return f"Remove {mapped} from map_over, so that each call receives all of it."
    if extra and lacking:
        return f"Use rename() if {extra} and {lacking} are the same thing."
    if extra:
        return f"Add {extra} to map_over, or declare an array that has those dimensions."
    if lacking:
        return f"Pass an array that has the dimensions {lacking}."
    if set(core.dims) != set(wanted.dims):
        return "The key types of the dimensions must agree."
    if isinstance(core.schema, Nullable) and fits(core.schema.inner, wanted.schema):
        return "It may be null: accept None in the annotation, or use fill_null() first."
    if isinstance(core.schema, Struct) and not isinstance(wanted.schema, Struct):
        return "Pick one field with .field(name)."
    return "Change the annotation, or convert the values with select()."


def _mapped_dims(inputs: Inputs, over: Iterable[str]) -> tuple[Dim, ...]:
    mapped: list[Dim] = []
    for name in over:
        holders = {dim: input for input, given in inputs for dim in given.dims if dim.name == name}
        if not holders:
            listing = "; ".join(f"{input} is {given}" for input, given in inputs)
            raise SignatureError(
                f"No input has the dimension {name!r} to map over ({listing}). map_over names"
                " dimensions, not inputs, and a list is one value: to sweep over its items, pass"
                f" Array.infer_from_items([((x,), x) for x in items], dims=[{name!r}])."
                if name in dict(inputs)
                else f"No input has the dimension {name!r} to map over ({listing})."
            )
        if len(holders) > 1:
            listing = " and ".join(f"{d.kind.__name__} in {n!r}" for d, n in holders.items())
            raise SignatureError(
                f"The keys of the dimension {name!r} are {listing}. Give them one type, or"
                " rename() one of them if they are different things."
            )
        (dim,) = holders
        if dim in mapped:
            raise SignatureError(f"map_over lists {name!r} twice.")
        mapped.append(dim)
    return tuple(mapped)


def combined_type(inputs: Inputs) -> ArrayType:
    if not inputs:
        raise SignatureError("combine() needs at least one input.")
    names = dict.fromkeys(name for _, given in inputs for name in given.names)
    fields = tuple((name, given.schema) for name, given in sorted(dict(inputs).items()))
    return ArrayType(_mapped_dims(inputs, names), Struct(fields))


def stacked_type(parts: Mapping[int | str, ArrayType], dim: str) -> ArrayType:
    kind = key_kind(parts, "The keys of stack()")
    if not parts:
        raise ArrayTypeError("stack() needs at least one array.")
    (first_key, first), *others = parts.items()
    for key, other in others:
        if not other.matches(first):
            raise ArrayTypeError(
                f"stack() needs arrays of one type, but {first_key!r} is {first} and {key!r} is"
                f" {other}. Use combine() to put different types side by side."
            )
    if dim in first.names:
        raise ArrayTypeError(f"The arrays already have a dimension {dim!r}. Choose another name.")
    return ArrayType((Dim(dim, kind), *first.dims), first.schema)


def key_kind(keys: Collection[object], what: str) -> type[int] | type[str]:
    kinds = set(map(type, keys))
    if kinds == {str}:
        return str
    if kinds <= {int}:
        return int
    raise SignatureError(f"{what} must be all ints or all strings; got {list(keys)[:5]}.")
