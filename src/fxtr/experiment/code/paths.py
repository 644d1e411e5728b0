"""The paths that code reads and writes, worked out from syntax and existing values.

No code of the project is run. A path is text in which `*` stands for what only a run can tell, so
each is also a glob pattern.
"""

import ast
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from itertools import product
from math import prod
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any

from fxtr.experiment.code import passive
from fxtr.experiment.code.credentials import last_name
from fxtr.experiment.code.ownership import Project, is_library_file
from fxtr.experiment.code.passive import functions_in, is_a, is_exactly, members_of, name_of
from fxtr.experiment.code.scope import variables
from fxtr.experiment.code.usage import Chain, usage_of

UNKNOWN = "*"
_MOST_CHOICES = 1000  # values of one expression
_MOST_CALLS_DEEP = 4

_READER = re.compile(
    r"(\w+_)?(open|read|load|scan)(_\w+|txt)?|from_?\w*(file|json|yaml)|genfromtxt|imread|\w*(File|Reader)"
    r"|get_template|import_module|run_path|spec_from_file_location"
)
_WRITER = re.compile(
    r"(write|save|dump|sink)(_\w+|txt|z\w*|fig)?|to_(csv|excel|feather|json|parquet|pickle)|tofile"
    r"|touch|unlink|remove|rmtree|rename|replace|move|copy(2|file)?|connect|imwrite|urlretrieve"
    r"|\w*File(Handler|Lock)|mkdir|makedirs"
)
_PROGRAM = re.compile(
    r"subprocess\.\w+|os\.(system|popen)|(\w+\.)?(Popen|check_call|check_output|create_subprocess_\w+)"
)
_PATH_KEYWORD = re.compile(r"\w*(file|path)\w*|dst|f|fname|name|source|src")
_WRITING_MODE = re.compile(r"[rbt]?[wax+][bt+]{,2}")
_INCLUDED = re.compile(r"""\{%[-+]?\s*(?:include|extends|import|from)\s+["']([^"']+)""")
_PROPERTIES = ("name", "parent", "parents", "stem")
_MODULES = ("os", "osp", "glob", "pathlib", "Path", "jinja2", "resources")

# A method takes its receiver first. `/`, `+` and `%` go by the names of their syntax nodes.
_OPERATIONS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(["Path", "Div", "join", "joinpath", "glob"], Path),
    **dict.fromkeys(["str", "fspath", "as_posix", "absolute", "FileSystemLoader"], str),
    **dict.fromkeys(["parent", "dirname"], lambda path: Path(path).absolute().parent),
    **{name: getattr(os.path, name) for name in ("abspath", "expanduser", "normpath", "realpath")},
    **{name: getattr(str, name) for name in ("format", "lower", "replace")},
    "Add": lambda *texts: re.sub(r"\*+", UNKNOWN, "".join(texts)),
    "Mod": lambda template, text: re.sub(r"%\w+", lambda _: text, template),
    "Environment": lambda loader, **_: loader,
    "cwd": Path.cwd,
    "files": lambda package: Path(sys.modules[package].__file__ or "").parent,
    "getcwd": Path.cwd,
    "home": Path.home,
    "iterdir": lambda folder: Path(folder, UNKNOWN),
    "parents": lambda path: list(Path(path).absolute().parents),
    "name": os.path.basename,
    "stem": lambda path: Path(path).stem,
    "resolve": os.path.realpath,
    "rglob": lambda folder, pattern: Path(folder, "**", pattern),
    "with_name": lambda path, name: Path(path).with_name(name),
    "with_suffix": lambda path, suffix: Path(path).with_suffix(suffix),
}

_Arguments = dict[str, list[Any]]


class Code:
    """Functions that may call each other, among the other objects that they reach."""

    def __init__(self, reached: list[Any], project: Project, *, writing: bool = False) -> None:
        self.writing = writing  # whether it is asked what it writes, or else what it reads
        self.project = project
        self.reached = reached
        functions = (each for each in reached if type(each) is FunctionType)
        self.frames = {f: _Frame(self, f) for f in functions if project.owns_function(f)}

    def paths(self) -> Iterator[tuple[FunctionType, Path]]:
        """Each function that reads, or else writes, a file, and the absolute pattern of it."""
        homes = [Path.cwd(), self.project.directory or Path.cwd()]
        for function, frame in self.frames.items():
            for call in frame.usage.call_nodes:
                with suppress(Exception):  # such as a text that is no path, or endless recursion
                    for text in frame.accesses(call):
                        path = Path(os.path.normpath(Path(text).expanduser().absolute()))
                        folder = known_folder(path / UNKNOWN)
                        is_vague = not re.search(r"[^\W_]", str(path.relative_to(folder)))
                        beside = [*homes, Path(function.__code__.co_filename)]
                        # All that lies beside the code would take in the code and its output.
                        is_all = is_vague and any(each.is_relative_to(folder) for each in beside)
                        if not (is_all or _starts_unknown(text) or "\0" in text):
                            yield function, path

    @cached_property
    def mentions(self) -> dict[str, list[tuple["_Frame", ast.Call | None]]]:
        """By name, the calls to a function, with None where it is passed around."""
        found: dict[str, list[tuple[_Frame, ast.Call | None]]] = defaultdict(list)
        for function, frame in self.frames.items():
            calls = [(last_name(call.func), call) for call in frame.usage.call_nodes]
            for name, call in [*calls, *((name, None) for name in frame.usage.passed_names)]:
                aliased = functions_in(function.__globals__.get(name))
                for each in {name, *(alias.__name__ for alias in aliased)}:
                    found[each].append((frame, call))
        return found

    @cached_property
    def program_starters(self) -> set[str]:
        """The names of the functions that lead to starting another program."""
        direct = [
            function
            for function, frame in self.frames.items()
            if any(map(_starts_program, frame.usage.call_nodes))
        ]
        return {_called_as(caller) for function in direct for caller in self.callers(function)}

    @cached_property
    def wrappers(self) -> dict[object, Any]:
        kinds = ("_lru_cache_wrapper", "cached_property")
        memos = (each for each in self.reached if name_of(type(each)) in kinds)
        return {passive.layers(getattr(memo, "func", memo))[-1]: memo for memo in memos}

    def callers(self, function: FunctionType) -> list[FunctionType]:
        """The function and all that lead to it."""
        found, seen = [function], {function}
        for each in found:
            new = {frame.function for frame, _ in self.mentions[_called_as(each)]} - seen
            found += new
            seen |= new
        return found

    @cached_property
    def by_class_name(self) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for value in self.reached:
            for base in passive.ancestors(value if is_a(value, type) else type(value))[:-1]:
                found[name_of(base)].append(value)
        return found


class _Frame:
    """A function with the arguments of one call, or else those of all calls to it."""

    def __init__(
        self, code: Code, function: FunctionType, given: _Arguments | None = None, depth: int = 0
    ) -> None:
        self.function, self.usage = function, usage_of(function)
        self._code, self._given, self._depth = code, given, depth
        self._known: dict[ast.AST, list[Any]] = {}

    def accesses(self, call: ast.Call) -> list[str]:
        """The paths that a call to a library reads, or else writes."""
        name, receiver = last_name(call.func), getattr(call.func, "value", None)
        if not (_READER.fullmatch(name) or _WRITER.fullmatch(name)) or self._callees(call):
            return []
        named = [k.value for k in call.keywords if _PATH_KEYWORD.fullmatch(k.arg or "")]
        operands = [*filter(None, [receiver]), *call.args[:2], *named]
        writing, writes = self._code.writing, bool(_WRITER.fullmatch(name))
        if name == "open" or name.endswith("File"):
            modes = [k.value for k in call.keywords if k.arg == "mode"]
            modes += call.args[:2] if receiver else call.args[1:2]
            writes = any(_WRITING_MODE.fullmatch(text) for m in modes for text in self._texts(m))
            writes |= last_name(receiver) in ("dbm", "os", "shelve")
        elif name.startswith("copy"):
            writes, operands = writing, call.args[writing : writing + 1]
        elif name in ("write_text", "write_bytes", "dump"):  # The other operand is the content.
            operands = call.args[1:2] + named if name == "dump" else operands[:1]
        elif name == "replace" and len(call.args) == 2 and last_name(receiver) != "os":
            return []
        if not writes and (call in self.usage.switches or self._follows_a_program(call)):
            return []
        return self._named_by(call, operands) if writes == writing else []

    def _follows_a_program(self, read: ast.Call) -> bool:
        """Whether it may read what another program has just written, which is no input."""
        starters = self._code.program_starters
        return bool(starters) and any(
            (_starts_program(call) or last_name(call.func) in starters)
            and getattr(call, "end_lineno", 0) in range(1, read.func.lineno)
            for call in self.usage.call_nodes
        )

    def _named_by(self, call: ast.Call, operands: list[ast.expr]) -> list[str]:
        name, receiver = last_name(call.func), getattr(call.func, "value", None)
        if name == "get_template" and receiver and call.args:
            searched = ast.Starred(ast.Attribute(ast.Attribute(receiver, "loader"), "searchpath"))
            folders = self._texts(receiver) + self._texts(searched)
            return _with_included(folders, self._texts(call.args[0]))
        texts = [text for operand in operands for text in self._texts(operand)]
        if name in ("mkdir", "makedirs"):  # for the output of a library or another program
            is_own = not re.search("parent\\b|dirname", ast.unparse(call))
            return [f"{folder}/{UNKNOWN}" for folder in texts if is_own]
        if name == "import_module" and call.args and not isinstance(call.args[0], ast.Constant):
            roots = [root for root in sys.path if not is_library_file(f"{root}{os.sep}")]
            names = [text.replace(".", "/") for text in texts if text[:1].isalpha()]
            return [str(Path(root, f"{name}.py")) for name in names for root in roots]
        return texts

    def _texts(self, node: ast.AST) -> list[str]:
        return _texts(self.values(node))

    def values(self, node: ast.AST) -> list[Any]:
        """All that an expression may give."""
        if node not in self._known:
            self._known[node] = []  # in case it depends on itself
            found = {v if type(v) is str else id(v): v for v in self._evaluate(node)}
            self._known[node] = list(found.values()) if len(found) <= _MOST_CHOICES else [UNKNOWN]
        return self._known[node]

    def _evaluate(self, node: ast.AST) -> list[Any]:
        match node:
            case ast.Constant(value):
                return [value]
            case ast.Name():
                return self._name(node)
            case ast.Attribute(holder, name):
                return [found for v in self.values(holder) for found in self._attribute(v, name)]
            case ast.Subscript(holder, key):
                pairs = product(self.values(holder), self.values(key))
                return [item for pair in pairs for item in _items(*pair)]
            case ast.Starred(looped):  # A pattern stands for the files that it matches.
                lists = (
                    dict.keys(v) if is_a(v, dict) else members_of(v) or [v]
                    for v in self.values(looped)
                )
                return [member for members in lists for member in members]
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, operator, right):
                return _apply(type(operator).__name__, [self._texts(left), self._texts(right)])
            case ast.JoinedStr(pieces):
                return _apply("Add", list(map(self._texts, pieces)))
            case ast.FormattedValue(inner, _, None) | ast.NamedExpr(_, inner):
                return self.values(inner)
            case ast.BoolOp(_, options):
                return [value for option in options for value in self.values(option)]
            case ast.IfExp(_, first, second):
                return self.values(first) + self.values(second)
            case ast.List(members) | ast.Tuple(members):
                return [[value for member in members for value in self.values(member)]]
            case ast.Dict(keys, members):
                entries = zip(keys, members, strict=True)
                return [{last_name(k) or k: v for k, m in entries for v in self.values(m)}]
        return [UNKNOWN]

    def _name(self, node: ast.Name) -> list[Any]:
        place = node.lineno, node.col_offset
        earlier = [value for end, value in self.usage.bindings.get(node.id, ()) if end <= place]
        # To take a file for written hides its edits, so there only the last assignment counts.
        found = [
            v for each in earlier[-1 if self._code.writing else 0 :] for v in self.values(each)
        ]
        if node.id in _parameters(self.function):
            found += self._parameter(node.id)
        outer = variables(self.function, self.usage, Chain(node.id), self._code.project)
        return [*found, *(variable.value for variable in outer)] or [UNKNOWN]

    def _parameter(self, name: str) -> list[Any]:
        default = [value for each, value in passive.defaults(self.function) if each == name]
        calls = self._calls if self._given is None else [self._given]
        found = [v for call in calls for v in call.get(name) or default or [UNKNOWN]] or [UNKNOWN]
        if not any(value is UNKNOWN for value in found):
            return found
        if name in ("self", "cls"):
            class_name = self.function.__qualname__.split(".")[-2:][0]
            known = self._code.by_class_name[class_name]
            return found + ([each for each in known if not is_a(each, type)] or known)
        return found + default

    @cached_property
    def _calls(self) -> list[_Arguments]:
        calls = []
        for frame, call in self._code.mentions[_called_as(self.function)]:
            callees = frame.values(call.func) if call else [UNKNOWN]
            for callee in callees:
                if call and (is_a(callee, type) or self.function in functions_in(callee)):
                    calls.append(frame._arguments(self.function, call, callee))
                elif callee is UNKNOWN:
                    calls.append({name: [UNKNOWN] for name in _parameters(self.function)})
        return calls

    def _arguments(self, function: FunctionType, call: ast.Call, callee: Any = None) -> _Arguments:
        names, given = _parameters(function), call.args
        if type(callee) is partial:
            given = [*map(ast.Constant, callee.args), *given]
        if names[:1] in (("self",), ("cls",)):
            given = [getattr(call.func, "value", call.func), *given]
        pairs = [*zip(names, given, strict=False), *((k.arg, k.value) for k in call.keywords)]
        return {name: self.values(value) for name, value in pairs if name}

    def _callees(self, call: ast.Call) -> list[Any]:
        """The project's own functions and classes that a call may go to."""
        project, values = self._code.project, self.values(call.func)
        classes = [v for v in values if is_a(v, type) and project.owns_class(v)]
        return classes + [
            f for v in values for f in functions_in(v)[-1:] if project.owns_function(f)
        ]

    def _call(self, call: ast.Call) -> list[Any]:
        if callees := self._callees(call):  # A class stands for the objects that it will make.
            return [
                value
                for each in callees
                for value in (
                    [each] if is_a(each, type) else self._result(each, self._arguments(each, call))
                )
            ]
        name, receiver = last_name(call.func), getattr(call.func, "value", None)
        match name, call.args:
            case "get", [key, *default] if receiver:
                return self.values(ast.BoolOp(ast.Or(), [ast.Subscript(receiver, key), *default]))
            case "getenv", [_, default]:
                return [UNKNOWN, *self.values(default)]
            case "values" | "items", [] if receiver:
                return [members_of(each) or UNKNOWN for each in self.values(receiver)]
            case "enumerate" | "list" | "sorted", [collection, *_]:
                return self.values(collection)
        if name not in _OPERATIONS:
            return [UNKNOWN]
        is_module = last_name(receiver) in _MODULES or (
            last_name(receiver) == "path" and call.args and hasattr(os.path, name)
        )
        operands = [receiver, *call.args] if receiver and not is_module else call.args
        keywords = {k.arg: self._texts(k.value) for k in call.keywords if k.arg}
        return _apply(name, list(map(self._texts, operands)), keywords)

    def _result(self, function: FunctionType, given: _Arguments) -> list[Any]:
        frame = _Frame(self._code, function, given, self._depth + 1)
        returned = frame.usage.returned if self._depth < _MOST_CALLS_DEEP else []
        return [value for node in returned for value in frame.values(node)] or [UNKNOWN]

    def _attribute(self, value: Any, name: str) -> list[Any]:
        if type(value) is str or is_a(value, PurePath):
            return _apply(name, [_texts([value])]) if name in _PROPERTIES else [UNKNOWN]
        is_enum_part = is_a(value, Enum) and name in ("name", "value")
        found = [passive.attribute(value, f"_{name}_" if is_enum_part else name)]
        member = passive.class_attribute(value if is_a(value, type) else type(value), name)
        if is_exactly(member, property) and member.fget in self._code.frames:
            return self._result(member.fget, {"self": [value]})
        if is_a(value, type):
            for method in functions_in(passive.class_attribute(value, "__init__")):
                if frame := self._code.frames.get(method):
                    assigned = frame.usage.bindings.get(f"self.{name}", ())
                    found += [v for _, node in assigned for v in frame.values(node)]
        return [each for each in found if each is not passive.ABSENT] or [UNKNOWN]


def _with_included(folders: list[str], names: list[str]) -> list[str]:
    """The paths of Jinja templates, and of those that they name."""
    found = list(product(folders, names))
    for folder, name in found:
        text = path.read_text(errors="replace") if (path := Path(folder, name)).is_file() else ""
        found += [pair for pair in product([folder], _INCLUDED.findall(text)) if pair not in found]
    return [str(Path(*pair)) for pair in found]


def _starts_program(call: ast.Call) -> bool:
    holder = last_name(getattr(call.func, "value", None))
    return bool(_PROGRAM.fullmatch(f"{holder}.{last_name(call.func)}".removeprefix(".")))


def _called_as(function: FunctionType) -> str:
    return function.__qualname__.removesuffix(".__init__").rpartition(".")[2]


def _parameters(function: FunctionType) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _starts_unknown(path: str) -> bool:
    return Path(path).parts[:1] == (UNKNOWN,)


def _items(holder: Any, key: Any) -> list[Any]:
    if is_a(holder, dict) and is_exactly(key, str, int) and UNKNOWN not in str(key):
        return [dict.get(holder, key)]
    if is_exactly(holder, list, tuple) and type(key) is int:
        return list(holder[key : key + 1])
    return members_of(holder) or [UNKNOWN]


def _texts(values: list[Any]) -> list[str]:
    def text(value: Any) -> str:
        is_path = is_a(value, PurePath) and passive.package_of(type(value)) == "pathlib"
        if is_a(value, str):
            return str.__str__(value)
        return str(value) if is_path or type(value) is int else UNKNOWN

    return list(dict.fromkeys(text(value) for value in values if value is not None))


def _apply(name: str, operands: list[list[str]], keywords: Any = ()) -> list[Any]:
    """An operation's result for each choice of operands."""
    choices = [*operands, *dict(keywords).values()]
    if prod(map(len, choices)) > _MOST_CHOICES:
        choices = [each if len(each) == 1 else [UNKNOWN] for each in choices]
    results = []
    for chosen in product(*choices):
        result: object = UNKNOWN
        if name == "Add" or not any(map(_starts_unknown, chosen[:1])):
            named = dict(zip(keywords, chosen[len(operands) :], strict=True))
            with suppress(Exception):  # It is something else of that name, or the step would fail.
                result = _OPERATIONS[name](*chosen[: len(operands)], **named)
        results.append(result)
    return results


def known_folder(pattern: Path) -> Path:
    return next((parent for parent in pattern.parents if UNKNOWN not in str(parent)), pattern)
