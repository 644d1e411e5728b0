"""What users start from passes the type checker, with fxtr as an installed package."""

import re
import subprocess
import sys
from pathlib import Path

from fxtr.cli.scaffold import write_project

EXAMPLES = Path(__file__).parent.parent / "examples"
SETTINGS = """\
[mypy]
strict = true
# A root workflow may take its types from the inputs that it is launched with.
disallow_untyped_defs = false

[mypy-sklearn.*]
ignore_missing_imports = true
"""


def test_the_examples_and_templates_pass_mypy(tmp_path):
    scripts = {f"{path.parent.name}_{path.stem}": path for path in EXAMPLES.glob("*/*.py")}
    assert len(scripts) >= 2
    for kind in ("starter", "example"):
        list(write_project(tmp_path / "new" / kind, kind))
        scripts[kind] = tmp_path / "new" / kind / "launch.py"
    texts = {name: path.read_text("utf-8") for name, path in scripts.items()}
    guide = (tmp_path / "new/starter/AGENTS.md").read_text("utf-8")
    texts["guide"] = re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1]
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text, "utf-8")
    (tmp_path / "mypy.ini").write_text(SETTINGS)

    command = [sys.executable, "-m", "mypy", *(f"{name}.py" for name in texts)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
