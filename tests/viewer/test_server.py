"""Who the server answers, and `serve` as a real process."""

import http.client
import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from fxtr.project.errors import ProjectClientError
from fxtr.project.settings import Project
from fxtr.project.viewer_link import job_link
from fxtr.viewer import accounts, security
from fxtr.viewer.security import Access
from fxtr.viewer.server import listen, serve
from tests.viewer.site import Site, serving

NOBODY = 65534
SERVE = """
import pathlib, sys, webbrowser
from fxtr.project.settings import Project
from fxtr.viewer import accounts
from fxtr.viewer.server import serve

accounts.TABLES = pathlib.Path(sys.argv[1])
webbrowser.open = lambda link: print(link, flush=True)
serve(Project.find(), port=0)
"""
AS_NOBODY = f"""
import encodings.idna, http.client, os, sys

os.setuid({NOBODY})
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
connection.request("GET", sys.argv[2], headers={{"Cookie": sys.argv[3]}})
response = connection.getresponse()
print(response.status, response.headers.get("Set-Cookie", "").partition(";")[0])
"""


@pytest.mark.parametrize("path", ["/", "/static/viewer.js", "/missing"])
def test_every_response_has_the_policy(site, path):
    policy = site.request(path).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("[::1]:9000", 200),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("192.0.2.1", 403),
        ("[", 403),
    ],
)
def test_only_our_own_host_names_are_answered(site, host, status):
    assert site.request("/", Host=host).status == status


def test_nothing_but_reading_is_allowed(site):
    assert {site.request("/", method).status for method in ("POST", "PUT", "DELETE")} == {405}


def test_any_other_address_needs_the_token(home, jobs):
    access = Access.for_host("0.0.0.0")
    with serving(home, access) as site:
        for path in ("/", "/static/viewer.css", "/?token=", "/?token=wrong", "/?token=%C3%A9"):
            assert site.request(path).status == 401
        welcome = site.request(f"/jobs/latest/rows?token={access.token}&q=jars")
        assert welcome.headers["Location"] == "/jobs/latest/rows?q=jars"
        assert "HttpOnly" in welcome.headers["Set-Cookie"]
        cookie = welcome.headers["Set-Cookie"].partition(";")[0]
        assert site.request("/", Cookie=cookie).status == 200
        assert site.request("/", Cookie=cookie + "x").status == 401
        assert site.request("/", Cookie=cookie, Host="other.example").status == 403


def test_the_own_account_needs_no_token_and_is_given_none(site):
    page = site.request("/", Host=f"localhost:{site.port}")
    assert (page.status, page.headers["Set-Cookie"]) == (200, None)


def test_an_account_that_is_not_trusted_needs_the_token(home, jobs):
    access = replace(Access.for_host("127.0.0.1"), accounts=frozenset([os.geteuid() + 1]))
    with serving(home, access) as site:
        assert site.request("/").status == 401
        assert site.request(f"/?token={access.token}").status == 303


@pytest.mark.browser  # which runs as root
def test_a_real_second_account_needs_the_token(home, jobs):
    def ask(site, path, cookie=""):
        command = [sys.executable, "-c", AS_NOBODY, str(site.port), path, cookie]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()

    access = Access.for_host("127.0.0.1")
    with serving(home, access) as site:
        assert site.request("/").status == 200
        assert ask(site, "/") == ask(site, "/jobs/latest?token=wrong") == ["401"]
        _, cookie = ask(site, f"/?token={access.token}")
        assert ask(site, "/jobs/latest", cookie) == ["200"]
    with serving(home, replace(access, accounts=frozenset([NOBODY]))) as site:
        assert (ask(site, "/"), site.request("/").status) == (["200"], 401)


def test_an_account_is_looked_up_once_for_a_connection(site, monkeypatch):
    asked = []

    def account_of(*ends):
        asked.append(ends)
        return accounts.account_of(*ends)

    monkeypatch.setattr(security, "account_of", account_of)
    for _ in range(2):
        connection = http.client.HTTPConnection("127.0.0.1", site.port)
        for _ in range(3):
            connection.request("GET", "/")
            assert b"First try" in connection.getresponse().read()
        connection.close()
    assert len(asked) == 2


@pytest.mark.parametrize(
    ("host", "reached_as"),
    [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")],
)
def test_a_socket_has_an_account_only_while_it_is_open(host, reached_as):
    with listen(host, 0) as listener:
        server = listener.getsockname()[:2]
        with socket.create_connection((reached_as, server[1])):
            accepted, client = listener.accept()
            assert accounts.account_of(client[:2], server) == os.geteuid()
        with accepted:
            assert accounts.account_of(client[:2], server) is None


def test_a_port_in_use_is_explained(home, site):
    with pytest.raises(ProjectClientError, match="--port"):
        serve(Project.find(home), port=site.port, open_browser=False)


@pytest.mark.parametrize("knows_accounts", [True, False])
def test_serve_gives_links_that_work_until_it_is_interrupted(home, jobs, tmp_path, knows_accounts):
    project, job = Project.find(home), jobs["first"]
    command = [sys.executable, "-c", SERVE, accounts.TABLES if knows_accounts else tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=home, text=True, **pipes) as process:
        try:
            opened = process.stdout.readline().strip()
            port, path = re.fullmatch(r"http://127\.0\.0\.1:(\d+)(.*)", opened).groups()
            site, page = Site(int(port)), f"/jobs/{job.short_id}"
            assert ("token=" in path) != knows_accounts
            assert job_link(project, job.job_id) == site.url(page)
            assert site.request(page).status == (200 if knows_accounts else 401)
            cookie = site.request(path).headers.get("Set-Cookie", "").partition(";")[0]
            assert "First try" in site.request(page, Cookie=cookie).text
        finally:
            process.send_signal(signal.SIGINT)
        said = process.stderr.read().splitlines()
        assert (len(said), process.wait()) == (1 + knows_accounts, 0)
    assert opened in said[0]
    assert "?token=" in said[-1]
    assert job_link(project, job.job_id) is None
