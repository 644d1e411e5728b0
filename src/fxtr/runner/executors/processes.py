"""Workers on this machine: processes that loky starts, each at the end of a socket.

A pool's futures would not do: a worker streams results and asks the launcher questions, and its
death must be traced to one call.
"""

import asyncio
import ctypes
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

import loky
import loky.backend.resource_tracker

from fxtr.runner.executors.hosts import Link, Lose, Message, Receive, Survey
from fxtr.runner.executors.worker import Worker

_HEADER_BYTES = 8
_READ_BYTES = 1 << 18
_SET_PARENT_DEATH_SIGNAL = 1
_EXIT_SECONDS = 1.0


def _frame(message: Message) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(_HEADER_BYTES) + data


class _Frames:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        """The messages that this data completes."""
        buffer, messages, start = self._buffer, [], 0
        buffer += data
        while (body := start + _HEADER_BYTES) <= len(buffer):
            end = body + int.from_bytes(buffer[start:body])
            if end > len(buffer):
                break
            messages.append(pickle.loads(buffer[body:end]))
            start = end
        del buffer[:start]
        return messages


class ProcessHost:
    async def survey(self) -> Survey:
        return Survey(loky.cpu_count())

    def start(self, receive: Receive, lose: Lose) -> Link:
        return _ProcessLink(receive, lose)

    def share(self, data: bytes) -> bytes:
        return data


@contextmanager
def _holding_back_interrupts() -> Iterator[None]:
    """A new process inherits this, so Ctrl-C cannot reach it before it has left our group."""
    for tracker in (resource_tracker, loky.backend.resource_tracker):
        tracker.ensure_running()  # now, since starting one lifts the block
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _ProcessLink(asyncio.Protocol):
    is_prompt = True

    def __init__(self, receive: Receive, lose: Lose) -> None:
        self._receive = receive
        self._lose = lose
        self._frames = _Frames()
        self._outbox: list[bytes] = []
        self._transport: asyncio.WriteTransport | None = None
        self._loop = asyncio.get_running_loop()
        self._socket, theirs = socket.socketpair()
        # Numerical libraries get one thread, as on Ray: there is a worker for each core already.
        environment = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}
        self._process = loky.backend.get_context("loky").Process(
            target=_work, args=(theirs, os.getpid()), name="fxtr-worker", env=environment
        )
        with theirs, _holding_back_interrupts():
            self._process.start()
        self._opening = self._loop.create_task(
            self._loop.create_connection(lambda: self, sock=self._socket)
        )

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def send(self, message: Message) -> None:
        if not self._outbox:
            self._loop.call_soon(self._flush)
        self._outbox.append(_frame(message))

    def _flush(self) -> None:
        assert self._transport is not None  # nothing is sent until the worker has spoken
        if not self._transport.is_closing():
            self._transport.write(b"".join(self._outbox))
        self._outbox.clear()

    def data_received(self, data: bytes) -> None:
        self._receive(self._frames.feed(data))

    def connection_lost(self, error: Exception | None) -> None:
        self._process.join(_EXIT_SECONDS)
        code = self._process.exitcode
        if code is None or code >= 0:
            self._lose(f"exited with status {code}.")
        elif code == -signal.SIGKILL:
            self._lose("was killed (SIGKILL), perhaps for lack of memory.")
        else:
            self._lose(f"crashed ({signal.strsignal(-code)}).")

    def kill(self) -> None:
        with suppress(OSError):  # with whatever its steps started, which outlives a crash
            os.killpg(self._process.pid, signal.SIGKILL)
        if self._process.exitcode is None:  # it may not have a group yet
            os.kill(self._process.pid, signal.SIGKILL)
            self._process.join(_EXIT_SECONDS)
        if self._transport is not None:
            self._transport.abort()
        else:
            self._opening.cancel()
            self._socket.close()


class _SocketPort:
    """Each message is written at once, so the launcher knows which call a crash came from."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def post(self, message: Message, urgent: bool) -> None:
        frame = _frame(message)
        with self._lock, suppress(ConnectionError):  # the listener is about to end this process
            self._connection.sendall(frame)

    def fetch(self, handle: bytes) -> bytes:
        return handle


def _work(connection: socket.socket, launcher: int) -> None:
    # In a group of its own it misses Ctrl-C, and the launcher decides what that means.
    os.setpgrp()
    for number in (signal.SIGINT, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    if sys.platform == "linux":  # works even while a step holds the interpreter lock
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != launcher:
        return
    connection.set_inheritable(False)
    # A copy in a step's own child would hide this process's death.
    os.register_at_fork(after_in_child=connection.close)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    worker = Worker(_SocketPort(connection))
    threading.Thread(target=_listen, args=(connection, worker), daemon=True).start()
    worker.serve()


def _listen(connection: socket.socket, worker: Worker) -> None:
    frames = _Frames()
    try:
        while data := connection.recv(_READ_BYTES):
            for message in frames.feed(data):
                worker.receive(message)
    except ConnectionError:
        pass  # the launcher has gone
    except Exception:
        traceback.print_exc()
    os._exit(1)
