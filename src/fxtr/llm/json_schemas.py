"""Python types as the JSON schemas that providers accept."""

from typing import Any, get_args, get_type_hints

import msgspec

Schema = dict[str, Any]
JSON_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}


def schema_of(record: type) -> Schema:
    """The schema of a TypedDict or Struct, with its fields in the order they were written.

    A model writes fields in the schema's order, so a reason must come before its verdict.
    """
    (root,), definitions = msgspec.json.schema_components([record], ref_template="#/$defs/{name}")
    orders = {frozenset(names): names for names in _field_names(record, set())}
    for definition in definitions.values():
        fields = definition.get("properties", {})
        if order := orders.get(frozenset(fields)):
            definition["properties"] = {name: fields[name] for name in order}
    schema: Schema = definitions[root["$ref"].rpartition("/")[2]]
    if '"$ref"' in msgspec.json.encode(definitions).decode():
        schema = {**schema, "$defs": definitions}
    return schema


def strict(schema: Schema) -> Schema:
    """The form that constrained decoding needs: closed objects, every field required."""
    result = dict(schema)
    for keyword in ("properties", "$defs"):
        if keyword in schema:
            result[keyword] = {name: strict(part) for name, part in schema[keyword].items()}
    if "anyOf" in schema:
        result["anyOf"] = [strict(part) for part in schema["anyOf"]]
    if isinstance(schema.get("items"), dict):
        result["items"] = strict(schema["items"])
    if "enum" in schema and "type" not in schema:
        kinds = sorted({JSON_TYPES[type(choice)] for choice in schema["enum"]})
        result["type"] = kinds[0] if len(kinds) == 1 else kinds
    if not schema or (schema.get("type") == "object" and "properties" not in schema):
        raise TypeError("Providers cannot constrain a dict or Any. Use a list of TypedDicts.")
    if "properties" in schema:
        result |= {"required": list(schema["properties"]), "additionalProperties": False}
    return result


def _field_names(annotation: object, seen: set[type]) -> list[list[str]]:
    """The field names of each class that the annotation reaches."""
    found, parts = [], get_args(annotation)
    if isinstance(annotation, type) and annotation not in seen:
        seen.add(annotation)
        hints = get_type_hints(annotation)
        found, parts = [list(hints)], tuple(hints.values())
    return found + [names for part in parts for names in _field_names(part, seen)]
