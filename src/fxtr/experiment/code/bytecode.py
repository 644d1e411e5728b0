"""What compiled code says about itself, with or without its source."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

from fxtr.experiment.code.identity import digest_of

_CALLING_FLAGS = 0x2AC  # *args, **kwargs, generator, coroutine, async generator


@dataclass
class Names:
    """The names that a function, with those nested in it, uses beyond its own locals."""

    globals: set[str] = field(default_factory=set)
    rebound: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)

    @property
    def looks_up_globals(self) -> bool:
        """Whether it may read globals by computed names."""
        finds_own_module = "modules" in self.attributes and "__name__" in self.globals
        return finds_own_module or not self.globals.isdisjoint({"globals", "eval", "exec"})


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code itself and all code defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def fingerprint(code: CodeType) -> str:
    """A digest of what the code does, wherever it is in its file. Differs between Pythons."""
    parts = (
        code.co_code,
        code.co_exceptiontable,
        [_constant(constant) for constant in code.co_consts],
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        code.co_flags & _CALLING_FLAGS,
    )
    return digest_of(parts)


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return fingerprint(value)
    if isinstance(value, frozenset):
        return f"{{{sorted(map(_constant, value))}}}"
    if isinstance(value, tuple):
        return f"({','.join(map(_constant, value))})"
    return hex(value) if type(value) is int else ascii(value)


def names_in(function_code: CodeType) -> Names:
    names = Names()
    for code in nested(function_code):
        operands: list[object] = [0, None]
        for instruction in dis.get_instructions(code):
            operation, name = instruction.opname, instruction.argval
            if operation in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                names.globals.add(name)
            elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
                operation == "STORE_DEREF" and name in function_code.co_freevars
            ):
                names.rebound.add(name)
            elif operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                names.attributes.add(name)
            elif operation in ("LOAD_CONST", "LOAD_SMALL_INT"):
                operands.append(name)
            elif operation == "IMPORT_NAME":
                names.modules |= _imported(name, *operands[-2:])
    return names


def _imported(name: str, level: object, members: object) -> set[str]:
    dots = "." * level if isinstance(level, int) else ""
    prefix = f"{dots}{name}." if name else dots
    return {dots + name, *(prefix + m for m in (members if isinstance(members, tuple) else ()))}
