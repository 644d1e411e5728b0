import subprocess
import sys
import time

import pytest

import fxtr
from tests.cli.conftest import FXTR
from tests.cli.study import DEFINITIONS, GUARDED, LAUNCH, calls

SCRIPTS = {
    "guarded": [DEFINITIONS, GUARDED],
    "unguarded": [DEFINITIONS, LAUNCH, 'open("after", "w")'],
    "defined in the main block": [
        'if __name__ == "__main__":' + (DEFINITIONS + LAUNCH).replace("\n", "\n    ")
    ],
    "reads the environment": [
        "import os",
        DEFINITIONS.replace('"!"', 'os.environ.get("STUDY_SUFFIX", "!")'),
        GUARDED,
    ],
    "set up in the main block": [
        DEFINITIONS.replace('"!"', '"?"'),
        f'if __name__ == "__main__":\n    SUFFIX = "!"\n    {LAUNCH}',
    ],
}


def check_resumes(shell, *options):
    (shell.folder / "broken").unlink()
    done = shell.process("resume", "latest", *options)
    assert "b!" in done.out and "Changed" not in done.err
    assert calls() == ["a", "b", "b", "c"]
    assert [(job["state"], job["attempts"]) for job in shell.jobs()] == [("succeeded", 2)]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_scripts_job_resumes_in_a_new_process(shell, monkeypatch, script):
    monkeypatch.setenv("STUDY_SUFFIX", "")
    monkeypatch.delenv("STUDY_SUFFIX")  # so that it is also gone after the test
    shell.write("my-study.py", *SCRIPTS[script])
    shell.write(".env", "STUDY_SUFFIX=?")  # loaded at the launch, too late for a constant
    shell.write("broken", "b")
    assert "fxtr resume" in shell.process("run", "my-study.py", status=1).err
    check_resumes(shell)
    assert not (shell.folder / "after").exists()


def test_an_unguarded_script_resumes_in_worker_processes(shell):
    shell.write("study.py", DEFINITIONS, LAUNCH)
    shell.write("broken", "b")
    shell.python("study.py", status=1)
    check_resumes(shell, "--executor", "process")


@pytest.mark.parametrize("start", [["-m", "lab.study"], ["launch.py"]])
def test_a_job_of_a_package_resumes(shell, start):
    shell.write("pyproject.toml", "[tool.fxtr]")
    shell.write("lab/__init__.py", "")
    shell.write("lab/names.py", "ROOT = 1")
    shell.write("lab/study.py", "from .names import ROOT", DEFINITIONS, GUARDED)
    shell.write("launch.py", "from lab.study import *", LAUNCH)
    shell.write("broken", "b")
    shell.python(*start, status=1)
    check_resumes(shell)


def test_the_second_job_of_an_unguarded_script_resumes(shell):
    first = """
        import fxtr

        @fxtr.workflow
        async def prepare(context):
            return 1

        assert fxtr.run(prepare).result.item() == 1
    """
    shell.write("study.py", first, DEFINITIONS, LAUNCH)
    shell.write("broken", "b")
    shell.python("study.py", status=1)
    (shell.folder / "broken").unlink()
    shell.process("resume")
    assert [job["state"] for job in shell.jobs()] == ["succeeded"] * 2


def test_a_script_gets_its_arguments_again(shell):
    launch = f'if __name__ == "__main__":\n    SUFFIX = "".join(sys.argv[1:])\n    {LAUNCH}'
    shell.write("study.py", "import sys", DEFINITIONS.replace('"!"', '"?"'), launch)
    shell.write("broken", "b")
    shell.python("study.py", "!", status=1)
    assert "SUFFIX in study.py is not as it was" in shell.process("resume", status=2).err
    check_resumes(shell, "--", "!")


def test_a_job_resumes_with_its_script_corrected(shell):
    shell.write("study.py", DEFINITIONS, GUARDED)
    shell.write("broken", "b")
    shell.python("study.py", status=1)
    shell.write(
        "study.py", DEFINITIONS.replace('raise RuntimeError("it is broken")', "pass"), GUARDED
    )
    assert "Changed since the job last ran: mark in study.py" in shell.process("resume").err
    assert calls() == ["a", "b", "b", "c"]


def test_a_job_whose_code_is_out_of_reach_says_what_to_do(shell):
    shell.write("broken", "b")
    with pytest.raises(fxtr.JobNotFinishedError):
        exec(DEFINITIONS + LAUNCH, {"__name__": "cell"})
    assert "Run the cell" in shell("resume", status=2).err

    shell.write("study.py", DEFINITIONS, GUARDED)
    shell.python("study.py", status=1)
    (shell.folder / "study.py").unlink()
    assert "study.py, which is not there" in shell.process("resume", status=2).err


def test_an_expensive_edit_is_held_kept_and_resumed(shell):
    shell.write("pyproject.toml", "[tool.fxtr]\nrerun_freely_seconds = 0")
    shell.write("study.py", DEFINITIONS, GUARDED)
    shell.python("study.py")
    shell.write("study.py", DEFINITIONS.replace('"!"', '"!?"'), GUARDED)
    assert "SUFFIX in study.py" in shell.process("plan", "study.py").out
    shell.process("run", "study.py", status=1)
    held, first = (job["job_id"][:8] for job in shell.jobs())
    assert f"fxtr cache keep {held}" in shell("jobs", "status", status=1).out
    assert "Held back" in shell("why", held, 'mark[id:"a"]').out
    assert "Held back" in shell("why", held, "mark").out
    changes = shell("diff", first).out
    assert "SUFFIX in study.py, used by mark" in changes and "!?" in changes

    assert f"fxtr resume {held}" in shell("cache", "keep", held).out
    shell.process("resume", held)
    assert calls() == ["a", "b", "c"]
    assert "nothing to resume" in shell("resume", held, status=2).err


def test_an_edited_file_is_an_edit(shell):
    reading = DEFINITIONS.replace("text + SUFFIX", 'text + open("prompts/end.txt").read()')
    shell.write("pyproject.toml", "[tool.fxtr]\nrerun_freely_seconds = 0")
    shell.write("study.py", reading, GUARDED)
    shell.write("prompts/end.txt", "first draft")
    shell.python("study.py")
    shell.write("prompts/end.txt", "second draft")
    assert "prompts/end.txt" in shell.process("plan", "study.py").out
    assert "Changed: prompts/end.txt." in shell.process("run", "study.py", status=1).err

    shell.write("prompts/end.txt", "third draft")
    resumed = shell.process("resume", "--overwrite-cache-conflicts")
    assert "Changed since the job last ran: prompts/end.txt." in resumed.err
    assert "athird" in resumed.out
    assert "prompts/end.txt" in shell("why", "latest", 'mark[id:"a"]').out
    changes = shell("diff", shell.jobs()[-1]["job_id"][:8]).out
    assert "prompts/end.txt, used by mark" in changes

    shell.write("prompts/end.txt", "first draft")
    assert "afirst" in shell.process("run", "study.py").out
    assert calls() == ["a", "a", "b", "b", "c", "c"]


def test_a_file_edited_during_a_job_stops_it_and_spoils_no_result(shell):
    waiting = (
        'while text == "b" and not pathlib.Path("go").exists(): time.sleep(0.01)\n'
        '    return text + open("end.txt").read()'
    )
    reading = DEFINITIONS.replace("return text + SUFFIX", waiting)
    shell.write("study.py", "import time", reading, GUARDED)
    shell.write("end.txt", "1")
    launcher = subprocess.Popen(
        [sys.executable, "study.py"], cwd=shell.folder, stderr=subprocess.PIPE, text=True
    )
    while not (jobs := shell.jobs()) or jobs[0]["done"] < 2:
        time.sleep(0.05)
    shell.write("end.txt", "2")
    shell.write("go", "")
    assert "end.txt changed while study.mark was reading it" in launcher.communicate()[1]
    assert launcher.returncode == 1 and shell.jobs()[0]["state"] == "stopped"

    shell.write("end.txt", "1")
    assert "b1" in shell.process("resume").out
    assert "b1" in shell.process("run", "study.py").out
    assert calls() == ["a", "b", "b", "c"]


def start_slow_job(shell):
    slow = DEFINITIONS.replace("    return text", "    time.sleep(0.05)\n    return text")
    many = slow.replace('in "abc"', "in map(str, range(5000))")
    shell.write("study.py", "import time", many, GUARDED)
    launcher = subprocess.Popen([FXTR, "run", "study.py", "--max-concurrency", "1"])
    while len(calls()) < 10 and launcher.poll() is None:
        time.sleep(0.05)
    return launcher


def test_a_signal_stops_the_job_and_shows_in_the_exit_status(shell):
    with start_slow_job(shell) as launcher:
        launcher.terminate()
    assert launcher.returncode == 143
    assert "interrupted" in shell("jobs", "status", status=1).out


def test_a_running_job_is_shown_and_cancelled(shell):
    with start_slow_job(shell) as launcher:
        try:
            assert "running" in shell("jobs", "status", status=3).out
            assert "is running" in shell("resume", status=2).err
            assert "is running" in shell("jobs", "delete", "latest", status=2).err
            assert "--table" in shell("show", status=3).err
            assert len(shell("show", "latest", "--table", "--json").json) == 5000
            assert "fxtr resume" in shell("jobs", "cancel", "latest").out
            assert launcher.wait(30) == 1
        finally:
            launcher.kill()
    assert "not running" in shell("jobs", "cancel", "latest", status=2).err
