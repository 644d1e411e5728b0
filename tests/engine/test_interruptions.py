"""Real processes that are interrupted, killed, crowded or out of space."""

import os
import pty
import resource
import signal
import subprocess

import pytest

import fxtr
from tests.engine.helpers import wait_until, with_client
from tests.engine.kill_rounds import play_round

GATED = """
    @fxtr.step
    async def work(n: int) -> int:
        note(n)
        while n >= 4 and not os.path.exists("go"):
            WAIT
        return n

    @fxtr.workflow
    async def flow(context, n):
        return context.run_step("work", work, {"n": n}, map_over=["i"])

    print(sum(fxtr.run(flow, {"n": numbers(20)}, max_concurrency=SLOTS).result.values()))
"""


def gated(script, wait="await asyncio.sleep(0.01)", slots=2):
    """Four calls end at once; later ones wait for the file `go`."""
    return script(GATED.replace("WAIT", wait).replace("SLOTS", str(slots)))


def saved():
    return len(with_client(lambda client: client.list_cache_entries(state="completed")))


def read_until(stream, text):
    assert any(text in line for line in iter(stream.readline, ""))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_signal_lets_running_calls_end_and_starts_no_more(script, tmp_path, number):
    launcher = gated(script)
    process = launcher.start()
    wait_until(lambda: len(launcher.calls()) == 6)
    process.send_signal(number)
    read_until(process.stderr, "Stopping after 2 running calls")
    (tmp_path / "go").touch()
    _, err = process.communicate()
    assert process.returncode == 128 + number
    assert "fxtr resume" in err and "Traceback" not in err
    assert len(launcher.calls()) == saved() == 6

    assert launcher.run()[0] == "190\n"
    assert set(launcher.calls().values()) == {1}


def test_calls_that_outlast_the_grace_are_left_for_the_resume(script):
    launcher = gated(script)
    process = launcher.start()
    wait_until(lambda: len(launcher.calls()) == 6)
    process.terminate()
    process.communicate()
    status = fxtr.job().status
    assert (status.state, status.failed, status.reason) == ("stopped", False, "It was interrupted.")
    assert saved() == 4


def test_the_second_signal_leaves_even_a_blocked_loop_and_loses_nothing(script):
    launcher = gated(script, "time.sleep(0.01)", slots=1)
    process = launcher.start()
    wait_until(lambda: len(launcher.calls()) == 5)
    process.send_signal(signal.SIGINT)
    read_until(process.stderr, "Stopping after")
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130 and saved() == 4


def test_a_killed_launcher_has_saved_behind_a_busy_loop_and_frees_its_claim(script, tmp_path):
    launcher = gated(script, "sum(range(1000))", slots=1)
    process = launcher.start()
    wait_until(lambda: len(launcher.calls()) == 5 and saved() == 4)
    wait_until(lambda: with_client(lambda client: client.list_cache_entries(state="running")))
    process.kill()
    process.communicate()
    assert fxtr.job().reason == "Its process ended without warning."
    [left] = with_client(lambda client: client.list_cache_entries(state="abandoned"))
    assert left.cache_address == "root/work[i:4]"

    (tmp_path / "go").touch()
    assert "waiting" not in launcher.run()[1]
    assert [n for n, count in launcher.calls().items() if count > 1] == ["4"]


def test_launchers_wait_for_one_whose_loop_is_blocked_and_say_so(script, settings, tmp_path):
    settings("stale_after = 0.1")
    launcher = gated(script, "time.sleep(0.01)")
    first = launcher.start()
    wait_until(lambda: len(launcher.calls()) >= 5)
    others = [launcher.start() for _ in range(3)]
    for process in others:
        read_until(process.stderr, f"(process {first.pid} on")
    (tmp_path / "go").touch()
    assert [process.communicate()[0] for process in [first, *others]] == ["190\n"] * 4
    assert set(launcher.calls().values()) == {1}


def test_launchers_that_start_together_in_opposite_orders_share_the_work(script):
    launcher = script("""
        @fxtr.step
        async def work(context, n: int) -> int:
            note(context.cache_address)
            await asyncio.sleep(0.002)
            return n

        @fxtr.workflow
        async def flow(context, n):
            for name in sys.argv[1]:
                n = context.run_step(name, work, {"n": n}, map_over=["i"])
            return n

        print(sum(fxtr.run(flow, {"n": numbers(300)}, max_concurrency=4).result.values()))
    """)
    processes = [launcher.start(order) for order in ("abc", "cba", "bac", "abc")]
    assert [process.communicate()[0] for process in processes] == ["44850\n"] * 4
    assert len(launcher.calls()) == launcher.calls().total() == 900


@pytest.mark.sqlite_only
def test_a_full_disk_stops_the_job_clearly_and_leaves_the_store_sound(script):
    launcher = script("""
        @fxtr.step
        async def work(n: int) -> bytes:
            await asyncio.sleep(0.005)
            return os.urandom(20_000)

        @fxtr.workflow
        async def flow(context, n):
            context.run_step("work", work, {"n": n}, map_over=["i"])
            return True

        from fxtr.project.running import launch_cli
        launch_cli(flow, {"n": numbers(400)}, max_concurrency=4)
    """)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    _, err = launcher.run(status=1, preexec_fn=limit_files)
    assert "the disk may be full" in err and "Traceback" not in err
    first = fxtr.job()
    assert first.store.database.execute("PRAGMA integrity_check") == [("ok",)]
    kept = first.array("work")
    assert 0 < len(kept) < 400
    launcher.run()
    assert dict(kept.items()).items() <= dict(fxtr.job().array("work").items()).items()


def test_a_terminal_gets_a_live_display_and_standard_output_only_the_result(script, tmp_path):
    launcher, (ours, theirs) = gated(script), pty.openpty()
    process = launcher.start(stderr=theirs, stdin=subprocess.DEVNULL)
    os.close(theirs)
    shown = b""
    while b"running" not in shown:
        shown += os.read(ours, 4096)
    (tmp_path / "go").touch()
    while b"succeeded" not in shown:
        shown += os.read(ours, 4096)
    assert process.communicate()[0] == "190\n"
    assert b"\x1b[" in shown and b"20 calls made" in shown
    os.close(ours)


@pytest.mark.parametrize("seed", range(3))
def test_a_job_killed_at_random_moments_ends_right(tmp_path, seed):
    assert play_round(tmp_path, seed).kills > 0
