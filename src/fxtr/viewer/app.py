"""The web application: which page answers which URL."""

import logging
import mimetypes
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from fxtr.core.secrets import redact
from fxtr.entity_defns.array import ArrayError
from fxtr.entity_defns.chart_files import write_chart
from fxtr.project.errors import ProjectClientError
from fxtr.project.running import using_clients
from fxtr.project.settings import Project
from fxtr.project.summaries import total_progress
from fxtr.runner.failures import describe
from fxtr.store.records import Failure
from fxtr.store.store import Store
from fxtr.viewer.data.cache import Cache
from fxtr.viewer.errors import NotFound, PageError
from fxtr.viewer.pages import arrays, calls, comparison, failures, jobs, overview, rows
from fxtr.viewer.pages.visit import Download, Page, Visit
from fxtr.viewer.render.templates import render
from fxtr.viewer.security import Access, Guard
from fxtr.viewer.urls import Url
from fxtr.viewer.warming import Warmer

STATIC = Path(__file__).parent / "static"

Handler = Callable[[Visit], Page | Download]


def _nothing_here(visit: Visit) -> Page:
    raise NotFound("There is no such page.")


_PAGES: dict[str, Handler] = {
    "/": jobs.jobs,
    "/jobs/{id}": overview.overview,
    "/jobs/{id}/rows": rows.rows,
    "/jobs/{id}/row": rows.row,
    "/jobs/{id}/array": arrays.array,
    "/jobs/{id}/call": calls.call,
    "/jobs/{id}/failures": failures.failures,
    "/jobs/{id}/compare": comparison.comparison,
    "/entities/{id}": arrays.entity,
    "/{anything:path}": _nothing_here,
}


def import_views(project: Project) -> Failure | None:
    """Import the project's modules. One that is broken costs only its views."""
    try:
        with using_clients(_refuse_launch):
            project.import_modules()
    except (Exception, SystemExit) as error:
        return describe(error)
    return None


def _refuse_launch(*_: object) -> NoReturn:
    raise ProjectClientError(
        "The viewer starts no job. Put this launch under `if __name__ == '__main__':`."
    )


class Viewer:
    def __init__(self, project: Project, store: Store) -> None:
        self._store, self._cache = store, Cache()
        self._everywhere = {"project": project.directory.name, "broken": import_views(project)}
        self.warmer = Warmer(store, self._cache)

    def application(self, access: Access) -> ASGIApp:
        pages = [Route(path, self._endpoint(handler)) for path, handler in _PAGES.items()]
        # On Windows types come from the registry, where editors often leave .js as plain text.
        mimetypes.add_type("text/javascript", ".js")
        static = Mount("/static", StaticFiles(directory=STATIC))
        return Guard(Starlette(routes=[static, *pages]), access)

    def _endpoint(self, handler: Handler) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            url = Url(request.url.path).but(request.query_params)
            visit = Visit(self._store, self._cache, url, request.path_params.get("id", ""))
            try:
                answer = handler(visit)
                return _file(answer) if isinstance(answer, Download) else self._html(visit, answer)
            except PageError as error:
                status, message = error.status, str(error)
            except ProjectClientError as error:
                status, message = NotFound.status, str(error)
            except ArrayError as error:
                status, message = 400, str(error)
            except Exception as error:
                logging.getLogger(__name__).exception("Could not show %s", url.path)
                status, message = 500, redact(f"{type(error).__name__}: {error}")
            return self._html(visit, Page("error.html", status=status, message=message), status)

        return respond

    def _html(self, visit: Visit, page: Page, status: int = 200) -> Response:
        context = {"url": visit.url, "values": visit.values, **self._everywhere, **page.context}
        after = None
        if job := context.get("job"):
            context["overall"] = total_progress(job)
            after = BackgroundTask(self.warmer.want, job.row)
        html = render(page.template, **context)
        return HTMLResponse(html, status, {"Cache-Control": "no-cache"}, background=after)


def _file(download: Download) -> Response:
    folder = tempfile.TemporaryDirectory(prefix="fxtr-download-")
    name = re.sub(r"[^\w.-]+", "_", download.name)[:60]
    path = Path(folder.name, f"{name}.{download.format}")
    if download.chart_options is None:
        download.array.write(path)
    else:
        write_chart(download.array, path, **download.chart_options)
    return FileResponse(path, filename=path.name, background=BackgroundTask(folder.cleanup))
