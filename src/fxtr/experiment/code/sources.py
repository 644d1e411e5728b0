"""Find the syntax of a running function.

A file may have been edited since it was imported, so its text is trusted for a function only if
compiling it gives the code that is running.
"""

import __future__

import ast
import linecache
import sys
import tokenize
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from fxtr.experiment.code.bytecode import fingerprint, nested
from fxtr.experiment.code.ownership import Namespace
from fxtr.experiment.code.syntax import FunctionNode, first_line


class Source:
    """One version of a file or notebook cell."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._compiled: dict[tuple[int, bool, bool], dict[str, list[CodeType]]] = {}

    @cached_property
    def lines(self) -> list[bytes]:
        return self.text.encode().splitlines()

    def find(self, function: FunctionType) -> FunctionNode | None:
        """The definition that compiles to the function's code, if there is one."""
        code = function.__code__
        wanted = fingerprint(code)
        # A notebook compiles each statement alone, which changes how methods are loaded.
        for by_statement in (False, True):
            candidates = self._compile(function, by_statement).get(code.co_name, [])
            for twin in sorted(
                candidates, key=lambda c: abs(c.co_firstlineno - code.co_firstlineno)
            ):
                if twin.co_qualname == code.co_qualname and fingerprint(twin) == wanted:
                    return self._node(code if twin == code else twin)
        return None

    @cached_property
    def _tree(self) -> ast.Module:
        return ast.parse(self.text)

    def _node(self, code: CodeType) -> FunctionNode | None:
        line = code.co_firstlineno
        body = self._tree.body
        start = bisect_left(body, line, key=lambda statement: statement.end_lineno or 0)
        statements = body[start : bisect_right(body, line, key=first_line)]
        nodes = [
            node
            for statement in statements
            for node in ast.walk(statement)
            if isinstance(node, FunctionNode)
            and first_line(node) == line
            and getattr(node, "name", "<lambda>") == code.co_name
        ]
        if len(nodes) == 1:
            return nodes[0]
        # Lambdas share a line: take the innermost whose body holds all the instructions.
        spans = [
            ((first, start), (last, end))
            for first, last, start, end in code.co_positions()
            if first and last and start is not None and end
        ]
        holders = [node for node in nodes if spans and all(_holds(node, *span) for span in spans)]
        return holders[-1] if holders else None

    def _compile(self, function: FunctionType, by_statement: bool) -> dict[str, list[CodeType]]:
        flags = function.__code__.co_flags & __future__.annotations.compiler_flag
        rewritten = "@pytest_ar" in function.__globals__
        key = (flags, rewritten, by_statement)
        if key not in self._compiled:
            by_name = self._compiled[key] = defaultdict(list)
            flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            # Python has already shown this text's warnings, and a half-typed edit may not parse.
            with warnings.catch_warnings(action="ignore"), suppress(Exception):
                tree = self._tree
                if rewritten:
                    tree = _with_pytest_asserts(self.text, function)
                for unit in [ast.Module([s], []) for s in tree.body] if by_statement else [tree]:
                    for code in nested(compile(unit, "<source>", "exec", flags, dont_inherit=True)):
                        by_name[code.co_name].append(code)
        return self._compiled[key]


_versions: dict[str, dict[str, Source]] = defaultdict(dict)
_stamps: dict[str, tuple[int, ...]] = {}
_as_imported: dict[str, tuple[object, Source]] = {}


def remember(file: str, namespace: Namespace) -> None:
    """Keep the text that a file or notebook cell has now."""
    known = _versions[file]
    for text in _unread_texts(file, namespace):
        known[text] = known.pop(text) if text in known else Source(text)
    spec = namespace.get("__spec__")  # Each import or reload makes a new one.
    if known and (file not in _as_imported or _as_imported[file][0] is not spec):
        _as_imported[file] = spec, next(reversed(known.values()))


def _unread_texts(file: str, namespace: Namespace) -> list[str]:
    texts = []
    with suppress(OSError, SyntaxError, ValueError):
        status = Path(file).stat()
        stamp = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
        if _stamps.get(file) == stamp:
            return []
        with tokenize.open(file) as stream:
            texts.append(stream.read())
        _stamps[file] = stamp
    if not texts or file in linecache.cache:  # a cell, or a module in a zip file
        with suppress(Exception):
            texts.insert(0, "".join(linecache.getlines(file, dict(namespace))))
    return [text for text in texts if text]


def versions(file: str) -> list[Source]:
    """The texts kept for a file: the first since it was imported, then the newest."""
    first = [_as_imported[file][1]] if file in _as_imported else []
    return list(dict.fromkeys([*first, *reversed(_versions[file].values())]))


def locate(function: FunctionType) -> tuple[Source, FunctionNode] | None:
    """The text that a function was compiled from, and its place there."""
    file = function.__code__.co_filename
    remember(file, function.__globals__)
    for source in versions(file):
        if node := source.find(function):
            return source, node
    return None


def _with_pytest_asserts(text: str, function: FunctionType) -> ast.Module:
    tree = ast.parse(text)
    config = getattr(function.__globals__.get("__loader__"), "config", None)
    rewrite = sys.modules["_pytest.assertion.rewrite"].rewrite_asserts
    rewrite(tree, text.encode(), function.__code__.co_filename, config)
    return tree


def _holds(node: Any, start: tuple[int, int], end: tuple[int, int]) -> bool:
    body = node.body
    return (body.lineno, body.col_offset) <= start and end <= (body.end_lineno, body.end_col_offset)
