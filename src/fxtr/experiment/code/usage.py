"""What one function reads, writes, calls and imports, before any name is looked up."""

import ast
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from fxtr.experiment.code import bytecode, sources, syntax


class Hop(NamedTuple):
    """`.key`, `[key]` with a literal key, any member of a collection, or a call's result."""

    kind: Literal["attribute", "item", "any", "call"]
    key: str | int = ""

    def __str__(self) -> str:
        return f".{self.key}" if self.kind == "attribute" else f"[{self.key!a}]"


ANY = Hop("any")
CALL = Hop("call")


class Chain(NamedTuple):
    """An expression such as `config.JUDGES[name].ask`."""

    root: str
    hops: tuple[Hop, ...] = ()

    def __str__(self) -> str:
        return self.root + "".join(map(str, self.hops))

    def then(self, *hops: Hop) -> "Chain":
        return Chain(self.root, self.hops + hops)


class Call(NamedTuple):
    callee: Chain
    arguments: dict[int | str, list[Chain]]
    keys: list[str]  # the only entries that it changes, if it is a dict's method that names them


class Import(NamedTuple):
    """A local import: the module it loads, the one it binds, and the member it takes from that."""

    loads: str
    binds: str
    member: str | None = None


@dataclass
class Usage:
    digest: str
    source: str
    names: bytecode.Names
    reads: set[Chain] = field(default_factory=set)
    passed: set[Chain] = field(default_factory=set)  # the reads that are not only called
    writes: set[Chain] = field(default_factory=set)
    tallies: set[Chain] = field(default_factory=set)  # the writes that are `+=` and its kin
    shuffled: set[Chain] = field(default_factory=set)
    calls: list[Call] = field(default_factory=list)
    returns: list[Chain] = field(default_factory=list)
    imports: dict[str, list[Import]] = field(default_factory=lambda: defaultdict(list))
    aliases: dict[str, list[Chain]] = field(default_factory=dict)
    assignments: Counter[str] = field(default_factory=Counter)
    keywords: set[str] = field(default_factory=set)
    inner_docstrings: list[str] = field(default_factory=list)


_usages: WeakKeyDictionary[CodeType, tuple[int, Usage]] = WeakKeyDictionary()


def usage_of(function: FunctionType) -> Usage:
    code = function.__code__
    known = _usages.get(code)
    # Code objects are equal across files, and across edits to comments.
    if known is None or known[0] != id(code):
        _usages.pop(code, None)
        known = _usages[code] = id(code), _analyse(function)
    return known[1]


def _analyse(function: FunctionType) -> Usage:
    code = function.__code__
    names = bytecode.names_in(code)
    if located := sources.locate(function):
        source, node = located
        usage = Usage(syntax.tree_digest(node), syntax.shown_source(node, source.lines), names)
        _read_body(usage, [node.body] if isinstance(node, ast.Lambda) else [*node.body])
    else:
        notice = "# The source of the code that ran is not available."
        usage = Usage(bytecode.fingerprint(code), notice, names)
        for module in names.modules:
            _import_whole(usage, module)
    unseen = {*names.globals, *code.co_freevars} - {chain.root for chain in usage.reads}
    usage.reads |= {Chain(name) for name in unseen if name.isidentifier()}
    usage.writes |= set(map(Chain, names.rebound))
    # A module imported into a global may be used by any other function.
    usage.reads |= set(map(Chain, names.rebound & usage.imports.keys()))
    return usage


def _read_body(usage: Usage, stack: list[ast.AST]) -> None:
    inner: set[int] = set()  # the parts of longer chains
    callees: set[int] = set()
    while stack:
        node = stack.pop()
        stack += ast.iter_child_nodes(node)
        _note(usage, node)
        if isinstance(node, ast.Call):
            callees.add(id(node.func))
            match node.func, _named_entries(node):
                case ast.Attribute(ast.Name(name) as holder, "get"), [key]:
                    usage.reads.add(Chain(name, (Hop("item", key),)))
                    usage.passed.add(Chain(name, (Hop("item", key),)))
                    inner |= {id(node.func), id(holder)}
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            if not isinstance(node.ctx, ast.Load) and not isinstance(node, ast.Name):
                usage.writes.update(_chains(_as_item(node)))
            if id(node) not in inner and (chains := _chains(node)):
                usage.reads.update(chains)
                usage.passed.update(() if id(node) in callees else chains)
            elif id(node) not in inner:
                continue
            if not isinstance(node, ast.Name):
                inner.add(id(node.value))
    usage.aliases = {n: chains for n, chains in usage.aliases.items() if usage.assignments[n] == 1}


def _as_item(target: ast.Attribute | ast.Subscript) -> ast.expr:
    """Reading a slice gives a copy, but assigning one changes the original."""
    if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Slice):
        return ast.Subscript(target.value, ast.Constant(None))
    return target


def _note(usage: Usage, node: ast.AST) -> None:
    match node:
        case ast.Name(name, ast.Store()):
            usage.assignments[name] += 1
        case ast.Call():
            _note_call(usage, node)
        case ast.keyword(str(name)):
            usage.keywords.add(name)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            usage.inner_docstrings.append(ast.get_docstring(node) or "")
        case ast.AugAssign(target):
            usage.tallies.update(_chains(target))
        case ast.Return(value):
            usage.returns += _chains(value)
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            usage.aliases[name] = _chains(value)
        case ast.For(target, values) | ast.comprehension(target, values):
            last = target.elts[-1] if isinstance(target, ast.Tuple) and target.elts else target
            if isinstance(last, ast.Name):
                usage.aliases[last.id] = [chain.then(ANY) for chain in _chains(values)]
        case ast.Import(aliases):
            for alias in aliases:
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                usage.imports[alias.asname or bound].append(Import(alias.name, bound))
        case ast.ImportFrom(module, aliases, level):
            name = "." * level + (module or "")
            for alias in aliases:
                submodule = f"{name}.{alias.name}" if module else name + alias.name
                usage.imports[alias.asname or alias.name].append(
                    Import(submodule, name, alias.name)
                )


def _note_call(usage: Usage, call: ast.Call) -> None:
    given: list[tuple[int | str, ast.expr]] = [*enumerate(call.args)]
    given += [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
    arguments = {key: chains for key, value in given if (chains := _chains(value))}
    usage.calls += [Call(callee, arguments, _named_entries(call)) for callee in _chains(call.func)]
    match getattr(call.func, "attr", None) or getattr(call.func, "id", None), call.args:
        case "import_module" | "__import__", [ast.Constant(str(module)), *_]:
            _import_whole(usage, module)
        case "setattr", [target, ast.Constant(str(key)), _]:
            usage.writes.update(chain.then(Hop("attribute", key)) for chain in _chains(target))
        case "heappush" | "heappop" | "insort", [target, *_]:
            usage.writes.update(chain.then(ANY) for chain in _chains(target))
        case "shuffle", [target, *_]:
            usage.shuffled.update(_chains(target))


def _named_entries(call: ast.Call) -> list[str]:
    names: list[object] = [keyword.arg for keyword in call.keywords]
    match getattr(call.func, "attr", None), call.args:
        case "get" | "pop" | "setdefault", [ast.Constant(key), *_]:
            names.append(key)
        case "update", [ast.Dict(keys)]:
            names += [key.value if isinstance(key, ast.Constant) else None for key in keys]
        case "update", []:
            pass
        case _:
            return []
    texts = [name for name in names if isinstance(name, str)]
    return texts if texts == names else []


def _import_whole(usage: Usage, module: str) -> None:
    usage.imports[f"import {module}"].append(Import(module, module))
    usage.reads.add(Chain(f"import {module}"))


def _chains(node: ast.AST | None) -> list[Chain]:
    """The chains that an expression may stand for."""
    hops: list[Hop] = []
    while True:
        match node:
            case ast.Name(name):
                return [Chain(name, tuple(reversed(hops)))]
            case ast.Attribute(node, name):
                hops.append(Hop("attribute", name))
            case ast.Subscript(node, ast.Constant(str() | int() as key)):
                hops.append(Hop("item", key))
            case ast.Subscript(node, index) if not isinstance(index, ast.Slice):
                hops.append(ANY)
            case ast.Call(ast.Attribute(node, "get" | "setdefault")):
                hops.append(ANY)
            case ast.Call(ast.Attribute(node, "values" | "items"), []) if not hops:
                pass
            case ast.Call(node):
                hops.append(CALL)
            case ast.Await(node):
                pass
            case ast.BoolOp(_, options):
                return [chain.then(*reversed(hops)) for part in options for chain in _chains(part)]
            case ast.IfExp(_, first, second):
                node = ast.BoolOp(ast.Or(), [first, second])
            case _:
                return []
