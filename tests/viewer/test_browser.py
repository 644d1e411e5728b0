import shutil
import subprocess
import sys

import pytest

import fxtr
from fxtr import llm
from fxtr.project.settings import Project
from fxtr.viewer.report import write_report
from tests.viewer.site import path_of, serving
from tests.viewer.test_values import quiz

pytestmark = pytest.mark.browser

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
GATED = """
import asyncio, os
import fxtr

@fxtr.step
async def wait(number: int) -> int:
    while not os.path.exists(f"gate{number // 30}"):
        await asyncio.sleep(0.02)
    return -number

@fxtr.workflow
async def gated(context, numbers):
    return context.run_step("wait", wait, {"number": numbers}, map_over=["i"])

numbers = fxtr.Array.from_items([((n,), n) for n in range(90)], ("[i: int]", int))
fxtr.run(gated, {"numbers": numbers}, max_concurrency=90)
"""


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect


@pytest.fixture
def page(jobs):
    """A page that must end with no script error and no breach of the security policy."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, problems = browser.new_page(viewport={"width": 1200, "height": 600}), []
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "ERR_CONNECTION" in line.text or problems.append(line))
        yield page
        browser.close()
    assert problems == []


def test_rows_are_reviewed_by_keyboard_alone(page, expect, site, jobs):
    page.goto(site.url(path_of(jobs["first"], "rows", sort="grade.score")))
    page.keyboard.type("/6 crates of 33")
    expect(page.locator("tbody tr")).to_have_count(6)
    expect(page.get_by_label("Search text")).to_be_focused()
    for key in ("Escape", "j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Rows")).to_contain_text("2 of 6")
    page.wait_for_load_state()
    page.keyboard.press("n")
    expect(page.get_by_label("Rows")).to_contain_text("3 of 6")
    page.keyboard.press("u")
    expect(page.get_by_label("Search text")).to_have_value("6 crates of 33")


def test_each_state_has_a_url_and_back_returns_to_it(page, expect, site, jobs):
    page.goto(site.url(path_of(jobs["first"], "array", node="grade")))
    page.get_by_label("Filter model").select_option("small")
    expect(page.locator("tbody tr")).to_have_count(24)
    page.get_by_role("link", name="Pivot").click()
    page.locator("select[name=interval]").select_option("95")
    expect(page.locator(".heat small").first).to_be_visible()
    before = page.locator(".heat").inner_text()
    page.reload()
    assert page.locator(".heat").inner_text() == before
    page.go_back()
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(24)
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(50)
    expect(page.get_by_label("Filter model")).to_have_value("")


def test_a_running_job_updates_and_keeps_the_readers_place(page, expect, tmp_path):
    (tmp_path / "gated.py").write_text(GATED)
    (tmp_path / "gate0").touch()
    with serving(tmp_path) as site, subprocess.Popen([sys.executable, "gated.py"], cwd=tmp_path):
        try:
            page.goto(site.url("/"))
            page.get_by_role("link", name="gated.gated").click()
            expect(page.locator(".graph")).to_contain_text("30 done")
            expect(page.locator(".graph")).to_contain_text("60 running")
            page.goto(site.url("/jobs/latest/array?node=wait"))
            page.get_by_text("Source").click()
            row = page.locator("a.open").nth(25)
            row.focus()
            top = row.bounding_box()["y"]
            for gate, rows in (("gate1", "60 rows"), ("gate2", "90 rows")):
                (tmp_path / gate).touch()
                expect(page.locator(".explorer")).to_contain_text(rows)
            expect(page.locator(".state")).to_have_text("succeeded")
            expect(row).to_be_focused()
            assert page.evaluate("scrollY") > 0
            assert row.bounding_box()["y"] == pytest.approx(top, abs=2)
            expect(page.locator(".symbol").first).to_be_visible()
        finally:
            for gate in ("gate1", "gate2"):
                (tmp_path / gate).touch()


def test_a_page_says_when_the_viewer_has_gone(page, expect, home):
    with serving(home) as site:
        page.goto(site.url("/"))
    expect(page.get_by_text("Not connected")).to_be_visible()


def test_a_models_reply_fetches_nothing(page, expect, tmp_path):
    with serving(tmp_path) as site:
        image = site.url("/static/seen.png")
        reply = f"![a]({image}) <img src={image}> <script>document.title = 'ran'</script>"
        job = fxtr.run(quiz, {"model": llm.fake(reply)}, anchor=tmp_path)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(site.url(path_of(job, "call", node="ask")), wait_until="networkidle")
        expect(page.locator(".conversation")).to_contain_text("<script>")
    assert image not in requests


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_no_page_is_wider_than_a_phone(page, site, jobs, scheme):
    page.set_viewport_size({"width": 380, "height": 700})
    page.emulate_media(color_scheme=scheme)
    key = '"small","steps","q03"'
    paths = ["/", path_of(jobs["nested"]), path_of(jobs["second"], "compare")]
    paths += [path_of(jobs["messy"], name, key=key) for name in ("", "rows", "row", "failures")]
    paths += [path_of(jobs["first"], name, node="solve", key=key) for name in ("array", "call")]
    for path in paths:
        page.goto(site.url(path))
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path


def test_a_report_opens_from_disk_with_its_style(page, home, jobs, tmp_path):
    write_report(Project.find(home), jobs["first"], tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate("getComputedStyle(document.body).fontSize") == "14px"
    assert page.evaluate("document.images[0].naturalWidth") > 0
