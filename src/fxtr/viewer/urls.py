"""The viewer's addresses. All that a page shows follows from its URL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlencode

from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.schema import Dim
from fxtr.experiment.addresses import Key, key_texts, parse_keys
from fxtr.project.job_nodes import Node
from fxtr.viewer.data.conditions import spell_key
from fxtr.viewer.data.sheet import Selection
from fxtr.viewer.errors import BadRequest

FILTER = "is."  # in front of a column's name
_SELECTING = ("q", "sort", "desc")


@dataclass(frozen=True)
class Url:
    path: str
    params: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.path}?{urlencode(self.params, safe='/,')}" if self.params else self.path

    def get(self, name: str) -> str:
        return self.params.get(name, "")

    def but(self, *more: Mapping[str, object], **changes: object) -> "Url":
        """The same with other parameters. None or empty text removes one."""
        params = dict(self.params)
        for name, value in (item for each in (*more, changes) for item in each.items()):
            params[name] = "" if value is None else str(value)
        return Url(self.path, {name: text for name, text in params.items() if text})

    @property
    def selecting(self) -> dict[str, str]:
        """The parameters that make up a selection."""
        return {n: t for n, t in self.params.items() if n in _SELECTING or n.startswith(FILTER)}

    @property
    def selection(self) -> Selection:
        filters = sorted(
            (name.removeprefix(FILTER), text.strip())
            for name, text in self.params.items()
            if name.startswith(FILTER) and text.strip()
        )
        sort = self.get("sort") or None
        return Selection(self.get("q").strip(), tuple(filters), sort, bool(self.get("desc")))

    @property
    def page(self) -> int:
        text = self.get("page")
        return max(1, int(text)) if text.isascii() and text.isdigit() and len(text) < 12 else 1

    def key(self, dims: Sequence[Dim]) -> Key:
        try:
            [key] = parse_keys([self.get("key").encode()])
        except ValueError:
            key = None
        if key is None or list(map(type, key)) != [dim.kind for dim in dims]:
            raise BadRequest(f"{self.get('key')!r} is not a key of {list(dims)}.")
        return key


def key_text(key: Key) -> str:
    return key_texts([key])[0].decode()


def slicing(names: Sequence[str], key: Key) -> dict[str, str]:
    """The parameters that pick the rows under a key."""
    return {FILTER + name: spell_key(part) for name, part in zip(names, key, strict=False)}


def job_url(job: str, page: str = "") -> Url:
    return Url(f"/jobs/{job[:8]}/{page}".rstrip("/"))


def array_url(job: str, node: Node) -> Url:
    return job_url(job, "array").but(node=node.path)


def call_url(job: str, node: Node, key: Key) -> Url:
    """A call of a step, or a run of a child workflow."""
    return job_url(job, "call").but(node=node.path, key=key_text(key))


def item_url(job: str, node: Node, key: Key) -> Url:
    """The page that says most about one row of a node."""
    if node.is_called and len(key) == node.key_length:
        return call_url(job, node, key)
    return job_url(job, "row").but(node=node.path or "/", key=key_text(key))


def entity_url(id: EntityID) -> Url:
    return Url(f"/entities/{id}")
