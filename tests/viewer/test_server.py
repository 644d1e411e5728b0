"""Who the server answers, and `serve` as a real process."""

import re
import signal
import subprocess
import sys

import pytest

from fxtr.project.errors import ProjectClientError
from fxtr.project.settings import Project
from fxtr.project.viewer_link import job_link
from fxtr.viewer.security import Access
from fxtr.viewer.server import serve
from tests.viewer.site import Site, serving

SERVE = """
from fxtr.project.settings import Project
from fxtr.viewer.server import serve
serve(Project.find(), port=0, open_browser=False)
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


def test_a_port_in_use_is_explained(home, site):
    with pytest.raises(ProjectClientError, match="--port"):
        serve(Project.find(home), port=site.port, open_browser=False)


def test_serve_tells_launchers_its_address_until_it_is_interrupted(home, jobs):
    project, job = Project.find(home), jobs["first"]
    command = [sys.executable, "-c", SERVE]
    with subprocess.Popen(command, cwd=home, stderr=subprocess.PIPE, text=True) as process:
        try:
            site = Site(int(re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1]))
            assert job_link(project, job.job_id) == site.url(f"/jobs/{job.short_id}")
            assert "First try" in site.get("/").text
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert job_link(project, job.job_id) is None
