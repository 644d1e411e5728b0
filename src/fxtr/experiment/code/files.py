"""The files that a step reads as it runs, which count by their content."""

import glob
import hashlib
import os
import re
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import FunctionType
from weakref import WeakKeyDictionary

from fxtr.experiment.code.credentials import is_credential_file
from fxtr.experiment.code.identity import FILE_CONTENT, Symbol, digest_of
from fxtr.experiment.code.passive import name_of
from fxtr.experiment.code.paths import UNKNOWN, Code, known_folder
from fxtr.experiment.code.usage import usage_of

_MOST_FILES = 1000  # of one pattern
_MOST_BYTES = 1 << 30
_FILES_A_LOOK = 20  # each costs the saving thread a wait for the interpreter lock
_NOT_DATA = re.compile(r"/(proc/|sys/|dev/(fd/|std))")

_STARTED = time.time_ns()
_cleared: WeakKeyDictionary[FunctionType, int] = WeakKeyDictionary()
_first_read: WeakKeyDictionary[FunctionType, dict[Path, str]] = WeakKeyDictionary()


class Watch:
    """Tells whether the files that counted for a step are still as they were. For one thread."""

    def __init__(self) -> None:
        self._files: deque[tuple[Path, object, str | None]] = deque()
        self._edited: Path | None = None

    def add(self, path: Path, stamp: object, digest: str | None) -> None:
        """With no digest, any touch is an edit."""
        self._files.append((path, stamp, digest))

    def edited(self) -> Path | None:
        """A file that has been seen with other content. Many files are looked at in turns."""
        for _ in range(0 if self._edited else min(len(self._files), _FILES_A_LOOK)):
            path, stamp, digest = self._files.popleft()
            with suppress(OSError):  # A call that finds it gone cannot have read another version.
                if (now := _stamp(path)) != stamp and not (digest and digest == _content(path)):
                    self._edited = path
                stamp = now
            self._files.append((path, stamp, digest))
        return self._edited


class Files:
    """One job's view of the files that its steps read and write."""

    def __init__(self) -> None:
        self._written: set[Path] = set()
        self._crowded: set[Path] = set()
        self._digests: dict[tuple[Path, object], str] = {}
        self._job = uuid.uuid4().hex

    def read_by(self, code: Code, writers: Callable[[], Code], watch: Watch) -> list[Symbol]:
        """A symbol for each file that counts. `writers` gives steps not yet looked at."""
        if not (reads := list(code.paths())):
            return []
        self._written |= {Path(os.path.realpath(path)) for _, path in writers().paths()}
        found: dict[Path, tuple[tuple[str, ...], str]] = {}
        keepers = {}
        for reader, pattern in reads:
            with suppress(FileNotFoundError):  # It has just been deleted.
                paths = [] if pattern in self._crowded else self._matches(pattern)
                callers = code.callers(reader) if paths else []
                is_huge = sum(path.stat().st_size for path in paths) > _MOST_BYTES
                for path in paths:
                    stamp = _stamp(path)
                    digest = digest_of(stamp[:2]) if is_huge else self._digest(path, stamp)
                    if keeper := _refresh(code, callers, path, digest):
                        keepers[path] = keeper
                    if path not in found:
                        watch.add(path, stamp, None if is_huge else digest)
                    # Where the file is does not count, but for the part that tells matches apart.
                    found[path] = path.parts[len(known_folder(pattern).parts) :], digest
        symbols, home = [], code.project.directory or Path.cwd()
        for path, (tail, digest) in found.items():
            note = f"# digest {digest[:12]}"
            if path in keepers:
                digest = self._job
                note += f". {keepers[path]} may hold an earlier version, so this counts as new."
            name = (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()
            symbols.append(Symbol(FILE_CONTENT, name, digest_of([tail, digest]), note))
        return symbols

    def _matches(self, pattern: Path) -> list[Path]:
        matches = glob.iglob(_escaped(pattern), recursive=True)  # noqa: PTH207
        if len(found := list(islice(matches, _MOST_FILES + 1))) > _MOST_FILES:
            self._crowded.add(pattern)
            return []
        # A pattern that is written does not hide the edits to a file that is read by its name.
        written = list(map(_escaped, self._written)) if UNKNOWN in str(pattern) else []
        return [
            path
            for path in sorted(map(Path, found))
            if path.is_file() and os.access(path, os.R_OK) and not is_credential_file(path)
            if not any(_NOT_DATA.match(str(each)) for each in (path, path.resolve()))
            if self._written.isdisjoint([real := path.resolve(), real.parent])
            if not any(map(real.match, written))
        ]

    def _digest(self, path: Path, stamp: object) -> str:
        key = path, stamp  # A workflow may write the file before it runs the step.
        if key not in self._digests:
            self._digests[key] = _content(path)
        return self._digests[key]


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _escaped(pattern: Path) -> str:
    return glob.escape(str(pattern)).replace("[*]", UNKNOWN)


def _refresh(code: Code, callers: list[FunctionType], path: Path, digest: str) -> str | None:
    """Empty the `functools` caches that may hold an edited file. Name any other memo that may."""
    keeper, changed = None, _stamp(path)[2]
    for function in callers:
        wrapper = code.wrappers.get(function)
        if name_of(type(wrapper)) == "_lru_cache_wrapper":
            if changed > _cleared.get(function, _STARTED):
                _cleared[function] = changed
                wrapper.cache_clear()  # type: ignore[union-attr]
        elif _first_read.setdefault(function, {}).setdefault(path, digest) != digest:
            usage = usage_of(function)
            lasting = {*usage.names.globals, *usage.names.rebound, *function.__code__.co_freevars}
            lasting |= {"self", "cls"} if function.__name__ != "__init__" else set()
            assigns = any(chain.root in lasting for chain in usage.writes - usage.tallies)
            if assigns or wrapper or path.suffix == ".py":
                keeper = function.__qualname__
    return keeper
