import subprocess
import sys

import fxtr

SCRIPT = """
import fxtr

@fxtr.workflow
async def flow(context):
    return 1

fxtr.run(flow)
"""


def test_a_module_that_launches_when_imported_starts_no_job(tmp_path):
    (tmp_path / "unguarded.py").write_text(SCRIPT)
    (tmp_path / "pyproject.toml").write_text('[tool.fxtr]\nmodules = ["unguarded"]\n')
    for arguments in (["unguarded.py"], ["-m", "fxtr", "report", "-o", "report.html"]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    assert len(fxtr.job(anchor=tmp_path).store.jobs.find()) == 1
    assert "The viewer starts no job" in (tmp_path / "report.html").read_text("utf-8")
