"""Serving a project's viewer."""

import errno
import socket
import threading
import webbrowser
from contextlib import suppress
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from fxtr.project.errors import ProjectClientError
from fxtr.project.progress import say
from fxtr.project.settings import Project
from fxtr.project.viewer_link import announcing
from fxtr.viewer.app import Viewer
from fxtr.viewer.security import Access

DEFAULT_PORTS = range(7420, 7440)
_EVERY_ADDRESS = ("0.0.0.0", "::", "")


def serve(
    project: Project, *, host: str = "127.0.0.1", port: int | None = None, open_browser: bool = True
) -> None:
    """Serve until interrupted. With no port, the first free one from 7420 is taken.

    Readers need the token that is printed, except this account and root on Linux's loopback.
    """
    store = project.open_store(create=False)
    with listen(host, port) as listener:
        viewer, access = Viewer(project, store), Access.for_host(host)
        name = socket.gethostname() if host in _EVERY_ADDRESS else host
        url = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}/"
        with_token = f"{url}?token={access.token}"
        link = url if access.accounts else with_token
        with announcing(project, url), suppress(KeyboardInterrupt):
            say(f"The viewer is at {link} (Ctrl+C stops it).")
            if access.accounts:
                say(f"Other accounts on this machine need this link: {with_token}")
            viewer.warmer.start()
            if open_browser:  # from a thread, since a terminal's browser blocks until it is closed
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            web_server(viewer, access).run([listener])


class _Connection(H11Protocol):
    """Gives its requests one dict, `scope["state"]["connection"]`, for what they have in common."""

    def __init__(self, *, app_state: dict[str, Any], **rest: Any) -> None:
        super().__init__(app_state={**app_state, "connection": {}}, **rest)


def web_server(viewer: Viewer, access: Access) -> uvicorn.Server:
    config = uvicorn.Config(
        viewer.application(access),
        http=_Connection,
        lifespan="off",
        ws="none",
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in [*DEFAULT_PORTS, 0] if port is None else [port]:
        try:
            listener = socket.create_server((host, candidate), family=family)
        except (OSError, OverflowError) as error:
            if port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
                continue
            reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise ProjectClientError(
                f"The viewer cannot listen on {host}, port {candidate}: {reason}. Choose another"
                " with --port or --host."
            ) from None
        # Connections inherit this. Without it, each response waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    raise ProjectClientError(f"No port is free on {host}.")
