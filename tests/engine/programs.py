"""Random workflows as data, and their translation into real steps and workflows."""

import asyncio
import random
import zlib
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import fxtr
from fxtr import Array, dim, value

NUMBER = int | None
KEYS = {int: [-1, 2, 10], str: ["a", "b,", "é"]}  # text order and key order differ


def kind_of(name):
    return str if name[0] == "s" else int


def array_type(dims):
    return f"[{', '.join(f'{name}: {kind_of(name).__name__}' for name in dims)}]", NUMBER


def checksum(*parts):
    return zlib.crc32(repr(parts).encode())


@dataclass(eq=False)
class Op:
    kind: str
    name: str
    dims: tuple
    inputs: tuple = ()
    over: tuple = ()
    join: str = "exact"
    replicas: dict = field(default_factory=dict)
    prefix: str | None = None
    nulls: bool = False
    callee: "Function | Program | None" = None
    key: object = None
    node: str | None = None  # what the job calls it, once a workflow has added it


@dataclass(eq=False)
class Function:
    name: str
    arguments: tuple  # the dimensions of each
    dims: tuple
    version: int = 0

    def compute(self, address, arguments):
        """Rows that depend on everything that the call was given."""
        seed = checksum(address, self.version, arguments)
        if not self.dims:
            return {(): seed % 97}
        keys = KEYS[kind_of(self.dims[0])]
        return {(key,): (seed >> n) % 97 for n, key in enumerate(keys) if seed >> (8 + n) & 1}


@dataclass(eq=False)
class Program:
    name: str
    inputs: tuple  # two ops
    ops: list
    dims: tuple = ()


class Inventor:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions = []
        self._numbers = count()

    def program(self, input_dims, depth=0):
        inputs = tuple(Op("input", name, dims) for name, dims in zip("ab", input_dims, strict=True))
        kinds = ["step"] * 6 + ["child"] * (3 - 2 * depth) + ["twin", "observe", "combine", "stack"]
        kinds += ["select", "filter", "sel", "rename", "total"]
        ops, length = [], self.random.randint(2, 8 - 2 * depth)
        while len(ops) < length:
            known = [*inputs, *ops]
            first, second = self.random.choice(known[-2:]), self.random.choice(known)
            op = self._op(self.random.choice(kinds), first, second, known, depth)
            if op is not None and len(op.dims) + depth <= 3:
                ops.append(op)
        return Program(self._fresh("flow"), inputs, ops, ops[-1].dims)

    def rows(self, dims):
        keys = [()]
        for name in dims:
            keys = [(*key, part) for key in keys for part in KEYS[kind_of(name)]]
        density = self.random.choice([1] * 6 + [0.7] * 5 + [0]) if dims else 1
        return {key: self.random.randrange(9) for key in keys if self.random.random() < density}

    def _op(self, kind, first, second, known, depth):
        name, both = self._fresh(kind), tuple(dict.fromkeys(first.dims + second.dims))
        join = "exact" if self.random.random() < (0.8 if first is second else 0.1) else "inner"
        match kind:
            case "step" | "child":
                return self._mapped(Op(kind, name, (), (first, second), join=join), both, depth)
            case "twin" if shared := [op for op in known if op.prefix and op.kind == "step"]:
                changes = {"name": name, "nulls": shared[-1].nulls and self.random.random() < 0.7}
                return Op(**{**vars(shared[-1]), **changes})
            case "combine":
                return Op(kind, name, both, (first, second), both, join)
            case "stack":
                other = self.random.choice([op for op in known if {*op.dims} == {*first.dims}])
                return Op(kind, name, (self._fresh("s"), *first.dims), (first, other))
            case "observe":
                return Op(kind, name, (), (first,))
            case "select" | "filter" if first.dims or kind == "select":
                return Op(kind, name, first.dims, (first,))
            case "sel" if len(first.dims) > 1:
                fixed = self.random.choice(first.dims)
                rest = tuple(each for each in first.dims if each != fixed)
                return Op(kind, name, rest, (first,), (fixed,), key=KEYS[kind_of(fixed)][1])
            case "rename" if first.dims:
                return Op(kind, name, (self._fresh(first.dims[0][0]), *first.dims[1:]), (first,))
            case "total":
                return Op(kind, name, self._some(first.dims, 0.5), (first,))
        return None

    def _mapped(self, op, dims, depth):
        chance = self.random.random
        op.over = self._some(dims, 0.7)
        cores = tuple(self._some([d for d in x.dims if d not in op.over], 1) for x in op.inputs)
        if chance() < 0.2:
            op.replicas = {self._fresh("r"): range(self.random.choice([0, 1, 2, 2, 2]))}
        if chance() < (0.03 if depth else 0.25):
            op.prefix = self._fresh("shared/place")
        if op.kind == "child":
            op.callee = self.program(cores, depth + 1)
        else:
            own = (self._fresh(self.random.choice("is")),) if chance() < 0.2 else ()
            op.callee = Function(self._fresh("function"), cores, own)
            op.nulls = not own and chance() < 0.3
            self.functions.append(op.callee)
        op.dims = (*op.over, *op.replicas, *op.callee.dims)
        return op

    def _some(self, dims, chance):
        chosen = [name for name in dims if self.random.random() < chance]
        return tuple(self.random.sample(chosen, len(chosen)))

    def _fresh(self, stem):
        return f"{stem}{next(self._numbers)}"


class World:
    """What calls meet as they run: which of them fail, and the order in which they end."""

    def __init__(self, seed, failure_rate):
        self.seed = seed
        self.failure_rate = failure_rate
        self.calls = Counter()

    def fails(self, address):
        return random.Random(checksum(self.seed, address)).random() < self.failure_rate


def as_array(dims, rows):
    return Array.from_items(rows.items(), array_type(dims))


def as_workflow(program, world):
    callees = {op.callee: _definition(op.callee, world) for op in program.ops if op.callee}

    async def body(context, a, b):
        handles = dict(zip(program.inputs, (a, b), strict=True))
        for op in program.ops:
            handle = await _add(context, op, [handles[each] for each in op.inputs], callees)
            handles[op], op.node = handle, handle.name
        return handle

    inputs = {op.name: array_type(op.dims) for op in program.inputs}
    return fxtr.workflow(body, name=program.name, inputs=inputs, output=array_type(program.dims))


def _definition(callee, world):
    if isinstance(callee, Program):
        return as_workflow(callee, world)

    async def body(context, a, b):
        address = context.cache_address
        world.calls[address] += 1
        await asyncio.sleep(checksum(address, world.seed, "pause") % 4 / 1000)
        if world.fails(address):
            raise RuntimeError(address)
        given = [list(x.items()) if isinstance(x, Array) else [((), x)] for x in (a, b)]
        rows = callee.compute(address, given)
        return as_array(callee.dims, rows) if callee.dims else rows[()]

    return fxtr.step(
        body,
        name=callee.name,
        inputs=dict(zip("ab", map(array_type, callee.arguments), strict=True)),
        output=array_type(callee.dims),
        version=callee.version,
    )


async def _add(context, op, inputs, callees):
    first, named = inputs[0], dict(zip("ab", inputs, strict=False))
    options = {"map_over": op.over, "join": op.join, "replicas": op.replicas}
    options["override_cache_address_prefix"] = op.prefix
    match op.kind:
        case "step":
            on_error = "null" if op.nulls else "stop"
            return context.run_step(
                op.name, callees[op.callee], named, on_error=on_error, **options
            )
        case "child":
            return context.run_child_workflow(op.name, callees[op.callee], named, **options)
        case "observe":
            total = sum(filter(None, (await first.observe()).values()))
            return context.add_source_array(op.name, as_array((), {(): total}))
        case "stack":
            return context.stack({"y": first, "x": inputs[1]}, dim=op.dims[0])
        case "combine":
            pairs = context.combine(named, join=op.join)
            query = pairs.select(value().field("a") - value().field("b"))
        case "select":
            query = first.select(value() + 1)
        case "filter":
            query = first.filter(value().fill_null(0) % 3 != 0)
        case "sel":
            query = first.sel({op.over[0]: op.key})
        case "rename":
            query = first.rename({op.inputs[0].dims[0]: op.dims[0]})
        case "total":
            groups = {name: dim(name) for name in op.dims}
            query = first.aggregate({"most": value().max()}, group_by=groups).field("most")
    return query.collect()
