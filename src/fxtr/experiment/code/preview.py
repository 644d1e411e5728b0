"""Show a value to a person: briefly, without credentials, and without running its code."""

from collections.abc import Callable, Iterator
from typing import Any

from fxtr.core.secrets import HIDDEN, may_be_credential, redact
from fxtr.experiment.code.credentials import is_credential
from fxtr.experiment.code.objects import Describer, Parts
from fxtr.experiment.code.passive import is_atom

_MOST_CHARACTERS = 20_000
_MOST_MEMBERS = 40
_MOST_VALUES = 300
_MOST_LEVELS = 8
_BRACKETS = {"list": "[]", "tuple": "()", "set": "{}", "dict": "{}", "deque": "[]"}


def shortened(text: str) -> str:
    """Text that is safe and small enough to store."""
    # The margin lets a key that straddles the cut be recognised.
    safe = redact(text[: 2 * _MOST_CHARACTERS]).encode(errors="backslashreplace").decode()
    return safe if len(safe) <= _MOST_CHARACTERS else f"{safe[:_MOST_CHARACTERS]}…"


class Preview:
    def __init__(self, describer: Describer, symbol_name: Callable[[Any], str | None]) -> None:
        self._describer = describer
        self._symbol_name = symbol_name
        self._budget = 0

    def assignment(self, name: str, value: object) -> str:
        self._budget = _MOST_VALUES
        label = name.rstrip("']")  # The name may be an entry's, such as `KEYS['lab_key']`.
        return f"{name} = {self._named(label, value, 0)}"

    def _named(self, name: object, value: object, depth: int) -> str:
        is_text = type(name) is str and type(value) is str
        if is_credential(name, value) or (is_text and may_be_credential(str(name), str(value))):
            return repr(HIDDEN)
        return self._show(value, depth)

    def _show(self, value: Any, depth: int) -> str:
        self._budget -= 1
        if type(value) is str:
            text = shortened(value)
            return f'"""{text}"""' if "\n" in text and depth == 0 else repr(text)
        if type(value) is int and value.bit_length() > 1000:
            return f"<an integer of {value.bit_length()} bits>"
        if type(value) is bytes:
            return f"<{len(value)} bytes>"
        if is_atom(value):
            return repr(value)
        if (name := self._symbol_name(value)) is not None:
            return name
        if depth > _MOST_LEVELS or self._budget < 0:
            return "…"
        return self._show_parts(self._describer.parts(value), depth + 1)

    def _show_parts(self, parts: Parts, depth: int) -> str:
        kind, members = parts
        if kind == "name":
            return str(members[0]).removeprefix("builtins.")
        if kind == "generator":
            return "<random number generator>"
        if kind == "cycle":  # often of keys, under any name
            return f"<a cycle of {len(members)} items>"
        shown = [text for text in self._members(kind, members[: 2 * _MOST_MEMBERS], depth) if text]
        if kind == "set":
            shown.sort()
        if len(members) > 2 * _MOST_MEMBERS:
            shown.append("…")
        if kind == "attributes":
            return ", ".join(shown)
        if kind in _BRACKETS:
            return _BRACKETS[kind][0] + ", ".join(shown) + _BRACKETS[kind][1]
        if kind == "hint":
            head = shown.pop(0).strip("'")
            return f"{head}[{', '.join(shown)}]" if shown else head
        head = shown.pop(0) if kind in ("object", "resource") else kind
        return f"{head}({', '.join(shown)})"

    def _members(self, kind: str, members: list[Any], depth: int) -> Iterator[str]:
        if kind not in ("dict", "attributes"):
            yield from (self._show(member, depth) for member in members)
            return
        for key, value in zip(members[::2], members[1::2], strict=True):
            label = f"{key}=" if kind == "attributes" else f"{self._show(key, depth)}: "
            yield label + self._named(key, value, depth)
