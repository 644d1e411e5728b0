"""Hash a value of any size and depth, in time linear in the objects that it holds."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fxtr.experiment.code.identity import digest_of
from fxtr.experiment.code.objects import Parts

_LONG_TEXT = 200
_HUGE_INT = 1 << 1000
# A library object may make a new one each time that it is asked for its contents.
_MOST_LEVELS = 1_000_000


@dataclass(slots=True)
class _Level:
    value: object
    kind: str
    members: Iterator[Any]
    first_link: int
    tokens: list[object] = field(default_factory=list)


class Hasher:
    """Hashes values that may refer to symbols.

    `symbol_name` gives the name of a value that is hashed separately, else None. Such a value
    counts here by name, and is listed so that the caller can follow it.
    """

    def __init__(
        self, parts_of: Callable[[Any], Parts], symbol_name: Callable[[Any], str | None]
    ) -> None:
        self._parts_of = parts_of
        self._symbol_name = symbol_name
        self._done: dict[int, tuple[object, str, list[Any]]] = {}

    @property
    def reached(self) -> list[Any]:
        """The objects hashed so far."""
        return [done[0] for done in self._done.values()]

    def hash(self, root: object) -> tuple[str, list[Any]]:
        """A value's digest, and the symbols that it refers to."""
        links: list[Any] = []
        stack = [_Level(None, "root", iter([root]), 0)]
        depths: dict[int, int] = {}
        while True:
            level = stack[-1]
            tokens = level.tokens
            for value in level.members:
                kind = type(value)
                if (
                    ((kind is str or kind is bytes) and len(value) < _LONG_TEXT)
                    or (kind is int and -_HUGE_INT < value < _HUGE_INT)
                    or kind is float
                    or kind is bool
                    or kind is complex
                    or value is None
                ):
                    tokens.append(value)
                elif done := self._done.get(id(value)):
                    tokens.append((done[1],))
                    links += done[2]
                elif kind is str or kind is bytes or kind is int:
                    tokens.append((self._long_atom(value),))
                elif id(value) in depths:
                    tokens.append(("cycle", len(stack) - depths[id(value)]))
                elif kind is not dict and (name := self._symbol_name(value)) is not None:
                    tokens.append(("symbol", name))
                    links.append(value)
                elif len(stack) < _MOST_LEVELS:
                    parts = self._parts_of(value)
                    depths[id(value)] = len(stack)
                    stack.append(_Level(value, parts.kind, iter(parts.members), len(links)))
                    break
            else:
                digest = self._finish(stack.pop(), links)
                if not stack:
                    return digest, links
                del depths[id(level.value)]
                stack[-1].tokens.append((digest,))

    def _long_atom(self, value: str | bytes | int) -> str:
        text = hex(value) if isinstance(value, int) else value
        data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        digest = digest_of([type(value).__name__, hashlib.sha256(data).hexdigest()])
        self._done[id(value)] = value, digest, []
        return digest

    def _finish(self, level: _Level, links: list[Any]) -> str:
        start = level.first_link
        if level.kind == "set":
            level.tokens.sort(key=ascii)
            links[start:] = sorted(links[start:], key=lambda link: self._symbol_name(link) or "")
        digest = digest_of([level.kind, level.tokens])
        if level.kind != "root":
            # Met again, it is told from others like it by its first links: all have been followed.
            self._done[id(level.value)] = level.value, digest, links[start : start + 16]
        return digest
