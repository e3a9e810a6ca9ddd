"""Times an example on one single-threaded process and on two single-threaded ranks. It needs two idle cores.

    cargo build --release --bin sinew --features mpi
    python xtask/scaling.py target/release/sinew [--config examples/fashion-cnn.cfg] [--runs 3] [--set KEY=VALUE]...

The two take turns, and the best run of each counts. It fails if two ranks train less than 1.6 times as fast.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 1.6


def seconds(launcher, arguments, model):
    """The time in epochs, evaluation included, and the time of the whole command."""
    sets = [word for setting in arguments.set for word in ("--set", setting)]
    command = [*launcher, arguments.sinew, "train", arguments.config, "--output", model, *sets]
    start = time.perf_counter()
    log = subprocess.run(command, env=os.environ | {"SINEW_THREADS": "1"}, capture_output=True, text=True)
    whole = time.perf_counter() - start
    if log.returncode:
        sys.exit(log.stderr)
    return sum(map(float, re.findall(r"^epoch .* ([\d.]+) s", log.stdout, re.MULTILINE))), whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sinew")
    parser.add_argument("--config", default=Path(__file__).parent.parent / "examples/fashion-cnn.cfg")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    launchers = [[], ["mpirun", "--allow-run-as-root", "-n", "2"]]
    with tempfile.TemporaryDirectory() as model:
        runs = [[seconds(launcher, arguments, model) for launcher in launchers] for _ in range(arguments.runs)]
    ratios = []
    for column, name in enumerate(["training", "whole command"]):
        one, two = (min(run[ranks][column] for run in runs) for ranks in (0, 1))
        ratios.append(one / two)
        print(f"{name:14} 1 rank {one:6.2f} s   2 ranks {two:6.2f} s   {one / two:.2f} times as fast")
    return ratios[0] >= TARGET


if __name__ == "__main__":
    sys.exit(not main())
