"""A file to be read, with what the user has said about it."""

import gzip
import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fxtr.entity_defns.errors import ArrayError
from fxtr.entity_defns.tabular import Request

MAX_BYTES = 1_000_000_000
"""The most text, once decompressed, that is read into memory."""


@dataclass(frozen=True)
class Source:
    path: Path
    request: Request
    table: str | None
    header_line: int | None
    encoding: str | None
    decimal: str | None

    def text(self) -> str:
        data = self._bytes()
        # The name notwithstanding, this reads the byte-order mark or zero bytes of any text.
        encoding = self.encoding or json.detect_encoding(data)
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise ArrayError(
                f"line {line} is not {error.encoding} text. Save the file as UTF-8, or name its "
                'encoding: Excel on Windows usually writes encoding="cp1252".'
            ) from None

    def _bytes(self) -> bytes:
        check_size(self.path.stat().st_size)
        if self.path.suffix.lower() != ".gz":
            return self.path.read_bytes()
        try:
            with gzip.open(self.path) as file:
                check_size(file.seek(MAX_BYTES + 1))  # Seeking measures it without keeping it.
                file.seek(0)
                return file.read()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ArrayError(f"This is not a whole gzip file: {error}") from None

    def choose_table(self, names: Collection[str], candidates: list[str], noun: str) -> str:
        """The sheet or key that the user named, or else the only likely one."""
        if self.table is not None and self.table not in names:
            raise ArrayError(f"There is no {noun} {self.table!r}, only {list(names)[:20]}.")
        if self.table is None and len(candidates) != 1:
            options = (candidates or list(names))[:20]
            raise ArrayError(f"Say which {noun} holds the rows, with table= one of {options}.")
        return candidates[0] if self.table is None else self.table


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ArrayError(f"The file holds over {MAX_BYTES:,} bytes. Split it, or use Parquet.")
