"""Run the benchmarks in turn: python -m benchmarks [NAME...]

`postgres` and `ray` need a server or a network namespace, so they run only when named.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMANDS = {
    "engine": [sys.executable, "benchmarks/engine.py"],
    "arrays": [sys.executable, "benchmarks/arrays.py"],
    "processes": [sys.executable, "benchmarks/executors.py", "processes"],
    "models": [sys.executable, "benchmarks/models.py"],
    "viewer": [sys.executable, "-m", "benchmarks.viewer"],
    "postgres": [sys.executable, "benchmarks/postgres.py"],
    "ray": [".ci/without-network", sys.executable, "benchmarks/executors.py", "ray"],
}

for name in sys.argv[1:] or [name for name in COMMANDS if name not in ("postgres", "ray")]:
    print(f"\n== {name}", flush=True)
    subprocess.run(COMMANDS[name], cwd=ROOT, check=True)
