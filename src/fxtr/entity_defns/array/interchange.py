"""An array's ways to and from files and other libraries, each imported on first use."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, cast

from fxtr.entity_defns.array.flat import flat_rows, flat_schemas
from fxtr.entity_defns.array.storage import StoredRows

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow as pa
    import xarray

    from fxtr.entity_defns.array import Array


class Interchange(StoredRows):
    """Tables are flat: the dimensions, then one column per field, or one named `value`.

    The `from_` methods take `type`, `dims` and `content_key` as `fxtr.read` does.
    """

    @property
    def _array(self) -> "Array[Any]":
        return cast("Array[Any]", self)

    @staticmethod
    def from_arrow(
        data: Any,
        type: object = None,
        *,
        dims: Sequence[str] | None = None,
        content_key: str | None = None,
    ) -> "Array[Any]":
        """Build from an Arrow table, or from anything that offers the Arrow stream protocol."""
        from fxtr.entity_defns.tabular import Request, arrow_tables

        return arrow_tables.from_arrow(data, Request.of(type, dims, content_key))

    @staticmethod
    def from_pandas(
        frame: Any,
        type: object = None,
        *,
        dims: Sequence[str] | None = None,
        content_key: str | None = None,
    ) -> "Array[Any]":
        """Build from a DataFrame or Series. NaN is None, and a named index supplies `dims`."""
        from fxtr.entity_defns.tabular import Request, frames

        return frames.from_pandas(frame, Request.of(type, dims, content_key))

    from_polars = from_arrow

    @staticmethod
    def from_xarray(data: Any, type: object = None) -> "Array[Any]":
        """Build from a DataArray, or structs from a Dataset. All-NaN cells are left out."""
        from fxtr.entity_defns.tabular import frames

        return frames.from_xarray(data, type)

    def to_records(self) -> list[dict[str, Any]]:
        """One flat dict per row, with the keys and the fields together."""
        names = list(flat_schemas(self._type))
        return [dict(zip(names, row, strict=True)) for row in flat_rows(self._array)]

    def to_arrow(self) -> "pa.Table":
        """A flat Arrow table that carries the array's type in its metadata."""
        from fxtr.entity_defns.tabular import arrow_tables

        return arrow_tables.to_arrow(self._array)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> "pandas.DataFrame":
        """A flat DataFrame. Nullable ints and bools keep their kind."""
        from fxtr.entity_defns.tabular import frames

        return frames.to_pandas(self._array)

    def to_polars(self) -> "polars.DataFrame":
        from fxtr.entity_defns.tabular import frames

        frame: polars.DataFrame = frames.require("polars").from_arrow(self.to_arrow())
        return frame

    def to_xarray(self) -> "xarray.DataArray | xarray.Dataset":
        """A DataArray, or a Dataset for structs, with NaN where a key is absent."""
        from fxtr.entity_defns.tabular import frames

        grid: xarray.DataArray | xarray.Dataset = frames.to_xarray(self._array)
        return grid

    def write(self, path: str | PathLike[str]) -> None:
        """Save as .csv, .tsv, .json, .jsonl, .parquet or .xlsx, replacing the file atomically.

        `fxtr.read(path, array.type)` gives the same array back.
        """
        from fxtr.entity_defns.files import write

        write(self._array, path)
