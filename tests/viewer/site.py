"""A real viewer on a loopback port, and a plain HTTP reader of its pages."""

import http.client
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import urlencode

from fxtr.project.settings import Project
from fxtr.viewer.app import Viewer
from fxtr.viewer.security import Access
from fxtr.viewer.server import listen, web_server


class Document(HTMLParser):
    """A response's text, elements and tables, as a browser would take them."""

    def __init__(self, body, status=200, headers=None):
        super().__init__()
        self.body, self.status, self.headers = body, status, headers
        self.elements, self.tables = [], []
        self._words, self._cell, self._in_body = [], None, False
        self.feed(body.decode(errors="replace"))
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "tbody":
            self.tables.append([])
            self._in_body = True
        elif tag == "tr" and self._in_body:
            self.tables[-1].append([])
        elif tag in ("td", "th") and self._in_body:
            self._cell = []
        if tag in ("td", "th", "dt", "dd", "p", "div", "h3", "h4", "pre", "small"):
            self.handle_data(" ")

    def handle_endtag(self, tag):
        if tag in ("td", "th") and self._cell is not None:
            self.tables[-1][-1].append(" ".join("".join(self._cell).split()))
            self._cell = None
        self._in_body &= tag != "tbody"

    def handle_data(self, data):
        self._words.append(data)
        if self._cell is not None:
            self._cell.append(data)

    @property
    def rows(self):
        return self.tables[-1]

    def all(self, tag, **wanted):
        """The attributes of each such element. `class_` stands for `class`."""
        wanted = {name.rstrip("_"): value for name, value in wanted.items()}
        return [
            each for name, each in self.elements if name == tag and wanted.items() <= each.items()
        ]

    def links(self, **wanted):
        return [each["href"] for each in self.all("a", **wanted)]


@dataclass
class Site:
    port: int
    viewer: Viewer = None

    def url(self, path):
        return f"http://127.0.0.1:{self.port}{path}"

    def request(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return Document(response.read(), response.status, response.headers)
        finally:
            connection.close()

    def get(self, path):
        page = self.request(path)
        assert page.status == 200, f"{path}: {page.text}"
        return page

    def page(self, job, name="", filters=(), **params):
        return self.get(path_of(job, name, filters, **params))

    def crawl(self, start, per_kind=1):
        """Follow links from a page, a few of each kind, and return how many pages there were."""
        waiting, seen, kinds = [start], {start}, {}
        while waiting:
            for href in self.get(waiting.pop()).links():
                path, _, query = href.partition("?")
                parts = sorted(query.split("&"))
                names = [x if x.startswith(("node", "show")) else x[:3] for x in parts]
                kind = (path[:14], path.rpartition("/")[2][:7], *names)
                is_new = href not in seen and kinds.get(kind, 0) < per_kind
                if is_new and href.startswith((start, "/entities/")) and len(parts) <= 2:
                    kinds[kind] = kinds.get(kind, 0) + 1
                    seen.add(href)
                    waiting.append(href)
        return len(seen)


def path_of(job, name="", filters=(), **params):
    params = {name.rstrip("_"): value for name, value in params.items()}
    params |= {f"is.{column}": text for column, text in dict(filters).items()}
    return f"/jobs/{job.short_id}/{name}".rstrip("/") + (f"?{urlencode(params)}" if params else "")


@contextmanager
def serving(folder, access=None):
    project = Project.find(folder)
    viewer, listener = Viewer(project, project.open_store()), listen("127.0.0.1", 0)
    server = web_server(viewer, access or Access.for_host("127.0.0.1"))
    site = Site(listener.getsockname()[1], viewer)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield site
    finally:
        server.should_exit = True
        thread.join()
