"""What one function reads, writes, calls and imports, before any name is looked up."""

import ast
from bisect import insort
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from operator import itemgetter
from types import CodeType, FunctionType
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from fxtr.experiment.code import bytecode, sources, syntax
from fxtr.experiment.code.credentials import last_name, quoted_passwords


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
    names: bytecode.Names
    digest: str = ""
    source: str = "# The source of the code that ran is not available."
    reads: set[Chain] = field(default_factory=set)
    passed: set[Chain] = field(default_factory=set)  # the reads that are not only called
    writes: set[Chain] = field(default_factory=set)
    tallies: set[Chain] = field(default_factory=set)  # the writes that are `+=` and its kin
    shuffled: set[Chain] = field(default_factory=set)
    calls: list[Call] = field(default_factory=list)
    call_nodes: list[ast.Call] = field(default_factory=list)
    switches: set[ast.AST] = field(default_factory=set)  # what only decides to fail or to wait
    returned: list[ast.expr] = field(default_factory=list)
    imports: dict[str, list[Import]] = field(default_factory=lambda: defaultdict(list))
    aliases: dict[str, list[Chain]] = field(default_factory=dict)
    # By local name or `self.name`: where each assignment ends, and its value. A loop's is starred.
    bindings: dict[str, list[tuple[tuple[int, int], ast.expr]]] = field(default_factory=dict)
    assignments: Counter[str] = field(default_factory=Counter)
    keywords: set[str] = field(default_factory=set)
    inner_docstrings: list[str] = field(default_factory=list)
    quoted_passwords: set[str] = field(default_factory=set)

    @property
    def returns(self) -> list[Chain]:
        return [chain for node in self.returned for chain in _chains(node)]

    @property
    def passed_names(self) -> set[str]:
        """The globals and attributes that it uses in any way but to call them."""
        return {
            str(name)
            for root, hops in self.passed
            for name, after in zip([root, *(hop.key for hop in hops)], [*hops, None], strict=True)
            if after != CALL and (name != root or root in self.names.globals)
        }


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
    usage = Usage(names)
    if located := sources.locate(function):
        source, node = located
        _read_body(usage, [node.body] if isinstance(node, ast.Lambda) else [*node.body])
        usage.source = syntax.shown_source(node, source.lines)
        usage.quoted_passwords = quoted_passwords(node, usage.source)
        usage.digest = syntax.tree_digest(node, usage.quoted_passwords)
    else:
        usage.digest = bytecode.fingerprint(code)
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
    helpers: dict[str, list[ast.arg]] = {}
    while stack:
        node = stack.pop()
        stack += ast.iter_child_nodes(node)
        _note(usage, node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            helpers[node.name] = node.args.args
        elif isinstance(node, ast.Call):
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
    for call in usage.call_nodes:
        for parameter, value in zip(helpers.get(last_name(call.func), ()), call.args, strict=False):
            _bind(usage, ast.Name(parameter.arg), value, after=None)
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
        case ast.If(test) | ast.While(test) if _only_stops(node):
            names = set(map(last_name, ast.walk(test)))
            if isinstance(node, ast.While) or names & {"exists", "is_file", "isfile"}:
                usage.switches.update(ast.walk(node))
        case ast.Return(ast.expr() as value):
            usage.returned.append(value)
        case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
            _bind(usage, target, value, after=value)
            if isinstance(target, ast.Name):
                usage.aliases[target.id] = _chains(value)
        case ast.NamedExpr(target, value):
            _bind(usage, target, value, after=value)
        case ast.For(target, values) | ast.comprehension(target, values):
            last = target.elts[-1] if isinstance(target, ast.Tuple) and target.elts else target
            _bind(usage, last, ast.Starred(values), values if isinstance(node, ast.For) else None)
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


def _only_stops(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(test, body, []) | ast.While(test, body, []):
            assigns = any(isinstance(part, ast.NamedExpr) for part in ast.walk(test))
            return not assigns and all(map(_only_stops, body))
        case ast.Expr(ast.Call(callee) | ast.Await(ast.Call(callee))):
            return last_name(callee) in ("sleep", "exit", "_exit", "kill")
    return isinstance(statement, ast.Raise)


def _bind(usage: Usage, target: ast.expr, value: ast.expr | None, after: ast.expr | None) -> None:
    end = (after.end_lineno or 0, after.end_col_offset or 0) if after else (0, 0)
    if value and isinstance(getattr(target, "value", target), ast.Name):
        name = ast.unparse(target)
        insort(usage.bindings.setdefault(name, []), (end, value), key=itemgetter(0))


def _note_call(usage: Usage, call: ast.Call) -> None:
    usage.call_nodes.append(call)
    given: list[tuple[int | str, ast.expr]] = [*enumerate(call.args)]
    given += [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
    arguments = {key: chains for key, value in given if (chains := _chains(value))}
    usage.calls += [Call(callee, arguments, _named_entries(call)) for callee in _chains(call.func)]
    match last_name(call.func), call.args:
        case "to_thread" | "submit" | "partial", [callee, *rest]:
            usage.call_nodes.append(ast.Call(callee, rest, call.keywords))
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
