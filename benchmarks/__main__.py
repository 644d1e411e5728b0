"""Run every benchmark in turn, or those named: python -m benchmarks [engine arrays ...]"""

import subprocess
import sys
from pathlib import Path

PARTS = ["engine", "arrays", "models", "executors", "postgres", "viewer"]

for part in sys.argv[1:] or PARTS:
    print(f"\n== {part}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{part}.py")], check=True)
