"""A job file's bytes: a signature, parts one after another, then its length and a checksum."""

import hashlib
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec

from fxtr.store.database import StoreError
from fxtr.store.job_files.parts import Part

SIGNATURE = b"fxtr job\r\n\0"
VERSION = 1
MAX_FILE_BYTES = 100_000_000_000
MAX_PART_BYTES = 1_000_000_000
# Together these bound what a file can make its reader hold or store: larger parts are written
# as they are, and one that shrinks further is padded.
MAX_COMPRESSED_PART_BYTES = 1 << 24
MAX_EXPANSION = 50

HEADER = struct.Struct(f">{len(SIGNATURE)}sB")
FRAME = struct.Struct(">II")  # a part's stored and full sizes, which are equal if it is plain
TRAILER = struct.Struct(">Q32s")  # the length and SHA-256 of all before it


class JobFileError(Exception):
    """The message follows the file's name, as in "is cut short."."""


def damaged(cause: object) -> JobFileError:
    shown = ascii(str(cause)[:200])[1:-1]  # it may quote the file
    return JobFileError(f"is damaged ({shown}). Export or copy it again.")


def write_parts(file: BinaryIO, parts: Iterable[Part]) -> None:
    checksum = hashlib.sha256()

    def write(data: bytes) -> None:
        if file.tell() + len(data) + TRAILER.size > MAX_FILE_BYTES:
            raise StoreError(
                f"A job file holds up to {MAX_FILE_BYTES:,} bytes. Use a shared store."
            )
        checksum.update(data)
        file.write(data)

    write(HEADER.pack(SIGNATURE, VERSION))
    for data in map(msgspec.msgpack.encode, parts):
        stored = data
        if len(data) <= MAX_COMPRESSED_PART_BYTES:
            shrunk = zlib.compress(data, 1).ljust(len(data) // MAX_EXPANSION + 1, b"\0")
            stored = min(data, shrunk, key=len)
        write(FRAME.pack(len(stored), len(data)))
        write(stored)
    file.write(TRAILER.pack(file.tell(), checksum.digest()))


class Reader:
    """Gives a file's parts, as often as it is asked. Raises JobFileError."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        header = file.read(HEADER.size)
        if len(header) < HEADER.size or not header.startswith(SIGNATURE):
            raise JobFileError("is not a job file. Make one with: fxtr jobs export JOB FILE.")
        if header[-1] != VERSION:
            raise JobFileError(
                f"has format {header[-1]}, but this fxtr reads {VERSION}. Upgrade fxtr to read it."
            )
        size = file.seek(0, os.SEEK_END)
        if size > MAX_FILE_BYTES:
            raise JobFileError(f"is too large: a job file holds up to {MAX_FILE_BYTES:,} bytes.")
        self._end = file.seek(max(size - TRAILER.size, HEADER.size))
        length, self._checksum = TRAILER.unpack(file.read(TRAILER.size).ljust(TRAILER.size))
        if length != self._end:
            raise damaged("it has been cut short or added to")
        # Before anything is expanded or decoded.
        file.seek(0)
        self._seen = hashlib.sha256()
        while file.tell() < self._end:
            self._read(min(1 << 20, self._end - file.tell()))
        self._compare_checksum()

    def __iter__(self) -> Iterator[Part]:
        self._file.seek(0)
        self._seen = hashlib.sha256()
        self._read(HEADER.size)
        while self._file.tell() < self._end:
            yield _decode(self._next_part())
        self._compare_checksum()  # it may have been written to meanwhile

    def _next_part(self) -> bytes:
        stored, size = FRAME.unpack(self._read(FRAME.size))
        limit = min(MAX_COMPRESSED_PART_BYTES, stored * MAX_EXPANSION)
        if size > (MAX_PART_BYTES if stored == size else limit) or stored > size:
            raise damaged(f"a part of {stored:,} bytes claims to hold {size:,}, over the limit")
        data = self._read(stored)
        if stored == size:
            return data
        expander = zlib.decompressobj()
        try:
            data = expander.decompress(data, size + 1)
        except zlib.error as error:
            raise damaged(error) from None
        if len(data) != size or not expander.eof:
            raise damaged("a part is not the size that it claims")
        return data

    def _read(self, size: int) -> bytes:
        if size > self._end - self._file.tell() or len(data := self._file.read(size)) < size:
            raise damaged("a part runs past its end")
        self._seen.update(data)
        return data

    def _compare_checksum(self) -> None:
        if self._seen.digest() != self._checksum:
            raise damaged("its checksum is wrong")


def _decode(data: bytes) -> Part:
    try:
        # Skimming it first refuses a list that claims more items than there are bytes.
        msgspec.msgpack.decode(data, type=msgspec.Raw)
        part: Part = _decode_part(data)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise damaged(error) from None
    return part


_decode_part = msgspec.msgpack.Decoder(Part).decode
