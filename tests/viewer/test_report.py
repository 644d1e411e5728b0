import pytest

from fxtr.project.errors import ProjectClientError
from fxtr.project.settings import Project
from fxtr.viewer.report import write_report
from tests.viewer.site import Document


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("first", ["Does working help?", "lowest grade.score first", "but the reference is"]),
        ("messy", ["TimeoutError in 8 calls", "No result yet", "def grade("]),
        ("nested", ["1854", "Child workflow, 3 runs"]),
    ],
)
def test_a_report_stands_alone(home, jobs, tmp_path, name, texts):
    path = tmp_path / "new" / "report.html"
    write_report(Project.find(home), jobs[name], path)
    page = Document(path.read_bytes())
    assert [text for text in texts if text not in page.text] == []
    assert not page.all("script") + page.all("link") + page.all("a")
    assert [image["src"][:5] for image in page.all("img")] == ["data:"]


def test_a_path_that_cannot_be_written_is_explained(home, jobs, tmp_path):
    with pytest.raises(ProjectClientError, match="Choose another path"):
        write_report(Project.find(home), jobs["nested"], tmp_path)
