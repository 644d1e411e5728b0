"""Arrays to and from CSV, TSV, JSON, JSON Lines, Parquet and xlsx files."""

import importlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

from fxtr.core.atomic_files import replacing
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.errors import ArrayError, reporting
from fxtr.entity_defns.files.source import Source, suffix_of
from fxtr.entity_defns.schema.parsing import TypeOf, Value
from fxtr.entity_defns.tabular import Request, assemble

__all__ = ["is_data_file", "read", "write"]

# Each module has `read(source) -> Table` and `write(array, path)`.
_FORMATS = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".json": "json_text",
    ".jsonl": "json_text",
    ".ndjson": "json_text",
    ".parquet": "parquet",
    ".xlsx": "workbook",
}


class _Options(TypedDict, total=False):
    dims: Sequence[str] | None
    content_key: str | None
    table: str | None
    header_line: int | None
    encoding: str | None
    decimal: Literal[".", ","] | None


@overload
def read(
    path: str | PathLike[str], type: TypeOf[Value], **options: Unpack[_Options]
) -> Array[Value]: ...
@overload
def read(
    path: str | PathLike[str], type: object = None, **options: Unpack[_Options]
) -> Array[Any]: ...
def read(
    path: str | PathLike[str],
    type: object = None,
    *,
    dims: Sequence[str] | None = None,
    content_key: str | None = None,
    table: str | None = None,
    header_line: int | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> Array[Any]:
    """Read a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file. Text files may be gzipped.

    Args:
        type: an array type, or just the values' schema. It decides what each cell is,
            and columns that it does not name are left out. Without it, every row is looked at,
            and a column stays text unless each cell is a number or bool as fxtr would write it.
        dims: the columns that hold the keys.
        content_key: a dimension to key by a digest of each row, for rows with no ID. With no
            dimensions given at all, this is `"row"`.
        table: the sheet of a workbook, or the key of a JSON object, that holds the rows.
        header_line: the line, or row of the sheet, that holds the column names, from 1.
        encoding: for text that is not UTF-8, UTF-16 or UTF-32.
        decimal: the decimal mark, where numbers such as 1,234 leave it in doubt.

    Raises:
        ArrayError: naming the file, line and column, if the file is ambiguous or does not fit.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal is "." or ",", not {decimal!r}.')
    request = Request.of(type, dims, content_key)
    source = Source(Path(path).expanduser(), request, table, header_line, encoding, decimal)
    try:
        with reporting():
            return assemble(_format(suffix_of(source.path)).read(source), request)
    except ArrayError as error:
        raise error.__class__(f"{path}: {error}") from None


def write(array: Array[Any], path: str | PathLike[str]) -> None:
    """Write a file in the format that its name ends with. A failure leaves any old file whole."""
    target = Path(path).expanduser()
    file_format = _format(target.suffix.lower())
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as partial:
        file_format.write(array, partial)


def is_data_file(name: str) -> bool:
    """Whether a name ends like that of a file that `read` takes."""
    return suffix_of(Path(name)) in _FORMATS


def _format(suffix: str) -> Any:
    if suffix not in _FORMATS:
        raise ArrayError(f"The file's name must end in one of {', '.join(_FORMATS)}.")
    return importlib.import_module(f"{__name__}.{_FORMATS[suffix]}")
