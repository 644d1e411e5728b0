"""What a page is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job
from fxtr.store.store import Store
from fxtr.viewer.data.cache import Cache
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.errors import NotFound
from fxtr.viewer.render.values import Values
from fxtr.viewer.urls import Url


@dataclass(frozen=True)
class Visit:
    store: Store
    cache: Cache
    url: Url
    id: str = ""  # the job or entity in the URL's path

    @cached_property
    def job(self) -> Snapshot:
        return self.find_job(self.id)

    @cached_property
    def values(self) -> Values:
        return Values(self.store.objects, self.url)

    def find_job(self, name: str) -> Snapshot:
        return Snapshot(self.store, Job.find(self.store, name).row, self.cache)

    def node(self) -> Node:
        """The node that the URL names: the root, if it names none or "/"."""
        if not self.job.nodes():
            raise NotFound(f"Job {self.job.short_id} has no nodes yet.")
        return self.job.node(self.url.get("node").strip("/"))


class Page:
    """A template with its values. Those that are `live` ask for themselves again."""

    def __init__(self, template: str, *, live: bool = False, **context: Any) -> None:
        self.template = template
        self.context = {"live": live, **context}


@dataclass(frozen=True)
class Download:
    array: Array[Any]
    name: str
    format: str
    chart_options: Mapping[str, str] | None = None  # None for the rows themselves


def job_page(template: str, job: Snapshot, **context: Any) -> Page:
    """A stopped job is live too, since it may be resumed."""
    return Page(template, live=job.state != "succeeded", job=job, **context)
