"""What a job must do, worked out one call at a time with dicts and loops."""

import json
from collections import Counter, defaultdict
from itertools import product

PENDING = "pending"  # a value that never arrives; rows whose keys never arrive are None


def is_whole(rows):
    return rows is not None and PENDING not in rows.values()


def part(dims, key, wanted):
    return tuple(key[dims.index(name)] for name in wanted)


class Reference:
    """One attempt at a job or, without a world, a plan. It adds its results to `cache`."""

    def __init__(self, cache, world=None):
        self.cache = cache  # by address, then by version and arguments
        self.world = world
        self.calls = Counter()
        self.arrays = defaultdict(dict)  # by the ops that lead to a node
        self.counts = defaultdict(Counter)
        self.errors = set()
        self.failed = set()
        self.finished = True
        self._requested = {}

    def run(self, program, inputs, address="root", path=(), outer=()):
        known = dict(zip(program.inputs, inputs, strict=True))
        for op in program.ops:
            given = [known[each] for each in op.inputs]
            if op.kind == "observe" and not is_whole(given[0]):
                return None
            if op.callee:
                rows = self._map(op, given, address, (*path, op), outer)
            else:
                rows = self._derive(op, given)
                self._record((*path, op), outer, rows)
            self.finished &= is_whole(rows)
            known[op] = rows
        return rows

    def _record(self, path, outer, rows):
        self.arrays[path] |= {outer + k: v for k, v in (rows or {}).items() if v != PENDING}

    def _join(self, op, given):
        """The keys of the calls, by trying every combination."""
        projections = []
        for source, rows in zip(op.inputs, given, strict=True):
            if names := [name for name in op.over if name in source.dims]:
                if rows is None:
                    return None
                projections.append((names, {part(source.dims, key, names) for key in rows}))
        axes = [
            sorted({k[names.index(d)] for names, keys in projections if d in names for k in keys})
            for d in op.over
        ]
        joint = [
            key
            for key in product(*axes)
            if all(part(op.over, key, names) in keys for names, keys in projections)
        ]
        if op.join == "exact" and any(
            keys != {part(op.over, key, names) for key in joint} for names, keys in projections
        ):
            self.errors.add("JoinError")
            return None
        return joint

    def _slices(self, op, given, key, cores):
        for source, rows, core in zip(op.inputs, given, cores, strict=True):
            names = [name for name in op.over if name in source.dims]
            if rows is None:
                yield None if core else {(): PENDING}
                continue
            wanted = part(op.over, key, names)
            mine = [k for k in rows if part(source.dims, k, names) == wanted]
            yield dict(sorted((part(source.dims, k, core), rows[k]) for k in mine))

    def _map(self, op, given, parent, path, outer):
        self._record(path, outer, None)
        if (joint := self._join(op, given)) is None:
            self.counts[path]["unaligned"] += 1
            return None
        callee, is_step = op.callee, op.kind == "step"
        cores = callee.arguments if is_step else [each.dims for each in callee.inputs]
        results = {}
        for key in (k + tail for k in joint for tail in product(*op.replicas.values())):
            pairs = zip(op.dims, key, strict=False)
            text = ",".join(f"{d}:{json.dumps(k, ensure_ascii=False)}" for d, k in pairs)
            address = (op.prefix or f"{parent}/{op.name}") + (f"[{text}]" if text else "")
            slices = list(self._slices(op, given, key, cores))
            if is_step:
                rows = self._call(op, address, slices, self.counts[path])
            else:
                rows = self.run(callee, slices, address, path, outer + key)
            results[key] = rows if rows is not None or callee.dims else {(): PENDING}
            self._record(path, outer + key, rows)
        if None in results.values():
            return None
        return {key + k: v for key, rows in results.items() for k, v in rows.items()}

    def _call(self, op, address, slices, counts):
        function, saved = op.callee, self.cache.get(address, {})
        if not all(map(is_whole, slices)):
            same_code = any(version == function.version for version, _ in saved)
            counts["undecided" if same_code else "changed" if saved else "new"] += 1
            return None
        arguments = [list(rows.items()) for rows in slices]
        request = function.version, repr(arguments)
        is_repeat = address in self._requested
        if self._requested.setdefault(address, request) != request:
            self.errors.add("CacheAddressReuseError")
        counts["cached" if request in saved or is_repeat else "changed" if saved else "new"] += 1
        if request in saved:
            return saved[request]
        if self.world is None:
            return None
        self.calls[address] = 1
        if not self.world.fails(address):
            rows = self.cache.setdefault(address, {})[request] = function.compute(
                address, arguments
            )
            return rows
        if op.nulls:
            return {(): None}
        self.failed.add(address)
        return None

    def _derive(self, op, given):
        rows, dims = given[0], op.inputs[0].dims
        if op.kind in ("filter", "total") and not is_whole(rows):
            return None
        if op.kind == "combine":
            if (joint := self._join(op, given)) is None:
                return None
            pairs = {key: [s[()] for s in self._slices(op, given, key, [(), ()])] for key in joint}
            return {key: _lifted(lambda a, b: a - b, *pair) for key, pair in pairs.items()}
        given = [{(): PENDING} if r is None and not dims else r for r in given]
        if None in given:
            return None
        match op.kind:
            case "observe":
                return {(): sum(filter(None, rows.values()))}
            case "stack":
                return {
                    (label, *part(source.dims, key, dims)): value
                    for label, source, each in zip("yx", op.inputs, given, strict=True)
                    for key, value in each.items()
                }
            case "select":
                return {key: _lifted(lambda n: n + 1, n) for key, n in given[0].items()}
            case "filter":
                return {key: n for key, n in rows.items() if (n or 0) % 3}
            case "sel":
                kept = [key for key in rows if part(dims, key, op.over) == (op.key,)]
                return {part(dims, key, op.dims): rows[key] for key in kept}
            case "rename":
                return rows
        groups = defaultdict(list, {} if op.dims else {(): []})
        for key, n in rows.items():
            groups[part(dims, key, op.dims)] += [] if n is None else [n]
        return {key: max(values, default=None) for key, values in groups.items()}


def _lifted(function, *values):
    return PENDING if PENDING in values else None if None in values else function(*values)
