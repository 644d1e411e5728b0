"""The stored form of a step's code, and how two of them differ."""

import hashlib

import msgspec

FILE_CONTENT = "the content"  # the name of the symbol for a file that a step reads
_MOST_FILES_NAMED = 5


def digest_of(tokens: object) -> str:
    """Hash atoms, and lists and tuples of them. `ascii` marks each one's type and extent."""
    return hashlib.sha256(ascii(tokens).encode()).hexdigest()


class Symbol(msgspec.Struct, frozen=True):
    """A function, class, constant or file. Its digest leaves out the symbols that it refers to."""

    name: str
    file: str
    digest: str
    source: str


class CodeIdentity(msgspec.Struct, frozen=True):
    """One digest of all that a step reaches, and the symbols behind it, the step's own first."""

    digest: str
    symbols: dict[str, Symbol]


def changes(old: CodeIdentity, new: CodeIdentity) -> list[str]:
    """Name what was edited, such as "RUBRIC in judge.py" or "prompts/judge.txt".

    Empty only if the digests match.
    """
    if old.digest == new.digest:
        return []
    known = {(symbol.name, symbol.digest) for symbol in old.symbols.values()}
    unknown = {k: s for k, s in new.symbols.items() if (s.name, s.digest) not in known}
    # Symbols come and go because another was edited, so that one is the better answer.
    culprits = (
        [symbol for key, symbol in unknown.items() if key in old.symbols]
        or list(unknown.values())
        or [s for key, s in new.symbols.items() if old.symbols.get(key, s).digest != s.digest]
        or [symbol for key, symbol in old.symbols.items() if key not in new.symbols]
        or list(new.symbols.values())[:1]
    )
    code = dict.fromkeys(f"{s.name} in {s.file}" for s in culprits if s.name != FILE_CONTENT)
    files = [symbol.file for symbol in culprits if symbol.name == FILE_CONTENT]
    if len(files) > _MOST_FILES_NAMED + 1:
        files[_MOST_FILES_NAMED:] = [f"{len(files) - _MOST_FILES_NAMED} more files"]
    return [*code, *files] or ["the step's code"]
