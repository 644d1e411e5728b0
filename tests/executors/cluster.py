"""A Ray head and its worker nodes on this machine, for tests and benchmarks."""

import ctypes
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def require_loopback_only():
    """Ray probes outside addresses whatever its settings."""
    states = psutil.net_if_stats()
    if reachable := sorted(name for name, state in states.items() if name != "lo" and state.isup):
        raise RuntimeError(
            f"Refusing to start Ray beside the network interfaces {reachable}."
            " Run this under .ci/without-network."
        )


def _die_with_parent():
    ctypes.CDLL(None).prctl(1, signal.SIGTERM)  # PR_SET_PDEATHSIG


class Cluster:
    """The head has no CPUs. Nodes start in an empty directory, away from the project."""

    def __init__(self):
        require_loopback_only()
        self._directory = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.environment = {
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_SCHEDULER_EVENTS": "0",
        }
        self.nodes = []
        self._start(
            "--head",
            f"--port={port}",
            "--num-cpus=0",
            "--include-dashboard=false",
            f"--temp-dir={self._directory.name}",
        )

    def add_node(self, *options):
        """Its workers find its position in the variable TEST_NODE."""
        return self._start(f"--address={self.environment['RAY_ADDRESS']}", "--num-cpus=1", *options)

    def _start(self, *options):
        log = Path(self._directory.name, f"node{len(self.nodes)}.log")
        common = "--node-ip-address=127.0.0.1 --num-gpus=0 --object-store-memory=200000000 --block"
        variables = {"PYTHONUNBUFFERED": "1", "TEST_NODE": str(len(self.nodes))}
        with log.open("w") as output:
            node = subprocess.Popen(
                [Path(sys.executable).with_name("ray"), "start", *options, *common.split()],
                cwd=self._directory.name,
                env=os.environ | self.environment | variables,
                stdout=output,
                stderr=output,
                preexec_fn=_die_with_parent,
            )
        self.nodes.append(node)
        deadline = time.monotonic() + 120
        while "runtime started" not in log.read_text():  # nodes that start together crash
            if node.poll() is not None or time.monotonic() > deadline:
                text = log.read_text()
                self.stop()
                raise RuntimeError(f"A Ray node did not start:\n{text}")
            time.sleep(0.1)
        return node

    def kill(self, node):
        """As a power cut would."""
        if node.poll() is None:
            for process in [psutil.Process(node.pid), *psutil.Process(node.pid).children(True)]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            node.wait()

    def stop(self):
        for node in reversed(self.nodes):
            self.kill(node)
        self._directory.cleanup()
