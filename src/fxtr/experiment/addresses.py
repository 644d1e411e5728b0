"""Cache addresses, such as `exp/each[city:"bern",take:2]/leaf`.

An address is held in two parts. Its *site* is the text with a slot in place of each key, and is
shared by all the calls of a node. Its *key* is the JSON text of what fills the slots.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from fxtr.entity_defns.schema import Dim

Key = tuple[int | str, ...]

MAX_SITE_BYTES = 2000  # what PostgreSQL can index, with room to spare

# Control characters cannot occur in names, so slots need no escaping.
_INT_SLOT, _STR_SLOT = "\x01", "\x02"
_SLOT = re.compile("[\x01\x02]")
_CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_UNFIT_FOR_A_DIMENSION = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff:*\[\]]")
_AMBIGUOUS = re.compile(r"[/\[\]]")
_PLAIN_TEXT = re.compile(r"[^\[\]]*")
_ENTRY = re.compile(r'([^:\[\]]+):(\*|-?(?:0|[1-9][0-9]{0,18})|"(?:[^"\\]|\\.)*+")([,\]])')

_encode = msgspec.json.Encoder().encode
_decode_keys = msgspec.json.Decoder(list[Key]).decode


def key_texts(keys: Iterable[Key]) -> list[bytes]:
    return [text[1:-1] for text in map(_encode, keys)]


def parse_keys(texts: Sequence[bytes]) -> list[Key]:
    return _decode_keys(b"[[" + b"],[".join(texts) + b"]]") if texts else []


def join_keys(outer: bytes, inner: list[bytes]) -> list[bytes]:
    """Put the key `outer` in front of each of `inner`."""
    if not outer:
        return inner
    return [outer + b"," + text if text else outer for text in inner]


def slots(dims: Sequence[Dim]) -> str:
    """The part of a site that follows the name of a node mapped over `dims`."""
    entries = (
        _UNFIT_FOR_A_DIMENSION.sub(lambda found: f"%{ord(found[0]):02X}", dim.name)
        + (f":{_INT_SLOT}" if dim.kind is int else f":{_STR_SLOT}")
        for dim in dims
    )
    return f"[{','.join(entries)}]" if dims else ""


class Address(NamedTuple):
    site: str
    key: bytes

    def __str__(self) -> str:
        values = iter(parse_keys([self.key])[0])
        return _SLOT.sub(lambda _: _encode(next(values)).decode(), self.site)

    @classmethod
    def parse(cls, text: str) -> "Address":
        site, values = _split(text)
        key = tuple(value for value in values if value is not None)
        if len(key) < len(values):
            raise ValueError(f"{text!r} is a pattern, not an address: put a key in place of *.")
        return cls(site, key_texts([key])[0])


class AddressPattern:
    """Covers an address and all that lies under it. `*` stands for any one key."""

    def __init__(self, text: str) -> None:
        site, self._values = _split(text.rstrip("/") or text)
        if "*" in site:
            raise _refusal(text, "* can only stand for a whole key, as in [model:*]")
        self._shape = _SLOT.sub(_INT_SLOT, site)

    def covers_site(self, site: str) -> bool:
        shape = _SLOT.sub(_INT_SLOT, site)
        return shape == self._shape or shape.startswith((f"{self._shape}/", f"{self._shape}["))

    def covers_key(self, key: Key) -> bool:
        """Whether an address with this key, at a site that is covered, is covered."""
        return all(
            want is None or want == got for want, got in zip(self._values, key, strict=False)
        )


def check_local_name(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(
            f"A node's name comes first and is text, as in run_step('score', score, inputs);"
            f" got {name!r}."
        )
    if not name or _AMBIGUOUS.search(name) or _CONTROL.search(name):
        raise ValueError(
            f"{name!r} cannot name a node: a name is part of a cache address, so it must not be"
            " empty or contain '/', '[', ']' or control characters. Choose another name."
        )


def _refusal(text: str, reason: str) -> ValueError:
    example = 'root/step[model:"small",sample:0]'
    return ValueError(f"{text[:200]!r} is not an address: {reason}. One looks like {example}.")


def _split(text: str) -> tuple[str, list[int | str | None]]:
    """The site of an address or pattern, and its keys, with None for each `*`."""
    if not isinstance(text, str):
        raise TypeError(f"An address is text, such as 'v1'; got {text!r}.")
    if not text:
        raise _refusal(text, "it is empty")
    site: list[str] = []
    values: list[int | str | None] = []
    position, inside = 0, False
    while position < len(text) or inside:
        if inside:
            entry = _ENTRY.match(text, position)
            if entry is None:
                raise _refusal(text, f"expected dimension:key at character {position + 1}")
            name, spelling, ending = entry.groups()
            try:
                values.append(None if spelling == "*" else msgspec.json.decode(spelling))
            except (msgspec.DecodeError, UnicodeError):
                raise _refusal(text, f"the key of {name} is not valid JSON") from None
            piece = f"{name}:{_STR_SLOT if spelling[0] == chr(34) else _INT_SLOT}{ending}"
            position, inside = entry.end(), ending == ","
        else:
            plain = _PLAIN_TEXT.match(text, position)
            assert plain is not None
            name, ending = plain[0], text[plain.end() : plain.end() + 1]
            if ending == "]":
                raise _refusal(text, "a ']' closes nothing")
            piece, position, inside = name + ending, plain.end() + 1, ending == "["
        if _CONTROL.search(name):
            raise _refusal(text, "it contains a control character")
        site.append(piece)
    return "".join(site), values
