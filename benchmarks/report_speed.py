"""Time ctapipe-evaluate-gnn on a million made-up events, each a shower of its own.

The files hold two classifiers, two energies and two directions.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from evaluation_files import made_up, write


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="of both classes together")
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-m", "ctapipe_gnn.tools.evaluate", "--output=report.html"]
        for role, primary in [("signal", 0), ("background", 101)]:
            path = write(folder / f"{role}.h5", made_up(primary, events // 2, reuse=1))
            command.append(f"--{role}={path}")
        start, before = time.perf_counter(), os.times()
        subprocess.run([*command, "--weighted"], cwd=folder, check=True)
        wall, after = time.perf_counter() - start, os.times()
        cpu = sum(after[2:4]) - sum(before[2:4])
        page = (folder / "report.html").stat().st_size / 1e6
    result = {"wall_s": round(wall, 1), "cpu_s": round(cpu, 1), "page_mb": round(page, 1)}
    print(json.dumps({"events": events, **result}))


if __name__ == "__main__":
    main()
