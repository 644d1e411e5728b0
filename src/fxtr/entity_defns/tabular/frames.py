"""Arrays to and from pandas and xarray, neither of which has to be installed."""

import datetime
import importlib
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_columns, flat_schemas, spread_fields
from fxtr.entity_defns.errors import ArrayError
from fxtr.entity_defns.schema import (
    BOOL,
    FLOAT,
    INT,
    ArrayType,
    Nullable,
    Primitive,
    Schema,
    from_plain,
    non_null,
)
from fxtr.entity_defns.tabular import Column, Request, Table, ValueColumn, assemble
from fxtr.entity_defns.tabular.arrow_tables import ArrowColumn, check_distinct, copied, index_name

MAX_GRID_CELLS = 200_000_000
"""xarray is dense, so sparse keys can ask for far more cells than there are rows."""


def require(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"This needs {library}. Run: pip install {library}") from error


def from_pandas(frame: Any, request: Request) -> Array[Any]:
    pandas = require("pandas")
    if isinstance(frame, pandas.Series):
        frame = frame.to_frame("value")
    if not isinstance(frame, pandas.DataFrame):
        raise TypeError(f"Expected a pandas DataFrame or Series, got {type(frame).__name__}.")
    index, pairs = [], list(frame.items())
    for position, given in enumerate(frame.index.names):
        keys = frame.index.get_level_values(position)
        if name := index_name(given, position, frame.index.nlevels, keys.dtype.kind in "iu"):
            index.append(name)
            if given is None or given not in frame.columns:
                pairs.append((name, keys))
    check_distinct([str(name) for name, _ in pairs])
    columns = {str(name): _PandasColumn(cells) for name, cells in pairs}
    return assemble(Table(columns, len(frame), index=tuple(index)), request)


@dataclass
class _PandasColumn:
    """Read on first use, so that a column that the type leaves out may hold anything."""

    cells: Any

    @cached_property
    def _column(self) -> Column:
        if self.cells.dtype != object:
            with suppress(pa.ArrowException):
                return ArrowColumn(copied(pa.array(self.cells, from_pandas=True)))
        pairs = zip(self.cells, self.cells.isna(), strict=True)
        return ValueColumn([None if missing else _python_value(cell) for cell, missing in pairs])

    def infer(self) -> Schema:
        return self._column.infer()

    def convert(self, schema: Schema) -> Any:
        return self._column.convert(schema)


def _python_value(cell: Any) -> Any:
    """pandas holds lists as NumPy arrays, at any depth. Dates become text, as Arrow's do."""
    if isinstance(cell, datetime.date | datetime.time):
        return str(cell)
    if isinstance(cell, np.ndarray | list):
        return [_python_value(item) for item in cell]
    if isinstance(cell, dict):
        return {name: _python_value(part) for name, part in cell.items()}
    return None if isinstance(cell, float) and math.isnan(cell) else cell


def to_pandas(array: Array[Any]) -> Any:
    pandas, schemas = require("pandas"), flat_schemas(array.type)
    columns = {name: _series(schemas[name], cells) for name, cells in flat_columns(array).items()}
    return pandas.DataFrame(columns, index=pandas.RangeIndex(len(array)))


def _series(schema: Schema, cells: pa.ChunkedArray) -> Any:
    pandas = require("pandas")
    if not isinstance(non_null(schema), Primitive):
        values, wrap = cells.to_pylist(), from_plain(schema)
        return pandas.Series(values if wrap is None else list(map(wrap, values)), dtype=object)
    nullable_kinds = {pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}
    return cells.to_pandas(
        types_mapper=nullable_kinds.get if isinstance(schema, Nullable) else None
    )


def from_xarray(data: Any, type: Any) -> Array[Any]:
    xarray = require("xarray")
    if isinstance(data, xarray.DataArray):
        data = data.reset_coords(drop=True).to_dataset(name="value")
    if not isinstance(data, xarray.Dataset):
        raise TypeError(f"Expected a DataArray or Dataset, got {data.__class__.__name__}.")
    data = data.reset_coords(drop=True)
    # A Dataset's own order of dimensions need not be that of its variables.
    dims = list(
        dict.fromkeys([*(d for part in data.data_vars.values() for d in part.dims), *data.dims])
    )
    if dims:
        frame = data.to_dataframe(dims).dropna(how="all")
    else:
        frame = data.expand_dims("fxtr.scalar").to_dataframe().reset_index(drop=True)
    request = Request.of(type, None if isinstance(type, tuple | ArrayType) else dims, None)
    return from_pandas(frame, request)


def to_xarray(array: Array[Any]) -> Any:
    xarray, pandas, frame = require("xarray"), require("pandas"), to_pandas(array)
    dims, schemas = array.type.names, flat_schemas(array.type)
    coded = [pandas.factorize(frame[name], sort=True) for name in dims]
    shape = tuple(len(keys) for _, keys in coded)
    if math.prod(shape) > MAX_GRID_CELLS:
        raise ArrayError(
            f"As a dense grid, these {len(array):,} rows would take {math.prod(shape):,} cells "
            f"(the limit is {MAX_GRID_CELLS:,}). Filter them, or use to_pandas()."
        )
    positions = (
        np.ravel_multi_index([codes for codes, _ in coded], shape)
        if dims and len(array)
        else slice(None)
    )
    variables = {
        name: (dims, _grid(schemas[name], frame[name], positions, math.prod(shape)).reshape(shape))
        for name in list(schemas)[len(dims) :]
    }
    coordinates = {name: np.asarray(keys) for name, (_, keys) in zip(dims, coded, strict=True)}
    dataset = xarray.Dataset(variables, coordinates)
    return (
        dataset if spread_fields(array.type.schema) is not None else dataset[next(iter(variables))]
    )


def _grid(schema: Schema, cells: Any, positions: Any, size: int) -> Any:
    """The cells at their places in a flat grid. Gaps make ints floats only if no digit is lost."""
    kind, full = non_null(schema), len(cells) == size and not cells.hasnans
    if isinstance(kind, Primitive) and kind in (INT, BOOL) and full:
        grid: Any = np.empty(size, kind.python_type)
    elif kind == FLOAT or (kind == INT and cells.dropna().between(-(2**53), 2**53).all()):
        grid = np.full(size, np.nan)
    else:
        grid = np.full(size, np.nan, object)
    grid[positions] = cells.to_numpy(grid.dtype, **({} if full else {"na_value": np.nan}))
    return grid
