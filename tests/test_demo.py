"""`make demo`, as the README describes it."""

import shutil
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parent.parent / "examples" / "demo"


def test_a_rerun_is_free_and_a_new_model_costs_only_its_own_calls(tmp_path):
    for name in ("launch.py", "models.csv"):
        shutil.copy(DEMO / name, tmp_path)

    def launch():
        command = [sys.executable, tmp_path / "launch.py"]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    first, second = launch(), launch()
    assert "360 calls made, 0 cached" in first.stderr
    assert "0 calls made, 360 cached" in second.stderr
    assert "logistic       0.97" in first.stdout and first.stdout == second.stdout
    assert "<svg" in (tmp_path / "accuracy.svg").read_text()

    with (tmp_path / "models.csv").open("a") as models:
        models.write("ridge,RidgeClassifier,{},false\n")
    third = launch()
    assert "40 calls made, 360 cached" in third.stderr and "ridge" in third.stdout
