"""Send SIGTERM to ctapipe-apply-gnn --output-dir at random moments, and count what goes wrong.

    python benchmarks/signals.py model.safetensors run.dl1.h5 --runs 200

Every fifth run has two workers, and every other of those signals its whole process group.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import tables

N_FILES, SECONDS_OF_WORK, SECONDS_TO_STOP = 100, 1.5, 20


def outcome(command, folder, at_start, delay, to_group):
    """The delay counts from the start, or else from the first output's beginning."""
    shutil.rmtree(folder, ignore_errors=True)
    options = dict(stderr=subprocess.PIPE, text=True, start_new_session=True)
    with subprocess.Popen(command, **options) as tool:
        while not at_start and not any(folder.glob("*")) and tool.poll() is None:
            time.sleep(0.01)
        time.sleep(delay)
        (os.killpg if to_group else os.kill)(tool.pid, signal.SIGTERM)
        try:
            message = tool.communicate(timeout=SECONDS_TO_STOP)[1]  # workers hold the pipe too
        except subprocess.TimeoutExpired:
            os.killpg(tool.pid, signal.SIGKILL)
            return "FAULT: still running"
    if (
        tool.returncode not in (130, -signal.SIGTERM)
        or "ERROR" in message
        or "Traceback" in message
    ):
        return f"FAULT: exit {tool.returncode}, {message[-300:]}"
    for path in folder.glob("*"):
        if path.name.startswith("."):
            return "FAULT: a partial output is left"
        with tables.open_file(path) as file:
            assert "/dl2" in file
    return "clean" if tool.returncode == 130 else "clean, during the imports"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=os.path.abspath)
    parser.add_argument("run", type=Path)
    parser.add_argument("--runs", type=int, default=200)
    args, rng, counts = parser.parse_args(), np.random.default_rng(0), Counter()
    with tempfile.TemporaryDirectory() as name:
        inputs, outputs = Path(name, "dl1"), Path(name, "dl2")
        inputs.mkdir()
        for number in range(N_FILES):
            shutil.copyfile(args.run, inputs / f"{number}.h5")
        tool = [sys.executable, "-m", "ctapipe_gnn.tools.apply", "-m", args.model, "-i", inputs]
        tool += ["--output-dir", outputs, f"--provenance-log={name}/log"]
        for run in range(args.runs):
            at_start = rng.random() < 0.2
            delay = rng.uniform(0, 6 if at_start else SECONDS_OF_WORK)
            command = [*tool, f"--n-jobs={1 if run % 5 else 2}"]
            counts[outcome(command, outputs, at_start, delay, run % 10 == 0)] += 1
            print(run + 1, dict(counts), flush=True)


if __name__ == "__main__":
    main()
